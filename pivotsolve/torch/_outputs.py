"""torch's rules for `out=`."""

from typing import Any

import torch
from torch import Tensor
from torch._prims_common import can_safe_cast_to

from ..errors import warn
from ._arguments import require_tensor
from ._operator import Operator, Tensors, are_plain, is_differentiated, is_recorded


def run_into(out: Any, count: int, operator: type[Operator], *arguments: Any) -> Tensors:
    """The operator's results, of which the first `count` are the tensors of `out`, resized if need be."""
    if count > 1 and (not isinstance(out, tuple | list) or len(out) != count):
        raise TypeError(f"out must be a tuple of {count} tensors")
    out = tuple(out) if count > 1 else (out,)
    for x in out:
        require_tensor(x, "out")

    first, expected = arguments[0], operator.results(*arguments)
    device, tensors = first.device, (*arguments, *out)
    if (
        are_plain(tensors)
        and not is_recorded(arguments)
        and [(x.shape, x.dtype) for x in out if _is_writable(x, device)] == expected[:count]
    ):
        results = *out, *[first.new_empty(shape, dtype=dtype) for shape, dtype in expected[count:]]
        operator.write(results, *arguments)
        return results

    if any(isinstance(x, Tensor) and is_differentiated(x) for x in tensors):
        raise RuntimeError("out= does not support automatic differentiation, but an argument requires grad")
    for x, (_, dtype) in zip(out, expected[:count], strict=True):
        if x.device != device or not can_safe_cast_to(cast_to=x.dtype, cast_from=dtype):
            raise RuntimeError(f"out is {x.dtype} on {x.device}, but the result is {dtype} on {device}")
    results = operator.run(*arguments)
    copies = [_resized(x, result.shape).copy_(result) for x, result in zip(out, results[:count], strict=True)]
    return *copies, *results[count:]


def _is_writable(x: Tensor, device: torch.device) -> bool:
    """By a kernel on that device, as it is."""
    return x.device == device and not (x.requires_grad or x.is_conj() or x.is_neg() or 0 in x.stride())


def _resized(x: Tensor, shape: torch.Size) -> Tensor:
    if x.shape == shape:
        return x
    if x.numel():
        warn(
            f"out had shape {tuple(x.shape)}, and was resized to {tuple(shape)}. As in torch, this is "
            "deprecated unless it has no elements",
            UserWarning,
        )
    return x.resize_(shape)
