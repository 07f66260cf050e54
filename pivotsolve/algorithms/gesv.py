"""Factoring and solving as recipes: what is launched, for any data (see runtime/plan.py)."""

import numpy as np

from ..runtime.opencl.programs import DType, kernel
from ..runtime.plan import Plan
from ..runtime.views import View
from ..strategies import for_panel
from . import gecon, getrf, steps
from .fused import medium, small
from .getrs import substitute


def _is_small(plan: Plan, a: View, columns: int, strategy: str) -> bool:
    return strategy in ("auto", "workgroup") and a.rows == a.cols and small.suits(plan, a, columns)


def _is_medium(plan: Plan, a: View, b: View, strategy: str) -> bool:
    first = for_panel(strategy, plan.device, steps.settings_of(plan, a), a.batch_count, a.rows)
    return first == "workgroup" and a.rows == a.cols and medium.suits(plan, a, b)


def _may_overwrite(plan: Plan, a: View, strategy: str) -> bool:
    """A persistent launch that times out must find its input intact."""
    first = for_panel(strategy, plan.device, steps.settings_of(plan, a), a.batch_count, a.rows)
    distinct = (
        a.col_stride == 1
        and a.row_stride >= a.cols
        and (a.batch_count == 1 or a.batch_stride >= a.rows * a.row_stride)
    )
    return distinct and not first.startswith("persistent")


def factor(
    plan: Plan, a: View, strategy: str, dtype: DType, overwrite: bool, norms: bool, estimate: bool
) -> list[View]:
    """Returns lu, piv, info and statistics. `dtype` is that of the factors.

    `norms` scans for NaN and records the norms; `estimate` adds the condition number and the growth.
    """
    stats = gecon.allocate_stats(plan, dtype, a.batch_count, norms)
    nothing, rounded = plan.null(dtype), a._replace(dtype=dtype)
    in_place = overwrite and a.dtype == dtype and _may_overwrite(plan, a, strategy)
    is_medium = not in_place and _is_medium(plan, rounded, nothing, strategy)
    is_small = not is_medium and _is_small(plan, rounded, 0, strategy)
    if is_medium or is_small:
        w = a if a.dtype == dtype else steps.copy(plan, plan.allocate_like(rounded), a)
        piv, info = getrf.allocate_pivots(plan, a.batch_count, a.rows)
        checked = stats if estimate else nothing
        if norms and not estimate:
            gecon.norms(plan, w, stats)
        if is_medium:
            lu = medium.solve(plan, w, nothing, nothing, piv, info, checked, nothing)
        else:
            lu = plan.allocate_like(w) if a.dtype == dtype else w
            small.solve(plan, w, nothing, nothing, lu, piv, info, checked, nothing)
        return [lu, piv, info, stats]

    if in_place:
        lu = a
    elif a.cols * dtype.itemsize % 16 == 0 and not steps.settings_of(plan, a).cpu:
        lu = steps.copy(plan, plan.allocate_like(rounded), a)
    else:
        lu = steps.copy(plan, steps.allocate_padded(plan, dtype, a.batch_count, a.rows, a.cols), a)
    if norms:
        gecon.norms(plan, lu, stats)
    piv, info = getrf.factor(plan, lu, lu.cols, strategy)
    if estimate:
        gecon.condition(plan, lu, info, stats)
    return [lu, piv, info, stats]


