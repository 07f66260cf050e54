"""Solving with factors or a triangle that fit in local memory; see kernels/fused/substitution_job.h."""

import itertools
from typing import NamedTuple, TypeAlias

from ...runtime.plan import NULL, STATUS, Field, Plan, Spread, product_work
from ...runtime.source import Kernel, kernel
from ...runtime.views import ALIGNMENT, INT, View, ceil_div, power_of_two, round_up
from ...tuning.settings import Settings, settings_of
from ..blas.trsm import as_lower
from ..checks import TINY

STEP = 4
SPACE = 44 * 1024  # bytes. With fewer groups to a compute unit, the blocked path is faster
FEW = 3  # columns that are taken one after another. With four, strips are as fast
NARROW, WIDE = 8, 64  # columns in a strip

Shares: TypeAlias = tuple[int, int]  # so many members take so many groups


class Form(NamedTuple):
    """The last fields of the kernels' Substitution."""

    sweeps: int
    transposed: bool
    conjugated: bool
    pivot_base: int = 0
    reversed: bool = False
    nan: bool = False


def suits(settings: Settings, lu: View, columns: int) -> bool:
    """A CPU's one work-item takes the columns in turn, so it leaves many to the blocked path."""
    if lu.rows > 1.5 * settings.small or (settings.cpu and columns > max(lu.rows, NARROW)):
        return False
    return _tile(lu, min(columns, WIDE // 2))[-1] <= min(SPACE, settings.local_memory)


def with_factors(
    plan: Plan, x: View, lu: View, piv: View, b: View, info: View, trans: int, nan: bool, pivot_base: int = 0
) -> View:
    """`piv` may be null, and then x may be b. `info` may be null, or else has the factors checked."""
    form = Form(2, trans > 0, trans == 2, pivot_base, nan=nan)
    return _substitute(plan, x, lu.transposed() if trans else lu, b, piv, info, form)


def with_triangle(
    plan: Plan, x: View, t: View, b: View, info: View, lower: bool, unit: bool, conjugate: bool, nan: bool
) -> None:
    """A unit lower triangle is the first sweep of plain factors, and any other that of transposed ones."""
    t, b, x = as_lower(lower, t, b, x)
    _substitute(
        plan, x, t, b, plan.null(INT), info, Form(1, not unit, conjugate, reversed=not lower, nan=nan)
    )


def _substitute(plan: Plan, x: View, lu: View, b: View, piv: View, info: View, form: Form) -> View:
    settings, count = settings_of(plan, x), x.batch_count
    least = power_of_two(count + 1) // 2  # batches from there to twice as many share a launch
    tiling: Field = ()
    if x.cols <= FEW and lu.rows > TINY and not settings.cpu:
        function, shares = _by_rows(settings, x, form.transposed, flipped=not lu.rows_are_dense)
        lu = lu if lu.rows_are_dense else lu.transposed()
    else:
        function, shares, tiling = _by_strips(plan, x.of_batch(least), lu)
    views, groups = (x, lu, b, piv, info), ceil_div(count * shares[1], shares[0])
    spread = Spread(count, range(least, 2 * least), len(views), *shares)
    buffers, work = (*views, STATUS if info.size else NULL), 10 * product_work(x, lu.rows) / groups
    plan.launch(function, groups, buffers, views, x.shape, tuple(form), tiling, work=work, spread=spread)
    return x


def _by_rows(settings: Settings, x: View, transposed: bool, flipped: bool) -> tuple[Kernel, Shares]:
    """Up to 32 work-items share the rows of a matrix. Their tile is smaller than a strip's."""
    n = x.rows
    size, lanes = n if n <= 32 else round_up(n, STEP), min(power_of_two(n), 32)
    threads = max(min(32 * 32 // lanes, settings.threads), lanes)
    macros = {"SIZE": size, "CORE": size if n <= 32 else size - STEP + 1, "LANES": lanes, "SOLVE_ONLY": 0}
    macros |= {"TRANS": transposed, "FLIPPED": flipped}
    function = kernel("fused/small_lu_solve", x.dtype, threads, **macros, **settings.primitives)
    return function, (threads // lanes, 1)


def _by_strips(plan: Plan, x: View, lu: View) -> tuple[Kernel, Shares, Field]:
    settings, enough = settings_of(plan, x), 2 * plan.device.compute_units
    space = min(SPACE, settings.local_memory)
    widest = WIDE if _tile(lu, min(x.cols, WIDE))[-1] <= space else WIDE // 2
    strips = ceil_div(x.cols, widest if x.batch_count * ceil_div(x.cols, NARROW) > enough else NARROW)
    strip, count = ceil_div(x.cols, strips), x.batch_count * strips
    tile = _tile(lu, strip)
    tiles = max(min(space // tile[-1], settings.threads // strip, count // enough), 1)
    function = kernel("fused/substitute", x.dtype, settings.threads, SPACE=space, PTX=settings.ptx)
    return function, (tiles, strips), (strip, tiles, tile)


def _tile(lu: View, strip: int) -> tuple[int, ...]:
    """Where each of its parts ends. Tiles lie an odd number of vectors apart."""
    size, entry = round_up(lu.rows, STEP), lu.dtype.itemsize
    steps = size // STEP
    parts = (
        size * size * entry + steps * ALIGNMENT,
        (size * (strip | 1) + steps) * entry,
        3 * size * entry,
        4 * size,
    )
    *ends, last = itertools.accumulate(round_up(part, ALIGNMENT) for part in parts)
    return *ends, last | ALIGNMENT
