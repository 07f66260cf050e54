"""From the device's findings to errors, warnings and reports."""

import math
from dataclasses import dataclass
from typing import Any, Generic, Literal, cast

import numpy as np

from ..algorithms import members
from ..algorithms.checks import Stat, error_limit
from ..algorithms.geequ import VOID_POWER, column_powers
from ..arrays.kinds import ResultT
from ..arrays.layouts import download, matrices
from ..arrays.operands import Operand
from ..arrays.placement import place
from ..arrays.strided import Strided
from ..drivers.calls import Findings
from ..drivers.members import select
from ..errors import warn
from ..runtime.plan import Plan
from ..runtime.stream import Stream
from ..runtime.views import INT, Array, DType, Shape, View, real_type


@dataclass(frozen=True)
class Report(Generic[ResultT]):
    """What `solve_report` found.

    The figures from `ok` to `refinements` are on the host: scalars, or arrays of the batch's shape.

    Attributes
    ----------
    x : array
        The solutions, which are NaN for a singular matrix.
    ok : bool
        Whether `solve` would neither raise nor warn.
    info : int
        0, or the first column with a zero pivot, counted from 1.
    rcond : float
        An estimate of the reciprocal condition number in the 1-norm.
    backward_error : float
        ‖b−Ax‖₁/(‖A‖₁‖x‖₁) of the worst right-hand side; or, if only one equation fails, that one's.
        The relative error in x can be about 1/rcond times as large.
    growth : float
        The largest modulus in U over the largest in A.
    refinements : int
        The most corrections that a right-hand side received.
    strategy : tuple of str
        The names of the strategies that ran.
    message : str
        The text of the error or warning that `solve` would give, or an empty string.
    precision : {"full", "mixed"}
        "mixed" if factors in single precision gave x.

    Examples
    --------
    >>> import pivotsolve as ps
    >>> report = ps.solve_report([[1, 2], [2, 4]], [4, 12])
    >>> print(report.ok, report.info, report.x)
    False 2 [nan nan]
    """

    x: ResultT
    ok: Any
    info: Any
    rcond: Any
    backward_error: Any
    growth: Any
    refinements: Any
    strategy: tuple[str, ...]
    message: str = ""
    precision: Literal["full", "mixed"] = "full"


def empty_report(x: Any, dtype: DType, batch: Shape, n: int) -> Report[Any]:
    """With nothing to solve for, nothing is factored: only a 0 x 0 matrix has a known rcond and growth."""
    real = real_type(dtype)
    rcond, growth = (np.full(batch, np.nan if n else 1, real)[()] for _ in range(2))
    info, errors, counts = (np.zeros(batch, kind)[()] for kind in (INT, real, INT))
    return Report(x, info == 0, info, rcond, errors, growth, counts, ())


def judge(shape: Shape, nan: bool, check_finite: bool, findings: Findings, **operands: Operand) -> None:
    warn_numerical(complaint(shape, nan, check_finite, findings, **operands))


def complaint(shape: Shape, nan: bool, check_finite: bool, findings: Findings, **operands: Operand) -> str:
    """Raise the error of a solve with matrices of this shape, or return its warning, which may be empty."""
    (stream, result), status, batch, n = findings, findings.status, shape[:-2], shape[-1]
    figures = [result.arrays.get(name) for name in ("info", "stats", "errors")]
    if status.bad_pivot:
        raise bad_pivots(n)
    if nan:
        if not (status.ill_conditioned or status.inaccurate):
            return ""
        numbers, (info, stats, errors) = doubtful(stream, n, *figures)
        worst = np.where(np.isnan(errors), 0, errors).max(axis=-1)
        return doubts(without_failed(info, stats), worst, batch, n, numbers)
    if status.not_finite and check_finite:
        raise not_finite(**operands)
    if status.singular:
        numbers, (info,) = doubtful(stream, n, result["info"])
        raise singular(info, batch, numbers)
    if status.ill_conditioned and not status.inaccurate and isinstance(view := result["stats"], View):
        # This is common in single precision, so the status names the member and no search is needed.
        member = status.first_ill_conditioned ^ 0xFFFFFFFF
        row = view._replace(batch_count=1, offset=view.offset + member * view.batch_stride)
        return _ill_conditioned(download(stream, row)[0, 0], *_named(member, status.ill_conditioned, batch))
    if status.ill_conditioned or status.inaccurate:
        numbers, (_, stats, errors) = doubtful(stream, n, *figures)
        return doubts(stats, errors.max(axis=-1), batch, n, numbers)
    return ""


