"""Triangular solves and row swaps, and a factored panel's work on the columns beside it."""

import numpy as np

from ...runtime.plan import MEMORY_COST, Plan, product_work
from ...runtime.source import kernel
from ...runtime.views import ALIGNMENT, INT, View, ceil_div, power_of_two, round_up
from ...strategies.panel import PanelUpdate
from ...tuning.settings import FENCES, Settings, settings_of
from .gemm import gemm
from .lacpy import allocate_padded, copy

CHAINED_ROWS = 1500  # a chain pays up to one right-hand side of so many rows for each compute unit


def trsm(
    plan: Plan,
    t: View,
    b: View,
    lower: bool,
    unit: bool,
    conjugate: bool = False,
    out: View | None = None,
    rough: bool = False,
) -> None:
    """Solve T x = b for one triangle T of t.

    x replaces b, or goes to `out` and leaves b as it is. The rows of x are contiguous. A `rough` x only
    serves an estimate or a correction.
    """
    if b.size == 0:
        return
    settings, x, n = settings_of(plan, b), out or b, t.rows
    few = b.cols <= settings.few_columns
    leaf = round_up(settings.block, settings.width) if few else _leaf_for(settings, b)
    if x is not b and _suits_chain(plan, b, rough):
        _trsv_chain(plan, *as_lower(lower, t, b, x), unit, conjugate, rough)
    elif few and n <= leaf:
        _trsv(plan, *as_lower(lower, t, b, x), unit, conjugate)
    elif settings.width < n <= leaf:
        _trsm_strips(plan, *as_lower(lower, t, b, x), unit, conjugate, leaf)
    elif x is not b:  # what follows works in place
        trsm(plan, t, copy(plan, x, b), lower, unit, conjugate)
    elif n <= leaf:
        t, _, x = as_lower(lower, t, b, x)
        laswp_trsm(plan, x, triangle=t, unit=unit, conjugate=conjugate)
    else:
        middle = leaf * power_of_two(ceil_div(n, leaf)) // 2
        now, later = ((0, middle), (middle, n)) if lower else ((middle, n), (0, middle))
        trsm(plan, t.block(*now, *now), x.row_range(*now), lower, unit, conjugate)
        gemm(plan, x.row_range(*later), t.block(*later, *now), x.row_range(*now), conjugate)
        trsm(plan, t.block(*later, *later), x.row_range(*later), lower, unit, conjugate)


def goes_by_columns(plan: Plan, b: View) -> bool:
    """Whether `trsm` would solve for each column by itself, which is quickest with an `out`."""
    return b.cols <= settings_of(plan, b).few_columns or _suits_chain(plan, b, rough=False)


def allocate_solution(plan: Plan, b: View) -> View:
    """Of b's shape. Long rows are aligned, for the sake of the products."""
    padded = b.cols > 16 and b.cols * b.dtype.itemsize % ALIGNMENT
    return allocate_padded(plan, b.dtype, *b.shape) if padded else plan.allocate_like(b)


def as_lower(lower: bool, t: View, b: View, x: View) -> tuple[View, View, View]:
    """With its equations and unknowns in reverse order, an upper triangular system is a lower one."""
    return (t, b, x) if lower else (t.half_turned(), b.upside_down(), x.upside_down())


def _leaf_for(settings: Settings, b: View) -> int:
    """The rows that one launch solves. They set the order of additions, so b's width must not matter."""
    leaf = settings.width * (1 if settings.cpu else 8 if b.batch_count == 1 else 4)
    if b.dtype.itemsize > 8 and not 1 < b.batch_count <= settings.resident and not settings.cpu:
        leaf //= 2  # so that a group has room for many columns, or two groups fit on a compute unit
    while leaf > settings.width and _strip_bytes(settings, b, leaf, 8) > settings.local_memory:
        leaf //= 2
    return leaf


