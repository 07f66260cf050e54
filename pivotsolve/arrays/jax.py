"""The adapter for JAX arrays. JAX shows no current stream, so DLPack orders one of ours against its own."""

import functools
import sys
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..runtime.devices import DeviceLike
from ..runtime.memory import CallersPool
from ..runtime.stream import Stream, Wrap
from ..runtime.views import Array, Shape, View, c_strides, round_up
from . import cuda
from .strided import Strided


def describe(array: Any) -> Strided | Array:
    if isinstance(array, jax.core.Tracer):
        raise TypeError(
            "a JAX array is being traced. pivotsolve.jax has the functions for jit, grad and vmap"
        )
    if all(device.platform == "cpu" for device in array.devices()):
        return np.asarray(array)
    if len(array.devices()) > 1:
        raise ValueError("the operands must be on one card, but a JAX array is sharded. Use jax.device_put")
    if array.__dlpack_device__()[0] != cuda.DLPACK_MEMORY:
        return np.asarray(array)
    view, size = _borrow(array), array.dtype.itemsize
    strides = tuple(size * step for step in view.strides or c_strides(array.shape, 1))
    return cuda.strided(view.ptr, array.shape, strides, array.dtype, view, _THIS)


def is_writable(view: Any) -> bool:
    return False


def place(views: Sequence[Any], device: DeviceLike, home: Stream | None) -> tuple[Stream, Wrap]:
    stream = _stream(cuda.one_card([view.device_id for view in views], home))
    ours = cuda.wrapper(stream, device)

    def wrap(view: View, shape: Shape) -> Any:
        return jax.dlpack.from_dlpack(ours(view, shape))

    return stream, wrap


def _borrow(array: Any) -> Any:
    queue: Any = _stream(array.__dlpack_device__()[1]).queue
    from ..runtime.cuda import dlpack  # only now is the extra known to be there

    return dlpack.borrow(queue, array)


@functools.cache
def _stream(card: int) -> Stream:
    device = next(device for device in jax.local_devices(backend="gpu") if device.local_hardware_id == card)

    def allocate(size: int) -> tuple[int, Any]:
        size = round_up(size, 1 << max(size.bit_length() - 4, 12))  # XLA compiles a kernel for each size
        with jax.ensure_compile_time_eval(), jax.default_device(device):
            view = _borrow(jnp.empty(size, np.uint8))
        return view.ptr, view

    return cuda.callers_stream(card, None, CallersPool(allocate))


_THIS = sys.modules[__name__]
