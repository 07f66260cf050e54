"""What else is made of the factors."""

from typing import Any

import numpy as np

from ..runtime.plan import MEMORY_COST, STATUS, Plan
from ..runtime.source import kernel
from ..runtime.views import INT, View, ceil_div, power_of_two, real_type
from .blas.lacpy import Rest, band, identity
from .fused import small
from .geequ import safe_power
from .gesv import gesv
from .getrf import allocate_pivots, getrf
from .getrs import row_order, unpermuted
from .routing import route

SPAN_OF_ZERO = 2**31 - 2  # as in kernels/util/determinant.cl
PARTS = ("sign", "log", "value", "span")


def determinant(plan: Plan, lu: View, piv: View, *scaling: View) -> dict[str, View]:
    """Returns `sign`, `log` of the modulus, the `value` in double precision, and the pivots' `span`.

    Reports NaN and inf, and a span that is not safe. For equilibrated factors, `scaling` is their row and
    column powers, and perhaps the `PARTS` of an earlier result to improve on.
    """
    dtypes = lu.dtype, real_type(lu.dtype), np.promote_types(lu.dtype, np.float64), INT
    powers, earlier = scaling[:2] or (plan.null(INT),) * 2, scaling[2:]
    parts = earlier or [plan.allocate(dtype, lu.batch_count, 1, 1) for dtype in dtypes]
    function, views = kernel("util/determinant", lu.dtype, 64), (*parts, lu, piv, *powers)
    lanes = min(power_of_two(lu.rows // 4), 64)
    job = (views, lu.shape[:2], safe_power(lu.dtype), bool(earlier), lanes)
    groups, work = ceil_div(lu.batch_count * lanes, 64), 64 * lu.rows // lanes * MEMORY_COST
    plan.launch(function, groups, (*views, STATUS), job, work=work)
    return dict(zip(PARTS, parts, strict=True))


def factor_and_multiply(plan: Plan, a: View, strategy: str) -> dict[str, View]:
    """The `PARTS` of a's determinant. NaN or inf in a leaves a pivot that is zero or not finite, and so a
    span that is reported as not safe."""
    if route(plan, a, nothing := plan.null(a.dtype), strategy, overwrite=False).factoring == "small":
        pivots, (_, info) = plan.allocate(a.dtype, a.batch_count, a.rows, 1), allocate_pivots(plan, a)
        small.solve(plan, a, nothing, pivots, nothing, nothing, info, nothing, nothing)
        return determinant(plan, pivots._replace(cols=a.cols, col_stride=0), plan.null(INT))
    factors = getrf(plan, a, strategy, a.dtype, overwrite=False, check=False, estimate=False)
    return determinant(plan, factors["lu"], factors["piv"])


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
