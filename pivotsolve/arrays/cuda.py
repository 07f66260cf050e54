"""What the adapters for CUDA arrays share, and the adapter for `__cuda_array_interface__`.

The latter serves the library's own arrays, and those of libraries that have no adapter, such as Numba.
"""

import functools
import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..runtime.cuda import card_of
from ..runtime.devices import DeviceLike, cuda_device, refuse_after_fork
from ..runtime.memory import CallersPool
from ..runtime.stream import Stream, Wrap
from ..runtime.targets import target_of
from ..runtime.views import ALIGNMENT, Array, DType, Shape, View, c_strides
from .layouts import download_whole
from .strided import Strided, new_strided

LEGACY_STREAM = 1
DLPACK_MEMORY = 2  # its kDLCUDA


def strided(pointer: int, shape: Shape, strides: Shape, dtype: DType, array: Any, adapter: Any) -> Strided:
    """A buffer is a pointer, which kernels take to be aligned, and whatever keeps its memory allocated."""
    offset = pointer % ALIGNMENT
    return new_strided(((pointer - offset, array), offset, shape, strides, dtype, array, adapter))


def one_card(ordinals: list[int], home: Stream | None) -> int:
    """The card that all operands are on, kept factors included."""
    refuse_after_fork()
    if not home and ordinals.count(ordinals[0]) == len(ordinals):
        return ordinals[0]
    found = set(ordinals)
    if home:
        found.add(getattr(home.context, "ordinal", -1))
    if len(found) > 1:
        names = " and ".join("OpenCL" if card < 0 else f"cuda:{card}" for card in sorted(found))
        raise ValueError(f"the operands must be on one card, but are on {names}. Move them to one of those")
    return found.pop()


def callers_stream(ordinal: int, handle: int | None, pool: CallersPool | None = None) -> Stream:
    """Without a handle, a new stream, of which the pool knows nothing; without a pool, a new one."""
    target = target_of(cuda_device(ordinal), "cuda")
    context: Any = target.context
    return target.stream_on(context.open_queue(handle, pool))


class CudaArray:
    """A result in CUDA memory. `torch.from_dlpack`, `cupy.from_dlpack` and JAX's take it without a copy."""

    def __init__(
        self, stream: Stream, pointer: int, shape: Shape, strides: Shape, dtype: DType, owner: Any
    ) -> None:
        self.shape, self.strides, self.dtype = shape, strides, dtype
        self.ndim, self.size, self.nbytes = len(shape), math.prod(shape), math.prod(shape) * dtype.itemsize
        self._stream, self._pointer, self._owner = stream, pointer, owner

    def __repr__(self) -> str:
        return f"<CudaArray of {self.shape} {self.dtype} on {self._stream.device.name}>"

    def get(self) -> Array:
        """A copy on the host."""
        return download_whole(self._stream, describe(self))

    def _copy_to(self, other: "CudaArray") -> None:
        """Both are contiguous."""
        self._stream.queue.copy((other._pointer, other), (self._pointer, self), self.nbytes)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        queue: Any = self._stream.queue
        return {
            "version": 3,
            "data": (self._pointer if self.size else 0, False),
            "shape": self.shape,
            "strides": self.strides,
            "typestr": self.dtype.str,
            "stream": int(queue.handle) or LEGACY_STREAM,
        }

    def __dlpack_device__(self) -> tuple[int, int | None]:
        return DLPACK_MEMORY, self._stream.device.cuda_ordinal

    def __dlpack__(self, *, stream: int | None = None, **options: Any) -> Any:
        from ..runtime.cuda import dlpack

        return dlpack.export(self._stream.queue, self._pointer, self, stream, options)


def describe(array: Any) -> Strided:
    if not isinstance(array, CudaArray):
        array = adopted(array)
    return strided(array._pointer, array.shape, array.strides, array.dtype, array, _THIS)


def adopted(array: Any, stream: Stream | None = None) -> CudaArray:
    interface = array.__cuda_array_interface__
    (pointer, _), shape, dtype = interface["data"], tuple(interface["shape"]), np.dtype(interface["typestr"])
    if interface.get("mask") is not None:
        raise ValueError("masked arrays are not supported")
    stream = stream or stream_of(card_of(pointer), interface.get("stream") or LEGACY_STREAM)
    strides = tuple(interface.get("strides") or c_strides(shape, dtype.itemsize))
    return CudaArray(stream, pointer, shape, strides, dtype, array)


stream_of = functools.lru_cache(maxsize=64)(callers_stream)


def is_writable(array: CudaArray) -> bool:
    return not getattr(array._owner, "__cuda_array_interface__", {"data": (0, False)})["data"][1]


def place(arrays: Sequence[CudaArray], device: DeviceLike, home: Stream | None) -> tuple[Stream, Wrap]:
    """On the first array's stream."""
    queues: list[Any] = [array._stream.queue for array in arrays]
    one_card([queue.context.ordinal for queue in queues], home)
    stream = arrays[0]._stream
    for queue in queues:
        if queue is not queues[0]:
            queues[0].follow(queue)
    return stream, wrapper(stream, device)


def wrapper(stream: Stream, device: DeviceLike) -> Wrap:
    def wrap(view: View, shape: Shape) -> CudaArray:
        (pointer, owner), size = view.data, view.dtype.itemsize
        return CudaArray(
            stream, pointer + view.offset * size, shape, c_strides(shape, size), view.dtype, owner
        )

    return wrap


_THIS = sys.modules[__name__]
