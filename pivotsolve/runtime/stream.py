"""A stream runs builders on one queue: find the plan, allocate, enqueue, and read the status."""

import threading
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .backend import Event, Queue
from .bindings import Builder, bind, bindings_of, keep, overrides
from .plan import STATUS
from .status import CLEAR, STATUS_BYTES, Status
from .views import ALIGNMENT, WORD, View, new_view

if TYPE_CHECKING:
    from .targets import Target


@dataclass(slots=True)
class Result:
    """Named batches of matrices: views on the device, or host arrays of three axes."""

    arrays: dict[str, Any]
    status: Status = CLEAR
    strategies: tuple[str, ...] = ()  # the names that ran
    delivered: Any = None  # what `deliver` made of x

    def __getitem__(self, name: str) -> Any:
        return self.arrays[name]


class Stream:
    """Threads may share one. They take turns under `lock`, for the status's sake, and because NVIDIA's
    OpenCL driver can crash when several threads write to one queue at once."""

    def __init__(self, queue: Queue, target: "Target") -> None:
        self.queue, self.context, self.target, self.device = queue, queue.context, target, target.device
        self.memory = target.memory
        self.memory.track(queue.pool, self)
        self.lock = threading.RLock()
        self._bindings = bindings_of(self.context)
        self._in_use: deque[tuple[Event, object]] = deque()
        self._words = np.ones(len(CLEAR), WORD)  # the queue's status as last read; nonzero while it may be

    def allocate(self, size: int) -> Any:
        with self.lock:
            return self.memory.allocate(self.queue.pool, [max(size, ALIGNMENT)])[0]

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
        inputs: Sequence[View],
        *parameters: Hashable,
        deliver: Callable[[View], Any] | None = None,
        wait: bool = True,
    ) -> Result:
        """Run `builder(plan, *inputs, *parameters)`. Waits only for the status, if a kernel reports one and
        `wait` is set. Before that it calls `deliver` with x, so that the device need not wait for Python."""
        buffers, layouts, shifts = [None, None], [], {}
        for view in inputs:  # slices of one array share a plan, as far as their alignment is the same
            if shift := view.offset and view.offset * view.dtype.itemsize // ALIGNMENT * ALIGNMENT:
                shifts[len(buffers)] = shift
                view = view._replace(offset=view.offset - shift // view.dtype.itemsize)
            buffers.append(view.data)
            layouts.append(view[1:])
        key = (builder, overrides.get(), parameters, *layouts)
        binding = self._bindings.get(key) or keep(
            self._bindings, key, bind(self.target, self.context, builder, layouts, parameters)
        )
        clear, may_time_out, parts, sizes, outputs, strategies, _ = binding
        queue, words, wait = self.queue, self._words, wait and clear is not None
        with self.lock:
            buffers += self.memory.allocate(queue.pool, sizes)
            if clear and wait:
                buffers[STATUS] = queue.status
                if words.tobytes() != _ZEROS:
                    clear.enqueue(queue, buffers, shifts)
                words[0] = 1
            elif clear:  # one of its own, since a graph may replay the call beside others
                buffers[STATUS] = queue.pool.allocate(STATUS_BYTES)
                if may_time_out:
                    clear.enqueue(queue, buffers, shifts)
            parts[0].enqueue(queue, buffers, shifts)
            for part in parts[1:]:
                behind = queue.record() if wait else None
                part.enqueue(queue, buffers, shifts)
                if behind is not None:
                    behind.wait()

            result = Result({}, CLEAR, strategies)
            for name, slot, offset, layout in outputs:
                offset += shifts[slot] // layout[0].itemsize if slot in shifts else 0
                result.arrays[name] = new_view((buffers[slot], offset, *layout))
            if deliver:
                result.delivered = deliver(result["x"])
            if wait:
                queue.read(words, queue.status, 0)
                self._in_use.clear()
                if words.tobytes() != _ZEROS:
                    result.status = Status(*words.tolist())
            elif not queue.pool_is_ordered:
                self.keep_alive(buffers)
        return result

    def compute(self, builder: Builder, inputs: Sequence[View], *parameters: Hashable) -> View:
        """The same for a builder that returns one view."""
        x: View = self.run(builder, inputs, *parameters)["x"]
        return x


_ZEROS = bytes(STATUS_BYTES)
