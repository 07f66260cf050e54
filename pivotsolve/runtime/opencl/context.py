"""Contexts and queues: the library's own, and those of its callers."""

import functools
import threading
import weakref
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyopencl as cl

from ...errors import DeviceError
from .. import backend
from ..device import Device
from ..plan import MAIN, NULL, SIDE, Launch, Patch
from ..source import Kernel
from ..status import STATUS_BYTES
from ..views import BYTE, Array
from . import quirks
from .pool import Pool
from .programs import Programs


class Context:
    compiler = "OpenCL"

    def __init__(self, handle: cl.Context, device: Device) -> None:
        self.handle, self.device = handle, device
        self.reported = quirks.reported_capabilities(device)
        self.largest_buffer: int = device.cl_device.max_mem_alloc_size
        self.has_own_memory = device.kind == "gpu" and not device.cl_device.host_unified_memory
        self.shares_buffers = False
        self.programs, self.lock = Programs(handle, device), threading.Lock()
        _contexts[handle.int_ptr, device.cl_device] = self

    def open_queue(self) -> "Queue":
        return Queue(cl.CommandQueue(self.handle, self.device.cl_device), self)

    def pinned(self, size: int) -> Array:
        buffer = cl.Buffer(self.handle, cl.mem_flags.READ_WRITE | cl.mem_flags.ALLOC_HOST_PTR, size)
        flags: Any = cl.map_flags.READ | cl.map_flags.WRITE
        return np.asarray(
            cl.enqueue_map_buffer(self.open_queue().handle, buffer, flags, 0, (size,), np.dtype(np.uint8))[0]
        )

    def address(self, buffer: Any) -> int:
        if (parent := getattr(buffer, "associated_memobject", None)) is not None:  # it is a sub-buffer
            return self.address(parent) + int(buffer.offset)
        return int(getattr(buffer, "int_ptr", 0)) << 64

    def compile(self, kernels: Iterable[Kernel]) -> None:
        self.programs.compile(kernels)

    def instantiate(self, launches: Sequence[Launch]) -> "Executable":
        return Executable(launches, self)


