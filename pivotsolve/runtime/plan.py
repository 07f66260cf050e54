"""Launches, recorded once for each shape and layout, and then enqueued with little Python work.

A *builder* is a function `builder(plan, *views, *parameters)` that calls `plan.launch`, directly or through
other builders, and returns the views that hold its results. It never sees data.

Launches may be set aside on a second stream. The recorded order is always a valid serial order too.

The first input may still be arriving from the host. Each launch then waits for the columns that it touches.
"""

import contextlib
import struct
from collections.abc import Hashable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, cast

from .source import Kernel, kernel
from .views import ALIGNMENT, WORD, DType, View, ceil_div, contiguous, round_up

if TYPE_CHECKING:
    from .targets import Target

# Operations for each compute unit in one launch: well under a second on slow devices, which display
# watchdogs tolerate. A waiting host runs ahead by at most twice as much, so Ctrl-C is answered soon.
WORK_PER_UNIT = 4e9
LAUNCHES_AHEAD = 2000
MEMORY_COST = 50  # operations that take about as long as moving one entry
LARGEST_PACKED = 2**25  # bytes. A larger output has a buffer to itself, since drivers limit a buffer's size

NULL, STATUS, FIRST_INPUT = range(3)  # slots; after the inputs come the buffers that a plan allocates
MAIN, SIDE = range(2)  # streams

Field: TypeAlias = "int | View | tuple[Field, ...] | list[View]"
Homes: TypeAlias = Mapping[int, tuple[int, int]]  # where `finish` puts buffers: slot, and bytes into it
_NESTED = frozenset({tuple, list})


class Launch(NamedTuple):
    kernel: Kernel
    groups: int
    slots: tuple[int, ...]  # of its pointer arguments
    job: tuple[int | View, ...]
    cluster: int = 0  # groups in each, if they form clusters
    stream: int = MAIN
    waits: tuple[int, ...] = ()  # before it, each of these streams in turn waits for what the other has
    early: bool = True  # it may take its place on the device while the one before it runs
    homes: Homes = MappingProxyType({})  # of the views in its job

    def packed(self, shifts: Mapping[int, int]) -> bytes:
        """The kernel's Job struct, for slots whose buffers start `shifts` bytes later."""
        words: list[Any] = []
        homes = self.homes
        for field in self.job:
            if type(field) is View:
                slot, offset, dtype, _, _, _, batch_stride, row_stride, col_stride = field
                if slot in homes:
                    slot, start = homes[slot]
                    offset += start // dtype.itemsize
                if slot in shifts:
                    offset += shifts[slot] // dtype.itemsize
                words += offset, batch_stride, row_stride, col_stride
            else:
                words.append(field)
        return struct.pack(f"{len(words)}q", *words)


Patch: TypeAlias = tuple[Launch, bytes]  # a launch for another batch size, and its packed job


class Spread(NamedTuple):
    """How a launch shares out a batch. A plan that has no other launch can be `resized`."""

    batch_count: int
    counts: range  # all those for which builders would record this launch, but for its groups and that count
    place: int | None  # of the count among the job's fields, if it is there
    members: int  # so many members take
    groups: int = 1  # so many groups


