"""scipy.linalg's LU factorizations and determinants."""

from __future__ import annotations

from functools import partial
from typing import Any, overload

import numpy as np

from ..algorithms.determinant import determinant
from ..algorithms.factors import factor_and_split
from ..algorithms.getrf import getrf
from ..arrays.kinds import DeviceT, Host
from ..arrays.operands import Operand, lapack_type, require_matrices, solve_type
from ..arrays.outputs import Output
from ..arrays.strided import Strided
from ..drivers.calls import Findings, perform
from ..drivers.prepared import Call
from ..runtime.devices import DeviceLike
from ..runtime.views import INT, Array, DType, real_type
from ..strategies import Strategy
from . import diagnostics
from .determinants import SlogdetResult, scalar_if_lone, warn_if_lost
from .diagnostics import warn_numerical
from .options import Errors, gives_nan, may_overwrite, waits


@overload
def lu_factor(
    a: Host, overwrite_a: bool = False, check_finite: bool = True, *, strategy: Strategy = None,
    device: DeviceLike = None, errors: Errors = "raise",
) -> tuple[Array, Array]: ...  # fmt: skip
@overload
def lu_factor(
    a: DeviceT, overwrite_a: bool = False, check_finite: bool = True, *, strategy: Strategy = None,
    device: DeviceLike = None, errors: Errors = "raise",
) -> tuple[DeviceT, DeviceT]: ...  # fmt: skip
def lu_factor(
    a: Any,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    strategy: Strategy = None,
    device: DeviceLike = None,
    errors: Errors = "raise",
) -> tuple[Any, Any]:
    """Factor a matrix or a batch with partial pivoting, as `scipy.linalg.lu_factor` does.

    Parameters
    ----------
    a : (..., m, n) array
        It need not be square.
    check_finite : bool
        Raise `ValueError` for NaN or inf in a.
    errors : {"raise", "nan"}
        With "nan" nothing is raised or warned of, and `lu_solve` finds the trouble in the factors.
    overwrite_a, strategy, device
        As for `solve`.

    Returns
    -------
    lu : (..., m, n) array
        U on and over the diagonal, and L without its unit diagonal under it.
    piv : (..., min(m, n)) array of int32
        Row i was swapped with row ``piv[i]``, counted from 0.

    Warns
    -----
    scipy.linalg.LinAlgWarning
        If a pivot is exactly zero.

    Examples
    --------
    >>> import pivotsolve as ps
    >>> lu, piv = ps.lu_factor([[2, 1], [4, 4]])
    >>> lu
    array([[ 4. ,  4. ],
           [ 0.5, -1. ]])
    >>> piv
    array([1, 1], dtype=int32)
    """
    check = bool(check_finite)
    overwrite = bool(overwrite_a) and not check and may_overwrite(a)  # a refused matrix stays intact
    (lu, piv), _ = perform(
        lu_factor_call, {"a": a}, strategy, device, overwrite=overwrite, check=check, errors=errors
    )
    return lu, piv


@overload
def lu(
    a: Host, permute_l: bool = False, overwrite_a: bool = False, check_finite: bool = True,
    p_indices: bool = False, *, strategy: Strategy = None, device: DeviceLike = None,
) -> tuple[Array, ...]: ...  # fmt: skip
@overload
def lu(
    a: DeviceT, permute_l: bool = False, overwrite_a: bool = False, check_finite: bool = True,
    p_indices: bool = False, *, strategy: Strategy = None, device: DeviceLike = None,
) -> tuple[DeviceT, ...]: ...  # fmt: skip
def lu(
    a: Any,
    permute_l: bool = False,
    overwrite_a: bool = False,
    check_finite: bool = True,
    p_indices: bool = False,
    *,
    strategy: Strategy = None,
    device: DeviceLike = None,
) -> tuple[Any, ...]:
    """Factor a matrix or a batch as a = P @ L @ U, as `scipy.linalg.lu` does.

    Parameters
    ----------
    a : (..., m, n) array
        It need not be square.
    permute_l : bool
        Return P @ L in place of P and L.
    overwrite_a : bool
        Ignored.
    check_finite : bool
        Raise `ValueError` for NaN or inf in a.
    p_indices : bool
        Return P as row indices, so that ``a = L[P] @ U`` for one matrix.
    strategy, device
        As for `solve`.

    Returns
    -------
    tuple of arrays
        (P, L, U), or (P @ L, U). L is m x min(m, n), and U is min(m, n) x n.

    Examples
    --------
    >>> import pivotsolve as ps
    >>> p, l, u = ps.lu([[2, 1], [4, 4]])
    >>> p @ l @ u
    array([[2., 1.],
           [4., 4.]])
    """
    options = {"check": bool(check_finite), "permute_l": bool(permute_l), "p_indices": bool(p_indices)}
    return perform(_lu_call, {"a": a}, strategy, device, **options)[0]


