"""Factoring and solving in one plan."""

from ..runtime.plan import Plan
from ..runtime.views import ALIGNMENT, View, round_up
from ..tuning.settings import settings_of
from .blas.lacpy import Rest, allocate_padded, band, clone, copy
from .blas.trsm import allocate_solution, goes_by_columns, trsm
from .checks import (
    allocate_stats,
    backward_errors,
    check_finite,
    invalidate,
    judge_last_pivot,
    norms,
    suspect_triangle,
)
from .fused import medium, small
from .fused.small import Estimate
from .gecon import gecon, largest_in_u
from .getrf import allocate_pivots, blocked, count_from, in_one_launch
from .getri import getri, sketched_errors
from .getrs import getrs
from .routing import Route, route


def gesv(
    plan: Plan,
    a: View,
    b: View,
    strategy: str,
    overwrite: bool,
    check: bool,
    inverting: bool = False,
    keep_factors: bool = False,
    nan: bool = False,
    reported: bool = False,
    pivot_base: int = 0,
    with_info: bool = True,
) -> dict[str, View]:
    """Returns `x` and `info`. `check` adds `stats` and `errors`, and `lu` and `piv` if they are at hand.

    For `nan`, see `invalidate`. Unless it is `reported`, an rcond above ε may be only a lower bound.
    `piv` counts rows from `pivot_base`. Unless `with_info`, `info` may be null.
    A check that was only sketched adds a `spare` matrix, for `check_in_full`.
    """
    way, nothing = route(plan, a, b, strategy, overwrite and not check, check, inverting), plan.null(a.dtype)
    stats, (piv, info) = allocate_stats(plan, a, check), allocate_pivots(plan, a)
    errors = nothing

    if way.substitution == "fused":
        x, piv = plan.allocate_like(b), piv if keep_factors else nothing
        info = info if with_info or check else nothing
        errors = plan.allocate(stats.dtype, a.batch_count, 1, b.cols) if check else nothing
        estimate = Estimate.REPORTED if reported else Estimate.FOR_A_WARNING
        if way.factoring == "small":
            lu = plan.allocate_like(a) if keep_factors else nothing
            small.solve(plan, a, b, x, lu, piv, info, stats, errors, estimate, pivot_base)
        else:
            lu = medium.solve(plan, a, b, x, piv, info, stats, errors, estimate, pivot_base)
        return {"x": x, "info": info, "stats": stats, "errors": errors, "lu": lu, "piv": piv}

    if way.substitution == "getri":
        return _invert(plan, a, b, piv, info, stats, strategy, way, nan)

    if way.substitution == "getrs":
        if way.factoring == "in place":
            lu, b = a, clone(plan, b)  # b may be part of a
            blocked(plan, lu, piv, info, strategy)
            judge_last_pivot(plan, lu, info)
        else:
            lu = in_one_launch(plan, way.factoring, a, piv, info, stats, estimate=check)
        x, spare = getrs(plan, lu, piv, b, info=info, nan=nan), None
    else:  # B rides along as further columns, which does the swaps and the forward substitution for free
        if way.factoring == "medium":
            w = medium.solve(plan, a, b, nothing, piv, info, nothing, nothing)
        else:
            w = allocate_padded(plan, a.dtype, a.batch_count, a.rows, a.cols + b.cols)
            blocked(plan, w, piv, info, strategy, keep_lower=check or keep_factors, given=(a, b))
        judge_last_pivot(plan, lu := w.col_range(0, a.cols), info)
        if check:
            norms(plan, a, stats)
            suspect_triangle(plan, a, piv)
        if check and not inverting:
            with plan.aside(settings_of(plan, a).concurrent):
                gecon(plan, lu, info, stats)
        x, spare = _solve_upper(plan, lu, w.col_range(a.cols))
        if check and inverting:
            gecon(plan, lu, info, stats, x)
        if check:
            largest_in_u(plan, lu, stats)

    if check:
        errors = backward_errors(plan, a, b, x, stats, info, spare)["errors"]
    if way.substitution == "trsm":
        invalidate(plan, x, info, nan)
    factors = {"lu": lu, "piv": count_from(plan, piv, pivot_base)} if check or keep_factors else {}
    return {"x": x, "info": info, "stats": stats, "errors": errors} | factors


def _invert(
    plan: Plan,
    a: View,
    identity: View,
    piv: View,
    info: View,
    stats: View,
    strategy: str,
    way: Route,
    nan: bool,
) -> dict[str, View]:
    if way.factoring == "in place":
        lu, spare = a, allocate_solution(plan, identity)
        blocked(plan, lu, piv, info, strategy)
    else:
        gap = round_up(a.cols, ALIGNMENT // a.dtype.itemsize)
        w = allocate_padded(plan, a.dtype, a.batch_count, a.rows, gap + a.cols)
        lu, spare = w.col_range(0, a.cols), w.col_range(gap)
        blocked(plan, lu, piv, info, strategy, given=(a, plan.null(a.dtype)))
    x = getri(plan, lu, piv, identity, spare)
    found = {"x": x, "info": info, "stats": stats, "lu": lu, "piv": piv}
    if way.check == "sketched":
        norms(plan, a, stats)
        suspect_triangle(plan, a, piv)
        gecon(plan, lu, info, stats, x)
        largest_in_u(plan, lu, stats)
        found |= {"errors": sketched_errors(plan, a, identity, x, stats, spare), "spare": spare}
    invalidate(plan, x, info, nan)
    return found


def _solve_upper(plan: Plan, lu: View, y: View) -> tuple[View, View | None]:
    """Returns inverse(U) y, contiguous, and a matrix of that shape which is no longer needed, if any."""
    if goes_by_columns(plan, y):
        trsm(plan, lu, y, lower=False, unit=False, out=(x := plan.allocate_like(y)))
        return x, y
    if not y.is_aligned:
        y = copy(plan, allocate_padded(plan, y.dtype, *y.shape), y)
    trsm(plan, lu, y, lower=False, unit=False)
    return (y, None) if y.is_contiguous else (clone(plan, y), y)


def structured(plan: Plan, a: View, below: int, above: int, rest: Rest, check: bool) -> View:
    """The matrix that a band of `a` stands for."""
    if check:
        check_finite(plan, a)
    return band(plan, plan.allocate_like(a), a, below, above, rest)
