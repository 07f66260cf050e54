"""scipy.linalg's solvers. docs/api.md describes the arguments that they share."""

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

    With `check`, the condition number is estimated, the backward error is measured and refined away,
    and a `LinAlgWarning` names any trouble that remains. A pivot of zero raises `LinAlgError` either
    way, or with `errors="nan"` makes that member's x NaN. `precision="mixed"` factors in single precision
    and refines to double, "full" never does, and None does where the device's float64 is slow. `equilibrate`
    scales rows and columns first, and judges the scaled matrix. x is written into `out`, which may be b.
    """
    (x,), _ = perform(
        solve_call,
        {"a": a, "b": b},
        strategy,
        device,
        () if out is None else (out,),
        overwrite=may_overwrite(a) if overwrite_a else False,
        check=check,
        check_finite=check_finite,
        errors=errors,
        precision=precision,
        equilibrate=equilibrate,
        assume_a=assume_a,
        lower=lower,
        transposed=transposed,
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
    """Solve with all checks, and return the findings instead of raising or warning about the numbers."""
    a, b = _at_least(as_operand(a, "a"), as_operand(b, "b"))
    options: dict[str, Any] = {"precision": precision, "equilibrate": equilibrate, "reported": True}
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
    """The inverse, as `scipy.linalg.inv`. It is checked as the solution of a @ x = I."""
    (x,), _ = perform(
        inv_call,
        {"a": a},
        strategy,
        device,
        () if out is None else (out,),
        overwrite=may_overwrite(a) if overwrite_a else False,
        check=check,
        check_finite=check_finite,
        errors=errors,
        equilibrate=equilibrate,
        assume_a=assume_a,
        lower=lower,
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
    """Solve with the result of `lu_factor`, ours or SciPy's. `trans` 1 is the transpose, 2 its conjugate.

    No pivot is searched for, so every strategy does the same.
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
        check=check_finite,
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
        is_empty=0 in broadcast.shape,
        is_one_plan=not solving.reported,
        needs_host=solving.goes_mixed,
    )


def inv_call(a: Strided, strategy: str, *, also: tuple[str, ...] = (), **options: Any) -> Call:
    require_matrices(a.shape, square=True)
    dtype = lapack_type(a.dtype)
    solving, wait, judge = _solving((a,), a.shape, dtype, also=also, precision="full", **options)
    results = {"x": Output(a.shape, dtype)} | dict.fromkeys(also, Output(a.shape[:-2], INT))
    follow_up = functools.partial(after_gesvx, strategy, solving)
    return Call(
        gesvx.invert, (strategy, solving), (dtype,), results, follow_up, judge, wait, is_empty=a.size == 0
    )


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
    broadcast, dtype, nan = pair(lu.shape, b.shape), lapack_type(lu.dtype, b.dtype), gives_nan(errors)
    if b.shape[-min(b.ndim, 2)] != broadcast.n:
        raise ValueError(f"Shapes of lu {lu.shape} and b {b.shape} are incompatible")
    return Call(
        getrs.lu_solve,
        (trans, bool(check) and not nan, nan, pivot_base),
        (dtype, INT, dtype),
        {"x": Output(broadcast.shape, dtype)},
        judge=lambda findings, b, **_: diagnostics.judge(lu.shape, nan, True, findings, b=b),
        wait=waits(nan, check, lu, piv, b),
        broadcast=broadcast,
        arrange=_with_pivots_as_columns,
        is_empty=0 in broadcast.shape,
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
    """The plan's options, whether the call waits, which mixed precision needs, and the call's judge."""
    wait = waits(nan := gives_nan(errors), check, *operands)
    mixed, structure = is_mixed(precision, dtype), structure_of(assume_a, lower, shape[-1])
    mixed = mixed if wait and not also else False
    flags |= {"also": also, "with_info": wait or bool(also), "band": BANDS.get(assume_a)}
    judge = functools.partial(diagnostics.judge, shape, nan, check and check_finite)
    return Solving(check=bool(check), mixed=mixed, structure=structure, nan=nan, **flags), wait, judge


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
