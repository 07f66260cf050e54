"""torch.linalg's rules for arguments. As there, a tensor that does not fit raises RuntimeError."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from ._systems import LEFT, RIGHT, VECTORS

_DTYPES = {torch.float32, torch.float64, torch.complex64, torch.complex128}


def require_tensor(x: Any, name: str) -> None:
    if not isinstance(x, Tensor):
        raise TypeError(
            f"{name} must be a Tensor, not {type(x).__name__}. pivotsolve itself takes other arrays"
        )
    if x.layout is not torch.strided:
        raise NotImplementedError(f"{name} has layout {x.layout}, but must be dense: pass {name}.to_dense()")


def operand(x: Any, name: str) -> Tensor:
    """A dense tensor of a dtype that the kernels take. Autocast turns half precision into float32."""
    if isinstance(x, Tensor) and x.dtype in _DTYPES and x.layout is torch.strided:
        return x
    require_tensor(x, name)
    if x.dtype in (torch.float16, torch.bfloat16) and torch.is_autocast_enabled(x.device.type):
        return x.float()
    raise RuntimeError(f"{name} has dtype {x.dtype}, but must be float32, float64, complex64 or complex128")


def matrices(a: Any, name: str, square: bool = True) -> Tensor:
    a = operand(a, name)
    shape = a.shape
    if len(shape) < 2:
        raise RuntimeError(f"{name} must have at least 2 dimensions, but has shape {tuple(shape)}")
    if square and shape[-1] != shape[-2]:
        raise RuntimeError(f"{name} must be a square matrix or a batch of them, but has shape {tuple(shape)}")
    return a


def system(a: Any, name: str, b: Any, left: bool, vectors: bool = False) -> tuple[Tensor, Tensor, str]:
    """a, b and the form of b. `name` is what the caller calls a, and `vectors` says whether b may be such."""
    a, b = matrices(a, name), operand(b, "B")
    if a.dtype != b.dtype:
        raise RuntimeError(f"{name} and B must have the same dtype, but have {a.dtype} and {b.dtype}")
    if a.device != b.device:
        raise RuntimeError(f"{name} and B must be on the same device, but are on {a.device} and {b.device}")
    a_shape, b_shape = tuple(a.shape), tuple(b.shape)
    return a, b, _form(a_shape, name, b_shape, left, vectors)


def _form(a: tuple[int, ...], name: str, b: tuple[int, ...], left: bool, vectors: bool) -> str:
    n = a[-1]
    if vectors and (len(b) == 1 or (len(b) == len(a) - 1 and b == a[:-1])):
        if not left:
            raise RuntimeError(f"with left=False, B {b} must not be vectors: pass B.unsqueeze(-2)")
        if b[-1] == n:
            return VECTORS
    if len(b) < 2 or b[-2 if left else -1] != n:
        problem = f"B must be a matrix with {n} {'rows' if left else 'columns'}"
    elif (len(a) == len(b) and a[:-2] == b[:-2]) or all(
        i == j or i == 1 or j == 1 for i, j in zip(a[-3::-1], b[-3::-1], strict=False)
    ):
        return LEFT if left else RIGHT
    else:
        problem = "their batch dimensions do not broadcast"
    raise RuntimeError(f"Incompatible shapes of {name} {a} and B {b}: {problem}")


def require_pivots(lu: Tensor, pivots: Tensor) -> None:
    require_tensor(pivots, "pivots")
    if (pivots.dtype, pivots.shape, pivots.device) != (torch.int32, lu.shape[:-1], lu.device):
        raise RuntimeError(
            f"pivots must be torch.int32 of shape {tuple(lu.shape[:-1])} on {lu.device}, as lu_factor gives "
            f"them, but are {pivots.dtype} of shape {tuple(pivots.shape)} on {pivots.device}"
        )


def written(out: Any, results: Any) -> Any:
    """A tensor or a named tuple of them, copied into `out` unless that is None."""
    if out is None:
        return results
    if isinstance(results, tuple):
        if not isinstance(out, tuple | list) or len(out) != len(results):
            raise TypeError(f"out must be a tuple of {len(results)} tensors")
        return type(results)([written(*pair) for pair in zip(out, results, strict=True)])
    require_tensor(out, "out")
    if _is_differentiated(results) or _is_differentiated(out):
        raise RuntimeError("out= does not support automatic differentiation, but an argument requires grad")
    if out.device != results.device or not torch.can_cast(results.dtype, out.dtype):
        raise RuntimeError(
            f"out is {out.dtype} on {out.device}, but the result is {results.dtype} on {results.device}"
        )
    return (out if out.shape == results.shape else out.resize_(results.shape)).copy_(results)


def _is_differentiated(x: Tensor) -> bool:
    return (x.requires_grad and torch.is_grad_enabled()) or forward_ad.unpack_dual(x).tangent is not None
