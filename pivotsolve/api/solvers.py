"""scipy.linalg's solvers."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Literal, overload

import numpy as np

from ..algorithms import gesvx, getrs
from ..algorithms.checks import Stat, error_limit
from ..algorithms.gesvx import Solving
from ..arrays.broadcast import pair
from ..arrays.kinds import DeviceT, Host
from ..arrays.layouts import download, unfolded
from ..arrays.operands import Operand, as_operand, lapack_type, require_matrices, solve_type
from ..arrays.outputs import Output
from ..arrays.strided import Strided, broadcast_to
from ..drivers.calls import perform
from ..drivers.prepared import Call
from ..drivers.solving import after_gesvx
from ..runtime.devices import DeviceLike
from ..runtime.views import INT, Array, DType, Shape
from ..strategies import Strategy
from . import diagnostics
from .diagnostics import Report
from .options import (
    BANDS,
    Errors,
    Precision,
    Structure,
    Trans,
    gives_nan,
    is_mixed,
    may_overwrite,
    structure_of,
    trans_of,
    waits,
)


@overload
def solve(
    a: Host, b: Host, lower: bool = False, overwrite_a: bool = False, overwrite_b: bool = False,
    check_finite: bool = True, assume_a: Structure = None, transposed: bool = False, *,
    strategy: Strategy = None, device: DeviceLike = None, check: bool = True, precision: Precision = None,
    errors: Errors = "raise", equilibrate: bool = False, out: Array | None = None,
) -> Array: ...  # fmt: skip
@overload
def solve(
    a: DeviceT | Host, b: DeviceT | Host, lower: bool = False, overwrite_a: bool = False,
    overwrite_b: bool = False, check_finite: bool = True, assume_a: Structure = None,
    transposed: bool = False, *, strategy: Strategy = None, device: DeviceLike = None, check: bool = True,
    precision: Precision = None, errors: Errors = "raise", equilibrate: bool = False,
    out: DeviceT | None = None,
) -> DeviceT: ...  # fmt: skip
def solve(
    a: Any,
    b: Any,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: Structure = None,
    transposed: bool = False,
    *,
    strategy: Strategy = None,
    device: DeviceLike = None,
    check: bool = True,
    precision: Precision = None,
    errors: Errors = "raise",
    equilibrate: bool = False,
    out: Any = None,
) -> Any:
    """Solve a @ x = b, for one matrix or a batch, as `scipy.linalg.solve` does.

    Parameters
    ----------
    a : (..., n, n) array
        A CUDA array of torch, CuPy or JAX, a pyopencl array, a result of `to_device`, or anything that
        NumPy converts. A tensor or JAX array on the CPU counts as a NumPy array.
    b : (n,) or (..., n, k) array
        It is a vector only when it is 1-D. Batch dimensions broadcast against a's.
    lower : bool
        Read the lower triangle of a symmetric, Hermitian or positive definite matrix, not the upper.
    overwrite_a : bool
        Permit the reuse of a device array's memory. A host array is never changed.
    overwrite_b : bool
        Ignored. Pass ``out=b`` instead.
    check_finite : bool
        Raise for NaN or inf in the operands. If False, they only cause a warning.
    assume_a : str, optional
        Which entries to read: all for None, "general" ("gen") and "banded"; one triangle for "symmetric"
        ("sym"), "hermitian" ("her") and "positive definite" ("pos"); or those of a "diagonal",
        "tridiagonal", "upper triangular" or "lower triangular" matrix.
    transposed : bool
        Solve with the transpose of a. The operands must be real.
    strategy : str or callable, optional
        How work-groups agree on a pivot: "relaunch" launches again for each column, "persistent" meets
        at a barrier inside one launch, "workgroup" gives each matrix to one group, and "auto" chooses.
        "persistent:counter", ":tree", ":lockfree" and ":cluster" name the barrier. A function of
        ``(shape, dtype)`` may return the name. The default is PIVOTSOLVE_STRATEGY, or else "auto".
    device : Device, int, str or pyopencl queue, optional
        One of `devices`, its index, part of its name, "gpu" or "cpu". Device arrays are used where they
        are. For host arrays the default is PIVOTSOLVE_DEVICE, or else the first device.
    check : bool
        Scan for NaN and inf, estimate the condition number, and measure the backward error and refine it
        away. If False, only a pivot of exactly zero is noticed, and rounding can hide a singular matrix.
    precision : {None, "full", "mixed"}
        "mixed" factors a double-precision matrix in single precision, and refines x to double. "full"
        never does, and None does for large systems on cards with slow float64.
    errors : {"raise", "nan"}
        With "nan", a matrix that is singular or not finite raises nothing, and its x is NaN. With device
        arrays and ``check=False`` as well, the call does not wait for the device.
    equilibrate : bool
        Scale rows and columns by powers of two first, and judge the condition of the scaled matrix.
    out : array, optional
        Receives x and is returned. It must have x's shape, dtype and kind, and may be b.

    Returns
    -------
    x : (..., n) or (..., n, k) array
        A device array of the operands' kind if either is one, or else a NumPy array.

    Raises
    ------
    numpy.linalg.LinAlgError
        If a pivot is exactly zero.
    ValueError
        For shapes that do not fit, NaN or inf, or an unknown value of an option.
    DeviceError
        If there is no such device, or it cannot do the work.

    Warns
    -----
    scipy.linalg.LinAlgWarning
        If a matrix is ill-conditioned, or refinement leaves a large backward error.

    See Also
    --------
    solve_report : Return the findings instead of raising or warning.
    factor : Factor once, and solve many times.

    Examples
    --------
    >>> import pivotsolve as ps
    >>> ps.solve([[2, 1], [4, 4]], [4, 12])
    array([1., 2.])
    >>> ps.solve([[[2, 1], [4, 4]], [[1, 2], [2, 4]]], [4, 12], errors="nan")
    array([[ 1.,  2.],
           [nan, nan]])
    """
    (x,), _ = perform(
        solve_call,
        {"a": a, "b": b},
        strategy,
        device,
        () if out is None else (out,),
        overwrite=may_overwrite(a) if overwrite_a else False,
        check=bool(check),
        check_finite=bool(check_finite),
        errors=errors,
        precision=precision,
        equilibrate=bool(equilibrate),
        assume_a=assume_a,
        lower=bool(lower),
        transposed=bool(transposed),
    )
    return x


@overload
def solve_report(
    a: Host, b: Host, *, strategy: Strategy = None, device: DeviceLike = None, precision: Precision = None,
    equilibrate: bool = False,
) -> Report[Array]: ...  # fmt: skip
@overload
def solve_report(
    a: DeviceT | Host, b: DeviceT | Host, *, strategy: Strategy = None, device: DeviceLike = None,
    precision: Precision = None, equilibrate: bool = False,
) -> Report[DeviceT]: ...  # fmt: skip
def solve_report(
    a: Any,
    b: Any,
    *,
    strategy: Strategy = None,
    device: DeviceLike = None,
    precision: Precision = None,
    equilibrate: bool = False,
) -> Report:
    """Solve with all checks, and return the findings instead of raising or warning about the numbers.

    Parameters
    ----------
    a, b, strategy, device, precision, equilibrate
        As for `solve`.

    Returns
    -------
    Report
        x, and each matrix's condition, backward error and more.

    Examples
    --------
    >>> import pivotsolve as ps
    >>> report = ps.solve_report([[[2, 1], [4, 4]], [[1, 2], [2, 4]]], [4, 12])
    >>> report.ok
    array([ True, False])
    >>> report.x[report.ok]
    array([[1., 2.]])
    """
    a, b = _at_least(as_operand(a, "a"), as_operand(b, "b"))
    options: dict[str, Any] = {"precision": precision, "equilibrate": bool(equilibrate), "reported": True}
    (x,), findings = perform(solve_call, {"a": a, "b": b}, strategy, device, **options)
    broadcast, dtype = pair(a.shape, b.shape), solve_type(a.dtype, b.dtype)
    batch = broadcast.shape[: max(len(broadcast.shape) - min(b.ndim, 2), 0)]
    if not findings:
        return diagnostics.empty_report(x, dtype, batch, broadcast.n)
    stats, (stream, result) = findings.get("stats"), findings
    info, rcond, growth = (
        np.broadcast_to(field.reshape(broadcast.own[: len(batch)]), batch).copy()
        for field in (findings.get("info"), stats[..., Stat.RCOND], diagnostics.growth_of(stats))
    )
    errors, counts = (
        download(stream, unfolded(stream, result[name], broadcast)).reshape(*batch, -1).max(axis=-1)
        for name in ("errors", "refinements")
    )
    ok = (info == 0) & (rcond >= np.finfo(dtype).eps) & (errors < error_limit(dtype, broadcast.n))
    try:
        message = diagnostics.complaint(a.shape, False, True, findings, a=a, b=b)
    except (ValueError, np.linalg.LinAlgError) as error:
        message = str(error)
    ran: Literal["full", "mixed"] = "mixed" if "mixed" in result.arrays else "full"
    return Report(
        x, ok[()], info[()], rcond[()], errors[()], growth[()], counts[()], result.strategies, message, ran
    )


@overload
def inv(
    a: Host, overwrite_a: bool = False, check_finite: bool = True, *, assume_a: Structure = None,
    lower: bool = False, strategy: Strategy = None, device: DeviceLike = None, check: bool = True,
    errors: Errors = "raise", equilibrate: bool = False, out: Array | None = None,
) -> Array: ...  # fmt: skip
@overload
def inv(
    a: DeviceT, overwrite_a: bool = False, check_finite: bool = True, *, assume_a: Structure = None,
    lower: bool = False, strategy: Strategy = None, device: DeviceLike = None, check: bool = True,
    errors: Errors = "raise", equilibrate: bool = False, out: DeviceT | None = None,
) -> DeviceT: ...  # fmt: skip
def inv(
    a: Any,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    assume_a: Structure = None,
    lower: bool = False,
    strategy: Strategy = None,
    device: DeviceLike = None,
    check: bool = True,
    errors: Errors = "raise",
    equilibrate: bool = False,
    out: Any = None,
) -> Any:
    """Invert a matrix or a batch, as `scipy.linalg.inv` does.

    The inverse is checked as the solution of a @ x = I, with the errors and warnings of `solve`.

    Parameters
    ----------
    a, overwrite_a, check_finite, assume_a, lower, strategy, device, check, errors, equilibrate, out
        As for `solve`.

    Returns
    -------
    (..., n, n) array
        The inverse, as a's kind of array.

    Examples
    --------
    >>> import pivotsolve as ps
    >>> ps.inv([[2, 1], [4, 4]])
    array([[ 1.  , -0.25],
           [-1.  ,  0.5 ]])
    """
    (x,), _ = perform(
        inv_call,
        {"a": a},
        strategy,
        device,
        () if out is None else (out,),
        overwrite=may_overwrite(a) if overwrite_a else False,
        check=bool(check),
        check_finite=bool(check_finite),
        errors=errors,
        equilibrate=bool(equilibrate),
        assume_a=assume_a,
        lower=bool(lower),
    )
    return x


@overload
def lu_solve(
    lu_and_piv: tuple[Host, Host], b: Host, trans: Trans = 0, overwrite_b: bool = False,
    check_finite: bool = True, *, strategy: Strategy = None, device: DeviceLike = None,
    errors: Errors = "raise", out: Array | None = None,
) -> Array: ...  # fmt: skip
@overload
def lu_solve(
    lu_and_piv: tuple[DeviceT | Host, DeviceT | Host], b: DeviceT | Host, trans: Trans = 0,
    overwrite_b: bool = False, check_finite: bool = True, *, strategy: Strategy = None,
    device: DeviceLike = None, errors: Errors = "raise", out: DeviceT | None = None,
) -> DeviceT: ...  # fmt: skip
def lu_solve(
    lu_and_piv: tuple[Any, Any],
    b: Any,
    trans: Trans = 0,
    overwrite_b: bool = False,
    check_finite: bool = True,
    *,
    strategy: Strategy = None,
    device: DeviceLike = None,
    errors: Errors = "raise",
    out: Any = None,
) -> Any:
    """Solve with the result of `lu_factor`, as `scipy.linalg.lu_solve` does.

    The accuracy is not checked, since the matrix is not known. `factor` keeps it, and checks.

    Parameters
    ----------
    lu_and_piv : pair of arrays
        From our `lu_factor` or SciPy's.
    trans : {0, 1, 2}
        Solve with the matrix, its transpose or its conjugate transpose.
    check_finite : bool
        Raise for NaN or inf in b.
    strategy : str or callable, optional
        No pivot is searched for, so every strategy does the same.
    b, overwrite_b, device, errors, out
        As for `solve`.

    Returns
    -------
    x : array
        As from `solve`.

    Raises
    ------
    numpy.linalg.LinAlgError
        If U has a zero on its diagonal.
    ValueError
        If a pivot is out of range. A call that does not wait gives NaN for that matrix instead.

    Examples
    --------
    >>> import pivotsolve as ps
    >>> ps.lu_solve(ps.lu_factor([[2.0, 1], [4, 4]]), [4, 12])
    array([1., 2.])
    """
    try:
        lu, piv = lu_and_piv
    except (TypeError, ValueError):
        raise TypeError("lu_and_piv must be the pair (lu, piv) that lu_factor returns") from None
    (x,), _ = perform(
        lu_solve_call,
        {"lu": lu, "piv": piv, "b": b},
        strategy,
        device,
        () if out is None else (out,),
        trans=trans_of(trans),
        check=bool(check_finite),
        errors=errors,
    )
    return x


def solve_call(a: Strided, b: Strided, strategy: str, *, also: tuple[str, ...] = (), **options: Any) -> Call:
    """The results are x, and `also` some of info, lu and piv."""
    shape, b_shape = (x.shape for x in _at_least(a, b))
    dtype = solve_type(a.dtype, b.dtype)
    if options.get("transposed") and dtype.kind == "c":
        raise NotImplementedError(
            "transposed=True could mean a^T or a^H for a complex matrix, and scipy.linalg.solve can "
            "currently not take it either. Pass the matrix you mean, or use "
            "factor(a).solve(b, trans=1 or 2)"
        )
    broadcast = pair(shape, b_shape)
    solving, wait, judge = _solving((a, b), shape, dtype, also=also, **options)
    others = {"info": Output(shape[:-2], INT), "lu": Output(shape, dtype), "piv": Output(shape[:-1], INT)}
    return Call(
        gesvx.gesvx,
        (strategy, solving),
        (dtype, dtype),
        {"x": Output(broadcast.shape, dtype)} | {name: others[name] for name in also},
        functools.partial(after_gesvx, strategy, solving),
        None if solving.reported else judge,
        wait,
        broadcast,
        _at_least,
        is_one_plan=not solving.reported,
        needs_host=solving.goes_mixed,
    )


def inv_call(a: Strided, strategy: str, *, also: tuple[str, ...] = (), **options: Any) -> Call:
    require_matrices(a.shape, square=True)
    dtype = lapack_type(a.dtype)
    solving, wait, judge = _solving((a,), a.shape, dtype, also=also, precision="full", **options)
    results = {"x": Output(a.shape, dtype)} | dict.fromkeys(also, Output(a.shape[:-2], INT))
    follow_up = functools.partial(after_gesvx, strategy, solving)
    return Call(gesvx.invert, (strategy, solving), (dtype,), results, follow_up, judge, wait)


def lu_solve_call(
    lu: Strided,
    piv: Strided,
    b: Strided,
    _: str,
    *,
    trans: int,
    check: bool,
    errors: str,
    pivot_base: int = 0,
) -> Call:
    broadcast, dtype = pair(lu.shape, b.shape, strict=True), lapack_type(lu.dtype, b.dtype)
    nan = gives_nan(errors)
    return Call(
        getrs.lu_solve,
        (trans, check and not nan, nan, pivot_base),
        (dtype, INT, dtype),
        {"x": Output(broadcast.shape, dtype)},
        judge=lambda findings, b, **_: diagnostics.judge(lu.shape, nan, True, findings, b=b),
        wait=waits(nan, check, lu, piv, b),
        broadcast=broadcast,
        arrange=_with_pivots_as_columns,
    )


def _solving(
    operands: tuple[Strided, ...],
    shape: Shape,
    dtype: DType,
    *,
    check: bool = True,
    check_finite: bool = True,
    errors: str = "raise",
    precision: str | None = None,
    assume_a: str | None = None,
    lower: bool = False,
    also: tuple[str, ...] = (),
    **flags: Any,
) -> tuple[Solving, bool, Callable[..., None]]:
    """Returns the plan's options, whether the call waits, and its judge. Mixed precision needs to wait."""
    wait = waits(nan := gives_nan(errors), check, *operands)
    mixed, structure = is_mixed(precision, dtype), structure_of(assume_a, lower, shape[-1])
    mixed = mixed if wait and not also else False
    flags |= {"also": also, "with_info": wait or bool(also), "band": BANDS.get(assume_a)}
    judge = functools.partial(diagnostics.judge, shape, nan, check and check_finite)
    return Solving(check=check, mixed=mixed, structure=structure, nan=nan, **flags), wait, judge


def _at_least(a: Operand, b: Operand) -> tuple[Operand, Operand]:
    """As in SciPy, a lone number is a matrix, or a vector."""
    if len(a.shape) < 2:
        require_matrices((1, a.size), square=True)
        a = a.reshape((1, 1))
    return a, b if b.shape else b.reshape((1,))


def _with_pivots_as_columns(lu: Operand, piv: Operand, b: Operand) -> tuple[Operand, ...]:
    n, batch = lu.shape[-1], lu.shape[:-2]
    if piv.dtype.kind not in "iu":
        raise ValueError(f"piv must hold integers, but has dtype {piv.dtype}")
    sizes = zip(piv.shape[-2::-1], batch[::-1], strict=False)
    if piv.shape[-1:] != (n,) or piv.ndim > len(batch) + 1 or any(p not in (1, q) for p, q in sizes):
        raise ValueError(f"piv has shape {piv.shape}, but lu of shape {lu.shape} needs {(*batch, n)}")
    if isinstance(piv, np.ndarray) and piv.dtype != INT:  # so that none wraps into range
        piv = np.where((piv < 0) | (piv > n), -1, piv.astype(INT))
    return lu, broadcast_to(piv.reshape((*piv.shape, 1)), (*batch, n, 1)), b
