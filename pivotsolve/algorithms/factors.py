"""What else is made of the factors."""

import numpy as np

from ..runtime.plan import MEMORY_COST, Plan
from ..runtime.source import kernel
from ..runtime.views import View, ceil_div, real_type
from .blas.lacpy import Rest, band, identity
from .getrs import row_order, unpermuted


def determinant(plan: Plan, lu: View, piv: View) -> dict[str, View]:
    """Returns `fractions` and `exponents` of 2."""
    fractions, exponents = (plan.allocate(t, lu.batch_count, 1, 1) for t in (lu.dtype, np.dtype(np.int64)))
    function, views = kernel("util/determinant", lu.dtype, 64), (fractions, exponents, lu, piv)
    plan.launch(
        function, ceil_div(lu.batch_count, 64), views, views, lu.shape[:2], work=64 * lu.rows * MEMORY_COST
    )
    return {"fractions": fractions, "exponents": exponents}


def split(plan: Plan, lu: View, piv: View, permute_l: bool, p_indices: bool) -> dict[str, View]:
    """Returns `l`, or P L in its place, `u`, and `p`: the matrix, or else the row order."""
    (batch_count, m, n), k = lu.shape, piv.rows
    l = band(plan, plan.allocate(lu.dtype, batch_count, m, k), lu, m, 0, Rest.UNIT_DIAGONAL)
    u = band(plan, plan.allocate(lu.dtype, batch_count, k, n), lu, 0, n)
    p = row_order(plan, piv, m)
    if permute_l:
        l = unpermuted(plan, l, p)
    elif not p_indices:
        p = unpermuted(plan, identity(plan, real_type(lu.dtype), batch_count, m), p)
    return {"l": l, "u": u, "p": p}
