"""The adapter for torch tensors."""

import functools
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ..runtime.bindings import ArrayBytes
from ..runtime.devices import DeviceLike
from ..runtime.memory import CallersPool
from ..runtime.stream import Stream, Wrap
from ..runtime.views import Array, Shape, View, c_strides
from . import cuda
from .strided import Strided

_DTYPES = {getattr(torch, dtype.name): dtype for dtype in map(np.dtype, "?bBhHiIlLqQefdFD")}
_TORCH_DTYPES = {dtype: own for own, dtype in _DTYPES.items()}
DROP_IN = "pivotsolve.torch has torch.linalg's functions, with derivatives, vmap and compile"


def describe(tensor: torch.Tensor) -> Strided | Array:
    if tensor.requires_grad and torch.is_grad_enabled():
        raise TypeError(
            f"a tensor requires gradients, which would be lost. Pass tensor.detach(); or {DROP_IN}"
        )
    if tensor.layout is not torch.strided or (dtype := _DTYPES.get(tensor.dtype)) is None:
        raise TypeError(
            f"a tensor of {tensor.layout} and {tensor.dtype} is not supported: make it dense float32"
        )
    try:
        if not tensor.is_cuda:
            return np.asarray(tensor.numpy(force=tensor.is_cpu))
        if tensor.is_neg() or (dtype.kind == "c" and tensor.is_conj()):
            tensor = tensor.resolve_conj().resolve_neg()
        pointer = tensor.data_ptr()
    except RuntimeError as error:
        raise TypeError(f"a tensor has no memory of its own, as under torch.func. {DROP_IN}") from error
    shape, strides = _in_bytes(tensor.shape, tensor.stride(), dtype.itemsize)
    return cuda.strided(pointer, shape, strides, dtype, tensor, _THIS)


@functools.lru_cache(maxsize=512)
def _in_bytes(shape: Shape, strides: Shape, size: int) -> tuple[Shape, Shape]:
    return tuple(shape), tuple(stride * size for stride in strides)


def is_writable(tensor: torch.Tensor) -> bool:
    if not tensor.is_inference():
        torch.autograd.graph.increment_version(tensor)  # so that a backward pass that saved it is refused
    return not tensor.requires_grad


def place(tensors: Sequence[torch.Tensor], device: DeviceLike, home: Stream | None) -> tuple[Stream, Wrap]:
    card = cuda.one_card([*map(torch.Tensor.get_device, tensors)], home)
    return _stream(card, _current_stream(card)), _wrap


# What torch's own compiled code calls. The public ways take up to 20 times as long. A CPU build lacks some.
_current_stream: Any = getattr(torch._C, "_cuda_getCurrentRawStream", None)
_current_card: Any = getattr(torch._C, "_cuda_getDevice", None)
_empty: Any = torch._C._dynamo.guards._empty_strided_cuda


@functools.lru_cache(maxsize=256)
def _stream(card: int, handle: int) -> Stream:
    own = torch.cuda.current_stream(card)

    def allocate(size: int) -> tuple[int, Any]:
        # Kept factors outlive the block in which their stream was current.
        if _current_card() != card or _current_stream(card) != handle:
            with torch.cuda.device(card), torch.cuda.stream(own):
                return allocate(size)
        if type(size) is ArrayBytes:
            tensor = _empty(size.shape, size.strides, _TORCH_DTYPES[size.dtype])
        else:
            tensor = _empty((size,), (1,), torch.uint8)
        return tensor.data_ptr(), tensor

    stream = cuda.callers_stream(card, handle, CallersPool(allocate))
    stream.makes_arrays_for = _wrap
    return stream


def _wrap(view: View, shape: Shape) -> torch.Tensor:
    pointer, owner = view.data
    storage = owner.untyped_storage()
    start = (pointer - storage.data_ptr()) // view.dtype.itemsize + view.offset
    tensor = torch.empty(0, dtype=_TORCH_DTYPES[view.dtype], device=storage.device)
    return tensor.set_(storage, start, shape, c_strides(shape, 1))


_THIS = sys.modules[__name__]
