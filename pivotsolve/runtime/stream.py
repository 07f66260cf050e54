"""A stream runs programs on one queue: allocate, enqueue, and read the status."""

import threading
import weakref
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from .backend import Context, Event, Queue
from .memory import Scratch
from .plan import STATUS
from .programs import Builder, Cache, Program, Recipe, compiled, overrides
from .status import CLEAR, STATUS_BYTES, Status
from .views import ALIGNMENT, Shape, View, power_of_two

if TYPE_CHECKING:
    from .targets import Target

Wrap: TypeAlias = Callable[[View, Shape], Any]  # makes the caller's kind of array from a contiguous view
# Starts sending a matrix in pieces that end at these columns. Returns a function to wait for each.
Upload: TypeAlias = Callable[[Iterable[int]], list[Callable[[], None]]]
Shifts: TypeAlias = dict[int, int]  # by slot: the bytes by which its buffer's start is moved

# What a context's streams share: its programs, those that can be resized, and a status that nobody reads.
_shared = weakref.WeakKeyDictionary[Context, tuple[Cache[Program], Cache[list[Program]], Any]]()
_ZEROS = bytes(STATUS_BYTES)


@dataclass(slots=True)
class Result:
    """Named batches of matrices: views on the device, or host arrays of three axes."""

    arrays: dict[str, Any]
    status: Status = CLEAR
    strategies: tuple[str, ...] = ()  # the names that ran
    cut_short: bool = False  # a repair left out a step for want of memory

    def __getitem__(self, name: str) -> Any:
        return self.arrays[name]


