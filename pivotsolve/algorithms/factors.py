"""What else is made of the factors."""

import numpy as np

from ..runtime.plan import MEMORY_COST, STATUS, Plan
from ..runtime.source import kernel
from ..runtime.views import View, ceil_div, real_type
from .blas.lacpy import Rest, band, identity
from .getrs import row_order, unpermuted


def determinant(plan: Plan, lu: View, piv: View) -> dict[str, View]:
    """Returns `sign`, `log` of the modulus, and the `value` in double precision. Reports NaN and inf."""
    dtypes = {"sign": lu.dtype, "log": real_type(lu.dtype), "value": np.promote_types(lu.dtype, np.float64)}
    results = {name: plan.allocate(dtype, lu.batch_count, 1, 1) for name, dtype in dtypes.items()}
    function, views = kernel("util/determinant", lu.dtype, 64), (*results.values(), lu, piv)
    groups, work = ceil_div(lu.batch_count, 64), 64 * lu.rows * MEMORY_COST
    plan.launch(function, groups, (*views, STATUS), views, lu.shape[:2], work=work)
    return results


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
