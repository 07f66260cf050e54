"""torch.linalg's signatures and conventions.

`allow_in_graph` hands each function whole to the compiler's back end, which traces it down to our operators.
The front end would break the graph at an autograd function that has a forward derivative.
"""

from typing import Any

import torch
from torch import Tensor, return_types
from torch.compiler import allow_in_graph

from ._arguments import require_matrices, require_pivots, require_system, require_tensor, with_axes, written
from ._determinants import Det, Slogdet
from ._factors import Factor
from ._ops import Tensors
from ._solves import Inverse, Solve, substitute


@allow_in_graph
def solve(A: Tensor, B: Tensor, *, left: bool = True, out: Tensor | None = None) -> Tensor:
    """X with AX = B, or XA = B unless `left`, as `torch.linalg.solve`. A singular A raises."""
    return written(out, _solve(A, B, left, "torch.linalg.solve")[0])


@allow_in_graph
def solve_ex(
    A: Tensor, B: Tensor, *, left: bool = True, check_errors: bool = False, out: Tensors | None = None
) -> Any:
    """(result, info), as `torch.linalg.solve_ex`. Only `check_errors` waits for the GPU."""
    return written(
        out, return_types.linalg_solve_ex(_solve(A, B, left, check_errors and "torch.linalg.solve_ex"))
    )


@allow_in_graph
def inv(A: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse, as `torch.linalg.inv`. A singular A raises."""
    return written(out, _inv(A, "linalg.inv")[0])


@allow_in_graph
def inv_ex(A: Tensor, *, check_errors: bool = False, out: Tensors | None = None) -> Any:
    """(inverse, info), as `torch.linalg.inv_ex`. Only `check_errors` waits for the GPU."""
    return written(out, return_types.linalg_inv_ex(_inv(A, check_errors and "linalg.inv_ex")))


@allow_in_graph
def det(A: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The determinant, as `torch.linalg.det`."""
    require_matrices(A, "A")
    return written(out, Det.run(A, *Factor.run(A.detach())[:2])[0])


@allow_in_graph
def slogdet(A: Tensor, *, out: Tensors | None = None) -> Any:
    """(sign, logabsdet) of the determinant, as `torch.linalg.slogdet`."""
    require_matrices(A, "A")
    return written(out, return_types.linalg_slogdet(Slogdet.run(A, *Factor.run(A.detach())[:2])))


@allow_in_graph
def lu_factor(A: Tensor, *, pivot: bool = True, out: Tensors | None = None) -> Any:
    """(LU, pivots) of any m x n matrix, as `torch.linalg.lu_factor`. A zero pivot raises."""
    return written(out, return_types.linalg_lu_factor(_lu_factor(A, pivot, "torch.linalg.lu_factor")[:2]))


@allow_in_graph
def lu_factor_ex(
    A: Tensor, *, pivot: bool = True, check_errors: bool = False, out: Tensors | None = None
) -> Any:
    """(LU, pivots, info), as `torch.linalg.lu_factor_ex`. Only `check_errors` waits for the GPU."""
    return written(
        out,
        return_types.linalg_lu_factor_ex(_lu_factor(A, pivot, check_errors and "torch.linalg.lu_factor_ex")),
    )


@allow_in_graph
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
    require_matrices(LU, "LU")
    require_pivots(LU, pivots)
    require_tensor(B, "B")
    require_system(LU, "LU", B, left)
    lu, piv, b = with_axes(LU, B.ndim), with_axes(pivots - 1, B.ndim - 1), with_axes(B, LU.ndim)
    if left:
        return written(out, substitute(None, lu, piv, b, adjoint))
    return written(out, substitute(None, lu, piv, b.mH, not adjoint).mH.resolve_conj())


def _solve(A: Tensor, B: Tensor, left: bool, raising_as: str | bool) -> Tensors:
    require_matrices(A, "A")
    require_tensor(B, "B")
    is_vector = B.ndim == 1 or (B.ndim == A.ndim - 1 and B.shape == A.shape[:-1])
    if is_vector and not left:
        raise RuntimeError(f"with left=False, B {tuple(B.shape)} must not be vectors: pass B.unsqueeze(-2)")
    b = B.unsqueeze(-1) if is_vector else B
    require_system(A, "A", b, left)
    a, b = with_axes(A, b.ndim), with_axes(b, A.ndim)
    x, info, *_ = Solve.run(a, b, False) if left else Solve.run(a.mT, b.mT, False)
    if a is not A:
        info = info.view(A.shape[:-2])
    _raise_if_singular(info, raising_as)
    return x.squeeze(-1) if is_vector else x if left else x.mT, info


def _inv(A: Tensor, raising_as: str | bool) -> Tensors:
    require_matrices(A, "A")
    inverse, info = Inverse.run(A)
    _raise_if_singular(info, raising_as)
    return inverse, info


def _lu_factor(A: Tensor, pivot: bool, raising_as: str | bool) -> Tensors:
    if not pivot:
        raise NotImplementedError(
            "pivot=False is not supported: pivotsolve always pivots. Use torch.linalg for it"
        )
    require_matrices(A, "A", square=False)
    lu, piv, info = Factor.run(A)
    _raise_if_singular(info, raising_as)
    return lu, piv + 1, info


def _raise_if_singular(info: Tensor, name: str | bool) -> None:
    """By torch's own operator, which vmap and the compiler know. `name` picks its message."""
    if name:
        torch.ops.aten._linalg_check_errors.default(info, name, is_matrix=info.ndim == 0)