class Queue:
    pool_is_ordered = True

    def __init__(self, given: cl.CommandQueue, context: Context) -> None:
        """An in-order queue is used itself, but through a new object, so that the caller's can die."""
        self._given = self.handle = cl.CommandQueue.from_int_ptr(given.int_ptr)
        if given.properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE:
            self.handle = cl.CommandQueue(context.handle, given.device)
        self.context = context
        self.pool: backend.Pool = Pool(self.handle)
        self.status = self.host_status = self.new_buffer(STATUS_BYTES)
        self.trace: list[tuple[str, Any]] | None = None
        self._writes: deque[cl.Event] = deque()  # each holds its array, and would wait if it were dropped
        self.latest: cl.Event = cl.enqueue_marker(self.handle)
        self.ended: cl.Event | None = None  # an event that is known to have
        _queues[given.int_ptr] = _queues[self.handle.int_ptr] = self

    @functools.cached_property
    def streams(self) -> tuple[cl.CommandQueue, cl.CommandQueue]:
        """A plan's MAIN and SIDE."""
        return self.handle, cl.CommandQueue(self.context.handle, self.handle.device)

    def new_buffer(self, size: int) -> cl.Buffer:
        return cl.Buffer(self.context.handle, cl.mem_flags.READ_WRITE, size)

    def await_other(self, stream: int) -> None:
        """One of `streams` waits for what the other has now."""
        other = self.streams[1 - stream]
        event = cl.enqueue_marker(other)
        other.flush()
        self.latest = cl.enqueue_marker(self.streams[stream], wait_for=[event])

    def write(self, buffer: Any, start: int, array: Array, wait: bool, pitch: int = 0) -> None:
        try:  # here and below: enqueue_copy, less its checks
            if pitch:
                origins, region = ((start % pitch, start // pitch), (0, 0)), (array[0].nbytes, len(array))
                event = cl._cl._enqueue_write_buffer_rect(
                    self.handle, buffer, array, *origins, region, (pitch,), is_blocking=wait
                )
            else:
                event = cl._cl._enqueue_write_buffer(self.handle, buffer, array, start, is_blocking=wait)
            self.note("transfer", event)
            while len(self._writes) > 8 and self.has_ended(self._writes[0]):
                self._writes.popleft()
            if wait:
                event.wait()  # a blocking write need only have freed the array
                self.ended = event
            else:
                self._writes.append(event)
                self.handle.flush()
        except cl.Error as error:
            raise self.failure(error) from error

    def read(self, array: Array, buffer: Any, start: int, wait: bool = True) -> None:
        try:
            event = cl._cl._enqueue_read_buffer(self.handle, buffer, array, start, is_blocking=wait)
            self.note("transfer", event)
        except cl.Error as error:
            raise self.failure(error) from error

    def refuse_capture(self) -> None:
        """OpenCL has none."""

    def read_status(self, buffer: Any) -> bytes:
        self.read(words := np.empty(STATUS_BYTES, BYTE), buffer, 0)
        return words.tobytes()

    def copy(self, to: Any, source: Any, size: int) -> None:
        self.note("copy", cl.enqueue_copy(self.handle, to, source, byte_count=size))

    def record(self) -> cl.Event:
        return self.latest

    def has_ended(self, event: cl.Event) -> bool:
        return event.command_execution_status <= cl.command_execution_status.COMPLETE

    def finish(self) -> None:
        latest = self.latest
        self.handle.finish()
        self.ended = latest

    def note(self, name: str, event: cl.Event) -> None:
        self.latest = event
        if self.trace is not None:
            self.trace.append((name, event))

    def failure(self, error: Exception) -> Exception:
        device = self.context.device
        if isinstance(error, cl.MemoryError):
            return MemoryError(f"{device.name} ran out of memory: {error}")
        return DeviceError(f"{device.name} ({device.platform}) failed: {error}")


class Executable:
    """Kernel objects hold their arguments and belong to the context, so threads take turns under its lock."""

    def __init__(self, launches: Sequence[Launch], context: Context) -> None:
        self._lock, self._forks = context.lock, any(launch.stream == SIDE for launch in launches)
        self._steps: list[tuple[Any, ...]] = []
        bound: dict[tuple[Kernel, int], int] = {}
        for launch in launches:
            kernel, groups, slots, *_ = launch
            changed = [(i, slot) for i, slot in enumerate(slots) if bound.get((kernel, i)) != slot]
            bound.update({(kernel, i): slot for i, slot in changed})
            nulls = [i for i, slot in changed if slot == NULL]
            given = [(i, slot) for i, slot in changed if slot != NULL]
            grid = (groups * kernel.threads,), (kernel.threads,)
            self._steps.append(
                (context.programs.kernels[kernel], nulls, given, launch.packed({}), *grid, launch)
            )
        self._shifted: tuple[Any, ...] = None, None, None  # the latest launch with shifts, those, and its job

    def enqueue(
        self, queue: Queue, buffers: Sequence[Any], shifts: Mapping[int, int], patch: Patch | None = None
    ) -> None:
        try:
            with self._lock:
                try:
                    self._enqueue(queue, buffers, shifts, patch)
                finally:
                    if self._forks:
                        queue.await_other(MAIN)
            queue.handle.flush()
        except cl.Error as error:
            raise queue.failure(error) from error

    def _enqueue(
        self, queue: Queue, buffers: Sequence[Any], shifts: Mapping[int, int], patch: Patch | None
    ) -> None:
        """A buffer argument cannot carry an offset, so a shift goes into the views of the job."""
        streams = queue.streams if self._forks else (queue.handle,)
        for kernel, nulls, given, job, grid, group, launch in self._steps:
            if patch:
                (launch, job), grid = patch, (patch[0].groups * group[0],)
            if shifts and not shifts.keys().isdisjoint(launch.slots):
                if self._shifted[0] is not launch or self._shifted[1] != shifts:
                    self._shifted = launch, shifts, launch.packed(shifts)
                job = self._shifted[2]
            if kernel.last_job is not job:
                kernel.last_job = None  # in case of Ctrl-C
                for index in nulls:
                    kernel.set_arg(index, None)
                kernel._set_arg_buf(len(launch.slots), job)  # set_arg would try other types, for 30 µs
                kernel.last_job = job
            for index, slot in given:
                kernel.set_arg(index, buffers[slot])
            for stream in launch.waits if self._forks else ():
                queue.await_other(stream)
            queue.latest = cl.enqueue_nd_range_kernel(streams[launch.stream], kernel, grid, group)
            if queue.trace is not None:
                queue.trace.append((launch.kernel.name, queue.latest))


_contexts: weakref.WeakValueDictionary[tuple[int, cl.Device], Context] = weakref.WeakValueDictionary()
_queues: weakref.WeakValueDictionary[int, Queue] = weakref.WeakValueDictionary()
_recent: deque[Context] = deque(maxlen=4)  # callers' contexts keep their kernels between short-lived queues


def open_context(device: Device) -> Context:
    try:
        return Context(cl.Context([device.cl_device]), device)
    except cl.Error as error:
        raise DeviceError(f"{device.name} ({device.platform}) cannot be opened: {error}") from error


def adopt(handle: cl.CommandQueue, device: Device) -> Queue:
    if (context := _contexts.get((handle.context.int_ptr, device.cl_device))) is None:
        _recent.append(context := Context(handle.context, device))
    return _queues.get(handle.int_ptr) or Queue(handle, context)
