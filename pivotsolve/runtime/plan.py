"""Launches, recorded once for each shape and layout, and then enqueued with little Python work.

A *builder* is a function `builder(plan, *views, *parameters)` that calls `plan.launch`, directly or through
other builders, and returns the views that hold its results. It never sees data.

Launches may be set aside on a second stream. The recorded order is always a valid serial order too.

The first input may still be arriving from the host. Each launch then waits for the columns that it touches.
"""

import contextlib
import math
import struct
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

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


class Launch(NamedTuple):
    kernel: Kernel
    groups: int
    slots: tuple[int, ...]  # of its pointer arguments
    job: tuple[int | View, ...]
    cluster: int = 0  # groups in each, if they form clusters
    stream: int = MAIN
    waits: tuple[int, ...] = ()  # before it, each of these streams in turn waits for what the other has
    early: bool = True  # it may take its place on the device while the one before it runs

    def packed(self, shifts: Mapping[int, int]) -> bytes:
        """The kernel's Job struct, for slots whose buffers start `shifts` bytes later."""
        words: list[Any] = []
        for field in self.job:
            if type(field) is View:
                slot, offset, dtype, _, _, _, batch_stride, row_stride, col_stride = field
                offset += shifts[slot] // dtype.itemsize if slot in shifts else 0
                words += offset, batch_stride, row_stride, col_stride
            else:
                words.append(field)
        return struct.pack(f"{len(words)}q", *words)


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
        return contiguous(NULL, dtype, 0, 0, 0)

    def allocate(self, dtype: DType, batch_count: int, rows: int, cols: int, pitch: int = 0) -> View:
        """A new batch with contiguous rows, `pitch` elements apart."""
        self.sizes.append(batch_count * rows * (pitch or cols) * dtype.itemsize)
        slot = self._first_own + len(self.sizes) - 1
        return contiguous(slot, dtype, batch_count, rows, pitch or cols).col_range(0, cols)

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
    ) -> None:
        """Run `groups` groups of about `work` operations each. `job` is the kernel's Job struct without its
        first field; it needs a View of every buffer but STATUS. A long launch is cut between `team`s."""
        slots = tuple([buffer if isinstance(buffer, int) else buffer.data for buffer in buffers])
        fields = _flattened(job, [])
        if self.arriving:
            self._await_columns(self.arriving, buffers)
        most = max(int(min(self.budget / max(work, 1), 2**30 // kernel.threads)) // team, 1) * team
        each = math.ceil(groups / team / max(math.ceil(groups / most), 1)) * team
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

    def finish(self, outputs: Mapping[str, View], results: Sequence[str] = ()) -> dict[str, View]:
        """Leave a buffer for each output, and pack the others that are used into one workspace. If `results`
        are named, their buffers come first, and the other outputs are packed too unless they are large."""
        own = range(self._first_own, self._first_own + len(self.sizes))
        used = {view.data for view in outputs.values() if view.data in own}
        apart = [slot for slot in used if not results or self.sizes[slot - own.start] > LARGEST_PACKED]
        kept = dict.fromkeys([outputs[name].data for name in results] + sorted(apart))
        homes = {slot: (own.start + index, 0) for index, slot in enumerate(kept)}
        sizes, workspace = [max(self.sizes[slot - own.start], ALIGNMENT) for slot in kept], 0
        used.update(slot for launch in self.launches for slot in launch.slots)
        for slot, size in zip(own, self.sizes, strict=True):
            if slot in used and slot not in homes:
                homes[slot] = (own.start + len(kept), workspace)
                workspace += round_up(size or 1, 256)

        def moved(view: Any) -> Any:
            if not isinstance(view, View) or view.data not in homes:
                return view
            slot, start = homes[view.data]
            return View(slot, view.offset + start // view.dtype.itemsize, *view[2:])

        for part in self.parts:
            for index, launch in enumerate(part):
                slots = tuple(homes.get(slot, (slot,))[0] for slot in launch.slots)
                part[index] = launch._replace(slots=slots, job=tuple(map(moved, launch.job)))
        self.sizes, self.workspace = sizes, workspace
        return {name: moved(view) for name, view in outputs.items()}


def _flattened(fields: Sequence[Any], flat: list[int | View]) -> list[int | View]:
    for field in fields:
        if type(field) is tuple or type(field) is list:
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