class Plan:
    def __init__(self, target: "Target", inputs: int, arriving: View | None = None) -> None:
        self.target, self.device, self.arriving = target, target.device, arriving
        self.awaited: dict[int, int] = {}  # the parts that need more of its columns, and how many in all
        self.parts: list[list[Launch]] = [[]]  # a host that will wait anyway, waits between them
        self.sizes: list[int] = []  # of the buffers to allocate
        self.workspace = 0  # the bytes of one more, for all that `finish` has packed
        self.strategies: dict[str, None] = {}  # the names that ran, in order
        self.settings: dict[DType, Any] = {}  # see `settings_of`
        self.may_time_out = False  # its kernels then read the status too
        self.counts = False  # its kernels add to the status, which is slower than setting a word
        self.spread: Spread | None = None  # of its only launch
        self.homes: Homes = {}
        self._first_own = FIRST_INPUT + inputs
        self.budget = WORK_PER_UNIT * self.device.compute_units
        self._queued = 0.0
        self._named: dict[Hashable, int] = {}
        self._stream, self._forked = MAIN, False
        self._waits: list[int] = []

    @property
    def launches(self) -> list[Launch]:
        return [launch for part in self.parts for launch in part]

    def null(self, dtype: DType) -> View:
        return View(NULL, 0, dtype, 0, 0, 0, 0, 0, 1)

    def allocate(self, dtype: DType, batch_count: int, rows: int, cols: int, pitch: int = 0) -> View:
        """A new batch with contiguous rows, `pitch` elements apart."""
        self.sizes.append(batch_count * rows * (pitch or cols) * dtype.itemsize)
        slot = self._first_own + len(self.sizes) - 1
        return View(slot, 0, dtype, batch_count, rows, cols, rows * (pitch or cols), pitch or cols, 1)

    def allocate_like(self, view: View) -> View:
        return self.allocate(view.dtype, *view.shape)

    def is_whole(self, view: View) -> bool:
        """Whether the view is all of a buffer that this plan allocates, in C order."""
        index, size = view.data - self._first_own, view.size * view.dtype.itemsize
        return index >= 0 and self.sizes[index] == size and view.is_contiguous

    def reuse(self, name: Hashable, dtype: DType, rows: int, cols: int) -> View:
        """A matrix in the memory of the last one of that name, with which all launches must be done."""
        if name not in self._named:
            self._named[name] = self.allocate(dtype, 1, 0, 0).data
        index = self._named[name] - self._first_own
        self.sizes[index] = max(self.sizes[index], rows * cols * dtype.itemsize)
        return contiguous(self._named[name], dtype, 1, rows, cols)

    @contextlib.contextmanager
    def aside(self, wanted: bool = True) -> Iterator[None]:
        """These launches follow all earlier ones, and may run beside later ones until `join` or the end."""
        if wanted:
            self._stream, self._forked = SIDE, True
            self._waits.append(SIDE)
        yield
        self._stream = MAIN

    def join(self) -> None:
        if self._forked:
            self._waits.append(MAIN)
        self._forked = False

    def launch(
        self,
        kernel: Kernel,
        groups: int,
        buffers: Sequence[View | int],
        *job: Field,
        work: float,
        team: int = 1,
        cluster: int = 0,
        spread: Spread | None = None,
    ) -> None:
        """Run `groups` groups of about `work` operations each. `job` is the kernel's Job struct without its
        first field; it needs a View of every buffer but STATUS. A long launch is cut between `team`s."""
        slots = tuple([buffer if isinstance(buffer, int) else buffer.data for buffer in buffers])
        fields: Any = job if _NESTED.isdisjoint(map(type, job)) else _flattened(job, [])
        if self.arriving:
            self._await_columns(self.arriving, buffers)
        most = max(int(min(self.budget / max(work, 1), 2**30 // kernel.threads)) // team, 1) * team
        each = groups if groups <= most else ceil_div(groups, team * ceil_div(groups, most)) * team
        self.spread = None
        if spread and groups <= most and not self._queued:  # it serves the batches that need no cut
            stop = min(spread.counts.stop, most * spread.members // spread.groups + 1)
            self.spread = spread._replace(counts=range(spread.counts.start, stop))
        for first in range(0, groups, each or 1):
            if self._queued >= self.budget and (not self._forked or self._waits[-2:] == [MAIN, SIDE]):
                self.parts.append([])  # the end of a part joins the streams
                self._queued = 0
            count, waits, self._waits = min(each, groups - first), tuple(self._waits), []
            self._queued += count * work + self.budget / LAUNCHES_AHEAD
            early = not waits and (self._stream == SIDE or not self._forked)  # SIDE needs the free units
            launch = Launch(kernel, count, slots, (first, *fields), cluster, self._stream, waits, early)
            self.parts[-1].append(launch)

    def _await_columns(self, whole: View, buffers: Sequence[View | int]) -> None:
        for view in buffers:
            if isinstance(view, View) and view.data == whole.data:
                stop = view.offset // whole.col_stride % whole.cols + view.cols
                stop = stop if view[-2:] == whole[-2:] else whole.cols
                if stop > max(self.awaited.values(), default=0):
                    self.parts.append([])
                    self.awaited[len(self.parts) - 1] = stop

    def fill(self, view: View, word: int, exception: tuple[int, int] = (-1, 0)) -> None:
        """Set every 32 bits of a contiguous view; with an `exception`, a place and the word for it."""
        each = view.dtype.itemsize // WORD.itemsize
        words = contiguous(view.data, WORD, 1, 1, view.size * each)._replace(offset=view.offset * each)
        groups, job = ceil_div(words.cols, 64), (words, words.cols, word, exception)
        self.launch(kernel("util/fill", WORD, 64), groups, [words], job, work=64 * MEMORY_COST)

    def finish(self, outputs: Mapping[str, View], results: Sequence[str] = ()) -> None:
        """Leave a buffer for each output, and pack the others that are used into one workspace. If `results`
        are named, their buffers come first, and the other outputs are packed too unless they are large."""
        own = dict(enumerate(self.sizes, self._first_own))
        used = {view.data for view in outputs.values() if view.data in own}
        apart = [slot for slot in used if not results or own[slot] > LARGEST_PACKED]
        self._kept = {slot: own[slot] for slot in [outputs[name].data for name in results] + sorted(apart)}
        used.update(*[launch.slots for launch in self.launches])
        self._packed = {slot: size for slot, size in own.items() if slot in used and slot not in self._kept}
        homes, self.sizes, self.workspace = self._laid_out(1, 1)
        for part in self.parts:
            for index, (function, groups, slots, *rest, _) in enumerate(part):
                slots = tuple([homes[slot][0] if slot in homes else slot for slot in slots])
                part[index] = Launch._make((function, groups, slots, *rest, homes))
        self.homes = homes

    def resized(self, count: int) -> tuple[Launch, list[int], int]:
        """The launch, `sizes` and `workspace` of a finished plan with a `spread`, for another batch size."""
        (function, _, slots, job, *rest, _) = self.parts[0][0]
        old, _, place, members, groups = cast(Spread, self.spread)
        homes, sizes, workspace = self._laid_out(count, old)
        job = job if place is None else (*job[: 1 + place], count, *job[2 + place :])
        launch = Launch._make((function, ceil_div(count * groups, members), slots, job, *rest, homes))
        return launch, sizes, workspace

    def _laid_out(self, new: int, old: int) -> tuple[Homes, list[int], int]:
        """The homes, `sizes` and `workspace`, with all buffers new / old times as large as recorded."""
        sizes: list[int] = []
        homes, workspace = {}, 0
        for slot, size in self._kept.items():
            homes[slot] = self._first_own + len(sizes), 0
            sizes.append(max(size * new // old, ALIGNMENT))
        for slot, size in self._packed.items():
            homes[slot] = self._first_own + len(sizes), workspace
            workspace += round_up(size * new // old or 1, 256)
        return homes, sizes, workspace


def _flattened(fields: Sequence[Any], flat: list[Any]) -> list[Any]:
    for field in fields:
        if type(field) in _NESTED:
            _flattened(field, flat)
        else:
            flat.append(field)
    return flat


def product_work(c: View, depth: int) -> int:
    return c.size * (depth * (8 if c.dtype.kind == "c" else 2) + MEMORY_COST)


def require_int32(view: View) -> None:
    """Offsets are 64-bit, but a kernel's row and column numbers are not."""
    if max(view.rows, view.cols) > 2**31 - 2**16:
        raise MemoryError(f"a matrix of {view.rows} x {view.cols} is too big: a side must stay under 2**31")