def doubtful(stream: Stream, n: int, *figures: Any) -> tuple[Array | None, list[Array]]:
    """Downloads `info`, and perhaps `stats` and `errors`, of the troubled members and maybe of others.

    Also returns those members' numbers, or None if they are the whole batch.
    """
    chosen, entries = None, sum(x.shape[2] for x in figures)
    if all(isinstance(x, View) for x in figures):
        chosen = select(
            stream,
            figures[0].batch_count,
            entries,
            lambda: stream.compute(_flag, [*figures, None, None][:3], n),
        )
    if chosen:
        figures = tuple(chosen.gather(stream, {str(i): x for i, x in enumerate(figures)}).values())
    return chosen.numbers if chosen else None, [download(stream, x) for x in figures]


def _flag(plan: Plan, info: View, stats: View | None, errors: View | None, n: int) -> View:
    if not stats:
        return members.flag(plan, info)
    rcond, eps = stats.col_range(Stat.RCOND), float(np.finfo(stats.dtype).eps)
    return members.flag(plan, info, errors, rcond, error_limit(stats.dtype, n), eps)


def warn_numerical(message: str) -> None:
    """Nothing happens for an empty message."""
    if message:
        from scipy.linalg import LinAlgWarning  # importing scipy.linalg takes longer than a first solve

        warn(message, LinAlgWarning)


def first_member(flagged: Array, batch: Shape, numbers: Array | None = None) -> tuple[int, str, str]:
    """The first flagged member's place, its name, and a remark on the others. `doubtful` gives `numbers`."""
    first = int((found := np.flatnonzero(flagged))[0])
    return first, *_named(first if numbers is None else int(numbers[first]), len(found), batch)


def _named(member: int, count: int, batch: Shape) -> tuple[str, str]:
    index = tuple(int(i) for i in np.unravel_index(member, batch)) if batch else ()
    name = "the matrix" if not index else f"member {index[0] if len(index) == 1 else index} of the batch"
    return name, f" The same goes for {count - 1} more." if count > 1 else ""


def zero_pivot(info: Array, batch: Shape, numbers: Array | None = None) -> str:
    member, name, others = first_member(info, batch, numbers)
    number = int(info.flat[member])
    return (
        f"A singular matrix detected: {name} has a pivot of exactly zero in column {number - 1} "
        f"(counted from 0; info = {number}).{others}"
    )


def singular(info: Array, batch: Shape, numbers: Array | None = None) -> np.linalg.LinAlgError:
    advice = (
        'errors="nan" and solve_report solve the other members'
        if math.prod(batch) > 1
        else "scipy.linalg.lstsq gives a least-squares solution"
    )
    return np.linalg.LinAlgError(f"{zero_pivot(info, batch, numbers)} {advice}.")


def bad_pivots(n: int) -> ValueError:
    return ValueError(
        f"piv must lie between 0 and {n - 1}. If these are LAPACK's 1-based pivots, pass piv - 1"
    )


def not_finite(**operands: Operand) -> ValueError:
    """The error for NaN or inf. The status does not say where it is, so this looks for the first."""
    where = f"there is one in {' or '.join(operands)}"
    for name, operand in operands.items():
        if found := _first_not_finite(operand):
            index = tuple(int(i) for i in np.unravel_index(found[0], operand.shape))
            where = f"{name}{list(index)} is {found[1]}"
            if batch := operand.shape[:-2]:
                where += f", in {_named(found[0] // math.prod(operand.shape[-2:]), 1, batch)[0]}"
            break
    return ValueError(f"array must not contain infs or NaNs, but {where}")


def require_finite(**operands: Operand) -> None:
    """For a `not_finite` status that may also come from an overflow: raise only if an operand is to blame."""
    if any(map(_first_not_finite, operands.values())):
        raise not_finite(**operands)


