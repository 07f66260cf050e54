"""Determinants and their derivatives, in one plan for any matrix: see kernels/determinant/matching.h.

With R and C the diagonal matrices of the rows' and the columns' powers of two, R⁻¹ A C⁻¹ is factored.
"""

from typing import NamedTuple

import numpy as np

from ..runtime.plan import MEMORY_COST, STATUS, Field, Plan
from ..runtime.source import kernel
from ..runtime.views import INT, View, ceil_div, power_of_two, real_type
from ..tuning.settings import settings_of
from .blas.lacpy import allocate_padded, windows
from .checks import MACROS, invalidate, judge_last_pivot
from .fused import small
from .geequ import column_powers, scaled
from .getrf import allocate_pivots, blocked, getrf
from .getrs import getrs
from .routing import route

SLACK = 8  # powers of two by which a matched entry may lie under the largest of its column
SEARCH_ENTRIES = 2**29  # the search for the powers gives up after about so many, which take under a second


class Balanced(NamedTuple):
    """The factors of balanced matrices. `powers` has a row for R and one for C."""

    lu: View
    piv: View
    powers: View


def determinant(plan: Plan, a: View, strategy: str, wide: bool = True) -> dict[str, View]:
    """Returns the `sign`, the `log` of the modulus, and the `value`, in double precision if it is `wide`.

    Reports NaN and inf in a or its factors, and as inaccurate, that the search for the powers gave up.
    A time-out leaves NaN.
    """
    lu, piv, powers = _factor(plan, a, strategy, whole=False)
    return _multiply(plan, lu, piv, *_apart(powers), plan.null(INT), wide)


def of_factors(plan: Plan, lu: View, piv: View, *powers: View) -> dict[str, View]:
    """As `determinant`, where the matrix is gone. Equilibrated factors come with their row and column powers.

    Also returns the `span` of the pivots in powers of two. If it passes the type's, a multiplier may have
    underflowed.
    """
    spans, (rows, cols) = plan.allocate(INT, lu.batch_count, 1, 1), powers or (plan.null(INT),) * 2
    return _multiply(plan, lu, piv, rows, cols, spans, wide=True) | {"span": spans}


def adjugate(plan: Plan, a: View, strategy: str, inverse: bool) -> dict[str, View]:
    """Returns as `x` the adjugate, at any rank; or the `inverse`, which is NaN where there is none."""
    lu, piv, powers = _factor(plan, a, strategy, whole=True, fill=not inverse)
    lines, (rows, cols) = plan.allocate(a.dtype, a.batch_count, 2 * a.rows - 1, 1), _apart(powers)
    _on_pivots(plan, "prepare_adjugate", (lines,), (lu, piv, rows, cols), (), inverse)
    b = windows(lines, a.batch_count)._replace(batch_stride=lines.batch_stride)
    return {"x": scaled(plan, getrs(plan, lu, piv, b), cols, rows)}


def _apart(powers: View) -> tuple[View, View]:
    return powers.row_range(0, 1), powers.row_range(1)


def _multiply(
    plan: Plan, lu: View, piv: View, rows: View, cols: View, spans: View, wide: bool
) -> dict[str, View]:
    of_value = np.promote_types(lu.dtype, np.float64) if wide else lu.dtype
    dtypes = {"sign": lu.dtype, "log": real_type(lu.dtype), "value": of_value}
    parts = {name: plan.allocate(dtype, lu.batch_count, 1, 1) for name, dtype in dtypes.items()}
    _on_pivots(plan, "determinant", (*parts.values(), spans), (lu, piv, rows, cols), (STATUS,), wide)
    return parts


