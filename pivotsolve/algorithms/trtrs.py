"""Solving with one triangle."""

from ..runtime.plan import Plan
from ..runtime.views import INT, View
from ..tuning.settings import settings_of
from .blas.lacpy import compact
from .blas.trsm import allocate_solution, trsm
from .checks import check_factors, check_finite, invalidate
from .fused import substitution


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
