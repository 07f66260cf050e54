"""What the operators that solve for a right-hand side share.

Their last two arguments are b and its form: LEFT for A X = B, RIGHT for X A = B, VECTORS for A x = b.
Batch axes broadcast. They take the caller's tensors as they are, since a view around an operator costs time
and loses its tangent in compiled code.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ._operator import Operator, Tensors, as_tensors

LEFT, RIGHT, VECTORS = "left", "right", "vectors"


class System(Operator):
    """The first result is x. Any others have the batch shape of the first argument."""

    @classmethod
    def empty(cls, *arguments: Any) -> Tensors:
        x, *others = super().empty(*arguments)
        return x.new_empty(x.mT.shape).mT if arguments[-1] == RIGHT else x, *others

    @classmethod
    def write(cls, out: Tensors, *arguments: Any) -> None:
        super().write((out[0].mT, *out[1:]) if arguments[-1] == RIGHT else out, *arguments)

    @classmethod
    def run_mapped(cls, *arguments: Any) -> Tensors:
        *matrices, b, form = arguments
        extra = b.ndim + (form == VECTORS) - matrices[0].ndim
        x, *others = cls.run(*(_widened(x, extra) for x in matrices), _widened(b, -extra), form)
        return x, *(other.flatten(0, max(extra, 0)) for other in others)


def _widened(x: Any, count: int) -> Any:
    """With more axes of length 1 after the first."""
    return x[(slice(None), *[None] * count)] if count > 0 and isinstance(x, Tensor) else x


def broadcast(first: Sequence[int], second: Sequence[int]) -> Sequence[int]:
    """Equal shapes are spared torch's function, which takes longer than a small solve."""
    return first if len(first) == len(second) and first == second else torch.broadcast_shapes(first, second)


def shape_of_x(batch: Sequence[int], b: Tensor, form: str) -> tuple[int, ...]:
    split = -1 if form == VECTORS else -2
    return *broadcast(batch, b.shape[:split]), *b.shape[split:]


def transposed_back(results: tuple[Any, ...]) -> Tensors:
    """`nonblocking` solves X A = B as Aᵀ Xᵀ = Bᵀ. x is transposed in place, so that it is not a view."""
    results = as_tensors(results)
    results[0].transpose_(-1, -2)
    return results


def substituted(solve: Callable[[Tensor, int], Any], adjoint: bool, b: Tensor, form: str) -> Tensors:
    """x, from a function of b and LAPACK's `trans`: 0, 1 or 2 for A, Aᵀ or Aᴴ."""
    if form != RIGHT:
        return as_tensors(solve(b, 2 if adjoint else 0))
    if adjoint:  # X Aᴴ = B is A Xᴴ = Bᴴ
        return (transposed_back(solve(b.mH, 0))[0].conj_physical_(),)
    return transposed_back(solve(b.mT, 1))


def gradient_factors(grad_b: Tensor, x: Tensor, form: str, adjoint: bool = False) -> tuple[Tensor, Tensor]:
    """u and v, such that the gradient in the matrix is u vᴴ."""
    u, v = -grad_b, x
    if form == VECTORS:
        u, v = u.unsqueeze(-1), v.unsqueeze(-1)
    elif form == RIGHT:
        u, v = v.mH, u.mH
    return (v, u) if adjoint else (u, v)


def outer(u: Tensor, v: Tensor) -> Tensor:
    """u vᴴ. For one column, broadcasting is much faster than a batched product."""
    return u * v.mH if u.shape[-1] == 1 else u @ v.mH


def residual(da: Tensor | None, x: Tensor, db: Tensor | None, form: str, adjoint: bool = False) -> Tensor:
    """The right-hand side whose solution is the tangent of x: db - da x, where None is zero."""
    if da is None:
        return torch.zeros_like(x) if db is None else db
    da = da.mH if adjoint else da
    product = da @ x if form == LEFT else x @ da if form == RIGHT else (da @ x.unsqueeze(-1)).squeeze(-1)
    return -product if db is None else db - product
