"""Where a call runs, and where its results go."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl
from pyopencl.array import Array as DeviceArray

from ..runtime import transfer
from ..runtime.devices import DeviceLike, find_device, matches
from ..runtime.opencl.programs import DType
from ..runtime.stream import Stream, stream_for, stream_on
from ..runtime.transfer import Array
from ..runtime.views import View, contiguous
from . import layouts
from .layouts import Batch
from .operands import Operand, Shape, as_operand

_strides = functools.lru_cache(maxsize=512)(layouts.c_strides)


class Placement(NamedTuple):
    stream: Stream
    queue: cl.CommandQueue | None  # the one that device results carry; None for host results

    def deliver(self, stack: Batch, shape: Shape, ready: cl.Event | None = None) -> Any:
        """A result, as the caller's kind of array. It is `ready` after the last launch by default."""
        stream, queue = self
        if queue is None:
            return layouts.download(stream, stack).reshape(shape)
        if not isinstance(stack, View):
            return self.deliver_host(stack.reshape(shape))
        view = layouts.packed(stream, stack)
        if queue is stream.queue or queue == stream.queue:
            return array_of(stream, queue, view, shape, ready or stream.latest)
        # The pool may reuse a buffer behind the back of another queue, so that queue gets its own.
        size, start = view.size * view.dtype.itemsize, view.offset * view.dtype.itemsize
        buffer = cl.Buffer(stream.context, cl.mem_flags.READ_WRITE, size)
        with stream.lock:
            event = cl.enqueue_copy(stream.queue, buffer, view.data, byte_count=size, src_offset=start)
            stream.queue.flush()
        cl.enqueue_barrier(queue, wait_for=[event])
        return array_of(stream, queue, view._replace(data=buffer, offset=0), shape, event)

    def deliver_host(self, array: Array) -> Any:
        """The same for a result that is already on the host."""
        stream, queue = self
        if queue is None:
            return array[()] if array.ndim == 0 else array
        dtype = array.dtype.newbyteorder("=")
        if array.size == 0:
            return DeviceArray(queue, array.shape, dtype)
        buffer = stream.allocate(array.nbytes)
        transfer.write(stream, buffer, np.ascontiguousarray(array, dtype))
        view = contiguous(buffer, dtype, 1, 1, array.size)
        with stream.lock:
            return self.deliver(view, array.shape, cl.enqueue_marker(stream.queue))


def array_of(
    stream: Stream, queue: cl.CommandQueue, view: View, shape: Shape, event: cl.Event
) -> DeviceArray:
    # pyopencl's checked constructor takes as long as a small solve.
    size = view.dtype.itemsize
    return DeviceArray(
        None,
        shape,
        view.dtype,
        data=view.data,
        offset=view.offset * size,
        strides=_strides(shape, size),
        events=[event],
        _fast=True,
        _size=math.prod(shape),
        _context=stream.context,
        _queue=queue,
    )


def site_of(device: DeviceLike, dtype: DType, *operands: Operand) -> Placement:
    """Host operands go to `device`. With a device operand, work runs where it is, after its events."""
    resident = [operand for operand in operands if isinstance(operand, DeviceArray)]
    if not resident:
        return Placement(stream_for(device, dtype.char in "dD"), None)
    queue = device if isinstance(device, cl.CommandQueue) else None
    for operand in resident:
        queue = queue or operand.queue
    stream = _stream_in(resident[0].context, device) if queue is None else stream_on(queue)
    if device is not None and not matches(stream.device, device):
        raise ValueError(
            f"device={device!r} conflicts with the device arrays, which are on {stream.device.name}"
        )
    for operand in resident:
        follow(stream, operand)
    return Placement(stream, queue or stream.queue)


def _stream_in(context: Any, device: DeviceLike) -> Stream:
    """For arrays that have no queue."""
    batch_count = context.devices
    return stream_on(
        context,
        next((d for d in batch_count if device is None or matches(find_device(d), device)), batch_count[0]),
    )


def follow(stream: Stream, operand: DeviceArray) -> None:
    """Make the stream wait for whatever is producing `operand`."""
    if operand.context is not stream.context and operand.context != stream.context:
        raise ValueError(
            "the device arrays, and the queue if one is given, must share one OpenCL context. "
            "Move an array with pivotsolve.to_device(array, device=queue)"
        )
    queue = stream.queue
    events = [event for event in operand.events if event.command_queue != queue]
    if operand.queue is not queue and operand.queue is not None and operand.queue != queue:
        events.append(cl.enqueue_marker(operand.queue))
    if events:
        for event in events:
            if event.command_queue is not None:
                event.command_queue.flush()
        with stream.lock:
            cl.enqueue_barrier(queue, wait_for=events)


def to_device(a: Any, device: DeviceLike = None) -> DeviceArray:
    """Copy `a` to a device, keeping its dtype. A device array that is already there is returned as it is."""
    operand = as_operand(a, "a")
    if isinstance(operand, DeviceArray):
        if device is None or stream_for(device).context == operand.context:
            return operand
        operand = to_host(operand)
    resident: DeviceArray = site_on(stream_for(device, operand.dtype.char in "dD"), device).deliver_host(
        operand
    )
    return resident


def site_on(stream: Stream, device: DeviceLike) -> Placement:
    """For device results of host operands: they carry the caller's queue, if `device` is one."""
    return Placement(stream, device if isinstance(device, cl.CommandQueue) else stream.queue)


def to_host(array: Operand) -> Array:
    if isinstance(array, np.ndarray):
        return array
    if array.size == 0:
        return np.empty(array.shape, array.dtype)
    stream = site_of(None, array.dtype, array).stream
    return layouts.download(stream, layouts.flattened(stream, array)).reshape(array.shape)
