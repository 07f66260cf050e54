"""torch.linalg's rules for arguments. As there, a tensor that does not fit raises RuntimeError."""

from typing import Any

import torch
from torch import Tensor

from ._function import is_differentiated

_DTYPES = (torch.float32, torch.float64, torch.complex64, torch.complex128)


def require_tensor(x: Any, name: str) -> None:
    if not isinstance(x, Tensor):
        raise TypeError(
            f"{name} must be a Tensor, not {type(x).__name__}. pivotsolve itself takes other arrays"
        )
    if x.layout is not torch.strided:
        raise NotImplementedError(f"{name} has layout {x.layout}, but must be dense: pass {name}.to_dense()")


def require_matrices(a: Tensor, name: str, square: bool = True) -> None:
    require_tensor(a, name)
    if a.dtype not in _DTYPES:
        raise RuntimeError(
            f"{name} has dtype {a.dtype}, but must be float32, float64, complex64 or complex128"
        )
    if a.ndim < 2:
        raise RuntimeError(f"{name} must have at least 2 dimensions, but has shape {tuple(a.shape)}")
    if square and a.shape[-1] != a.shape[-2]:
        raise RuntimeError(
            f"{name} must be a square matrix or a batch of them, but has shape {tuple(a.shape)}"
        )


def require_system(a: Tensor, name: str, b: Tensor, left: bool) -> None:
    """That the matrices b suit a. `name` is what the caller calls a."""
    if a.dtype != b.dtype:
        raise RuntimeError(f"{name} and B must have the same dtype, but have {a.dtype} and {b.dtype}")
    if a.device != b.device:
        raise RuntimeError(f"{name} and B must be on the same device, but are on {a.device} and {b.device}")
    a_shape, b_shape = a.shape, b.shape
    if len(b_shape) < 2 or b_shape[-2 if left else -1] != a_shape[-1]:
        problem = f"B must be a matrix with {a_shape[-1]} {'rows' if left else 'columns'}"
    elif any(i != j and i != 1 and j != 1 for i, j in zip(a_shape[-3::-1], b_shape[-3::-1], strict=False)):
        problem = "their batch dimensions do not broadcast"
    else:
        return
    raise RuntimeError(f"Incompatible shapes of {name} {tuple(a_shape)} and B {tuple(b_shape)}: {problem}")


def require_pivots(lu: Tensor, pivots: Tensor) -> None:
    require_tensor(pivots, "pivots")
    if (pivots.dtype, pivots.shape, pivots.device) != (torch.int32, lu.shape[:-1], lu.device):
        raise RuntimeError(
            f"pivots must be torch.int32 of shape {tuple(lu.shape[:-1])} on {lu.device}, as lu_factor gives "
            f"them, but are {pivots.dtype} of shape {tuple(pivots.shape)} on {pivots.device}"
        )


def with_axes(x: Tensor, ndim: int) -> Tensor:
    """With leading axes of length 1, so that it has at least `ndim`."""
    return x[(None,) * (ndim - x.ndim)] if x.ndim < ndim else x


def written(out: Any, results: Any) -> Any:
    """A tensor or a named tuple of them, copied into `out` unless that is None."""
    if out is None:
        return results
    if isinstance(results, tuple):
        if not isinstance(out, tuple | list) or len(out) != len(results):
            raise TypeError(f"out must be a tuple of {len(results)} tensors")
        return type(results)([written(*pair) for pair in zip(out, results, strict=True)])
    require_tensor(out, "out")
    if is_differentiated(results) or is_differentiated(out):
        raise RuntimeError("out= does not support automatic differentiation, but an argument requires grad")
    if out.device != results.device or not torch.can_cast(results.dtype, out.dtype):
        raise RuntimeError(
            f"out is {out.dtype} on {out.device}, but the result is {results.dtype} on {results.device}"
        )
    return (out if out.shape == results.shape else out.resize_(results.shape)).copy_(results)