class Stream:
    """Threads may share one. They take turns under `lock`, for the status's sake, and because NVIDIA's
    OpenCL driver can crash when several threads write to one queue at once."""

    def __init__(self, queue: Queue, target: "Target") -> None:
        self.queue, self.context, self.target, self.device = queue, queue.context, target, target.device
        self.memory = target.memory
        self._scratch = Scratch(queue.new_buffer)
        self.memory.track(queue.pool, self)
        self.memory.track(self._scratch, self)
        self.lock = threading.RLock()
        if self.context not in _shared:
            _shared[self.context] = Cache(), Cache(), queue.new_buffer(STATUS_BYTES)
        self.programs, self._resizable, self._unread = _shared[self.context]
        self._in_use: deque[tuple[Event, object]] = deque()
        self._cleared: Any = None  # the one of the queue's status buffers that is known to be clear

    def allocate(self, size: int) -> Any:
        with self.lock:
            return self._allocate([max(size, ALIGNMENT)])[0]

    def keep_alive(self, *held: object) -> None:
        """Hold objects until the commands so far have ended. Lets go of those that are no longer needed."""
        with self.lock:
            while self._in_use and self.queue.has_ended(self._in_use[0][0]):
                self._in_use.popleft()
            if held:
                self._in_use.append((self.queue.record(), held))

    def run(
        self,
        builder: Builder,
        inputs: Sequence[View | None],
        *parameters: Hashable,
        wait: bool = True,
        upload: Upload | None = None,
    ) -> Result:
        """Run `builder(plan, *inputs, *parameters)`. With `upload`, the first input has yet to be sent."""
        slotted, buffers, shifts = in_slots(inputs)
        program = self.program(Recipe(builder, slotted, parameters, wait, arriving=bool(upload)))
        with self.lock:
            self.enqueue(program, buffers, shifts, upload)
            status = self.await_status(program, buffers) if program.waits else CLEAR
        return Result(program.views(buffers, shifts), status, program.strategies)

    def compute(self, builder: Builder, inputs: Sequence[View | None], *parameters: Hashable) -> View:
        """The same for a builder that returns one view."""
        x: View = self.run(builder, inputs, *parameters)["x"]
        return x

    def program(self, recipe: Recipe) -> Program:
        """A plan of one launch is recorded once for a whole range of batch sizes."""
        if program := self.programs.get(key := (recipe, changes := overrides.get())):
            return program
        count, family = recipe.without_batch()
        if program := self.resized(family, count):
            return self.programs.add(key, program)
        program = compiled(recipe, self.target, self.context)
        if count in program.counts:
            self._resizable.add((family, changes), [*self._resizable.get((family, changes), ()), program])
        return self.programs.add(key, program, program.launches)

    def resized(self, family: Hashable, count: int) -> Program | None:
        """For a recipe without its batch size, if one that has been recorded serves this many too."""
        for program in self._resizable.get((family, overrides.get()), ()):
            if count in program.counts:
                return program.resized(count)
        return None

    def enqueue(
        self, program: Program, buffers: list[Any], shifts: Shifts, upload: Upload | None = None
    ) -> None:
        """`buffers` are by slot. They end with the inputs or with the results, and the rest are appended.

        The caller holds the lock; if the program waits, until `await_status` has returned.
        """
        queue = self.queue
        if len(buffers) < len(program.sizes):
            buffers += self._allocate(program.sizes[len(buffers) :])
        if program.scratch:
            scratch, size = self._scratch.held
            buffers.append(scratch if size >= program.scratch else self._grow_scratch(program.scratch))

        if program.waits:
            queue.refuse_capture()  # before the graph has a launch that points at the stream's own memory
            buffers[STATUS] = queue.host_status if program.status_on_host else queue.status
            if buffers[STATUS] is not self._cleared:
                program.clear.enqueue(queue, buffers, shifts)
            self._cleared = None
        elif program.may_time_out:  # its kernels read the status, and a graph may replay them at any time
            buffers[STATUS] = self.allocate(STATUS_BYTES)
            program.clear.enqueue(queue, buffers, shifts)
        else:
            buffers[STATUS] = self._unread

        program.parts[0].enqueue(queue, buffers, shifts, program.patch)
        if len(program.parts) > 1:
            self._enqueue_the_rest(program, buffers, shifts, upload)
        if not (queue.pool_is_ordered or program.waits):
            self.keep_alive(buffers)

    def await_status(self, program: Program, buffers: list[Any]) -> Status:
        queue = self.queue
        words = queue.read_status(buffers[STATUS])
        if self._in_use:
            self.keep_alive()
        if words == _ZEROS:
            self._cleared = buffers[STATUS]
            return CLEAR
        if program.scratch:  # the caller is going to read the outputs that lie there
            scratch, buffers[-1] = buffers[-1], self.allocate(program.scratch)
            queue.copy(buffers[-1], scratch, program.scratch)
            queue.finish()  # before the copy's memory is dropped, or the scratch is lent again
        return Status(*memoryview(words).cast("I"))

    def _enqueue_the_rest(
        self, program: Program, buffers: list[Any], shifts: Shifts, upload: Upload | None
    ) -> None:
        """The parts after the first. A host that will wait anyway stays one part ahead of the device."""
        queue, awaited = self.queue, program.awaited
        arrivals = dict(zip(awaited, upload(awaited.values()), strict=True)) if upload else {}
        for index, part in enumerate(program.parts[1:], 1):
            if index in arrivals:
                arrivals[index]()
            behind = queue.record() if program.waits else None
            part.enqueue(queue, buffers, shifts)
            if behind:
                behind.wait()

    def _allocate(self, sizes: Sequence[int]) -> list[Any]:
        """A failure makes the pools let go of what they keep for reuse, so it is worth a second attempt."""
        try:
            return self.memory.allocate(self.queue.pool, sizes)
        except MemoryError:
            if self._in_use:
                self.queue.finish()
                self.keep_alive()
                self.memory.release()
        return self.memory.allocate(self.queue.pool, sizes)

    def _grow_scratch(self, size: int) -> Any:
        """On a full card, a caller's pool may still have room."""
        try:
            return self.memory.allocate(self._scratch, [power_of_two(max(size, 2**15))])[0]
        except MemoryError:
            return self._allocate([size])[0]


def in_slots(inputs: Iterable[View | None]) -> tuple[tuple[View | None, ...], list[Any], Shifts]:
    """A recipe's inputs, and a launch's buffers and shifts. So slices of one array share a program, as far
    as their alignment is the same."""
    slotted: list[View | None] = []
    buffers: list[Any] = [None, None]
    shifts: Shifts = {}
    for view in inputs:
        if view is None:
            slotted.append(None)
        else:
            blocks, offset = divmod(view.offset, ALIGNMENT // view.dtype.itemsize)
            slotted.append(View(len(buffers), offset, *view[2:]))
            if blocks:
                shifts[len(buffers)] = blocks * ALIGNMENT
        buffers.append(view and view.data)
    return tuple(slotted), buffers, shifts
