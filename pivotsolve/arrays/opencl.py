"""The adapter for pyopencl arrays."""

import functools
import math
import sys
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import pyopencl as cl
from pyopencl.array import Array as Array

from ..runtime.devices import DeviceLike, find_device, matches
from ..runtime.stream import Stream, Wrap
from ..runtime.targets import stream_on
from ..runtime.views import Shape, View, c_strides
from .layouts import download_whole
from .strided import Strided


class OpenCLArray(Array):
    """The arrays that are handed out. NumPy would make pyopencl's own an array of objects."""

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        if copy is False:
            raise ValueError("a pyopencl array is on the device, so NumPy can only have a copy of it")
        stream = place([self], None, None)[0]
        return np.asarray(download_whole(stream, describe(self)), dtype)


def describe(array: Array) -> Strided:
    return Strided(array.base_data, int(array.offset), array.shape, array.strides, array.dtype, array, _THIS)


def is_writable(array: Array) -> bool:
    return (
        isinstance(array.base_data, cl.MemoryObjectHolder)
        and not array.base_data.flags & cl.mem_flags.READ_ONLY
    )


def mark_written(array: Array, stream: Stream | None) -> None:
    if stream:
        array.add_event(event := cast(cl.Event, stream.queue.record()))
        if array.queue is not None and array.queue != event.command_queue:
            cl.enqueue_barrier(array.queue, wait_for=[event])


def is_elsewhere(array: Array, stream: Stream) -> bool:
    own: Any = stream.queue
    return array.queue is not own.handle and array.queue != own.handle


def place(arrays: Sequence[Array], device: DeviceLike, home: Stream | None) -> tuple[Stream, Wrap]:
    """Results carry `device` if that is a queue, or else the queue of the first or last array."""
    queue = device if isinstance(device, cl.CommandQueue) else arrays[0].queue or arrays[-1].queue
    stream = home or stream_on(queue or _queue_in(arrays[0].context, device))
    own: Any = stream.queue
    handle, pending = own.handle, []
    for array in arrays:
        if is_elsewhere(array, stream):
            pending += _elsewhere(array, own)
        for event in array.events:
            if event.get_info(_QUEUE) != handle:
                pending.append(event)
    if pending:
        for event in pending:
            if event.command_queue is not None:
                event.command_queue.flush()
        with stream.lock:
            own.note("wait", cl.enqueue_barrier(handle, wait_for=pending))
    return stream, functools.partial(_wrap, stream, queue or handle)


def wrapper(stream: Stream, device: DeviceLike) -> Wrap:
    own: Any = stream.queue
    return functools.partial(_wrap, stream, device if isinstance(device, cl.CommandQueue) else own.handle)


@functools.lru_cache(maxsize=4)
def _queue_in(context: Any, device: DeviceLike) -> cl.CommandQueue:
    """For arrays that have no queue."""
    wanted = (each for each in context.devices if device is None or matches(find_device(each), device))
    return cl.CommandQueue(context, next(wanted, context.devices[0]))


def _elsewhere(array: Array, own: Any) -> list[cl.Event]:
    """The events to wait for before using an array whose queue is not ours."""
    if array.context != getattr(own.context, "handle", None):
        raise ValueError(
            "the device arrays, and the queue if one is given, must share one OpenCL context. "
            "Move an array with pivotsolve.to_device(array, device=queue)"
        )
    return [] if array.queue is None else [cl.enqueue_marker(array.queue)]


def _wrap(stream: Stream, queue: cl.CommandQueue, view: View, shape: Shape) -> Array:
    own: Any = stream.queue
    data, size, events = view.data, view.dtype.itemsize, [] if own.latest is own.ended else [own.latest]
    start, count = view.offset * size, math.prod(shape)
    # The pool may reuse a buffer behind another queue's back, so there the array gets its own.
    if count and queue is not own.handle and queue != own.handle:
        data = cl.Buffer(own.context.handle, cl.mem_flags.READ_WRITE, count * size)
        with stream.lock:
            events = [cl.enqueue_copy(own.handle, data, view.data, byte_count=count * size, src_offset=start)]
            own.handle.flush()
        cl.enqueue_barrier(queue, wait_for=events)
        start = 0
    # The checked constructor takes as long as a small solve.
    private: Any = {"_fast": True, "_size": count, "_context": own.context.handle, "_queue": queue}
    return OpenCLArray(
        None, shape, view.dtype, "C", None, data, start, c_strides(shape, size), events, **private
    )


_THIS, _QUEUE = sys.modules[__name__], cl.event_info.COMMAND_QUEUE
