"""Solving with factors."""

from ..runtime.plan import MEMORY_COST, STATUS, Plan
from ..runtime.source import kernel
from ..runtime.views import ALIGNMENT, INT, View, ceil_div, power_of_two
from ..tuning.settings import settings_of
from .blas.lacpy import allocate_padded, compact, copy, permute
from .blas.trsm import trsm
from .checks import check_finite, invalidate
from .fused import substitution


def getrs(
    plan: Plan,
    lu: View,
    piv: View,
    b: View,
    trans: int = 0,
    order: View | None = None,
    info: View | None = None,
    nan_width: int = 0,
    rough: bool = False,
) -> View:
    """Returns x, contiguous. The `row_order` of piv may spare a launch. See `invalidate` for the rest."""
    if substitution.suits(settings_of(plan, lu), lu, b.cols):
        x = substitution.substitute(
            plan, plan.allocate(lu.dtype, *b.shape), lu, b, piv, trans, plan.null(INT)
        )
        return invalidate(plan, x, info, nan_width)
    order = order or row_order(plan, piv, lu.rows)
    padded = b.cols > 16 and b.cols * lu.dtype.itemsize % ALIGNMENT
    x = allocate_padded(plan, lu.dtype, *b.shape) if padded else plan.allocate(lu.dtype, *b.shape)
    solve_unpivoted(plan, lu, copy(plan, x, b) if trans else permute(plan, x, b, order), trans, rough)
    invalidate(plan, x, info, nan_width)
    return unpermuted(plan, x, order) if trans else compact(plan, x)


def solve_unpivoted(plan: Plan, lu: View, x: View, trans: int, rough: bool = False) -> None:
    """x = inverse(L U) @ x in place; with the transpose of L U for trans 1, its conjugate for 2."""
    conjugate, settings = trans == 2 and lu.dtype.kind == "c", settings_of(plan, x)
    if substitution.suits(settings, lu, x.cols):
        substitution.substitute(plan, x, lu, x, plan.null(INT), trans, plan.null(INT))
        return
    t = lu.transposed() if trans else lu
    halfway = plan.allocate_like(x) if x.cols <= settings.few_columns else x
    trsm(plan, t, x, lower=True, unit=not trans, conjugate=conjugate, out=halfway, rough=rough)
    trsm(plan, t, halfway, lower=False, unit=bool(trans), conjugate=conjugate, out=x, rough=rough)


def lu_solve(
    plan: Plan, lu: View, piv: View, b: View, trans: int, check: bool, nan_width: int
) -> dict[str, View]:
    """A solve with factors that came from the caller. Returns `x`, and `info` as factoring gave it."""
    views = (lu, piv, info := plan.allocate(INT, lu.batch_count, 1, 1))
    if check:
        check_finite(plan, b)
    if substitution.suits(settings_of(plan, lu), lu, b.cols):
        x = substitution.substitute(plan, plan.allocate_like(b), lu, b, piv, trans, info)
        return {"x": invalidate(plan, x, info, nan_width), "info": info}
    threads = min(power_of_two(lu.rows), 64)
    function = kernel("checks/check_factors", lu.dtype, 64)
    groups, work = ceil_div(lu.batch_count * threads, 64), 64 * lu.rows // threads * MEMORY_COST
    plan.launch(function, groups, (*views, STATUS), views, lu.shape[:2], threads, work=work)
    return {"x": getrs(plan, lu, piv, b, trans, None, info, nan_width), "info": info}


def row_order(plan: Plan, piv: View, rows: int, inverse: bool = False) -> View:
    """The permutation that the swaps amount to: row i of PA is row order[i] of A."""
    order = plan.allocate(INT, piv.batch_count, rows, 1)
    function, job = kernel("solve/row_order", INT, 64), (order, piv, piv.batch_count, rows, piv.rows, inverse)
    plan.launch(function, ceil_div(order.size, 64), (order, piv), job, work=64 * 8 * piv.rows)
    return order


def unpermuted(plan: Plan, rows: View, order: View) -> View:
    """Returns P @ rows."""
    return permute(plan, plan.allocate_like(rows), rows, order, inverse=True)
