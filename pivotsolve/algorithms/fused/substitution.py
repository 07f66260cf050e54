"""Solving with factors that fit in local memory; see kernels/fused/substitute.cl and small_lu_solve.cl."""

import itertools

from ...runtime.plan import NULL, STATUS, Field, Plan, product_work
from ...runtime.source import Kernel, kernel
from ...runtime.views import ALIGNMENT, View, ceil_div, power_of_two, round_up
from ...tuning.settings import Settings, settings_of
from ..checks import TINY

STEP = 4
SPACE = 44 * 1024  # bytes. With fewer groups to a compute unit, the blocked path is faster
FEW = 3  # columns that are taken one after another. With four, strips are as fast
NARROW, WIDE = 8, 64  # columns in a strip


def suits(settings: Settings, lu: View, columns: int) -> bool:
    """A CPU's one work-item takes the columns in turn, so it leaves many to the blocked path."""
    if lu.rows > 1.5 * settings.small or (settings.cpu and columns > max(lu.rows, NARROW)):
        return False
    return _tile(lu, min(columns, WIDE // 2))[-1] <= min(SPACE, settings.local_memory)


def substitute(plan: Plan, x: View, lu: View, b: View, piv: View, trans: int, info: View) -> View:
    """`piv` may be null, and then x may be b. `info` may be null, or else has the factors checked."""
    settings, lu = settings_of(plan, x), lu.transposed() if trans else lu
    tiling: Field = ()
    if x.cols <= FEW and lu.rows > TINY and not settings.cpu:
        function, groups = _by_rows(settings, x, trans, flipped=not lu.rows_are_dense)
        lu = lu if lu.rows_are_dense else lu.transposed()
    else:
        function, groups, tiling = _by_strips(plan, x, lu)
    views = (x, lu, b, piv, info)
    buffers, work = (*views, STATUS if info.size else NULL), 10 * product_work(x, lu.rows) / groups
    plan.launch(function, groups, buffers, views, x.shape, trans, tiling, work=work)
    return x


def _by_rows(settings: Settings, x: View, trans: int, flipped: bool) -> tuple[Kernel, int]:
    """Up to 32 work-items share the rows of a matrix. Their tile is smaller than a strip's."""
    n = x.rows
    size, lanes = n if n <= 32 else round_up(n, STEP), min(power_of_two(n), 32)
    threads = max(min(32 * 32 // lanes, settings.threads), lanes)
    macros = {"SIZE": size, "CORE": size if n <= 32 else size - STEP + 1, "LANES": lanes, "SOLVE_ONLY": 0}
    macros |= {"TRANS": trans > 0, "FLIPPED": flipped}
    function = kernel("fused/small_lu_solve", x.dtype, threads, **macros, **settings.primitives)
    return function, ceil_div(x.batch_count * lanes, threads)


def _by_strips(plan: Plan, x: View, lu: View) -> tuple[Kernel, int, Field]:
    settings, enough = settings_of(plan, x), 2 * plan.device.compute_units
    space = min(SPACE, settings.local_memory)
    widest = WIDE if _tile(lu, min(x.cols, WIDE))[-1] <= space else WIDE // 2
    strips = ceil_div(x.cols, widest if x.batch_count * ceil_div(x.cols, NARROW) > enough else NARROW)
    strip, count = ceil_div(x.cols, strips), x.batch_count * strips
    tile = _tile(lu, strip)
    tiles = max(min(space // tile[-1], settings.threads // strip, count // enough), 1)
    function = kernel("fused/substitute", x.dtype, settings.threads, SPACE=space, PTX=settings.ptx)
    return function, ceil_div(count, tiles), (strip, tiles, tile)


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
