"""torch.linalg's signatures and conventions."""

from typing import Any

import torch
from torch import Tensor, return_types

from ._arguments import matrices, require_pivots, require_tensor, system
from ._determinants import Det, Slogdet
from ._factors import Factor
from ._operator import Operator, Tensors
from ._outputs import run_into
from ._solves import Inverse, Solve, Substitute
from ._triangles import SolveTriangular


def solve(A: Tensor, B: Tensor, *, left: bool = True, out: Tensor | None = None) -> Tensor:
    """X with AX = B, or XA = B unless `left`, as `torch.linalg.solve`. A singular A raises."""
    A, B, form = system(A, "A", B, left, vectors=True)
    x, info = Solve.run(A, B, form) if out is None else run_into(out, 1, Solve, A, B, form)
    _raise_if_singular(info, "torch.linalg.solve")
    return x


def solve_ex(
    A: Tensor, B: Tensor, *, left: bool = True, check_errors: bool = False, out: Tensors | None = None
) -> Any:
    """(result, info), as `torch.linalg.solve_ex`. Only `check_errors` waits for the GPU."""
    A, B, form = system(A, "A", B, left, vectors=True)
    results = Solve.run(A, B, form) if out is None else run_into(out, 2, Solve, A, B, form)
    if check_errors:
        _raise_if_singular(results[1], "torch.linalg.solve_ex")
    return return_types.linalg_solve_ex(results)


def inv(A: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse, as `torch.linalg.inv`. A singular A raises."""
    inverse, info = _run(out, 1, Inverse, matrices(A, "A"))
    _raise_if_singular(info, "linalg.inv")
    return inverse


def inv_ex(A: Tensor, *, check_errors: bool = False, out: Tensors | None = None) -> Any:
    """(inverse, info), as `torch.linalg.inv_ex`. Only `check_errors` waits for the GPU."""
    results = _run(out, 2, Inverse, matrices(A, "A"))
    if check_errors:
        _raise_if_singular(results[1], "linalg.inv_ex")
    return return_types.linalg_inv_ex(results)


def det(A: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The determinant, as `torch.linalg.det`."""
    return _run(out, 1, Det, matrices(A, "A"))[0]


def slogdet(A: Tensor, *, out: Tensors | None = None) -> Any:
    """(sign, logabsdet) of the determinant, as `torch.linalg.slogdet`."""
    return return_types.linalg_slogdet(_run(out, 2, Slogdet, matrices(A, "A")))


def lu_factor(A: Tensor, *, pivot: bool = True, out: Tensors | None = None) -> Any:
    """(LU, pivots) of any m x n matrix, as `torch.linalg.lu_factor`. A zero pivot raises."""
    lu, pivots, info = _lu_factor(A, pivot, out, 2)
    _raise_if_singular(info, "torch.linalg.lu_factor")
    return return_types.linalg_lu_factor((lu, pivots))


def lu_factor_ex(
    A: Tensor, *, pivot: bool = True, check_errors: bool = False, out: Tensors | None = None
) -> Any:
    """(LU, pivots, info), as `torch.linalg.lu_factor_ex`. Only `check_errors` waits for the GPU."""
    results = _lu_factor(A, pivot, out, 3)
    if check_errors:
        _raise_if_singular(results[2], "torch.linalg.lu_factor_ex")
    return return_types.linalg_lu_factor_ex(results)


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
    return _run(out, 1, Substitute, LU, pivots, None, bool(adjoint), B, form)[0]


def solve_triangular(
    A: Tensor,
    B: Tensor,
    *,
    upper: bool,
    left: bool = True,
    unitriangular: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """Solve with one triangle of A, as `torch.linalg.solve_triangular`."""
    A = matrices(A, "A")
    require_tensor(B, "B")
    A, B, form = system(A, "A", B if B.dtype == A.dtype else B.to(A.dtype), left)  # torch casts B too
    return _run(out, 1, SolveTriangular, A, bool(upper), bool(unitriangular), False, B, form)[0]


def _run(out: Any, count: int, operator: type[Operator], *arguments: Any) -> Tensors:
    return operator.run(*arguments) if out is None else run_into(out, count, operator, *arguments)


def _lu_factor(A: Tensor, pivot: bool, out: Tensors | None, count: int) -> Tensors:
    if not pivot:
        raise NotImplementedError(
            "pivot=False is not supported: pivotsolve always pivots. Use torch.linalg for it"
        )
    return _run(out, count, Factor, matrices(A, "A", square=False))


def _raise_if_singular(info: Tensor, name: str) -> None:
    """By torch's own operator, which vmap and the compiler know. `name` picks its message."""
    torch._linalg_check_errors(info, name, is_matrix=info.ndim == 0)
