"""The workgroup strategy for matrices that fit on chip; see kernels/fused/small_tile.h."""

from enum import IntEnum
from typing import NamedTuple

from ...runtime.plan import STATUS, Plan, Spread
from ...runtime.source import kernel
from ...runtime.views import DType, View, ceil_div, power_of_two, round_up
from ...tuning.settings import Settings, settings_of
from ..checks import MACROS, TINY

COLUMNS = 8  # right-hand sides are taken one after another, so more gain from a second launch


class Estimate(IntEnum):
    """What a checked launch finds out about rcond."""

    NONE = 0  # only for a launch without right-hand sides
    FOR_A_WARNING = 1  # above ε, it may be only a lower bound
    REPORTED = 2


class TileGroups(NamedTuple):
    """How small matrices are laid out in a group."""

    size: int
    core: int
    lanes: int
    threads: int


def tile_groups_for(
    settings: Settings, dtype: DType, n: int, batch_count: int = 1, solve_only: bool = False, beside: int = 0
) -> TileGroups | None:
    """None if a matrix of this order does not fit on chip, with so many bytes `beside` each row."""
    if settings.cpu:
        size = core = round_up(n, 4 if n <= 4 else 8)
    else:
        size = n if n <= 32 else round_up(n, 4 if n <= 48 else 8)
        # Just above a power of two, a border is cheaper than twice as many work-items.
        below = power_of_two(size) // 2
        core = below if 8 < size <= 1.5 * below else size if size <= 32 else size - 8
    tile = (size * ((size | 1) + 5) + 12) * dtype.itemsize + size * beside + 256
    room = settings.local_memory - 2048  # less the pivot search's
    if n > settings.small or tile > room or (core * dtype.itemsize > 512 and not settings.cpu):
        return None
    if settings.cpu:
        return TileGroups(size, core, 1, 1)
    lanes = 1 if size <= TINY else power_of_two(core)
    pairs = settings.ptx and 4 < core <= 384 // dtype.itemsize and batch_count >= settings.crowd
    whole_warps = 64 // lanes * tile <= room
    if pairs and whole_warps and (solve_only or size <= 32 or lanes > 32):
        lanes //= 2  # two rows to a work-item take longer, but halve the traffic in local memory
    threads = max(lanes, min(128 if lanes <= 4 else 64 if size <= 32 else 32, settings.threads))
    while threads // lanes * tile > room:
        threads //= 2
    least = size**2 if lanes == 1 else lanes  # one-lane tiles are moved by a work-item for each entry
    return TileGroups(size, core, lanes, threads) if least <= threads <= settings.threads else None


def suits(settings: Settings, a: View) -> bool:
    return tile_groups_for(settings, a.dtype, max(a.rows, 1)) is not None


def solve(
    plan: Plan,
    a: View,
    b: View,
    x: View,
    lu: View,
    piv: View,
    info: View,
    stats: View,
    errors: View,
    estimate: Estimate = Estimate.REPORTED,
    pivot_base: int = 0,
) -> None:
    """Factor, solve and check in one launch. `lu` and `piv`, `info`, `stats` and `errors` may be null."""
    plan.strategies["workgroup"] = None
    settings, views, check = settings_of(plan, a), [a, b, x, lu, piv, info, stats, errors], stats.size > 0
    solve_only = not check and lu.size == 0 and b.cols <= 1
    short = 4 < a.rows <= 8 and a.rows * a.dtype.itemsize in (32, 48, 64)  # longer rows gain from the tile
    groups = tile_groups_for(settings, a.dtype, a.rows, a.batch_count, solve_only)
    assert groups is not None
    size, core, lanes, threads = groups
    macros = {"SIZE": size, "CORE": core, "LANES": lanes, "SOLVE_ONLY": solve_only and lanes > 1}
    macros |= {"CHECK": check, "DIRECT": solve_only and short and a.is_aligned and not settings.cpu}
    function = kernel("fused/small_solve", a.dtype, threads, **macros, **MACROS, **settings.primitives)
    plan.counts |= check and estimate != Estimate.NONE
    each = threads // lanes
    job = (views, a.shape[:2], b.cols, estimate, pivot_base)
    work = each * a.rows**2 * (a.rows + b.cols + 10) * 10
    spread = Spread(a.batch_count, settings.alike(a.batch_count), len(views), each)
    plan.launch(function, ceil_div(a.batch_count, each), [*views, STATUS], job, work=work, spread=spread)
