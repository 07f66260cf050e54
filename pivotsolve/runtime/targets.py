"""A target is a device under one backend. This module finds the stream that `device=` stands for."""

import os
import threading
import weakref
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from ..errors import DeviceError, FallbackWarning, warn
from . import cuda, opencl, trials
from .backend import Context, Queue
from .capabilities import BuildError, Capabilities, plainer
from .device import NVIDIA, Device
from .devices import DeviceLike, find_device, refuse_after_fork
from .memory import Memory
from .plan import FIRST_INPUT, Launch
from .programs import forget_plans
from .source import Kernel
from .stream import Stream
from .views import WORD, contiguous

_lock = threading.RLock()
_targets: dict[tuple[Device, str], "Target"] = {}
_named: dict[Hashable, Stream] = {}
_streams: weakref.WeakValueDictionary[Queue, Stream] = weakref.WeakValueDictionary()


class Target:
    def __init__(self, device: Device, context: Context) -> None:
        self.device, self.context = device, context
        self.identity = device.identity, context.compiler
        self.memory = Memory(device, context.largest_buffer)
        self._own: dict[int, Stream] = {}
        self._capabilities: Capabilities | None = None

    @property
    def capabilities(self) -> Capabilities:
        if self._capabilities is None:
            self._capabilities = trials.tried(self.context.reported, self._try, self.identity)
        return self._capabilities

    def give_up(self, error: BuildError) -> None:
        """Rely on less from now on, or raise the error if nothing is left to give up."""
        if not (less := plainer(self.capabilities, error)):
            raise error
        self._capabilities = less
        forget_plans()
        warn(f"{error}\nPlainer, slower kernels are used instead", FallbackWarning)

    def stream(self, index: int = 0) -> Stream:
        """One of the library's own."""
        with _lock:
            if index not in self._own:
                self._own[index] = self.stream_on(self.context.open_queue())
            return self._own[index]

    def stream_on(self, queue: Queue) -> Stream:
        """A queue has one stream, and so one lock, for as long as anything uses it."""
        with _lock:
            return _streams.get(queue) or _streams.setdefault(queue, Stream(queue, self))

    def _try(self, function: Kernel, cluster: int = 0) -> list[int]:
        stream, words = self.stream(), np.empty(function.threads, WORD)
        out = contiguous(FIRST_INPUT, WORD, 1, 1, len(words))
        self.context.compile([function])
        with stream.lock:
            executable = self.context.instantiate(
                [Launch(function, cluster or 1, (out.data,), (0, out), cluster)]
            )
            executable.enqueue(stream.queue, [None, None, buffer := stream.allocate(words.nbytes)], {})
            stream.queue.read(words, buffer, 0)
        return list(map(int, words))


BACKENDS: dict[str, Callable[[Device], Context]] = {"opencl": opencl.open_context, "cuda": cuda.open_context}


def target_of(device: Device, backend: str) -> Target:
    with _lock:
        if (device, backend) not in _targets:
            _targets[device, backend] = Target(device, BACKENDS[backend](device))
        return _targets[device, backend]


def stream_for(device: DeviceLike, float64: bool = False) -> Stream:
    """The stream of a caller's pyopencl queue, or else the library's own; see `find_device`."""
    refuse_after_fork()
    if isinstance(device, opencl.CommandQueue):
        return stream_on(device)
    if device is not None and not isinstance(device, Device | str | int):
        device = find_device(device)
    backend = os.environ.get("PIVOTSOLVE_BACKEND", "")
    name = (os.environ.get("PIVOTSOLVE_DEVICE", "") if device is None else device, float64, backend)
    if (stream := _named.get(name)) is None:
        found = find_device(device, float64)
        stream = _named[name] = target_of(found, _backend_for(found, backend)).stream()
    return stream


def _backend_for(device: Device, named: str) -> str:
    """For NVIDIA's cards, the one that is `named`, or else CUDA. Other devices have only OpenCL."""
    present = device.backends
    if named and named not in BACKENDS:
        raise ValueError(f"PIVOTSOLVE_BACKEND must be opencl or cuda, not {named!r}")
    if named == "opencl" and named not in present:
        raise DeviceError(f"PIVOTSOLVE_BACKEND=opencl, but no OpenCL driver offers {device.name}")
    if named == "cuda" and named not in present and (device.platform == NVIDIA or not cuda.cards().usable):
        raise DeviceError(f"PIVOTSOLVE_BACKEND=cuda, but {cuda.cards().trouble}")
    return next(backend for backend in (named, "cuda", *present) if backend in present)


def stream_on(handle: Any) -> Stream:
    """The stream of a pyopencl queue. It lives as long as the caller's object does."""
    refuse_after_fork()
    if (stream := getattr(handle, "_pivotsolve", None)) is None:
        with _lock:
            queue = opencl.adopt(handle, find_device(handle))
            stream = handle._pivotsolve = target_of(queue.context.device, "opencl").stream_on(queue)
    return stream


def release_memory() -> None:
    """Give back to the drivers the device memory that is kept for reuse. Live arrays and factors stay.

    Examples
    --------
    >>> import pivotsolve as ps
    >>> factors = ps.factor([[2, 1], [4, 4]])
    >>> ps.release_memory()
    >>> factors.solve([4, 12])
    array([1., 2.])
    """
    refuse_after_fork()
    with _lock:
        streams = list(_streams.values())
    for stream in streams:
        stream.keep_alive()
    for memory in {stream.memory for stream in streams}:
        memory.release()
