"""The adapter for torch tensors."""

import functools
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch.autograd import forward_ad

from ..runtime.devices import DeviceLike
from ..runtime.memory import CallersPool
from ..runtime.stream import Stream, Wrap
from ..runtime.views import ALIGNMENT, Array, DType, Shape, View, c_strides
from . import cuda
from .operands import GLANCES, Glance
from .placement import Placement
from .strided import Strided

_DTYPES = {getattr(torch, dtype.name): dtype for dtype in map(np.dtype, "?bBhHiIlLqQefdFD")}
_TORCH_DTYPES = {dtype: own for own, dtype in _DTYPES.items()}
_PLAIN = {torch.Tensor, torch.nn.Parameter}
DROP_IN = "pivotsolve.torch has torch.linalg's functions, with derivatives, vmap and compile"


def describe(tensor: torch.Tensor) -> Strided | Array:
    is_dual = forward_ad._is_fwd_grad_enabled() and forward_ad.unpack_dual(tensor).tangent is not None
    if is_dual or (tensor.requires_grad and torch.is_grad_enabled()):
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
        if not (pointer := tensor.data_ptr()) and tensor.numel():
            raise RuntimeError("its data pointer is null")
    except RuntimeError as error:
        raise TypeError(
            f"a tensor has no memory of its own, as a DTensor or under torch.func. {DROP_IN}"
        ) from error
    strides = tuple([stride * dtype.itemsize for stride in tensor.stride()])
    return cuda.strided(pointer, tuple(tensor.shape), strides, dtype, tensor, _THIS)


def glance(tensors: Sequence[torch.Tensor]) -> Glance:
    """For plain tensors on the current card. The geometry covers the rest of what `describe` looks at."""
    if not tensors[0].is_cuda or forward_ad._current_level >= 0:
        return None
    card, geometry, buffers = _current_card(), [], []
    try:
        for x in tensors:
            if type(x) not in _PLAIN or x.get_device() != card or x.is_conj() or x.is_neg():
                return None
            if not (pointer := x.data_ptr()) or (x.requires_grad and torch.is_grad_enabled()):
                return None
            geometry.append((x.shape, x.stride(), x.dtype, offset := pointer % ALIGNMENT))
            buffers.append((pointer - offset, x))
    except RuntimeError:  # it has no memory, or no strides
        return None
    return tuple(geometry), _placement(card, _current_stream(card)), buffers


def is_writable(tensor: torch.Tensor) -> bool:
    return not tensor.requires_grad


def mark_written(tensor: torch.Tensor, stream: Stream | None) -> None:
    if not tensor.is_inference():
        torch.autograd.graph.increment_version(tensor)  # so that a backward pass that saved it is refused


def place(tensors: Sequence[torch.Tensor], device: DeviceLike, home: Stream | None) -> tuple[Stream, Wrap]:
    card = cuda.one_card([*map(torch.Tensor.get_device, tensors)], home)
    return _placement(card, _current_stream(card)).stream, _wrap


# What torch's own compiled code calls. The public ways take up to 20 times as long. A CPU build lacks some.
_current_stream: Any = getattr(torch._C, "_cuda_getCurrentRawStream", None)
_current_card: Any = getattr(torch._C, "_cuda_getDevice", None)
_empty: Any = torch._C._dynamo.guards._empty_strided_cuda


@functools.lru_cache(maxsize=256)
def _placement(card: int, handle: int) -> Placement:
    cuda.refuse_rocm(torch.version.hip, "tensor.cpu()")
    own = torch.cuda.current_stream(card)

    def allocate(size: int) -> tuple[int, Any]:
        # Kept factors outlive the block in which their stream was current.
        if _current_card() != card or _current_stream(card) != handle:
            with torch.cuda.device(card), torch.cuda.stream(own):
                return allocate(size)
        tensor = _empty((size,), (1,), torch.uint8)
        return tensor.data_ptr(), tensor

    return Placement(cuda.callers_stream(card, handle, CallersPool(allocate)), _wrap, _THIS, _results)


def _results(layouts: Iterable[tuple[Shape, Shape, DType]], buffers: list[Any]) -> tuple[torch.Tensor, ...]:
    """On a full card there are none, so that the stream allocates them after making room, or says why not."""
    tensors: tuple[torch.Tensor, ...] = ()
    try:
        for shape, strides, dtype in layouts:
            tensor = _empty(shape, strides, _TORCH_DTYPES[dtype])
            buffers.append((tensor.data_ptr(), tensor))
            tensors += (tensor,)
    except RuntimeError:
        del buffers[len(buffers) - len(tensors) :]
        return ()
    return tensors


def _wrap(view: View, shape: Shape) -> torch.Tensor:
    pointer, owner = view.data
    storage = owner.untyped_storage()
    start = (pointer - storage.data_ptr()) // view.dtype.itemsize + view.offset
    tensor = torch.empty(0, dtype=_TORCH_DTYPES[view.dtype], device=storage.device)
    return tensor.set_(storage, start, shape, c_strides(shape, 1))


_THIS = sys.modules[__name__]
GLANCES.update(dict.fromkeys(_PLAIN, glance))