def _strip_bytes(settings: Settings, b: View, rows: int, columns: int) -> int:
    """At least the size of Storage in kernels/solve/trsm.cl."""
    size, width = b.dtype.itemsize, settings.width
    height = max(max(settings.threads, settings.tall_threads) // min(width, columns), 16)
    panel = round_up(rows - width + 1, height) * (width + 4) * size
    triangle = width * ((width + 3) * size + 16)
    return (rows + height) * (columns * size + 32) + panel + triangle


def _trsm_strips(plan: Plan, t: View, b: View, x: View, unit: bool, conjugate: bool, leaf: int) -> None:
    settings = settings_of(plan, x)
    size = max(power_of_two(t.rows), leaf // 2) if x.batch_count > 1 else leaf
    units = plan.device.compute_units
    columns = 32 if x.cols > 16 and x.batch_count * ceil_div(x.cols, 8) > 2 * units else 8
    if x.cols > 32 * units and 2 * _strip_bytes(settings, x, size, 32) > settings.local_memory:
        columns = min(64, settings.threads)  # a group has its compute unit to itself anyway
    while _strip_bytes(settings, x, size, columns) > settings.local_memory:
        columns //= 2
    threads = max(settings.threads, settings.tall_threads * (size > 128))
    macros = {
        "SIZE": size,
        "COLUMNS": columns,
        "WIDTH": settings.width,
        "UNIT": unit,
        "TENSOR": settings.tensor,
    }
    function, groups = (
        kernel("solve/trsm", x.dtype, threads, PTX=settings.ptx, **macros),
        x.batch_count * ceil_div(x.cols, columns),
    )
    plan.launch(
        function, groups, (t, b, x), t, b, x, t.rows, x.cols, conjugate, work=product_work(x, t.rows) / groups
    )


def _suits_chain(plan: Plan, b: View, rough: bool) -> bool:
    """One launch of one group is as fast while it suffices, and many systems fill the device anyway."""
    settings, systems = settings_of(plan, b), b.batch_count * b.cols
    fit = systems * max(b.rows, CHAINED_ROWS) <= plan.device.compute_units * CHAINED_ROWS
    return (
        settings.chained
        and settings.tagged
        and (fit or systems <= settings.few_columns)
        and b.rows > (settings.block // 4 if rough else settings.block)
        and 32 <= 4 * settings.width <= settings.max_threads
    )


def _trsv_chain(plan: Plan, t: View, b: View, x: View, unit: bool, conjugate: bool, rough: bool) -> None:
    settings = settings_of(plan, x)
    blocks = 2 if x.dtype.itemsize < 16 and 8 * settings.width <= settings.max_threads else 1
    systems, height = x.batch_count * x.cols, blocks * settings.width
    bands = ceil_div(t.rows, height)
    mail = plan.allocate(np.dtype(np.uint64), systems, bands, height * x.dtype.itemsize // 4)
    plan.fill(mail, 0)
    macros = settings.primitives | {
        "WIDTH": settings.width,
        "BLOCKS": blocks,
        "FENCE": FENCES.index(settings.fence),
    }
    function = kernel(
        "solve/trsv_chain", x.dtype, 4 * height, SYNC=0, TAGGED=1, UNIT=unit, ROUGH=rough, **macros
    )
    job = (t, b, x, mail, t.rows, x.cols, conjugate, settings.spin_limit)
    plan.launch(function, systems * bands, (t, b, x, mail), job, work=MEMORY_COST * t.rows * height / 2)


def _trsv(plan: Plan, t: View, b: View, x: View, unit: bool, conjugate: bool) -> None:
    settings, groups = settings_of(plan, x), x.batch_count * x.cols
    width = settings.width
    slices = min(settings.slices, width if groups <= 2 * plan.device.compute_units else 4)
    while slices > 1 and 32 + width * slices > settings.max_threads:
        slices //= 2
    macros = {"WIDTH": width, "SLICES": slices, "BLOCK": round_up(settings.block, width), "UNIT": unit}
    function = kernel("solve/trsv", x.dtype, 32 + width * slices, PTX=settings.ptx, **macros)
    prefetchers = (t.rows - 1) // width if settings.ptx and x.batch_count == 1 else 0
    job = (t, b, x, t.rows, x.cols, conjugate, groups)
    plan.launch(function, groups + prefetchers, (t, b, x), job, work=MEMORY_COST * t.rows**2)


def laswp_trsm(
    plan: Plan,
    x: View,
    piv: View | None = None,
    first: int = 0,
    triangle: View | None = None,
    *,
    hole: tuple[int, int] = (0, 0),
    unit: bool = True,
    conjugate: bool = False,
) -> None:
    """Swap the rows of x by `piv`, then solve its top rows with a lower `triangle` of one panel's size.

    The pivots count rows from `first` rows above x. The columns in the range `hole` are left alone,
    and those before it are only swapped.
    """
    settings = settings_of(plan, x)
    columns = x.cols - (hole[1] - hole[0])
    if columns == 0:
        return
    function = kernel("update/laswp_trsm", x.dtype, 64, WIDTH=settings.width, UNIT=unit)
    count = piv.rows if piv else x.rows
    job = (count, first, hole[0], hole[1] - hole[0], conjugate)
    buffers = (x, triangle or plan.null(x.dtype), piv or plan.null(INT))
    groups = x.batch_count * ceil_div(columns, 64)
    plan.launch(function, groups, buffers, buffers, x.rows, x.cols, job, work=4 * MEMORY_COST * count * 64)


def apply_update(plan: Plan, update: PanelUpdate) -> None:
    """`update.left`, the panel and `update.right` must lie side by side."""
    right, left, l, piv, first = update
    hole = (left.cols, left.cols + l.cols)
    whole = right.col_range(-hole[1])
    laswp_trsm(plan, whole, piv, first, l.row_range(0, l.cols) if right.cols else None, hole=hole)
    gemm(plan, right.row_range(l.cols), l.row_range(l.cols), right.row_range(0, l.cols))
