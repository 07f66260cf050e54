"""Some members of a batch: see kernels/checks/members.cl. `numbers` holds one member's in each matrix."""

import numpy as np

from ..runtime.plan import MEMORY_COST, Plan
from ..runtime.source import kernel
from ..runtime.views import BYTE, INT, View, ceil_div
from .blas.lange import column_peaks
from .gbsv import Band

THREADS = 64
WORK = THREADS * MEMORY_COST


def flag(
    plan: Plan,
    info: View,
    high: View | None = None,
    low: View | None = None,
    ceiling: float = 0,
    floor: float = 0,
) -> View:
    """A byte for each member: whether it has a zero pivot, a row `high` that is not all under the ceiling,
    or a number `low` under the floor."""
    real, count = (high or low or plan.null(np.dtype("f"))).dtype, info.batch_count
    if high and high.cols > 1:
        high = column_peaks(plan, high.transposed())
    flags = plan.allocate(BYTE, count, 1, 1)
    views = flags, info, high or plan.null(real), low or plan.null(real)
    limits = tuple(np.array([ceiling, floor], real).view(f"i{real.itemsize}").tolist())
    function = kernel("checks/members#flag_members", real, THREADS)
    plan.launch(function, ceil_div(count, THREADS), views, count, views, limits, work=WORK)
    return flags


def gather(plan: Plan, numbers: View, whole: View, band: Band | None = None) -> View:
    """A new batch of these members. With a `band`, nothing else is read or stored."""
    count, nothing = numbers.batch_count, plan.null(INT)
    if band:
        band = band.within(whole.rows)
        part = band.matrix(plan.allocate(whole.dtype, count, sum(band) + 1, whole.rows))
    else:
        part = plan.allocate_like(whole.of_batch(count))
    _move(plan, (part, whole, nothing, numbers), count, band)
    return part


def scatter(plan: Plan, numbers: View, whole: View, part: View, in_place: bool) -> View:
    """Returns `whole`, or a copy of it, with these members replaced."""
    out, nothing = whole if in_place else plan.allocate_like(whole), plan.null(INT)
    if not in_place:
        _move(plan, (out, whole, nothing, nothing), whole.batch_count)
    _move(plan, (out, part, numbers, nothing), part.batch_count)
    return out


def _move(plan: Plan, views: tuple[View, ...], count: int, band: Band | None = None) -> None:
    _, rows, cols = views[0].shape
    width, below = (sum(band) + 1, band.below) if band else (cols, -1)
    function = kernel("checks/members#move_members", views[0].dtype, THREADS)
    groups = ceil_div(count * rows * width, THREADS)
    plan.launch(function, groups, views, views, count, rows, cols, width, below, work=WORK)
