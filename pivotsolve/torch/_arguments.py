"""torch.linalg's rules for arguments. As there, a tensor that does not fit raises RuntimeError."""

from typing import Any

import torch
from torch import Tensor

from ._systems import LEFT, RIGHT, VECTORS

DTYPES = {torch.float32, torch.float64, torch.complex64, torch.complex128}


def require_tensor(x: Any, name: str) -> None:
    if not isinstance(x, Tensor):
        raise TypeError(
            f"{name} must be a Tensor, not {type(x).__name__}. pivotsolve itself takes other arrays"
        )
    if x.layout is not torch.strided:
        raise NotImplementedError(f"{name} has layout {x.layout}, but must be dense: pass {name}.to_dense()")


def operand(x: Any, name: str) -> Tensor:
    """A dense tensor of a dtype that the kernels take. Autocast turns half precision into float32."""
    if isinstance(x, Tensor) and x.dtype in DTYPES and x.layout is torch.strided:
        return x
    require_tensor(x, name)
    if x.dtype in (torch.float16, torch.bfloat16) and torch.is_autocast_enabled(x.device.type):
        return x.float()
    raise RuntimeError(f"{name} has dtype {x.dtype}, but must be float32, float64, complex64 or complex128")


def matrices(a: Any, name: str, square: bool = True) -> Tensor:
    a = operand(a, name)
    shape = a.shape
    if len(shape) < 2 or (square and shape[-1] != shape[-2]):
        raise _not_square(shape, name)
    return a


def _not_square(shape: torch.Size, name: str) -> RuntimeError:
    wanted = "have at least 2 dimensions" if len(shape) < 2 else "be a square matrix or a batch of them"
    return RuntimeError(f"{name} must {wanted}, but has shape {tuple(shape)}")


def system(a: Any, name: str, b: Any, left: bool, vectors: bool = False) -> tuple[Tensor, Tensor, str]:
    """a, b and the form of b. `name` is what the caller calls a, and `vectors` says whether b may be such."""
    a, b = operand(a, name), operand(b, "B")
    if a.dtype is not b.dtype:
        raise RuntimeError(f"{name} and B must have the same dtype, but have {a.dtype} and {b.dtype}")
    if a.device != b.device:
        raise RuntimeError(f"{name} and B must be on the same device, but are on {a.device} and {b.device}")
    a_shape, b_shape = a.shape, b.shape
    a_ndim, ndim = len(a_shape), len(b_shape)
    if a_ndim < 2 or a_shape[-2] != (n := a_shape[-1]):
        raise _not_square(a_shape, name)
    if vectors and (b_shape[0] == n if ndim == 1 else ndim == a_ndim - 1 and b_shape == a_shape[:-1]):
        if left:
            return a, b, VECTORS
        problem = "with left=False, B must not be vectors. Pass B.unsqueeze(-2)"
    elif ndim < 2 or b_shape[-2 if left else -1] != n:
        problem = f"B must have {n} {'rows' if left else 'columns'}"
        problem += "" if vectors else ", and at least 2 dimensions"
    else:
        axis = 3  # counted from the last
        while axis <= ndim and axis <= a_ndim:
            if (i := a_shape[-axis]) != (j := b_shape[-axis]) and i != 1 and j != 1:
                problem = "their batch dimensions do not broadcast"
                break
            axis += 1
        else:
            return a, b, LEFT if left else RIGHT
    raise RuntimeError(f"Incompatible shapes of {name} {tuple(a_shape)} and B {tuple(b_shape)}: {problem}")


def require_pivots(lu: Tensor, pivots: Tensor) -> None:
    require_tensor(pivots, "pivots")
    if (pivots.dtype, pivots.shape, pivots.device) != (torch.int32, lu.shape[:-1], lu.device):
        raise RuntimeError(
            f"pivots must be torch.int32 of shape {tuple(lu.shape[:-1])} on {lu.device}, as lu_factor gives "
            f"them, but are {pivots.dtype} of shape {tuple(pivots.shape)} on {pivots.device}"
        )
