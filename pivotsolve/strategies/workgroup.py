"""One group owns the panel, or a whole small matrix, so barrier() is the only synchronisation."""

from typing import NamedTuple

from .. import steps
from ..runtime.plan import Plan
from ..runtime.programs import DType, Kernel, kernel
from ..runtime.views import View
from ..tuning.settings import Settings
from .panel import Panel, Scratch, Sync, launch_panel

ALONE = (1, 0, 0, 0, 0, 0, 0)  # the TeamJob of a group that waits for no other


def factor_panel(plan: Plan, settings: Settings, panel: Panel, scratch: Scratch, variant: str) -> None:
    a, threads = panel.a, settings.threads
    if a.members > 1:  # smaller groups, and so more of them at once
        threads = min(max(steps.power_of_two(a.rows), 64), threads)
    if a.rows > threads * settings.rows_on_chip:
        threads = settings.tall_threads or threads
    rows_on_chip = steps.power_of_two(steps.ceil_div(a.rows, threads))
    if rows_on_chip > settings.rows_on_chip:
        rows_on_chip = 0
    launch_panel(plan, settings, panel, Sync.ALONE, 0, ALONE, 1, rows_on_chip, threads)


class Crews(NamedTuple):
    """How small matrices are laid out in a group; see kernels/small_tile.cl."""

    size: int
    lanes: int
    threads: int


def crews_for(settings: Settings, dtype: DType, n: int, members: int = 1) -> Crews | None:
    """None if a matrix of this order does not fit on chip."""
    size = steps.round_up(n, 4 if n <= 4 else 8) if n > 32 or settings.cpu else n
    tile = (size * ((size | 1) + 5) + 12) * dtype.itemsize + 256
    room = settings.local_memory - 2048  # less the pivot search's
    if n > settings.small or tile > room or (size * dtype.itemsize > 512 and not settings.cpu):
        return None
    if settings.cpu:
        return Crews(size, 1, 1)
    lanes = steps.power_of_two(size)
    if settings.ptx and 4 < size <= 384 // dtype.itemsize and members > 4 * settings.resident:
        lanes //= 2  # two rows to a work-item take longer, but halve the traffic in local memory
    threads = max(lanes, min(128 if lanes <= 4 else 64, settings.threads))
    while threads // lanes * tile > room:
        threads //= 2
    return Crews(size, lanes, threads) if threads <= settings.threads else None


def _launch_crews(
    plan: Plan, name: str, a: View, columns: int, buffers: list[View | int], job: list[View], **macros: int
) -> None:
    settings = steps.settings_of(plan, a)
    crews = crews_for(settings, a.dtype, a.rows, a.members)
    assert crews is not None
    macros["LEAN"] = macros.get("LEAN", False) and crews.lanes > 1
    macros |= settings.primitives | {"SIZE": crews.size, "LANES": crews.lanes}
    function: Kernel = kernel(name, a.dtype, crews.threads, "", **macros)
    each = crews.threads // crews.lanes
    work = each * a.rows**2 * (a.rows + columns + 10) * 10
    plan.launch(
        function, steps.ceil_div(a.members, each), buffers, job, a.members, a.rows, columns, work=work
    )


def solve_small(
    plan: Plan, a: View, b: View, x: View, lu: View, piv: View, info: View, figures: View, errors: View
) -> None:
    """Factor, solve and check in one launch. `lu` and `piv`, or `figures` and `errors`, may be null."""
    plan.strategies["workgroup"] = None
    views = [a, b, x, lu, piv, info, figures, errors]
    check = figures.size > 0
    lean = not check and lu.size == 0 and b.cols == 1
    _launch_crews(plan, "small_solve", a, b.cols, [*views, plan.status()], views, CHECK=check, LEAN=lean)


def substitute_small(plan: Plan, lu: View, x: View, trans: int) -> None:
    """Both triangular solves in one launch."""
    _launch_crews(plan, "small_substitute", lu, x.cols, [lu, x], [lu, x], TRANS=trans)
