"""Where a call runs, and where its results go."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast, overload

import numpy as np

from ..runtime import transfer
from ..runtime.devices import DeviceLike, matches
from ..runtime.opencl import CommandQueue
from ..runtime.stream import Stream, Wrap
from ..runtime.targets import stream_for
from ..runtime.views import Array, DType, Shape, View, contiguous, is_double
from . import cuda, opencl
from .cuda_array import CudaArray
from .kinds import DeviceArray, Host
from .layouts import Batch, download, download_whole, packed
from .operands import GLANCES, Glance, Operand, as_operand
from .strided import Strided


class Placement(NamedTuple):
    stream: Stream
    wrap: Wrap | None = None  # None for results on the host
    adapter: Any = None
    empty: Callable[..., tuple[Any, ...]] | None = None  # makes the results, and appends their buffers

    @property
    def on_host(self) -> bool:
        return self.wrap is None

    def is_on(self, device: DeviceLike) -> bool:
        """Whether naming this device changes nothing. A queue would also pick the stream."""
        own = self.stream.device
        return device is own or (not isinstance(device, CommandQueue) and matches(own, device))

    def deliver(self, batch: Batch, shape: Shape) -> Any:
        """A result, as the caller's kind of array."""
        if not self.wrap:
            return download(self.stream, batch).reshape(shape)
        if isinstance(batch, View):
            return self.wrap(packed(self.stream, batch), shape)
        return self.deliver_host(batch.reshape(shape))

    def deliver_host(self, array: Array) -> Any:
        """The same for a result that is already on the host."""
        stream, wrap = self.stream, self.wrap
        if wrap is None:
            return array
        dtype, buffer = array.dtype.newbyteorder("="), stream.allocate(array.nbytes)
        if array.size:
            transfer.write(stream, buffer, np.ascontiguousarray(array, dtype), wait=True)
        return wrap(contiguous(buffer, dtype, 1, 1, array.size), array.shape)


def _glance_at_opencl(arrays: Sequence[Any]) -> Glance:
    queue, geometry, buffers = arrays[0].queue, [], []
    for x in arrays:
        if not isinstance(x, opencl.Array) or x.offset or x.queue is not queue or queue is None:
            return None
        geometry.append((x.shape, x.strides, x.dtype))
        buffers.append(x.base_data)
    return tuple(geometry), Placement(*opencl.place(arrays, None, None), opencl), buffers


GLANCES[opencl.Array] = GLANCES[opencl.OpenCLArray] = _glance_at_opencl


def place(device: DeviceLike, dtype: DType, *operands: Operand, home: Stream | None = None) -> Placement:
    """Host operands go to `device`, or to the `home` of their factors. Others are used where they are."""
    adapter, arrays = None, []
    for operand in operands:
        if type(operand) is Strided:
            if adapter is not None and adapter is not operand.adapter:
                names = " and ".join(each.__name__.rpartition(".")[2] for each in (adapter, operand.adapter))
                raise ValueError(
                    f"the device arrays must be of one kind, but are of {names}. Convert one of them"
                )
            adapter = operand.adapter
            arrays.append(operand.array)
    if adapter is None:
        return Placement(home or stream_for(device, is_double(dtype)))
    stream, wrap = adapter.place(arrays, device, home)
    if device is not None and device is not stream.device and not matches(stream.device, device):
        raise ValueError(
            f"device={device!r} conflicts with the device arrays, which are on {stream.device.name}"
        )
    if home and stream is not home:  # only under CUDA
        cast(Any, stream.queue).visit(home.queue)
    return Placement(stream, wrap, adapter)


def place_results(device: DeviceLike, dtype: DType, stream: Stream | None = None) -> Placement:
    """For host operands whose results are to stay on the device."""
    stream = stream or stream_for(device, is_double(dtype))
    adapter = opencl if stream.context.compiler == "OpenCL" else cuda
    return Placement(stream, adapter.wrapper(stream, device), adapter)


@overload
def to_device(a: Host, device: DeviceLike = None) -> opencl.OpenCLArray | CudaArray: ...
@overload
def to_device(a: DeviceArray, device: DeviceLike = None) -> Any: ...
def to_device(a: Any, device: DeviceLike = None) -> Any:
    """Copy an array to a device, so that calls with it leave their results there.

    Parameters
    ----------
    a : array
        Its dtype is kept. A device array that is already there is returned as it is.
    device
        As for `solve`.

    Returns
    -------
    device array
        A pyopencl array, or with the CUDA backend a `CudaArray`. `get()` copies either to the host.

    Examples
    --------
    >>> import pivotsolve as ps
    >>> a = ps.to_device([[2.0, 1], [4, 4]])
    >>> ps.solve(a, [4, 12]).get()
    array([1., 2.])
    """
    operand = as_operand(a, "a")
    if isinstance(operand, Strided) and device is None:
        return a
    placement = place_results(device, operand.dtype)
    if isinstance(operand, Strided):
        here, there = place(None, operand.dtype, operand).stream, placement.stream
        any_context = operand.adapter is not opencl and not isinstance(device, CommandQueue)
        if here.context is there.context or (any_context and here.device == there.device):
            return a
    return placement.deliver_host(to_host(operand))


def to_host(operand: Operand) -> Array:
    if isinstance(operand, np.ndarray):
        return operand
    return download_whole(place(None, operand.dtype, operand).stream, operand)
