"""What the adapters for CUDA arrays share, and the adapter for `__cuda_array_interface__`.

The latter serves the library's own arrays, and those of libraries that have no adapter, such as Numba.
"""

import functools
import sys
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..errors import DeviceError
from ..runtime.cuda import card_of
from ..runtime.devices import DeviceLike, cuda_device, refuse_after_fork
from ..runtime.memory import CallersPool
from ..runtime.stream import Stream, Wrap
from ..runtime.targets import target_of
from ..runtime.views import ALIGNMENT, DType, Shape, c_strides
from .cuda_array import DLPACK_MEMORY as DLPACK_MEMORY
from .cuda_array import CudaArray, wrap
from .strided import Strided


def strided(pointer: int, shape: Shape, strides: Shape, dtype: DType, array: Any, adapter: Any) -> Strided:
    """A buffer is a pointer, which kernels take to be aligned, and whatever keeps its memory allocated."""
    offset = pointer % ALIGNMENT
    return Strided((pointer - offset, array), offset, shape, strides, dtype, array, adapter)


def refuse_rocm(is_rocm: object, to_host: str) -> None:
    """Builds of torch and CuPy for AMD's cards call their arrays CUDA's too."""
    if is_rocm:
        raise DeviceError(f"ROCm's arrays cannot be used in place. Pass {to_host}: OpenCL serves host arrays")


def one_card(ordinals: list[int], home: Stream | None) -> int:
    """The card that all operands are on, kept factors included."""
    refuse_after_fork()
    found = set(ordinals)
    if home:
        found.add(getattr(home.context, "ordinal", -1))
    if len(found) > 1:
        names = " and ".join("OpenCL" if card < 0 else f"cuda:{card}" for card in sorted(found))
        raise ValueError(f"the operands must be on one card, but are on {names}. Move them to one of those")
    return found.pop()


def callers_stream(ordinal: int, handle: int | None, pool: CallersPool | None = None) -> Stream:
    """A Stream on a caller's CUDA stream and allocator. For either that is None, we make our own."""
    target = target_of(cuda_device(ordinal), "cuda")
    context: Any = target.context
    return target.stream_on(context.open_queue(handle, pool))


stream_of = functools.lru_cache(maxsize=64)(callers_stream)


def describe(array: Any) -> Strided:
    ours = array if isinstance(array, CudaArray) else adopted(array)
    return ours._entries._replace(array=ours, adapter=_THIS)


def adopted(array: Any, stream: Stream | None = None) -> CudaArray:
    """Another library's array, for use on the `stream` that it is ordered on, or else on the card's own.

    The card's stream waits for the array's now. The array's waits for ours when the result is dropped, which
    is when the call returns: views and launches hold the memory's owner, and never this object.
    """
    interface = array.__cuda_array_interface__
    (pointer, _), shape, dtype = interface["data"], tuple(interface["shape"]), np.dtype(interface["typestr"])
    if interface.get("mask") is not None:
        raise ValueError("masked arrays are not supported")
    strides = tuple(interface.get("strides") or c_strides(shape, dtype.itemsize))
    entries = strided(pointer, shape, strides, dtype, array, _THIS)
    if stream:
        return CudaArray(stream, entries)
    refuse_after_fork()
    borrowed = CudaArray(target_of(cuda_device(card_of(pointer)), "cuda").stream(), entries)
    ours: Any = borrowed._stream.queue
    theirs = ours.context.open_queue(interface.get("stream") or 0)
    theirs.refuse_capture(
        "a CUDA graph can capture calls on the arrays of torch and CuPy, but not on this kind"
    )
    ours.follow(theirs)
    # The array is held until then, since it keeps its stream alive.
    weakref.finalize(borrowed, lambda _: theirs.follow(ours), array).atexit = False
    return borrowed


def is_writable(array: CudaArray) -> bool:
    return not getattr(array._entries.data[1], "__cuda_array_interface__", {"data": (0, False)})["data"][1]


def place(arrays: Sequence[CudaArray], device: DeviceLike, home: Stream | None) -> tuple[Stream, Wrap]:
    """The first array's stream serves all, since `adopted` puts the arrays of one card on one stream."""
    streams: list[Any] = [array._stream for array in arrays]
    one_card([stream.context.ordinal for stream in streams], home)
    return streams[0], wrapper(streams[0], device)


def wrapper(stream: Stream, device: DeviceLike) -> Wrap:
    return functools.partial(wrap, stream)


_THIS = sys.modules[__name__]
