"""What the operators that solve for a right-hand side share.

Their last two arguments are b and its form: LEFT for A X = B, RIGHT for X A = B, VECTORS for A x = b.
Batch axes broadcast. They take the caller's tensors as they are, since a view around an operator costs time
and loses its tangent in compiled code.
"""

from collections.abc import Sequence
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
    def run_mapped(cls, *arguments: Any) -> Tensors:
        *matrices, b, form = arguments
        extra = b.ndim + (form == VECTORS) - matrices[0].ndim
        x, *others = cls.run(*(_widened(x, extra) for x in matrices), _widened(b, -extra), form)
        return x, *(other.flatten(0, max(extra, 0)) for other in others)


def _widened(x: Any, count: int) -> Any:
    """With more axes of length 1 after the first."""
    return x[(slice(None), *[None] * count)] if count > 0 and isinstance(x, Tensor) else x


def shape_of_x(batch: Sequence[int], b: Tensor, form: str) -> tuple[int, ...]:
    split = -1 if form == VECTORS else -2
    return *torch.broadcast_shapes(batch, b.shape[:split]), *b.shape[split:]


def columns(x: Tensor, form: str) -> Tensor:
    """b or x, with a column for each system. Those of RIGHT belong to the transposed matrix."""
    return x if form == LEFT else x.unsqueeze(-1) if form == VECTORS else x.mT


def in_form(results: tuple[Any, ...], form: str) -> Tensors:
    """Undo `columns` on the x that `nonblocking` gave. This is done in place, so that x is not a view."""
    results = as_tensors(results)
    if form == VECTORS:
        results[0].squeeze_(-1)
    elif form == RIGHT:
        results[0].transpose_(-1, -2)
    return results


def gradient_factors(grad_b: Tensor, x: Tensor, form: str, adjoint: bool = False) -> tuple[Tensor, Tensor]:
    """u and v, such that the gradient in the matrix is u vᴴ."""
    u, v = columns(-grad_b, form), columns(x, form)
    if form == RIGHT:
        u, v = v.conj(), u.conj()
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
