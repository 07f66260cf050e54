"""Solving with factors, as steps of a plan."""

from ..runtime.plan import Plan
from ..runtime.views import View
from . import steps
from .fused import small


def solve_unpivoted(plan: Plan, lu: View, x: View, trans: int) -> None:
    """x = inverse(L U) @ x in place; with the transpose of L U for trans 1, its conjugate for 2."""
    conjugate = trans == 2 and lu.dtype.kind == "c"
    if small.suits(plan, lu, x.cols):
        small.substitute(plan, lu, x, 2 if conjugate else min(trans, 1))
        return
    t = lu.transposed() if trans else lu
    few = x.cols <= steps.settings_of(plan, x).few_columns
    halfway = plan.allocate_like(x) if few else x
    steps.solve_triangular(plan, t, x, lower=True, unit=not trans, conjugate=conjugate, out=halfway)
    steps.solve_triangular(plan, t, halfway, lower=False, unit=bool(trans), conjugate=conjugate, out=x)


def substitute(plan: Plan, lu: View, order: View, b: View, trans: int) -> list[View]:
    """Returns x, contiguous, for the matrix whose rows `order` are L U."""
    shape = (lu.dtype, b.batch_count, b.rows, b.cols)
    padded = b.cols > 16 and b.cols * lu.dtype.itemsize % 16
    x = steps.allocate_padded(plan, *shape) if padded else plan.allocate(*shape)
    if not trans:
        solve_unpivoted(plan, lu, steps.permute(plan, x, b, order), trans)
        return [steps.compact(plan, x)]
    solve_unpivoted(plan, lu, steps.copy(plan, x, b), trans)
    return [steps.permute(plan, plan.allocate(*shape), x, order, inverse=True)]
