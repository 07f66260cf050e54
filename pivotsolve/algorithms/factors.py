"""What else is made of the factors."""

from typing import Any

from ..runtime.plan import Plan
from ..runtime.views import View, real_type
from .blas.lacpy import Rest, band, identity
from .gesv import gesv
from .getrs import row_order, unpermuted


def invert(plan: Plan, a: View, *parameters: Any) -> dict[str, View]:
    """`gesv` for the columns of the identity."""
    return gesv(plan, a, identity(plan, a.dtype, a.batch_count, a.rows), *parameters)


def split(plan: Plan, lu: View, piv: View, permute_l: bool, p_indices: bool) -> dict[str, View]:
    """Returns `l`, or P L in its place, `u`, and `p`: the matrix, or else its indices."""
    (batch_count, m, n), k = lu.shape, piv.rows
    l = band(plan, plan.allocate(lu.dtype, batch_count, m, k), lu, m, 0, Rest.UNIT_DIAGONAL)
    u = band(plan, plan.allocate(lu.dtype, batch_count, k, n), lu, 0, n)
    p = row_order(plan, piv, m, inverse=p_indices and not permute_l)
    if permute_l:
        l = unpermuted(plan, l, p)
    elif not p_indices:
        p = unpermuted(plan, identity(plan, real_type(lu.dtype), batch_count, m), p)
    return {"l": l, "u": u, "p": p}