@overload
def det(
    a: Host, overwrite_a: bool = False, check_finite: bool = True, *, strategy: Strategy = None,
    device: DeviceLike = None,
) -> Any: ...  # fmt: skip
@overload
def det(
    a: DeviceT, overwrite_a: bool = False, check_finite: bool = True, *, strategy: Strategy = None,
    device: DeviceLike = None,
) -> DeviceT: ...  # fmt: skip
def det(
    a: Any,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    strategy: Strategy = None,
    device: DeviceLike = None,
) -> Any:
    """The determinant of a matrix or a batch, as `scipy.linalg.det` gives it.

    The product of the pivots cannot overflow on the way.

    Parameters
    ----------
    overwrite_a : bool
        Ignored.
    a, check_finite, strategy, device
        As for `solve`.

    Returns
    -------
    scalar or array
        In double precision, with the batch's shape. For one matrix on the host it is a NumPy scalar.

    Examples
    --------
    >>> import pivotsolve as ps
    >>> print(ps.det([[2, 1], [4, 4]]))
    4.0
    """
    (value,), _ = perform(_det_call, {"a": a}, strategy, device, check=bool(check_finite))
    return scalar_if_lone(value)


@overload
def slogdet(a: Host, *, strategy: Strategy = None, device: DeviceLike = None) -> SlogdetResult[Any]: ...
@overload
def slogdet(
    a: DeviceT, *, strategy: Strategy = None, device: DeviceLike = None
) -> SlogdetResult[DeviceT]: ...
def slogdet(a: Any, *, strategy: Strategy = None, device: DeviceLike = None) -> SlogdetResult:
    """The sign and the logarithm of the determinant, as `numpy.linalg.slogdet` gives them.

    Parameters
    ----------
    a, strategy, device
        As for `solve`.

    Returns
    -------
    sign, logabsdet : scalars or arrays
        A named tuple. The determinant is ``sign * exp(logabsdet)``. A singular matrix gives 0 and -inf.

    Examples
    --------
    >>> import pivotsolve as ps
    >>> sign, logabsdet = ps.slogdet([[2, 1], [4, 4]])
    >>> print(sign, round(logabsdet, 4))
    1.0 1.3863
    """
    (sign, log), _ = perform(_slogdet_call, {"a": a}, strategy, device)
    return SlogdetResult(scalar_if_lone(sign), scalar_if_lone(log))


def lu_factor_call(
    a: Strided,
    strategy: str,
    *,
    check: bool,
    errors: str,
    overwrite: bool = False,
    names: tuple[str, ...] = ("lu", "piv"),
    pivot_base: int = 0,
) -> Call:
    require_matrices(a.shape, square=False)
    batch, dtype, nan = a.shape[:-2], lapack_type(a.dtype), gives_nan(errors)
    wait = waits(nan, check, a)
    results = {"lu": Output(a.shape, dtype), "piv": Output((*batch, min(a.shape[-2:])), INT)}
    results["info"] = Output(batch, INT)
    return Call(
        getrf,
        (strategy, dtype, overwrite, check and not nan, False, wait, pivot_base),
        (dtype,),
        {name: results[name] for name in names},
        judge=None if nan else _judge_factors,
        wait=wait,
        is_one_plan=not overwrite,
    )


def _lu_call(a: Strided, strategy: str, *, check: bool, permute_l: bool, p_indices: bool) -> Call:
    require_matrices(a.shape, square=False)
    (*batch, m, n), dtype = a.shape, _without_loss(a.dtype)
    k, rows = min(m, n), m if a.size else 0
    p = Output((*batch, rows), INT) if p_indices else Output((*batch, rows, rows), real_type(dtype))
    factors = {"l": Output((*batch, m, k), dtype), "u": Output((*batch, k, n), dtype)}
    results = factors if permute_l else {"p": p} | factors
    return Call(
        factor_and_split, (strategy, check, permute_l, p_indices), (dtype,), results, judge=_judge_input
    )


def _det_call(a: Strided, strategy: str, *, check: bool) -> Call:
    require_matrices(a.shape, square=True)
    dtype = _without_loss(a.dtype)
    results = {"value": Output(a.shape[:-2], np.promote_types(dtype, "d"), 1)}
    return Call(determinant, (strategy,), (dtype,), results, judge=partial(_judge_determinant, check))


def _slogdet_call(a: Strided, strategy: str) -> Call:
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError(f"the last 2 dimensions of a must be square, but a has shape {a.shape}")
    dtype, batch = solve_type(a.dtype, a.dtype), a.shape[:-2]
    results = {"sign": Output(batch, dtype, 1), "log": Output(batch, real_type(dtype))}
    return Call(determinant, (strategy,), (dtype,), results, judge=partial(_judge_determinant, False))


def _judge_input(findings: Findings, a: Operand) -> None:
    if findings.status.not_finite:
        raise diagnostics.not_finite(a=a)


def _judge_factors(findings: Findings, a: Operand) -> None:
    _judge_input(findings, a)
    if findings.status.singular:
        warn_numerical(diagnostics.zero_pivot(findings.get("info"), a.shape[:-2]) + " Singular matrix.")


def _judge_determinant(check: bool, findings: Findings, a: Operand) -> None:
    if check and findings.status.not_finite:
        diagnostics.require_finite(a=a)
    warn_if_lost(*findings, a.shape[:-2])


def _without_loss(dtype: DType) -> DType:
    """The working dtype. SciPy's `lu` and `det` refuse the long doubles that its other functions round."""
    if dtype.char in "gG":
        raise TypeError(f"The dtype {dtype} cannot be cast to float64 or complex128 without loss")
    return lapack_type(dtype)
