"""torch's rules for `out=`."""

import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._prims_common import can_safe_cast_to
from torch.autograd import forward_ad

from ._arguments import require_tensor
from ._operator import Operator, Tensors, are_plain


def run_into(out: Any, count: int, operator: type[Operator], *arguments: Any) -> Tensors:
    """The operator's results, of which the first `count` are the tensors of `out`, resized if need be."""
    if count > 1 and (not isinstance(out, tuple | list) or len(out) != count):
        raise TypeError(f"out must be a tuple of {count} tensors")
    out = tuple(out) if count > 1 else (out,)
    for x in out:
        require_tensor(x, "out")
    if any(isinstance(x, Tensor) and _is_differentiated(x) for x in (*arguments, *out)):
        raise RuntimeError("out= does not support automatic differentiation, but an argument requires grad")

    first, expected = arguments[0], operator.results(*arguments)
    for x, (_, dtype) in zip(out, expected[:count], strict=True):
        if x.device != first.device or not can_safe_cast_to(cast_to=x.dtype, cast_from=dtype):
            raise RuntimeError(f"out is {x.dtype} on {x.device}, but the result is {dtype} on {first.device}")
    if are_plain((*arguments, *out)) and all(map(_takes_results, out, expected)):
        results = *out, *(first.new_empty(shape, dtype=dtype) for shape, dtype in expected[count:])
        operator.write(results, *arguments)
        return results
    results = operator.run(*arguments)
    copies = [_resized(x, result.shape).copy_(result) for x, result in zip(out, results[:count], strict=True)]
    return *copies, *results[count:]


def _takes_results(x: Tensor, result: tuple[Sequence[int], torch.dtype]) -> bool:
    """Whether a kernel can write to it as it is."""
    shape, dtype = result
    is_special = x.requires_grad or x.is_conj() or x.is_neg() or 0 in x.stride()
    return x.shape == tuple(shape) and x.dtype is dtype and not is_special


def _resized(x: Tensor, shape: torch.Size) -> Tensor:
    if x.shape == shape:
        return x
    if x.numel():
        warnings.warn(
            f"out had shape {tuple(x.shape)}, and was resized to {tuple(shape)}. As in torch, this is "
            "deprecated unless it has no elements",
            stacklevel=5,
        )
    return x.resize_(shape)


def _is_differentiated(x: Tensor) -> bool:
    return (x.requires_grad and torch.is_grad_enabled()) or forward_ad.unpack_dual(x).tangent is not None
