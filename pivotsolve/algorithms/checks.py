"""Norms and backward errors: see kernels/checks/accuracy.h."""

from enum import IntEnum

import numpy as np

from ..runtime.plan import MEMORY_COST, NULL, STATUS, Plan
from ..runtime.source import kernel
from ..runtime.views import INT, Array, DType, View, ceil_div, contiguous, power_of_two, real_type
from ..tuning.settings import settings_of
from .blas.gemm import gemm, gemv
from .blas.lacpy import copy, magnitudes
from .blas.lange import by_columns, column_norms

ESTIMATE_STEPS = 2
ERROR_LIMIT = 27  # times ε: a tenth under the acceptance rule's 30, since the residual is itself rounded
TINY = 4  # the largest order whose last pivot is judged; see kernels/checks/last_pivot.h
MACROS = {"ESTIMATE_STEPS": ESTIMATE_STEPS, "ERROR_LIMIT": ERROR_LIMIT, "TINY": TINY}


class Stat(IntEnum):
    """The columns of a matrix's row of statistics."""

    NORM = 0
    LARGEST_IN_A = 1
    RCOND = 2
    LARGEST_IN_U = 3


def error_limit(dtype: DType, n: int) -> float:
    return ERROR_LIMIT * float(np.finfo(dtype).eps) * max(1, n / 4096)


def is_regular(stats: Array, n: int) -> Array:
    """Too far from singular for rounding to explain, so that a zero pivot in other units is due to them."""
    return stats[..., Stat.RCOND, None] > n * error_limit(stats.dtype, n)


def allocate_stats(plan: Plan, a: View, wanted: bool = True) -> View:
    real = real_type(a.dtype)
    return plan.allocate(real, a.batch_count, 1, len(Stat)) if wanted else plan.null(real)


def record_largest(plan: Plan, rows: View, stats: View, first: Stat) -> None:
    """The largest entry of each of `rows`, into consecutive statistics."""
    column_norms(plan, plan.null(rows.dtype), stats.col_range(first), rows.transposed())


def check_finite(plan: Plan, a: View) -> None:
    nothing = plan.null(real_type(a.dtype))
    column_norms(plan, nothing, nothing, a, check_finite=True)


def norms(plan: Plan, a: View, stats: View) -> View:
    """Report NaN and inf, and fill in NORM and LARGEST_IN_A."""
    columns = plan.allocate(stats.dtype, a.batch_count, 2, a.cols)
    column_norms(plan, columns.row_range(0, 1), columns.row_range(1), a, check_finite=True)
    record_largest(plan, columns, stats, Stat.NORM)
    return stats


def backward_errors(
    plan: Plan,
    a: View,
    b: View,
    x: View,
    stats: View,
    info: View,
    spare: View | None = None,
    conjugate: bool = False,
    componentwise: bool = False,
) -> dict[str, View]:
    """Returns each column's `errors`, the `residual`, and `measures`: the kernel's errors, scores and norms.

    Reports NaN and inf in b. A singular member's x becomes NaN. The residual goes to `spare` if there is one.
    """
    residual, peaks = spare or plan.allocate_like(x), plan.allocate(stats.dtype, a.batch_count, 1, a.rows)
    terms = plan.allocate_like(x) if componentwise else None
    if x.cols <= settings_of(plan, x).few_columns:
        gemv(plan, residual, b, a, x, conjugate, peaks, terms)
    else:
        gemm(plan, copy(plan, residual, b), a, x, conjugate)
        column_norms(plan, plan.null(stats.dtype), peaks, a.transposed())
        if terms:
            plan.fill(terms, 0)
            gemm(plan, terms, magnitudes(plan, a), magnitudes(plan, x))
    return judge_residual(plan, residual, b, x, peaks, stats, info, terms)


def judge_residual(
    plan: Plan, residual: View, b: View, x: View, peaks: View, stats: View, info: View, terms: View | None
) -> dict[str, View]:
    """The second half of `backward_errors`. See kernels/checks/backward_error.cl."""
    measures = plan.allocate(stats.dtype, 3, x.batch_count, x.cols)
    errors = contiguous(measures.data, stats.dtype, x.batch_count, 1, x.cols)
    found = [errors._replace(offset=i * errors.size) for i in range(3)]
    views = (*found, residual, b, x, peaks, terms or plan.null(x.dtype), stats, info)
    threads, slices, groups, work = by_columns(plan, x)
    function = kernel("checks/backward_error", x.dtype, threads, **MACROS)
    plan.launch(function, groups, (*views, STATUS), views, x.shape, slices, work=3 * work)
    return {"errors": errors, "scores": found[1], "measures": measures, "residual": residual}


def judge_last_pivot(plan: Plan, lu: View, info: View) -> None:
    """What the small kernels do for a tiny square matrix, so that every strategy finds it singular."""
    if 1 < lu.rows == lu.cols <= TINY:
        function, views = kernel("checks/last_pivot", lu.dtype, 64), (lu, info)
        groups = ceil_div(lu.batch_count, 64)
        plan.launch(function, groups, (*views, STATUS), views, lu.shape[:2], work=64 * MEMORY_COST)


def suspect_triangle(plan: Plan, a: View, piv: View) -> None:
    """Report a matrix as inaccurate if it may be a lower triangle whose rows were swapped."""
    function = kernel("checks/suspect_triangle", a.dtype, settings_of(plan, a).threads)
    plan.launch(function, a.batch_count, (a, piv, STATUS), a, piv, a.rows, work=4 * a.rows * MEMORY_COST)


def check_factors(plan: Plan, lu: View, piv: View, info: View, pivot_base: int = 0) -> None:
    """Report a zero on the diagonal and pivots out of range, and fill in `info`. `piv` may be null."""
    threads = settings_of(plan, lu).tall_threads or 64
    views, lanes = (lu, piv, info), min(power_of_two(lu.rows // 4), threads)
    function = kernel("checks/check_factors", lu.dtype, threads)
    groups, work = ceil_div(lu.batch_count * lanes, threads), threads * lu.rows // lanes * MEMORY_COST
    plan.launch(function, groups, (*views, STATUS), views, lu.shape[:2], pivot_base, lanes, work=work)


def invalidate(plan: Plan, x: View, info: View | None = None, nan: bool = False) -> View:
    """With `nan`, each column of x that is no solution becomes all NaN: see kernels/checks/invalidate.cl.

    Without `info`, x holds factors, which become NaN after a time-out.
    """
    if nan or (plan.may_time_out and not info):
        function, views = kernel("checks/invalidate", x.dtype, 64), (x, info or plan.null(INT))
        groups, status = ceil_div(x.batch_count * x.cols, 64), STATUS if plan.may_time_out else NULL
        plan.launch(function, groups, (*views, status), views, x.shape, nan, work=64 * MEMORY_COST)
    return x
