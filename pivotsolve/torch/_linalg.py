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
    """Solve AX = B, as `torch.linalg.solve` does. The accuracy is not checked.

    Parameters
    ----------
    A : (..., n, n) Tensor
        Of float32, float64, complex64 or complex128. A CPU tensor is copied to the default device and back.
    B : (n,), (..., n) or (..., n, k) Tensor
        With A's dtype and device.
    left : bool
        If False, solve XA = B.
    out : Tensor, optional
        Receives the result.

    Returns
    -------
    X : Tensor

    Raises
    ------
    torch.linalg.LinAlgError
        If a pivot is exactly zero.

    Examples
    --------
    >>> import torch
    >>> from pivotsolve import torch as linalg
    >>> A = torch.tensor([[2.0, 1], [4, 4]])
    >>> B = torch.tensor([4.0, 12], requires_grad=True)
    >>> X = linalg.solve(A, B)
    >>> X.tolist()
    [1.0, 2.0]
    >>> torch.autograd.grad(X[0], B)[0].tolist()
    [1.0, -0.25]
    """
    A, B, form = system(A, "A", B, left, vectors=True)
    x, info = Solve.run(A, B, form) if out is None else run_into(out, 1, Solve, A, B, form)
    _raise_if_singular(info, "torch.linalg.solve")
    return x


def solve_ex(
    A: Tensor, B: Tensor, *, left: bool = True, check_errors: bool = False, out: Tensors | None = None
) -> Any:
    """Solve AX = B without waiting for the GPU, as `torch.linalg.solve_ex` does.

    Parameters
    ----------
    A, B, left
        As for `solve`.
    check_errors : bool
        Wait for the GPU, and raise if a pivot is exactly zero.
    out : tuple of Tensors, optional
        Receives the results.

    Returns
    -------
    result, info : Tensors
        `info` is 0, or the first column with a zero pivot, counted from 1. That member's result is NaN.

    Examples
    --------
    >>> import torch
    >>> from pivotsolve import torch as linalg
    >>> A = torch.tensor([[2.0, 1], [4, 4]])
    >>> X, info = linalg.solve_ex(A, torch.tensor([4.0, 12]))
    >>> X.tolist(), info.item()
    ([1.0, 2.0], 0)
    """
    A, B, form = system(A, "A", B, left, vectors=True)
    results = Solve.run(A, B, form) if out is None else run_into(out, 2, Solve, A, B, form)
    if check_errors:
        _raise_if_singular(results[1], "torch.linalg.solve_ex")
    return return_types.linalg_solve_ex(results)


