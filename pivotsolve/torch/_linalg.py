"""torch.linalg's signatures and conventions."""

from typing import Any

import torch
from torch import Tensor, return_types

from ._arguments import matrices, require_pivots, system, written
from ._determinants import Det, Slogdet
from ._factors import Factor
from ._operator import Tensors
from ._solves import Inverse, Solve, Substitute


def solve(A: Tensor, B: Tensor, *, left: bool = True, out: Tensor | None = None) -> Tensor:
    """X with AX = B, or XA = B unless `left`, as `torch.linalg.solve`. A singular A raises."""
    return written(out, _solve(A, B, left, "torch.linalg.solve")[0])


def solve_ex(
    A: Tensor, B: Tensor, *, left: bool = True, check_errors: bool = False, out: Tensors | None = None
) -> Any:
    """(result, info), as `torch.linalg.solve_ex`. Only `check_errors` waits for the GPU."""
    return written(
        out, return_types.linalg_solve_ex(_solve(A, B, left, check_errors and "torch.linalg.solve_ex"))
    )


def inv(A: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse, as `torch.linalg.inv`. A singular A raises."""
    return written(out, _inv(A, "linalg.inv")[0])


def inv_ex(A: Tensor, *, check_errors: bool = False, out: Tensors | None = None) -> Any:
    """(inverse, info), as `torch.linalg.inv_ex`. Only `check_errors` waits for the GPU."""
    return written(out, return_types.linalg_inv_ex(_inv(A, check_errors and "linalg.inv_ex")))


def det(A: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The determinant, as `torch.linalg.det`."""
    A = matrices(A, "A")
    return written(out, Det.run(A)[0])


def slogdet(A: Tensor, *, out: Tensors | None = None) -> Any:
    """(sign, logabsdet) of the determinant, as `torch.linalg.slogdet`."""
    A = matrices(A, "A")
    return written(out, return_types.linalg_slogdet(Slogdet.run(A)))


def lu_factor(A: Tensor, *, pivot: bool = True, out: Tensors | None = None) -> Any:
    """(LU, pivots) of any m x n matrix, as `torch.linalg.lu_factor`. A zero pivot raises."""
    return written(out, return_types.linalg_lu_factor(_lu_factor(A, pivot, "torch.linalg.lu_factor")[:2]))


def lu_factor_ex(
    A: Tensor, *, pivot: bool = True, check_errors: bool = False, out: Tensors | None = None
) -> Any:
    """(LU, pivots, info), as `torch.linalg.lu_factor_ex`. Only `check_errors` waits for the GPU."""
    return written(
        out,
        return_types.linalg_lu_factor_ex(_lu_factor(A, pivot, check_errors and "torch.linalg.lu_factor_ex")),
    )


def lu_solve(
    LU: Tensor,
    pivots: Tensor,
    B: Tensor,
    *,
    left: bool = True,
    adjoint: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """Solve with the result of `lu_factor`, ours or torch's, as `torch.linalg.lu_solve`."""
    LU, B, form = system(LU, "LU", B, left)
    require_pivots(LU, pivots)
    return written(out, Substitute.run(LU, pivots, None, bool(adjoint), B, form)[0])


def _solve(A: Tensor, B: Tensor, left: bool, raising_as: str | bool) -> Tensors:
    x, info = Solve.run(*system(A, "A", B, left, vectors=True))
    _raise_if_singular(info, raising_as)
    return x, info


def _inv(A: Tensor, raising_as: str | bool) -> Tensors:
    inverse, info = Inverse.run(matrices(A, "A"))
    _raise_if_singular(info, raising_as)
    return inverse, info


def _lu_factor(A: Tensor, pivot: bool, raising_as: str | bool) -> Tensors:
    if not pivot:
        raise NotImplementedError(
            "pivot=False is not supported: pivotsolve always pivots. Use torch.linalg for it"
        )
    lu, piv, info = Factor.run(matrices(A, "A", square=False))
    _raise_if_singular(info, raising_as)
    return lu, piv, info


def _raise_if_singular(info: Tensor, name: str | bool) -> None:
    """By torch's own operator, which vmap and the compiler know. `name` picks its message."""
    if name:
        torch.ops.aten._linalg_check_errors.default(info, name, is_matrix=info.ndim == 0)
