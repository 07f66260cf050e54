"""Our kernels with the conventions of torch's own operators, for `accelerate`.

torch's derivatives read the factors that these return, and compiled code relies on their layouts.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ._arguments import matrices, require_pivots, system
from ._factors import Factor
from ._operator import Tensors
from ._solves import FactorAndSolve, Inverse, Substitute
from ._triangles import SolveTriangular

aten = torch.ops.aten


def _solve(a: Tensor, b: Tensor, left: bool = True) -> Tensors:
    a, b, form = system(a, "A", b, left, vectors=True)
    if left:
        x, info, lu, piv = FactorAndSolve.compute(a, b, form)
        return _by_columns(x), _by_columns(lu), piv, info
    lu, piv, info = _lu_factor(a)
    return *_lu_solve(lu, piv, b, left), lu, piv, info


def _inv(a: Tensor) -> Tensors:
    inverse, info = Inverse.compute(matrices(a, "A"))
    return _by_columns(inverse), info


def _lu_factor(a: Tensor) -> Tensors:
    lu, piv, info = Factor.compute(matrices(a, "A", square=False))
    return _by_columns(lu), piv, info


def _lu(a: Tensor) -> Tensors:
    return tuple(torch.lu_unpack(*Factor.compute(matrices(a, "A", square=False))[:2]))


def _lu_solve(lu: Tensor, piv: Tensor, b: Tensor, left: bool = True, adjoint: bool = False) -> Tensors:
    lu, b, form = system(lu, "LU", b, left)
    require_pivots(lu, piv)
    (x,) = Substitute.compute(lu, piv, None, adjoint, b, form)
    return (_by_columns(x) if left else x.contiguous(),)


def _solve_triangular(
    a: Tensor, b: Tensor, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensors:
    a, b, form = system(a, "A", b, left)
    (x,) = SolveTriangular.compute(a, upper, unitriangular, False, b, form)
    by_rows = a.is_conj() and a.expand(*x.shape[:-2], -1, -1).mT.is_contiguous()
    return (x.contiguous() if by_rows else _by_columns(x),)


def _det(a: Tensor) -> Tensors:
    parity, diagonal, *factors = _pivots(a, _DET_TRANSPOSES)
    return parity * diagonal.prod(-1), *factors


def _slogdet(a: Tensor) -> Tensors:
    parity, diagonal, *factors = _pivots(a, _SLOGDET_TRANSPOSES)
    return parity * diagonal.sgn().prod(-1), diagonal.abs().log_().sum(-1), *factors


def _pivots(a: Tensor, transposes: bool) -> Tensors:
    """The sign of the row order, the diagonal of U, and the factors."""
    a = matrices(a, "A")
    lu, piv, _ = _lu_factor(a.mT if transposes and a.is_contiguous() and not a.is_complex() else a)
    unswapped = torch.arange(1, a.shape[-1] + 1, dtype=piv.dtype, device=a.device)
    return torch.where(piv == unswapped, 1, -1).prod(-1), lu.diagonal(0, -2, -1), lu, piv


def _by_columns(x: Tensor) -> Tensor:
    return x if x.ndim < 2 else x.mT.contiguous().mT


def _transposes(operator: Any) -> bool:
    """Whether torch factors the transpose of a real, contiguous matrix. Its derivative then expects that."""
    return bool(operator(torch.tensor([[1.0, 0.0], [0.5, 1.0]], dtype=torch.float32, device="cpu"))[-2][0, 1])


_DET_TRANSPOSES, _SLOGDET_TRANSPOSES = _transposes(aten._linalg_det), _transposes(aten._linalg_slogdet)


class Served(NamedTuple):
    operator: Any
    with_out: str  # the name of that overload
    kernel: Callable[..., Tensors]
    telling: int = 0  # the result that is not finite if anything has gone wrong


OPERATORS = {  # by the name in torch.linalg
    "solve": Served(aten._linalg_solve_ex, "result", _solve),
    "inv": Served(aten.linalg_inv_ex, "inverse", _inv),
    "det": Served(aten._linalg_det, "result", _det),
    "slogdet": Served(aten._linalg_slogdet, "sign", _slogdet, telling=1),
    "lu": Served(aten.linalg_lu, "out", _lu, telling=2),
    "lu_factor": Served(aten.linalg_lu_factor_ex, "out", _lu_factor),
    "lu_solve": Served(aten.linalg_lu_solve, "out", _lu_solve),
    "solve_triangular": Served(aten.linalg_solve_triangular, "out", _solve_triangular),
}
