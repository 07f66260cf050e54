"""What else is made of the factors."""

from ..runtime.plan import Plan
from ..runtime.views import View, real_type
from .blas.lacpy import Rest, band, identity
from .getrf import getrf
from .getrs import row_order, unpermuted


def factor_and_split(
    plan: Plan, a: View, strategy: str, check: bool, permute_l: bool, p_indices: bool
) -> dict[str, View]:
    """Returns `l`, or P L in its place, `u`, and `p`: the matrix, or else its indices."""
    factors = getrf(plan, a, strategy, a.dtype, overwrite=False, check=check, estimate=False)
    lu, piv, (batch_count, m, n), k = factors["lu"], factors["piv"], a.shape, min(a.rows, a.cols)
    l = band(plan, plan.allocate(lu.dtype, batch_count, m, k), lu, m, 0, Rest.UNIT_DIAGONAL)
    u = band(plan, plan.allocate(lu.dtype, batch_count, k, n), lu, 0, n)
    p = row_order(plan, piv, m, inverse=p_indices and not permute_l)
    if permute_l:
        l = unpermuted(plan, l, p)
    elif not p_indices:
        p = unpermuted(plan, identity(plan, real_type(lu.dtype), batch_count, m), p)
    return {"l": l, "u": u, "p": p}
