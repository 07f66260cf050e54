"""A stream: an in-order queue with the pool, kernel objects and plans that belong to it."""

import threading
import weakref
from collections.abc import Callable, Hashable, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
import pyopencl as cl

from ..errors import DeviceError, FallbackWarning, warn
from . import environment, trials
from .capabilities import BuildError, Capabilities, plainer
from .devices import Device, DeviceLike, find_device, refuse_after_fork
from .memory import memory_of
from .opencl import quirks
from .opencl.programs import Kernel, programs_of
from .plan import Executable, Plan, Status
from .views import Layout, View

PLANS_KEPT, LAUNCHES_KEPT = 256, 100_000
FOREIGN_STREAMS_KEPT = 16
ALL_CLEAR = [0] * len(Status)
_ZEROS = bytes(4 * len(Status))

Builder: TypeAlias = Callable[..., Sequence[View]]
T = TypeVar("T")

# Settings changed for the current thread or task. Plans depend on them, so they are part of a plan's key.
overrides: ContextVar[tuple[tuple[str, Any], ...]] = ContextVar("overrides", default=())


class Outcome(NamedTuple):
    views: list[View]
    status: list[int]  # indexed by Word
    strategies: tuple[str, ...]


class Stream:
    """Threads may share one. They take turns under `lock`, for the kernel objects' sake, and because
    NVIDIA's driver can crash when several threads write to one queue at once."""

    def __init__(self, queue: cl.CommandQueue, device: Device) -> None:
        self.queue, self.context, self.device = queue, queue.context, device
        self.memory = memory_of(device)
        self.trace: list[tuple[str, cl.Event]] | None = None  # set to a list to collect every command's event
        self.latest: cl.Event = cl.enqueue_marker(queue)  # ends after every launch so far
        self._pool = self.memory.open_pool(queue)
        self._programs = programs_of(self.context, device)
        self._kernels: dict[Kernel, cl.Kernel] = {}
        self._plans: dict[Hashable, Executable] = {}
        self._clear_status: list[cl.Buffer] = []
        self._in_use: list[tuple[cl.Event, object]] = []
        self.lock = threading.RLock()
        weakref.finalize(self, self.memory.close_pool, self._pool).atexit = False
        _streams.add(self)

    def allocate(self, size: int) -> Any:
        with self.lock:
            return self.memory.allocate(self._pool, [max(size, 16)])[0]

    def keep_alive(self, operand: object = None) -> None:
        """Hold an operand until the launches so far have ended, lest another queue's pool reuse its buffer.
        Lets go of those that are no longer needed."""
        with self.lock:
            self._in_use = [held for held in self._in_use if held[0].command_execution_status > 0]
            if operand is not None:
                self._in_use.append((self.latest, operand))

    def run(self, builder: Builder, inputs: Sequence[View], *parameters: Hashable) -> Outcome:
        """Run `builder(plan, *inputs, *parameters)`. Waits only if a kernel reports a status."""
        executable = self.executable_of(builder, tuple([view[1:] for view in inputs]), parameters)
        views, status = self.play(executable, [view.data for view in inputs], executable.views)
        return Outcome(views, status, executable.strategies)

    def executable_of(
        self, builder: Builder, layouts: tuple[Layout, ...], parameters: tuple[Hashable, ...]
    ) -> Executable:
        key = (builder, overrides.get(), parameters, layouts)
        return self._plans.get(key) or self._record(key, builder, layouts, parameters)

    def play(
        self, executable: Executable, inputs: list[Any], results: Callable[[list[Any]], T]
    ) -> tuple[T, list[int]]:
        """Returns `results(buffers)`, which is called while the device works, and the status."""
        try:
            with self.lock:
                status = self._take_status() if executable.reports else None
                buffers = [None, status, *inputs, *self.memory.allocate(self._pool, executable.sizes)]
                self.latest = executable.enqueue(self.queue, buffers, self.trace) or self.latest
                if status is None:
                    return results(buffers), ALL_CLEAR
                self.queue.flush()
                return results(buffers), self._read_status(status)
        except cl.MemoryError as error:
            raise MemoryError(f"{self.device.name} ran out of memory: {error}") from error
        except cl.Error as error:
            raise DeviceError(f"{self.device.name} ({self.device.platform}) failed: {error}") from error

    def _record(
        self, key: Hashable, builder: Builder, layouts: Sequence[Layout], parameters: Sequence[Hashable]
    ) -> Executable:
        plan = Plan(self.device, len(layouts))
        slots = [View(Plan.FIRST_INPUT + index, *layout) for index, layout in enumerate(layouts)]
        outputs = builder(plan, *slots, *parameters)
        try:
            self.build({launch.kernel for launch in plan.launches})
        except BuildError as error:
            if builder is _trial or not (less := plainer(capabilities_of(self.device), error)):
                raise
            _capabilities[self.device] = less
            forget_plans()
            warn(f"{error}\nPlainer, slower kernels are used instead", FallbackWarning)
            return self._record(key, builder, layouts, parameters)
        with self.lock:
            executable = self._plans[key] = Executable(plan, outputs, self._kernels)
            launches = sum(len(kept.launches) for kept in self._plans.values())
            while len(self._plans) > PLANS_KEPT or (launches > LAUNCHES_KEPT and len(self._plans) > 1):
                launches -= len(self._plans.pop(next(iter(self._plans))).launches)
        return executable

    def build(self, kernels: set[Kernel]) -> None:
        with self.lock:
            if missing := kernels - self._kernels.keys():
                self._kernels |= self._programs.instantiate(missing)

    def _take_status(self) -> cl.Buffer:
        try:
            return self._clear_status.pop()
        except IndexError:
            flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
            return cl.Buffer(self.context, flags, hostbuf=bytearray(_ZEROS))

    def _read_status(self, buffer: cl.Buffer) -> list[int]:
        words, status = bytearray(_ZEROS), ALL_CLEAR
        cl._cl._enqueue_read_buffer(self.queue, buffer, words)  # enqueue_copy, less its checks
        if words != _ZEROS:
            status = memoryview(words).cast("I").tolist()
            cl.enqueue_fill_buffer(self.queue, buffer, _ZEROS[:4], 0, len(words))
        self._clear_status.append(buffer)
        if self._in_use:
            self.keep_alive()
        return status

    def forget_plans(self) -> None:
        with self.lock:
            self._plans.clear()


