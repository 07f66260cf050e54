"""A stream runs builders on one queue: find the plan, allocate, enqueue, and read the status."""

import threading
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from .backend import Event, Queue
from .bindings import Binding, Builder, Call, bind, bindings_of, call_of, keep, overrides
from .memory import Scratch
from .plan import STATUS
from .status import CLEAR, STATUS_BYTES, Status
from .views import ALIGNMENT, Layout, Shape, View, new_view, power_of_two

if TYPE_CHECKING:
    from .targets import Target

Wrap: TypeAlias = Callable[[View, Shape], Any]  # makes the caller's kind of array from a contiguous view
# Starts sending a matrix in pieces that end at these columns. Returns a function to wait for each.
Upload: TypeAlias = Callable[[Iterable[int]], list[Callable[[], None]]]


@dataclass(slots=True)
class Result:
    """Named batches of matrices: views on the device, or host arrays of three axes."""

    arrays: dict[str, Any]
    status: Status = CLEAR
    strategies: tuple[str, ...] = ()  # the names that ran
    delivered: Sequence[Any] = ()  # a call's results, as the caller's kind of array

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
        # Set by an adapter whose pool allocates `ArrayBytes` as the very arrays that this would make.
        self.makes_arrays_for: Wrap | None = None
        self._bindings = bindings_of(self.context)
        self._in_use: deque[tuple[Event, object]] = deque()
        self._cleared: Any = None  # the one of the queue's status buffers that is known to be clear

    def allocate(self, size: int) -> Any:
        with self.lock:
            return self._allocate([max(size, ALIGNMENT)])[0]

    def _allocate(self, sizes: Sequence[int]) -> list[Any]:
        """A failure makes the pools let go of what they keep for reuse, so it is worth a second attempt."""
        try:
            return self.memory.allocate(self.queue.pool, sizes)
        except MemoryError:
            if self._in_use:
                self.queue.finish()
                self._in_use.clear()
                self.memory.release()
        return self.memory.allocate(self.queue.pool, sizes)

    def _grow_scratch(self, size: int) -> Any:
        """On a full card, a caller's pool may still have room."""
        try:
            return self.memory.allocate(self._scratch, [power_of_two(max(size, 2**15))])[0]
        except MemoryError:
            return self._allocate([size])[0]

    def keep_alive(self, *held: object) -> None:
        """Hold objects until the commands so far have ended. Lets go of those that are no longer needed."""
        with self.lock:
            while self._in_use and self.queue.has_ended(self._in_use[0][0]):
                self._in_use.popleft()
            if held:
                self._in_use.append((self.queue.record(), held))

    def run(
        self, builder: Builder, inputs: Sequence[View], *parameters: Hashable, wait: bool = True
    ) -> Result:
        """Run `builder(plan, *inputs, *parameters)`."""
        call = call_of(builder, tuple([view[2:] for view in inputs]), parameters, wait)
        return self.launch(call, [(view.data, view.offset * view.dtype.itemsize) for view in inputs])

    def launch(
        self,
        call: Call,
        inputs: Sequence[Sequence[Any]],
        wrap: Wrap | None = None,
        upload: Upload | None = None,
    ) -> Result:
        """Each input begins with its buffer and its offset in bytes. One that is arriving needs its `upload`.

        With `wrap`, the call's results are delivered while the device works, and `arrays` is left empty
        unless the status has news.
        """
        buffers: list[Any] = [None, None]
        shifts: dict[int, int] = {}
        key: tuple[Any, ...] = (call, overrides.get())
        for each in inputs:  # slices of one array share a plan, as far as their alignment is the same
            if (offset := each[1]) >= ALIGNMENT or offset < 0:
                shifts[len(buffers)] = offset - offset % ALIGNMENT
                offset %= ALIGNMENT
            buffers.append(each[0])
            key += (offset,)
        binding = self._bindings.get(key) or keep(
            self._bindings, key, bind(self.target, self.context, call, key[2:])
        )
        queue, clear = self.queue, binding.clear
        wait = call.wait and clear is not None
        with self.lock:
            buffers += self._allocate(binding.sizes)
            if binding.borrowed:
                scratch, size = self._scratch.held
                buffers.append(scratch if size >= binding.borrowed else self._grow_scratch(binding.borrowed))
            if clear and wait:
                status = buffers[STATUS] = queue.host_status if binding.reports_little else queue.status
                if status is not self._cleared:
                    clear.enqueue(queue, buffers, shifts)
                self._cleared = None
            elif clear:  # one of its own, since a graph may replay the call beside others
                buffers[STATUS] = queue.pool.allocate(STATUS_BYTES)
                if binding.may_time_out:
                    clear.enqueue(queue, buffers, shifts)
            binding.parts[0].enqueue(queue, buffers, shifts)
            if len(binding.parts) > 1:
                self._enqueue_the_rest(binding, buffers, shifts, wait, upload)

            delivered: list[Any] = []
            result = Result({}, CLEAR, binding.strategies, delivered)
            if wrap and wrap is self.makes_arrays_for and binding.whole:
                for slot in binding.whole:
                    delivered.append(buffers[slot][1])
            elif wrap:
                for name, shape in call.results:
                    delivered.append(wrap(_view(binding.outputs[name], buffers, shifts), shape))
            if wait:
                words = queue.read_status(status)
                self._in_use.clear()
                if words == _ZEROS:
                    self._cleared = status
                else:
                    result.status = Status(*memoryview(words).cast("I"))
            elif not queue.pool_is_ordered:
                self.keep_alive(buffers)
            if not wrap or result.status is not CLEAR:
                result.arrays = self._outputs(binding, buffers, shifts)
        return result

    def _enqueue_the_rest(
        self, binding: Binding, buffers: list[Any], shifts: dict[int, int], wait: bool, upload: Upload | None
    ) -> None:
        """The parts after the first. A host that will wait anyway stays one part ahead of the device."""
        queue, awaited = self.queue, binding.awaited
        arrivals = dict(zip(awaited, upload(awaited.values()), strict=True)) if upload else {}
        for index, part in enumerate(binding.parts[1:], 1):
            if index in arrivals:
                arrivals[index]()
            behind = queue.record() if wait else None
            part.enqueue(queue, buffers, shifts)
            if behind is not None:
                behind.wait()

    def _outputs(self, binding: Binding, buffers: list[Any], shifts: dict[int, int]) -> dict[str, View]:
        if binding.borrowed:  # some may lie there
            scratch, buffers[-1] = buffers[-1], self.allocate(binding.borrowed)
            self.queue.copy(buffers[-1], scratch, binding.borrowed)
            self.queue.finish()  # before the copy's memory is dropped, or the scratch is lent again
        return {name: _view(output, buffers, shifts) for name, output in binding.outputs.items()}

    def compute(self, builder: Builder, inputs: Sequence[View], *parameters: Hashable) -> View:
        """The same for a builder that returns one view."""
        x: View = self.run(builder, inputs, *parameters)["x"]
        return x


def _view(output: tuple[int, int, Layout], buffers: list[Any], shifts: dict[int, int]) -> View:
    slot, offset, layout = output
    if slot in shifts:
        offset += shifts[slot] // layout[0].itemsize
    return new_view((buffers[slot], offset, *layout))


_ZEROS = bytes(STATUS_BYTES)
