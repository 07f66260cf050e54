"""Solving with one triangle, and the checks of such a solve."""

from ..runtime.plan import Plan
from ..runtime.views import INT, View
from ..tuning.settings import settings_of
from .blas.lacpy import compact
from .blas.lange import column_peaks
from .blas.trsm import allocate_solution, trsm
from .checks import allocate_stats, backward_errors, check_factors, check_finite, invalidate, norms
from .fused import substitution
from .gecon import assess
from .getrf import getrf
from .routing import route


def trtrs(
    plan: Plan, a: View, b: View, lower: bool, trans: int, unit: bool, check: bool = False, nan: bool = False
) -> dict[str, View]:
    """Solve with the `lower` or upper triangle of a; with its transpose for trans 1, its conjugate for 2.

    Returns `x`, contiguous, and `info`: the first zero on the diagonal, or null for a `unit` one.
    `check` reports NaN and inf, anywhere in a or b. For `nan`, see `invalidate`.
    """
    if check:
        check_finite(plan, a)
        check_finite(plan, b)
    info = plan.null(INT) if unit else plan.allocate(INT, a.batch_count, 1, 1)
    t, lower = (a.transposed(), not lower) if trans else (a, lower)
    conjugate = trans == 2 and a.dtype.kind == "c"
    if substitution.suits(settings_of(plan, a), a, b.cols):
        x = plan.allocate_like(b)
        substitution.with_triangle(plan, x, t, b, info, lower, unit, conjugate, nan)
        return {"x": x, "info": info}
    if not unit:
        check_factors(plan, a, plan.null(INT), info)
    x = allocate_solution(plan, b)
    trsm(plan, t, b, lower, unit, conjugate, out=x)
    invalidate(plan, x.upside_down() if lower else x, info, nan)
    return {"x": compact(plan, x), "info": info}


def solve_filled(plan: Plan, t: View, b: View, lower: bool, check: bool, nan: bool) -> dict[str, View]:
    """What `gesv` returns, without the factors, for a matrix that has zeros outside its triangle."""
    solved = trtrs(plan, t, b, lower, 0, False, nan=nan)
    if check:
        stats = solved["stats"] = _statistics(plan, t, lower, solved["info"])
        solved["errors"] = backward_errors(plan, t, b, solved["x"], stats, solved["info"])["errors"]
    return solved


def above_diagonal(plan: Plan, a: View) -> View:
    """The largest modulus above each member's diagonal."""
    return column_peaks(plan, column_peaks(plan, a.col_range(1), upper=True).transposed())


def assess_lower(plan: Plan, t: View) -> dict[str, View]:
    """`info` and `stats` of the members that are lower triangular."""
    check_factors(plan, t, plan.null(INT), info := plan.allocate(INT, t.batch_count, 1, 1))
    return {"info": info, "stats": _statistics(plan, t, True, info)}


def _statistics(plan: Plan, t: View, lower: bool, info: View) -> View:
    """An upper triangle is its own factors, and a lower one turns into one without a change of norms."""
    u = t.half_turned() if lower else t
    if route(plan, u, plan.null(u.dtype), "workgroup", False).factoring in ("small", "medium"):  # one launch
        return getrf(plan, u, "workgroup", u.dtype, overwrite=False, check=True, estimate=True)["stats"]
    assess(plan, u, info, stats := norms(plan, u, allocate_stats(plan, u)))
    return stats
