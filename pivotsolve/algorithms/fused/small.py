"""The workgroup strategy for matrices that fit on chip; see kernels/fused/small_tile.h."""

from typing import NamedTuple

from ...runtime.opencl.programs import DType, kernel
from ...runtime.plan import Plan
from ...runtime.views import View
from ...tuning.settings import Settings
from .. import steps


class TileGroups(NamedTuple):
    """How small matrices are laid out in a group."""

    size: int
    core: int
    lanes: int
    threads: int


def tile_groups_for(
    settings: Settings, dtype: DType, n: int, batch_count: int = 1, solve_only: bool = False
) -> TileGroups | None:
    """None if a matrix of this order does not fit on chip."""
    if settings.cpu:
        size = core = steps.round_up(n, 4 if n <= 4 else 8)
    else:
        size = n if n <= 32 else steps.round_up(n, 4 if n <= 48 else 8)
        # Just above a power of two, a border is cheaper than twice as many work-items.
        below = steps.power_of_two(size) // 2
        core = below if 8 < size <= 1.5 * below else size if size <= 32 else size - 8
    tile = (size * ((size | 1) + 5) + 12) * dtype.itemsize + 256
    room = settings.local_memory - 2048  # less the pivot search's
    if n > settings.small or tile > room or (core * dtype.itemsize > 512 and not settings.cpu):
        return None
    if settings.cpu:
        return TileGroups(size, core, 1, 1)
    lanes = steps.power_of_two(core)
    pairs = settings.ptx and 4 < core <= 384 // dtype.itemsize and batch_count > 4 * settings.resident
    if (
        pairs and (solve_only or size <= 32 or lanes > 32) and 64 // lanes * tile <= room
    ):  # a warp must be whole
        lanes //= 2  # two rows to a work-item take longer, but halve the traffic in local memory
    threads = max(lanes, min(128 if lanes <= 4 else 64 if size <= 32 else 32, settings.threads))
    while threads // lanes * tile > room:
        threads //= 2
    return TileGroups(size, core, lanes, threads) if threads <= settings.threads else None


def suits(plan: Plan, a: View, columns: int) -> bool:
    """The small kernels take right-hand sides one after another, so very many go to the blocked path."""
    return (
        columns <= max(a.rows, 8) and tile_groups_for(steps.settings_of(plan, a), a.dtype, a.rows) is not None
    )


def _launch(
    plan: Plan,
    name: str,
    a: View,
    columns: int,
    buffers: list[View | int],
    job: list[View],
    solve_only: bool,
    **macros: int,
) -> None:
    settings = steps.settings_of(plan, a)
    groups = tile_groups_for(settings, a.dtype, a.rows, a.batch_count, solve_only)
    assert groups is not None
    macros |= {
        "SIZE": groups.size,
        "CORE": groups.core,
        "LANES": groups.lanes,
        "SOLVE_ONLY": solve_only and groups.lanes > 1,
    }
    function = kernel(f"fused/{name}", a.dtype, groups.threads, **macros, **settings.primitives)
    each = groups.threads // groups.lanes
    work = each * a.rows**2 * (a.rows + columns + 10) * 10
    plan.launch(
        function, steps.ceil_div(a.batch_count, each), buffers, job, a.batch_count, a.rows, columns, work=work
    )


def solve(
    plan: Plan, a: View, b: View, x: View, lu: View, piv: View, info: View, stats: View, errors: View
) -> None:
    """Factor, solve and check in one launch. `lu` and `piv`, or `stats` and `errors`, may be null."""
    plan.strategies["workgroup"] = None
    views = [a, b, x, lu, piv, info, stats, errors]
    check = stats.size > 0
    solve_only = not check and lu.size == 0 and b.cols == 1
    # Longer rows load faster through the tile.
    short = 4 < a.rows <= 8 and a.rows * a.dtype.itemsize in (32, 48, 64)
    direct = solve_only and short and a.is_aligned and not steps.settings_of(plan, a).cpu
    _launch(
        plan, "small_solve", a, b.cols, [*views, plan.status()], views, solve_only, CHECK=check, DIRECT=direct
    )


def substitute(plan: Plan, lu: View, x: View, trans: int) -> None:
    """Both triangular solves in one launch."""
    _launch(plan, "small_substitute", lu, x.cols, [lu, x], [lu, x], solve_only=False, TRANS=trans)
