"""Launches, recorded once for each shape and layout and then replayed with little Python work.

A *builder* is a function `builder(plan, *views, *parameters)` that calls `plan.launch`, directly or
through the steps, and returns the views that hold its results. It never sees data.
"""

import math
import struct
from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum
from typing import Any, NamedTuple, TypeAlias, cast

import pyopencl as cl

from .devices import Device
from .opencl.programs import DType, Kernel
from .views import View, contiguous, new_view

# Operations for each compute unit in one launch: well under a second on slow devices, which display
# watchdogs tolerate. The host runs ahead by at most twice as much, so Ctrl-C is answered soon.
WORK_PER_UNIT = 4e9
LAUNCHES_AHEAD = 2000

Field: TypeAlias = "int | View | Sequence[Field]"


class Status(IntEnum):
    """The words of the status buffer, as in kernels/common/launch.h."""

    SINGULAR = 0
    NOT_FINITE = 1
    ILL_CONDITIONED = 2
    INACCURATE = 3
    TIMED_OUT = 4
    LARGEST_TEAM = 5
    BAD_PIVOT = 6
    FIRST_ILL_CONDITIONED = 7  # the member's number with its bits inverted; ILL_CONDITIONED counts them


class Launch(NamedTuple):
    kernel: Kernel
    groups: int
    slots: tuple[int, ...]
    job: bytes
    checkpoint: bool  # the host waits here for the previous checkpoint


class Plan:
    """Slot 0 is null, slot 1 the status buffer; the inputs follow, then the buffers the plan allocates."""

    FIRST_INPUT = 2

    def __init__(self, device: Device, inputs: int) -> None:
        self.device = device
        self.launches: list[Launch] = []
        self.sizes: list[int] = []
        self.strategies: dict[str, None] = {}  # the names that ran, in order
        self.settings: dict[DType, Any] = {}  # kept by steps.settings_of
        self.reports = False  # whether any kernel writes to the status buffer
        self._first_own = self.FIRST_INPUT + inputs
        self._budget = WORK_PER_UNIT * device.compute_units
        self._queued = 0.0

    def null(self, dtype: DType) -> View:
        return contiguous(0, dtype, 0, 0, 0)

    def status(self) -> int:
        self.reports = True
        return 1

    def allocate(self, dtype: DType, batch_count: int, rows: int, cols: int, pitch: int = 0) -> View:
        """A new stack with contiguous rows, `pitch` elements apart."""
        pitch = pitch or cols
        self.sizes.append(max(batch_count * rows * pitch * dtype.itemsize, 16))
        return View(
            self._first_own + len(self.sizes) - 1, dtype, batch_count, rows, cols, 0, rows * pitch, pitch, 1
        )

    def allocate_like(self, view: View) -> View:
        """A new contiguous stack of the same dtype and shape."""
        return self.allocate(view.dtype, view.batch_count, view.rows, view.cols)

    def launch(
        self,
        kernel: Kernel,
        groups: int,
        buffers: Iterable[View | int],
        *job: Field,
        work: float,
        team: int = 1,
    ) -> None:
        """Run `groups` groups of about `work` operations each. `job` is the kernel's Job struct without
        its first field. A long launch is cut into several, between runs of `team` groups."""
        slots = tuple(buffer.data if isinstance(buffer, View) else buffer for buffer in buffers)
        fields = _flatten(job)
        most = max(int(min(self._budget / max(work, 1), 2**30 // kernel.threads)) // team, 1) * team
        each = math.ceil(groups / team / max(math.ceil(groups / most), 1)) * team
        for first in range(0, groups, each or 1):
            count = min(each, groups - first)
            self._queued += count * work + self._budget / LAUNCHES_AHEAD
            checkpoint = self._queued >= self._budget
            if checkpoint:
                self._queued = 0
            packed = struct.pack(f"{1 + len(fields)}q", first, *fields)
            self.launches.append(Launch(kernel, count, slots, packed, checkpoint))


def _flatten(fields: Sequence[Field]) -> list[int]:
    flat: list[int] = []
    for field in fields:
        if isinstance(field, View):
            flat += field.offset, field.batch_stride, field.row_stride, field.col_stride
        elif isinstance(field, Sequence):
            flat += _flatten(cast(Sequence[Field], field))
        else:
            flat.append(field)
    return flat


class Executable:
    """A finished plan, bound to kernel objects."""

    def __init__(self, plan: Plan, outputs: Sequence[View], kernels: Mapping[Kernel, Any]) -> None:
        self.sizes, self.reports, self.strategies = plan.sizes, plan.reports, tuple(plan.strategies)
        self.outputs = [(view.data, view[1:]) for view in outputs]
        self.launches = []
        bound: dict[tuple[Kernel, int], int] = {}
        for kernel, groups, slots, job, checkpoint in plan.launches:
            changed = [
                (index, slot) for index, slot in enumerate(slots) if bound.get((kernel, index)) != slot
            ]
            bound.update({(kernel, index): slot for index, slot in changed})
            grid = (groups * kernel.threads,), (kernel.threads,)
            self.launches.append(
                (kernels[kernel], changed, len(slots), job, *grid, checkpoint and plan.reports)
            )

    def views(self, buffers: Sequence[Any]) -> list[View]:
        return [new_view((buffers[slot], *layout)) for slot, layout in self.outputs]

    def enqueue(
        self, queue: cl.CommandQueue, buffers: Sequence[Any], trace: list[tuple[str, cl.Event]] | None
    ) -> cl.Event | None:
        """Returns the last launch's event."""
        enqueue, event, behind = cl.enqueue_nd_range_kernel, None, None
        for kernel, changed, job_index, job, grid, group, checkpoint in self.launches:
            for index, slot in changed:
                kernel.set_arg(index, buffers[slot])
            kernel._set_arg_buf(job_index, job)  # set_arg tries other types first, at 30 µs a call
            event = enqueue(queue, kernel, grid, group)
            if trace is not None:
                trace.append((kernel.function_name, event))
            if checkpoint:
                if behind is not None:
                    behind.wait()
                behind = event
        return event