def solve(
    plan: Plan, a: View, b: View, strategy: str, overwrite: bool, check: bool, inverting: bool = False
) -> list[View]:
    """Returns x, info, figures, errors, lu and piv. The factors are null where they were not kept."""
    dtype, batch_count, n = a.dtype, a.batch_count, a.rows
    nothing = plan.null(dtype)
    stats = gecon.allocate_stats(plan, dtype, batch_count, check)
    few = b.cols <= steps.settings_of(plan, a).few_columns
    in_place = overwrite and not check and _may_overwrite(plan, a, strategy)
    is_medium = not in_place and _is_medium(plan, a, b, strategy)
    if few if is_medium else _is_small(plan, a, b.cols, strategy):
        x, info = plan.allocate(dtype, batch_count, n, b.cols), plan.allocate(steps.INT, batch_count, 1, 1)
        errors = plan.allocate(stats.dtype, batch_count, 1, b.cols) if check else stats
        if is_medium:
            medium.solve(plan, a, b, x, nothing, info, stats, errors)
        else:
            small.solve(plan, a, b, x, nothing, nothing, info, stats, errors)
        return [x, info, stats, errors, nothing, nothing]

    if in_place:
        saved = steps.copy(plan, plan.allocate(dtype, batch_count, n, b.cols), b)  # b may be part of a
        piv, info = getrf.factor(plan, a, n, strategy)
        (x,) = substitute(plan, a, steps.row_order(plan, piv, n), saved, 0)
        return [x, info, stats, stats, nothing, nothing]

    # B rides along as further columns, which does the swaps and the forward substitution for free.
    if is_medium:
        piv, info = getrf.allocate_pivots(plan, a.batch_count, a.rows)
        w = medium.solve(plan, a, b, nothing, piv, info, nothing, nothing)
    else:
        w = steps.copy(plan, steps.allocate_padded(plan, dtype, batch_count, n, n + b.cols), a, b)
        piv, info = getrf.factor(plan, w, n, strategy, keep_lower=check)
    lu, y = w.col_range(0, n), w.col_range(n)
    if few:
        x = plan.allocate(dtype, batch_count, n, b.cols)
        steps.solve_triangular(plan, lu, y, lower=False, unit=False, out=x)
    else:
        if not y.is_aligned:
            y = steps.copy(plan, steps.allocate_padded(plan, dtype, batch_count, n, b.cols), y)
        steps.solve_triangular(plan, lu, y, lower=False, unit=False)
        x = steps.compact(plan, y)
    if not check:
        return [x, info, stats, stats, nothing, nothing]
    gecon.norms(plan, a, stats)
    gecon.check_finite(plan, b)
    gecon.condition(plan, lu, info, stats, x if inverting else None)
    errors, _, _ = gecon.measure(plan, a, b, x, stats, info, y if y != x else None)
    return [x, info, stats, errors, lu, piv]


def row_order(plan: Plan, piv: View, rows: int) -> list[View]:
    return [steps.row_order(plan, piv, rows)]


def lu_solve(plan: Plan, lu: View, piv: View, b: View, trans: int, check_finite: bool) -> list[View]:
    """A solve with factors that came from the caller."""
    groups = steps.ceil_div(piv.size, 64)
    job = (lu, piv, lu.batch_count, lu.rows)
    plan.launch(
        kernel("checks/check_factors", lu.dtype, 64),
        groups,
        (lu, piv, plan.status()),
        job,
        work=64 * steps.MEMORY_COST,
    )
    if check_finite:
        gecon.check_finite(plan, b)
    return substitute(plan, lu, steps.row_order(plan, piv, lu.rows), b, trans)


def determinant(plan: Plan, lu: View, piv: View) -> list[View]:
    """Returns fractions and exponents of 2."""
    fractions, exponents = (
        plan.allocate(lu.dtype, lu.batch_count, 1, 1),
        plan.allocate(np.dtype(np.int64), lu.batch_count, 1, 1),
    )
    job = (lu, piv, lu.batch_count, lu.rows)
    work = 64 * lu.rows * steps.MEMORY_COST
    plan.launch(
        kernel("util/determinant", lu.dtype, 64),
        steps.ceil_div(lu.batch_count, 64),
        (fractions, exponents, lu, piv),
        job,
        work=work,
    )
    return [fractions, exponents]


def split_factors(plan: Plan, lu: View, piv: View, permute_l: bool) -> list[View]:
    """Returns L, or P L, then U and the row order."""
    batch_count, m, n, k = lu.batch_count, lu.rows, lu.cols, piv.rows
    l = steps.band(plan, plan.allocate(lu.dtype, batch_count, m, k), lu, m, 0, steps.Rest.UNIT_DIAGONAL)
    u = steps.band(plan, plan.allocate(lu.dtype, batch_count, k, n), lu, 0, n)
    order = steps.row_order(plan, piv, m)
    if permute_l:
        (l,) = unpermuted(plan, l, order)
    return [l, u, order]


def structured(
    plan: Plan, a: View, below: int, above: int, rest: steps.Rest, check_finite: bool
) -> list[View]:
    """The matrix that a band of `a` stands for."""
    if check_finite:
        gecon.check_finite(plan, a)
    return [steps.band(plan, plan.allocate_like(a), a, below, above, rest)]


def unpermuted(plan: Plan, rows: View, order: View) -> list[View]:
    """Returns P @ rows."""
    return [steps.permute(plan, plan.allocate_like(rows), rows, order, inverse=True)]


def check_finite(plan: Plan, a: View) -> list[View]:
    gecon.check_finite(plan, a)
    return []


def conjugated(plan: Plan, a: View) -> list[View]:
    """Returns the conjugate transpose of square matrices."""
    out = plan.allocate_like(a)
    return [steps.band(plan, out, a, -a.rows, -a.rows, steps.Rest.ADJOINT)]