_registry = threading.RLock()
_streams: weakref.WeakSet[Stream] = weakref.WeakSet()
_own: dict[tuple[Device, int], Stream] = {}
_capabilities: dict[Device, Capabilities] = {}
_named: dict[Hashable, Stream] = {}
_foreign: dict[Hashable, tuple[Stream, object]] = {}


def capabilities_of(device: Device) -> Capabilities:
    def run(function: Kernel) -> list[int]:
        stream, words = own_stream(device), np.empty(function.threads, np.uint32)
        cl.enqueue_copy(stream.queue, words, stream.run(_trial, (), function).views[0].data)
        return list(map(int, words))

    if device not in _capabilities:
        _capabilities[device] = trials.tried(quirks.reported_capabilities(device), run, device.identity)
    return _capabilities[device]


def _trial(plan: Plan, function: Kernel) -> list[View]:
    out = plan.allocate(np.dtype(np.uint32), 1, 1, function.threads)
    plan.launch(function, 1, [out], out, work=0)
    return [out]


def stream_for(device: DeviceLike, float64: bool = False) -> Stream:
    """The stream that `device=` stands for; see `find_device`."""
    refuse_after_fork()
    if isinstance(device, cl.CommandQueue):
        return stream_on(device)
    if device is not None and not isinstance(device, Device | str | int):
        return own_stream(find_device(device))
    name = (environment.device() if device is None else device, float64)
    return _named.get(name) or _named.setdefault(name, own_stream(find_device(device, float64)))


def own_stream(device: Device, index: int = 0) -> Stream:
    """One of the library's streams. All the lanes of a device share a context."""
    with _registry:
        if (device, index) not in _own:
            try:
                context = own_stream(device).context if index else cl.Context([device.cl_device])
                _own[device, index] = stream = Stream(cl.CommandQueue(context), device)
            except cl.Error as error:
                raise DeviceError(f"{device.name} ({device.platform}) cannot be opened: {error}") from error
            _named[stream.queue] = stream
        return _own[device, index]


def stream_on(owner: cl.CommandQueue | cl.Context, device: cl.Device | None = None) -> Stream:
    """The stream of a caller's queue, or of a context and device. An in-order queue is used itself."""
    refuse_after_fork()
    if known := _named.get(owner):
        return known
    with _registry:
        key = (owner.int_ptr, device)
        entry = _foreign.pop(key, None) or (_adopt(owner, device), owner)  # `owner` keeps its address taken
        _foreign[key] = entry
        if len(_foreign) > FOREIGN_STREAMS_KEPT:
            del _foreign[next(iter(_foreign))]
        return entry[0]


def _adopt(owner: cl.CommandQueue | cl.Context, device: cl.Device | None) -> Stream:
    if isinstance(owner, cl.Context):
        queue = cl.CommandQueue(owner, device)
    elif owner.properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE:
        queue = cl.CommandQueue(owner.context, owner.device)
    else:
        queue = owner
    return Stream(queue, find_device(queue))


def forget_plans() -> None:
    """Call when a profile has changed."""
    with _registry:
        streams = list(_streams)
    for stream in streams:
        stream.forget_plans()


def release_memory() -> None:
    """Give back to the drivers the device memory that is kept for reuse. Live arrays and factors stay."""
    refuse_after_fork()
    with _registry:
        for stream in list(_streams):
            stream.keep_alive()
            stream.memory.release()
