"""Solving with factors."""

from ..runtime.plan import Plan
from ..runtime.source import kernel
from ..runtime.views import INT, View, ceil_div
from ..tuning.settings import settings_of
from .blas.lacpy import compact, copy, permute
from .blas.trsm import allocate_solution, goes_by_columns, trsm
from .checks import check_factors, check_finite, invalidate
from .fused import substitution


def getrs(
    plan: Plan,
    lu: View,
    piv: View,
    b: View,
    trans: int = 0,
    order: View | None = None,
    info: View | None = None,
    nan: bool = False,
    rough: bool = False,
) -> View:
    """Returns x, contiguous. The `row_order` of piv may spare a launch. See `invalidate` for the rest."""
    if substitution.suits(settings_of(plan, lu), lu, b.cols):
        x = plan.allocate(lu.dtype, *b.shape)
        return substitution.with_factors(plan, x, lu, piv, b, plan.null(INT), trans, nan)
    order = order or row_order(plan, piv, lu.rows)
    x = allocate_solution(plan, b._replace(dtype=lu.dtype))
    solve_unpivoted(plan, lu, copy(plan, x, b) if trans else permute(plan, x, b, order), trans, rough)
    invalidate(plan, x, info, nan)
    return unpermuted(plan, x, order) if trans else compact(plan, x)


def solve_unpivoted(plan: Plan, lu: View, x: View, trans: int, rough: bool = False) -> None:
    """x = inverse(L U) @ x in place; with the transpose of L U for trans 1, its conjugate for 2."""
    conjugate, settings = trans == 2 and lu.dtype.kind == "c", settings_of(plan, x)
    if substitution.suits(settings, lu, x.cols):
        substitution.with_factors(plan, x, lu, plan.null(INT), x, plan.null(INT), trans, nan=False)
        return
    t = lu.transposed() if trans else lu
    halfway = plan.allocate_like(x) if goes_by_columns(plan, x) else x
    trsm(plan, t, x, lower=True, unit=not trans, conjugate=conjugate, out=halfway, rough=rough)
    trsm(plan, t, halfway, lower=False, unit=bool(trans), conjugate=conjugate, out=x, rough=rough)


def lu_solve(
    plan: Plan, lu: View, piv: View, b: View, trans: int, check: bool, nan: bool, pivot_base: int = 0
) -> dict[str, View]:
    """A solve with factors that came from the caller. Returns `x`, and `info` as factoring gave it."""
    info = plan.allocate(INT, lu.batch_count, 1, 1)
    if check:
        check_finite(plan, b)
    if substitution.suits(settings_of(plan, lu), lu, b.cols):
        x = substitution.with_factors(plan, plan.allocate_like(b), lu, piv, b, info, trans, nan, pivot_base)
    else:
        check_factors(plan, lu, piv, info, pivot_base)
        x = getrs(plan, lu, piv, b, trans, row_order(plan, piv, lu.rows, pivot_base=pivot_base), info, nan)
    return {"x": x, "info": info}


def row_order(plan: Plan, piv: View, rows: int, inverse: bool = False, pivot_base: int = 0) -> View:
    """The permutation that the swaps amount to: row i of PA is row order[i] of A."""
    order = plan.allocate(INT, piv.batch_count, rows, 1)
    function = kernel("solve/row_order", INT, 64)
    job = (order, piv, piv.batch_count, rows, piv.rows, pivot_base, inverse)
    plan.launch(function, ceil_div(order.size, 64), (order, piv), job, work=64 * 8 * piv.rows)
    return order


def unpermuted(plan: Plan, rows: View, order: View) -> View:
    """Returns P @ rows."""
    return permute(plan, plan.allocate_like(rows), rows, order, inverse=True)