def inv(A: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse, as `torch.linalg.inv` gives it. A zero pivot raises `torch.linalg.LinAlgError`.

    Parameters
    ----------
    A, out
        As for `solve`.

    Examples
    --------
    >>> import torch
    >>> from pivotsolve import torch as linalg
    >>> A = torch.tensor([[2.0, 1], [4, 4]])
    >>> linalg.inv(A).tolist()
    [[1.0, -0.25], [-1.0, 0.5]]
    """
    inverse, info = _run(out, 1, Inverse, matrices(A, "A"))
    _raise_if_singular(info, "linalg.inv")
    return inverse


def inv_ex(A: Tensor, *, check_errors: bool = False, out: Tensors | None = None) -> Any:
    """(inverse, info) without waiting for the GPU, as `torch.linalg.inv_ex` gives them.

    Parameters
    ----------
    A, check_errors, out
        As for `solve_ex`.

    Examples
    --------
    >>> import torch
    >>> from pivotsolve import torch as linalg
    >>> A = torch.tensor([[2.0, 1], [4, 4]])
    >>> linalg.inv_ex(torch.stack([A, 0 * A])).info.tolist()
    [0, 1]
    """
    results = _run(out, 2, Inverse, matrices(A, "A"))
    if check_errors:
        _raise_if_singular(results[1], "linalg.inv_ex")
    return return_types.linalg_inv_ex(results)


def det(A: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The determinant, as `torch.linalg.det` gives it.

    Parameters
    ----------
    A, out
        As for `solve`.

    Examples
    --------
    >>> import torch
    >>> from pivotsolve import torch as linalg
    >>> A = torch.tensor([[2.0, 1], [4, 4]])
    >>> linalg.det(A).item()
    4.0
    """
    return _run(out, 1, Det, matrices(A, "A"))[0]


def slogdet(A: Tensor, *, out: Tensors | None = None) -> Any:
    """(sign, logabsdet) of the determinant, as `torch.linalg.slogdet` gives them.

    Parameters
    ----------
    A, out
        As for `solve_ex`.

    Examples
    --------
    >>> import torch
    >>> from pivotsolve import torch as linalg
    >>> A = torch.tensor([[2.0, 1], [4, 4]])
    >>> linalg.slogdet(A).logabsdet
    tensor(1.3863)
    """
    return return_types.linalg_slogdet(_run(out, 2, Slogdet, matrices(A, "A")))


def lu_factor(A: Tensor, *, pivot: bool = True, out: Tensors | None = None) -> Any:
    """(LU, pivots), as `torch.linalg.lu_factor` gives them. A zero pivot raises `RuntimeError`.

    Parameters
    ----------
    A : (..., m, n) Tensor
        It need not be square.
    pivot : bool
        False raises `NotImplementedError`.
    out : tuple of Tensors, optional
        Receives the results.

    Examples
    --------
    >>> import torch
    >>> from pivotsolve import torch as linalg
    >>> A = torch.tensor([[2.0, 1], [4, 4]])
    >>> LU, pivots = linalg.lu_factor(A)
    >>> LU.tolist(), pivots.tolist()  # torch counts pivots from 1
    ([[4.0, 4.0], [0.5, -1.0]], [2, 2])
    """
    lu, pivots, info = _lu_factor(A, pivot, out, 2)
    _raise_if_singular(info, "torch.linalg.lu_factor")
    return return_types.linalg_lu_factor((lu, pivots))


def lu_factor_ex(
    A: Tensor, *, pivot: bool = True, check_errors: bool = False, out: Tensors | None = None
) -> Any:
    """(LU, pivots, info) without waiting for the GPU, as `torch.linalg.lu_factor_ex` gives them.

    Parameters
    ----------
    A, pivot, out
        As for `lu_factor`.
    check_errors
        As for `solve_ex`.

    Examples
    --------
    >>> import torch
    >>> from pivotsolve import torch as linalg
    >>> A = torch.tensor([[2.0, 1], [4, 4]])
    >>> linalg.lu_factor_ex(torch.stack([A, 0 * A])).info.tolist()
    [0, 1]
    """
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
    """Solve with the result of `lu_factor`, as `torch.linalg.lu_solve` does. A singular member's X is NaN.

    Parameters
    ----------
    LU, pivots : Tensors
        From our `lu_factor` or torch's.
    B : (..., n, k) Tensor
    adjoint : bool
        Solve with the conjugate transpose.
    left, out
        As for `solve`.

    Examples
    --------
    >>> import torch
    >>> from pivotsolve import torch as linalg
    >>> A = torch.tensor([[2.0, 1], [4, 4]])
    >>> linalg.lu_solve(*linalg.lu_factor(A), torch.tensor([[4.0], [12]])).tolist()
    [[1.0], [2.0]]
    """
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
    """Solve with one triangle of A, as `torch.linalg.solve_triangular` does. A singular member's X is NaN.

    Parameters
    ----------
    B : (..., n, k) Tensor
    upper : bool
        Read the upper triangle, or else the lower.
    unitriangular : bool
        Take the diagonal to be ones.
    A, left, out
        As for `solve`.

    Examples
    --------
    >>> import torch
    >>> from pivotsolve import torch as linalg
    >>> A = torch.tensor([[2.0, 1], [4, 4]])
    >>> linalg.solve_triangular(A, torch.tensor([[4.0], [8]]), upper=True).tolist()
    [[1.0], [2.0]]
    """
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