def _first_not_finite(operand: Operand) -> tuple[int, Any] | None:
    """Its place in C order, and its value. Of a device array, only the row that holds it is downloaded."""
    if operand.dtype.kind not in "fc":
        return None
    start = 0
    if isinstance(operand, Strided):
        stream = place(None, operand.dtype, operand).stream
        stack = operand.reshape((1, *operand.shape))
        view = cast(View, matrices(stream, stack, operand.dtype))
        void = download(stream, stream.compute(column_powers, [view.transposed()])) == VOID_POWER
        member, row = divmod(int(void.argmax()), view.rows)
        view = view._replace(batch_count=1, offset=view.offset + member * view.batch_stride)
        start, operand = int(void.argmax()) * view.cols, download(stream, view.row_range(row, row + 1))
    finite = np.isfinite(operand)
    return None if finite.all() else (start + int(finite.argmin()), operand.flat[finite.argmin()])


def growth_of(stats: Array) -> Array:
    largest = stats[..., Stat.LARGEST_IN_A]
    with np.errstate(all="ignore"):
        return np.where(largest == 0, 1, stats[..., Stat.LARGEST_IN_U] / largest)


def ill_conditioned(stats: Array, batch: Shape, numbers: Array | None) -> str:
    """The warning for rows of statistics that hold an rcond below ε; else empty."""
    rcond = stats[..., Stat.RCOND]
    if not (flagged := rcond < np.finfo(stats.dtype).eps).any():
        return ""
    member, name, others = first_member(flagged, batch, numbers)
    return _ill_conditioned(stats.reshape(-1, len(Stat))[member], name, others)


def _ill_conditioned(row: Array, name: str, others: str) -> str:
    finite = np.isfinite(row).tolist()
    cause = ""
    if not finite[Stat.LARGEST_IN_A]:
        cause = " It holds NaN or inf."
    elif not finite[Stat.NORM]:
        cause = " Its norm overflows: scale it down."
    elif not finite[Stat.LARGEST_IN_U]:
        cause = " Pivot growth made its factors overflow."
    return (
        f"An ill-conditioned matrix detected: {name} has rcond = {row[Stat.RCOND]:.3g}, so the result "
        f"may not be accurate.{cause}{others}"
    )


def without_failed(info: Array, stats: Array) -> Array:
    """The statistics, set to 1 for singular and non-finite matrices, whose NaN results need no warning."""
    return np.where((info != 0) | ~np.isfinite(stats[..., Stat.LARGEST_IN_A, None]), 1, stats)


def doubts(stats: Array, errors: Array, batch: Shape, n: int, numbers: Array | None = None) -> str:
    """The warning for a checked solution, or an empty string. `errors` has each member's worst."""
    found = ill_conditioned(stats, batch, numbers), inaccurate(errors, stats, batch, n, numbers)
    return " ".join(filter(None, found))


def inaccurate(errors: Array, stats: Array, batch: Shape, n: int, numbers: Array | None) -> str:
    if not (flagged := ~(errors < error_limit(stats.dtype, n))).any():
        return ""
    member, name, others = first_member(flagged, batch, numbers)
    error, growth = errors.flat[member], growth_of(stats).flat[member]
    if not growth <= n:
        cause = (
            f"pivot growth of {growth:.3g}; try double precision, or a QR solver such as scipy.linalg.lstsq"
        )
    elif np.isnan(error):
        cause = "overflow, or NaN or inf in the input; scale the system"
    else:
        cause = f"underflow or pivot growth (here {growth:.3g}); scale the system"
    return (
        f"The solution for {name} is inaccurate: its backward error is {error:.3g} after refinement. "
        f"The cause is {cause}.{others}"
    )


def unstable(stats: Array, batch: Shape, n: int) -> str:
    """For stored factors without their matrix: a warning if growth costs half the digits, or else empty."""
    growth = growth_of(stats)
    if not (flagged := ~(growth <= max(n, np.finfo(stats.dtype).eps ** -0.5))).any():
        return ""
    member, name, others = first_member(flagged, batch)
    return (
        f"The solution for {name} may be inaccurate: its factors show a pivot growth of "
        f"{growth.flat[member]:.3g}. pivotsolve.solve measures the error and refines.{others}"
    )
