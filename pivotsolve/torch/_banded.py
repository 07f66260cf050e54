"""Band systems, in SciPy's storage. Its corners are not read, and have no derivative."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..algorithms.gbsv import Band
from ..api import nonblocking
from ..api.banded import band_of, shape_of_matrices
from ._arguments import operand
from ._operator import Results, Tensors, as_tensors, save
from ._systems import LEFT, VECTORS, System, gradient_factors, shape_of_x


def solve_banded(
    l_and_u: tuple[int, int],
    ab: Tensor,
    b: Tensor,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Tensor:
    """Solve with band matrices, as `scipy.linalg.solve_banded` does. A singular member's x is NaN.

    Parameters
    ----------
    l_and_u, ab, b
        As for `pivotsolve.solve_banded`. b is a vector only when it is 1-D.
    overwrite_ab, overwrite_b, check_finite : bool
        Ignored.

    Examples
    --------
    >>> import torch
    >>> from pivotsolve import torch as linalg
    >>> ab = torch.tensor([[0.0, 1], [2, 4], [4, 0]])
    >>> linalg.solve_banded((1, 1), ab, torch.tensor([4.0, 12])).tolist()
    [1.0, 2.0]
    """
    band, ab, b = band_of(l_and_u), operand(ab, "ab"), operand(b, "b")
    shape_of_matrices(band, ab.shape, b.shape)
    if ab.device != b.device:
        raise RuntimeError(f"ab and b must be on the same device, but are on {ab.device} and {b.device}")
    if ab.dtype != b.dtype:
        ab, b = (x.to(torch.promote_types(ab.dtype, b.dtype)) for x in (ab, b))
    return SolveBanded.run(ab, band.below, band.above, False, b, VECTORS if b.ndim == 1 else LEFT)[0]


class SolveBanded(System):
    schema = "solve_banded(Tensor ab, int below, int above, bool adjoint, Tensor b, str form) -> Tensor"

    @staticmethod
    def compute(ab: Tensor, below: int, above: int, adjoint: bool, b: Tensor, form: str) -> Tensors:
        (x,) = as_tensors(nonblocking.solve_banded(ab, _columns(b, form), below, above, 2 * adjoint))
        return (x.squeeze_(-1) if form == VECTORS else x,)  # in place, so that it is not a view

    @staticmethod
    def results(ab: Tensor, below: int, above: int, adjoint: bool, b: Tensor, form: str) -> Results:
        return [(shape_of_x(ab.shape[:-2], b, form), b.dtype)]

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, outputs: Tensors) -> None:
        ab, below, above, ctx.adjoint, _, ctx.form = inputs
        ctx.band = Band(below, above)
        save(ctx, ab, *outputs)

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None) -> Any:
        grad_ab = grad_b = None
        if grad is not None:
            ab, x = ctx.saved_tensors
            (grad_b,) = SolveBanded.run(ab, *ctx.band, not ctx.adjoint, grad, ctx.form)
            if ctx.needs_input_grad[0]:
                grad_ab = _band_of_outer(ctx.band, *gradient_factors(grad_b, x, ctx.form, ctx.adjoint))
        return grad_ab, None, None, None, grad_b, None

    @staticmethod
    def tangent(ctx: Any, saved: Tensors, *tangents: Tensor | None) -> Any:
        (ab, x), (dab, *_, db, _) = saved, tangents
        b = torch.zeros_like(x) if db is None else db
        if dab is not None:
            change = _product(ctx.band, dab, _columns(x, ctx.form), ctx.adjoint)
            b = b - (change.squeeze(-1) if ctx.form == VECTORS else change)
        return SolveBanded.run(ab, *ctx.band, ctx.adjoint, b, ctx.form)


def _columns(x: Tensor, form: str) -> Tensor:
    return x.unsqueeze(-1) if form == VECTORS else x


def _band_of_outer(band: Band, u: Tensor, v: Tensor) -> Tensor:
    """The band of u vᴴ, in band storage."""
    n = u.shape[-2]
    diagonals = [
        pad((u.narrow(-2, i, count) * v.narrow(-2, j, count).conj()).sum(-1), (j, n - j - count))
        for i, j, count in band.diagonals(n)
    ]
    return torch.stack(diagonals, -2)


def _product(band: Band, ab: Tensor, x: Tensor, adjoint: bool) -> Tensor:
    """A x or Aᴴ x."""
    n, total = x.shape[-2], torch.zeros_like(x)
    for diagonal, (i, j, count) in zip(ab.unbind(-2), band.diagonals(n), strict=True):
        entries = diagonal.narrow(-1, j, count).unsqueeze(-1)
        entries, i, j = (entries.conj(), j, i) if adjoint else (entries, i, j)
        total = total + pad(entries * x.narrow(-2, j, count), (0, 0, i, n - i - count))
    return total
