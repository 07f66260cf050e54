"""Matrix products, always subtracted."""

from ...runtime.plan import MEMORY_COST, Plan, product_work, require_int32
from ...runtime.source import Kernel, kernel
from ...runtime.views import View, ceil_div, power_of_two, real_type
from ...tuning.settings import Settings, settings_of
from .lange import slices_for


def gemm(plan: Plan, c: View, a: View, b: View, conjugate: bool = False) -> None:
    """c -= a @ b, or with the conjugate of a. The rows of b and c are contiguous."""
    if c.size == 0 or a.cols == 0:
        return
    require_int32(c)
    settings = settings_of(plan, c)
    if c.cols <= settings.few_columns:
        gemv(plan, c, c, a, b, conjugate)
        return
    function, tiles = _on_cpu(plan, c) if settings.cpu else _on_gpu(plan, c, settings)
    aligned = c.is_aligned and a.is_aligned and b.is_aligned and not conjugate
    job = (c, a, b, c.rows, c.cols, a.cols, conjugate, aligned)
    plan.launch(function, tiles, (c, a, b), job, work=product_work(c, a.cols) / tiles)


def _on_gpu(plan: Plan, c: View, settings: Settings) -> tuple[Kernel, int]:
    tiling = settings.wide
    tiles = _count_tiles(c, tiling.rows, tiling.cols)
    if tiles < 2 * plan.device.compute_units or tiles * tiling.rows * tiling.cols > 1.3 * c.size:
        tiling = settings.thin
    names = ("TILE_ROWS", "TILE_COLS", "WARP_ROWS", "WARP_COLS", "DEPTH", "STAGES")
    macros = dict(zip(names, tiling, strict=True), TENSOR=settings.tensor)
    function = kernel("update/gemm", c.dtype, tiling.threads, PTX=settings.ptx, **macros)
    return function, _count_tiles(c, tiling.rows, tiling.cols)


def _on_cpu(plan: Plan, c: View) -> tuple[Kernel, int]:
    register = settings_of(plan, c).vector_bytes
    vectors = 4 if register == 64 else 2  # with 6 rows: 24 of 32 registers, or 12 of 16
    rows, cols = 192, 256
    macros = {"VECTOR": register // real_type(c.dtype).itemsize, "VECTORS": vectors, "DEPTH": 128}
    function = kernel("update/gemm_cpu", c.dtype, 1, TILE_ROWS=rows, TILE_COLS=cols, **macros)
    return function, _count_tiles(c, rows, cols)


def _count_tiles(c: View, rows: int, cols: int) -> int:
    return c.batch_count * ceil_div(c.rows, rows) * ceil_div(c.cols, cols)


def gemv(
    plan: Plan, out: View, y: View, a: View, x: View, conjugate: bool = False, peaks: View | None = None
) -> None:
    """out = y - a @ x for a few columns, in any layout. `peaks` receives each row's largest entry."""
    settings = settings_of(plan, out)
    threads, lines = 16 if settings.cpu else settings.threads, out.batch_count * out.rows
    slices = 1
    if not settings.cpu:
        slices = slices_for(plan, lines, a.cols, min(threads, 64))
        if abs(a.col_stride) <= abs(a.row_stride):  # neighbours must read along a row
            slices = max(slices, min(power_of_two(a.cols // 4), 64 // a.dtype.itemsize))
    groups = ceil_div(lines, threads // slices) * out.cols
    views = (out, y, a, x, peaks or plan.null(real_type(a.dtype)))
    job = (views, out.batch_count, out.rows, a.cols, out.cols, conjugate, slices)
    work = MEMORY_COST * a.cols * threads // slices
    plan.launch(
        kernel("update/gemv", out.dtype, threads, PEAKS=peaks is not None), groups, views, job, work=work
    )
