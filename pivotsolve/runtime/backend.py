"""What a backend provides. A buffer is whatever its pool returns; only the backend looks inside.

Failures are raised as `DeviceError` or `MemoryError`.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

from .capabilities import Capabilities
from .plan import Launch, Patch
from .source import Kernel
from .views import Array


class Event(Protocol):
    def wait(self) -> object: ...


class Pool(Protocol):
    """Memory for one queue. A buffer returns when it is dropped, and may be handed out again at once."""

    @property
    def active_bytes(self) -> int: ...
    @property
    def managed_bytes(self) -> int: ...
    def allocate(self, size: int, /) -> Any: ...
    def free_held(self) -> None: ...


class Queue(Protocol):
    """Commands run in order. One thread at a time uses a queue."""

    pool: Pool
    pool_is_ordered: bool  # if not, a buffer must be held until the commands that use it have ended
    trace: list[tuple[str, Any]] | None  # set to a list to collect the name and the event of every command

    @property
    def context(self) -> "Context": ...

    @property
    def status(self) -> Any:
        """The buffer for calls that read their status."""

    @property
    def host_status(self) -> Any:
        """The same, for plans that report little. It may be quicker to read, and slower to write."""

    def new_buffer(self, size: int) -> Any:
        """From the driver, to which it returns when it is dropped."""

    def refuse_capture(self) -> None:
        """Raises if commands are being recorded for later, so that the host could not wait for them."""

    def read_status(self, buffer: Any) -> bytes:
        """Waits for every command."""

    def copy(self, to: Any, source: Any, size: int) -> None: ...

    def write(self, buffer: Any, start: int, array: Array, wait: bool, pitch: int = 0) -> None:
        """Without `wait`, the array must not be changed until the command has ended. With a `pitch`, its
        rows land so many bytes apart."""

    def read(self, array: Array, buffer: Any, start: int, wait: bool = True) -> None:
        """Without `wait`, the array may be filled only by the time that a later command has ended."""

    def record(self) -> Event:
        """An event that ends after every command so far."""

    def has_ended(self, event: Any) -> bool: ...
    def finish(self) -> None: ...


class Executable(Protocol):
    def enqueue(
        self, queue: Any, buffers: Sequence[Any], shifts: Mapping[int, int], patch: Patch | None = None
    ) -> None:
        """Never allocates and never waits. Both are by slot; a shift moves its buffer's start, in bytes.
        A `patch` has other groups and another job for its only launch."""


class Context(Protocol):
    """An open device. Its queues share buffers and compiled kernels."""

    compiler: str  # with the device's identity, the key of what is cached about it
    reported: Capabilities
    largest_buffer: int
    has_own_memory: bool  # transfers cross a bus, and so gain from pinned memory
    shares_buffers: bool  # several queues may transfer to and from one at once, which OpenCL leaves undefined

    def open_queue(self) -> Queue: ...
    def pinned(self, size: int) -> Array: ...

    def address(self, buffer: Any) -> int:
        """Where it starts, on a line on which only buffers that share memory overlap."""

    def compile(self, kernels: Iterable[Kernel]) -> None:
        """Side by side, where that is possible. Raises `BuildError`."""

    def instantiate(self, launches: Sequence[Launch]) -> Executable:
        """For kernels that have been compiled."""
