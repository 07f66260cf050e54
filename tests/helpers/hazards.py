"""Finds launches that may run at once on a plan's two streams, although one writes what the other uses.

A launch is taken to use every entry of the views in its job, and to write those behind a pointer that is not
const. The status has no view: kernels report to it by atomics. The exemptions are `_narrowed` and `_share`.
"""

import functools
import math
import re
from typing import NamedTuple

from pivotsolve.algorithms.checks import Stat
from pivotsolve.runtime.plan import MAIN, SIDE
from pivotsolve.runtime.source import read_file
from pivotsolve.runtime.views import View


class Region(NamedTuple):
    """Runs of `length` bytes between `start` and `stop`, a multiple of `period` apart."""

    slot: int
    start: int
    stop: int
    length: int
    period: int

    @classmethod
    def of(cls, view):
        size = view.dtype.itemsize
        strides = view.batch_stride, view.row_stride, view.col_stride
        axes = [(count - 1, stride * size) for count, stride in zip(view.shape, strides, strict=True)]
        start = view.offset * size + sum(steps * min(stride, 0) for steps, stride in axes)
        stop = start + size + sum(steps * abs(stride) for steps, stride in axes)
        length = size + sum(steps * size for steps, stride in axes if abs(stride) == size)
        period = math.gcd(*(stride for steps, stride in axes if steps and abs(stride) != size))
        return cls(view.data, start, stop, length, period)

    def meets(self, other):
        """Exact for two blocks of one matrix. Otherwise it may err, but only towards True."""
        if self.slot != other.slot or self.stop <= other.start or other.stop <= self.start:
            return False
        period, gap = math.gcd(self.period, other.period), other.start - self.start
        return not period or gap % period < self.length or -gap % period < other.length


def hazards(parts):
    """Yields each such pair of launches, in the recorded order."""
    unawaited = {MAIN: [], SIDE: []}  # the launches that the other stream has not waited for
    for part in parts:
        for launch in part:
            for stream in launch.waits:
                unawaited[1 - stream].clear()
            used, written = _regions(launch)
            for other, its_used, its_written in unawaited[1 - launch.stream]:
                if (_meet(written, its_used) or _meet(used, its_written)) and not _share(launch, other):
                    yield other, launch
            unawaited[launch.stream].append((launch, used, written))
        unawaited[SIDE].clear()  # MAIN waits at the end of a part


def _meet(regions, others):
    return any(region.meets(other) for region in regions for other in others)


@functools.cache
def _pointers(file, name):
    """For each of a kernel's pointers, its name and whether it may be written through."""
    parameters = re.search(rf"^KERNEL {name}\((.*?)\)", read_file(file), re.M | re.S)[1].split(",")
    return [(re.findall(r"\w+", each)[-1], "global const" not in each) for each in parameters if "*" in each]


def _regions(launch):
    """Those that it uses, and those that it writes. A job has the pointers' views first, in their order."""
    views = [_at_home(field, launch) for field in launch.job if isinstance(field, View)]
    pointers = zip(_pointers(launch.kernel.file, launch.kernel.name), launch.slots, strict=True)
    named, writable = {}, {}
    for (name, writes), slot in pointers:
        if name != "status":
            named[name], writable[name] = views.pop(0), writes
            assert named[name].data == slot, f"{launch.kernel.name} has no view of {name} in its place"
    named |= _narrowed(launch.kernel.name, named)
    written = [view for name, view in named.items() if writable.get(name)] + views
    return [[Region.of(view) for view in each if view.size] for each in ([*named.values(), *views], written)]


def _at_home(view, launch):
    slot, start = launch.homes.get(view.data, (view.data, 0))
    return view._replace(data=slot, offset=view.offset + start // view.dtype.itemsize)


def _narrowed(kernel, views):
    """These kernels are given more of a matrix's statistics than they use."""
    if kernel == "column_norms" and views["peaks"].size:
        return {"peaks": views["peaks"].col_range(0, views["a"].cols)}
    if kernel == "backward_error":
        return {"stats": views["stats"].col_range(Stat.NORM, Stat.LARGEST_IN_A + 1)}
    if kernel == "gecon":
        rcond, norm = (views["stats"].col_range(stat, stat + 1) for stat in (Stat.RCOND, Stat.NORM))
        return {"stats": rcond, "only read": norm}
    return {}


def _share(launch, other):
    """Two launches of one product with one counter of tickets: each tile goes to only one of them."""
    draws = dict(launch.kernel.defines).get("TICKETS")
    return draws and launch.kernel == other.kernel and launch.job[1:] == other.job[1:]
