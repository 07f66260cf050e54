"""Matrix products, always subtracted."""

import math
from collections.abc import Callable

from ...runtime.plan import MEMORY_COST, Plan, product_work, require_int32
from ...runtime.source import Kernel, kernel
from ...runtime.views import WORD, View, ceil_div, power_of_two, real_type, round_up
from ...tuning.settings import Settings, Tiling, settings_of
from .lange import slices_for

SQUARE_WORDS = 256  # as in kernels/update/halves.h


def gemm(plan: Plan, c: View, a: View, b: View, conjugate: bool = False, split: bool = False) -> None:
    """c -= a @ b, or with the conjugate of a. The rows of b and c are contiguous.

    `split` takes the product on the float16 tensor cores: see kernels/update/halves.h.
    """
    if c.size == 0 or a.cols == 0:
        return
    require_int32(c)
    settings = settings_of(plan, c)
    if c.cols <= settings.few_columns:
        gemv(plan, c, c, a, b, conjugate)
    elif settings.cpu:
        function, tiles = _on_cpu(plan, c)
        job = (c, a, b, c.rows, c.cols, a.cols, conjugate, c.is_aligned)
        plan.launch(function, tiles, (c, a, b), job, work=product_work(c, a.cols) / tiles)
    else:
        tiling = settings.split if split else _tiling_for(plan, settings, c)
        operands = _packed(plan, tiling, a, b, "plain") if split else (a, b)
        _launch(plan, tiling, c, *operands, a.cols, conjugate, split, plan.null(WORD), tiling.count(c))


def shared_gemm(plan: Plan, c: View, a: View, b: View, split: bool) -> Callable[[int], None]:
    """Prepares c -= a @ b. Returns a function that sets so many compute units to do what is left of it."""
    settings = settings_of(plan, c)
    tiling = settings.split if split else settings.deep
    height = round_up(c.rows // math.ceil(2 * product_work(c, a.cols) / plan.budget) + 1, tiling.rows)
    tops, depth = range(0, c.rows, height), a.cols  # a launch takes a band of rows, to keep it short
    a, b = _packed(plan, tiling, a, b, "shared") if split else (a, b)
    plan.fill(counters := plan.allocate(WORD, 1, len(tops), 1), 0)

    def share(groups: int) -> None:
        for band, top in enumerate(tops):
            own = c.row_range(top, min(top + height, c.rows)), a.row_range(top // 16 if split else top)
            _launch(plan, tiling, *own, b, depth, False, split, counters.row_range(band, band + 1), groups)

    return share


def _tiling_for(plan: Plan, settings: Settings, c: View) -> Tiling:
    """The wide one, if it fills the device without much waste."""
    wide = settings.wide
    suits = 2 * plan.device.compute_units <= wide.count(c) <= 1.3 * c.size / (wide.rows * wide.cols)
    return wide if suits else settings.thin


def _packed(plan: Plan, tiling: Tiling, a: View, b: View, name: str) -> tuple[View, View]:
    """In the memory of the last operands of that name."""
    left = _split(plan, a, tiling.rows, tiling.depth, True, name)
    return left, _split(plan, b.transposed(), tiling.cols, tiling.depth, False, name)


def _split(plan: Plan, lines: View, tile: int, depth: int, of_a: bool, name: str) -> View:
    squares, rows = round_up(lines.cols, depth) // 16, round_up(lines.rows, tile) // 16
    packed = plan.reuse((name, of_a), lines.dtype, rows, squares * SQUARE_WORDS + 32)
    settings = settings_of(plan, lines)
    function = kernel(
        "update/split", lines.dtype, settings.tall_threads or settings.threads, PTX=settings.ptx
    )
    job = (packed, lines, lines.rows, lines.cols, squares, of_a)
    plan.launch(function, packed.rows, (packed, lines), job, work=32 * MEMORY_COST * lines.cols)
    return packed


def _launch(
    plan: Plan,
    tiling: Tiling,
    c: View,
    a: View,
    b: View,
    depth: int,
    conjugate: bool,
    split: bool,
    tickets: View,
    groups: int,
) -> None:
    settings = settings_of(plan, c)
    names = ("TILE_ROWS", "TILE_COLS", "WARP_ROWS", "WARP_COLS", "DEPTH", "STAGES")
    macros = dict(zip(names, tiling, strict=True), PTX=settings.ptx, TENSOR=0 if split else settings.tensor)
    macros |= {"SPLIT": split, "VECTORS": a.is_aligned and b.is_aligned, "TICKETS": tickets.size}
    job = (c, a, b, c.rows, c.cols, depth, conjugate, c.is_aligned, tickets, tiling.count(c))
    function = kernel("update/gemm", c.dtype, tiling.threads, **macros)
    plan.launch(function, groups, (c, a, b, tickets), job, work=product_work(c, depth) / groups)


def _on_cpu(plan: Plan, c: View) -> tuple[Kernel, int]:
    register = settings_of(plan, c).vector_bytes
    vectors = 4 if register == 64 else 2  # with 6 rows: 24 of 32 registers, or 12 of 16
    rows, cols = 192, 256
    macros = {"VECTOR": register // real_type(c.dtype).itemsize, "VECTORS": vectors, "DEPTH": 128}
    function = kernel("update/gemm_cpu", c.dtype, 1, TILE_ROWS=rows, TILE_COLS=cols, **macros)
    return function, c.batch_count * ceil_div(c.rows, rows) * ceil_div(c.cols, cols)


def gemv(
    plan: Plan,
    out: View,
    y: View,
    a: View,
    x: View,
    conjugate: bool = False,
    peaks: View | None = None,
    terms: View | None = None,
) -> None:
    """out = y - a @ x for a few columns, in any layout. `peaks` receives each row's largest entry, and
    `terms` |a| @ |x|."""
    settings = settings_of(plan, out)
    threads = 16 if settings.cpu else settings.tall_threads or settings.threads
    lines, slices = out.batch_count * out.rows, 1
    if not settings.cpu:
        slices = slices_for(plan, lines, a.cols, min(threads, 64))
        if a.rows_are_dense:  # neighbours must read along a row
            slices = max(slices, min(power_of_two(a.cols // 4), 64 // a.dtype.itemsize))
    groups = ceil_div(lines, threads // slices) * out.cols
    views = (out, y, a, x, peaks or plan.null(real_type(a.dtype)), terms or plan.null(a.dtype))
    job = (views, out.batch_count, out.rows, a.cols, out.cols, conjugate, slices)
    work = MEMORY_COST * a.cols * threads // slices
    function = kernel("update/gemv", out.dtype, threads, PEAKS=peaks is not None, TERMS=terms is not None)
    plan.launch(function, groups, views, job, work=work)