def _on_pivots(
    plan: Plan,
    name: str,
    outputs: tuple[View, ...],
    factors: tuple[View, ...],
    status: tuple[int, ...],
    *job: Field,
) -> None:
    """A kernel of determinant/product.cl."""
    lu = factors[0]
    function, lanes = kernel(f"determinant/product#{name}", lu.dtype, 64), min(power_of_two(lu.rows // 4), 64)
    groups, work = ceil_div(lu.batch_count * lanes, 64), 64 * lu.rows // lanes * MEMORY_COST
    views = (*outputs, *factors)
    plan.launch(function, groups, (*views, *status), views, lu.shape[:2], lanes, job, work=work)


def _factor(plan: Plan, a: View, strategy: str, whole: bool, fill: bool = False) -> Balanced:
    """Unless they are `whole`, only the factors' diagonal is of use. For `fill`, see matching.h."""
    settings, (batch_count, n, _) = settings_of(plan, a), a.shape
    factoring = route(plan, a, plan.null(a.dtype), strategy, overwrite=False).factoring
    powers = plan.allocate(INT, batch_count, 2, n)
    groups = small.tile_groups_for(settings, a.dtype, n, batch_count, not whole, 6 * INT.itemsize)
    if factoring == "small" and groups:
        return _factor_on_chip(plan, a, powers, groups, whole, fill)

    w = _balance(plan, a, powers, whole, fill)
    if factoring != "blocked":
        factors = getrf(plan, w, strategy, a.dtype, overwrite=False, check=False, estimate=False)
        return Balanced(factors["lu"], factors["piv"], powers)
    piv, info = allocate_pivots(plan, a)
    blocked(plan, w, piv, info, strategy, keep_lower=whole)
    judge_last_pivot(plan, w, info)
    return Balanced(invalidate(plan, w), piv, powers)


def _factor_on_chip(
    plan: Plan, a: View, powers: View, groups: small.TileGroups, whole: bool, fill: bool
) -> Balanced:
    plan.strategies["workgroup"] = None
    (batch_count, n, _), (size, core, lanes, threads) = a.shape, groups
    if whole:
        lu, piv = plan.allocate_like(a), plan.allocate(INT, batch_count, n, 1)
    else:
        lu, piv = plan.allocate(a.dtype, batch_count, n, 1), plan.null(INT)
    macros = {"SIZE": size, "CORE": core, "LANES": lanes, "SOLVE_ONLY": not whole and lanes > 1}
    macros |= {"WHOLE": whole, "SLACK": SLACK} | MACROS | settings_of(plan, a).primitives
    function, each = kernel("determinant/small_pivots", a.dtype, threads, **macros), threads // lanes
    views, work = (lu, piv, powers, a), each * n**2 * (n + 10) * 10
    plan.launch(function, ceil_div(batch_count, each), views, views, batch_count, n, fill, work=work)
    return Balanced(lu if whole else lu._replace(cols=n, col_stride=0), piv, powers)


def _balance(plan: Plan, a: View, powers: View, whole: bool, fill: bool) -> View:
    """Fills in the `powers`, and returns the balanced matrices."""
    settings, (batch_count, n, _), (rows, cols) = settings_of(plan, a), a.shape, _apart(powers)
    column_powers(plan, a, infinities=2 * n, out=cols)
    column_powers(plan, a.transposed(), cols, SLACK, 2 * n, out=rows)  # spares most of the search

    threads = max(settings.threads, settings.tall_threads if n > 512 else 0)
    macros = {"SLACK": SLACK} | settings.primitives
    views, steps = (powers, plan.allocate(INT, batch_count, 4, n), a), SEARCH_ENTRIES // max(n, 1024)
    function = kernel("determinant/balance#match_rows", a.dtype, threads, **macros)
    plan.launch(function, batch_count, (*views, STATUS), views, n, whole, steps, work=n * n * MEMORY_COST)

    w, lanes = allocate_padded(plan, a.dtype, *a.shape), min(power_of_two(n // 4), threads)
    function, each = kernel("determinant/balance", a.dtype, threads, **macros), threads // lanes
    job = ((w, *views), batch_count, n, fill, lanes)
    plan.launch(function, ceil_div(batch_count * n, each), (w, *views), job, work=each * n * MEMORY_COST)
    return w
