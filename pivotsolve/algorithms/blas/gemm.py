"""Matrix products, always subtracted."""

import math
from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

from ...runtime.plan import MEMORY_COST, Plan, product_work, require_int32
from ...runtime.source import Kernel, kernel
from ...runtime.views import WORD, View, ceil_div, is_double, power_of_two, real_type, round_up
from ...tuning.settings import Settings, Tiling, settings_of
from .lange import slices_for


class Split(IntEnum):
    """What single-precision numbers are split into. The value is the number of halves in a word."""

    NONE = 0
    TF32 = 1  # as good as float32
    FLOAT16 = 2  # twice as fast, for answers that are refined


class Left(NamedTuple):
    """The left operand of products, and if they are split, its packed halves."""

    whole: View
    split: Split = Split.NONE
    halves: View | None = None


def split_left(plan: Plan, a: View, rough: bool) -> Left:
    """Splits a if that pays. The halves take the memory of the last ones."""
    settings = settings_of(plan, a)
    if a.batch_count > 1 or a.rows < max(settings.split_from, 1) or is_double(a.dtype):
        return Left(a)
    if settings.tensor and not (rough or settings.warpgroups):  # by mma.sync, TF32 only equals those cores
        return Left(a)
    split = Split.FLOAT16 if rough else Split.TF32
    return Left(a, split, _packed(plan, a, split, "left", of_b=False))


def gemm(plan: Plan, c: View, a: View | Left, b: View, conjugate: bool = False) -> None:
    """c -= a @ b, or with the conjugate of an a that is not split. The rows of b and c are contiguous."""
    left = a if isinstance(a, Left) else Left(a)
    if c.size == 0 or b.rows == 0:
        return
    require_int32(c)
    settings, a = settings_of(plan, c), left.whole
    if c.cols <= settings.few_columns:
        gemv(plan, c, c, a, b, conjugate)
    elif settings.cpu:
        function, tiles = _on_cpu(plan, c)
        job = (c, a, b, c.rows, c.cols, a.cols, conjugate, c.is_aligned)
        plan.launch(function, tiles, (c, a, b), job, work=product_work(c, a.cols) / tiles)
    else:
        product = _product(plan, c, left, b, _tiling_for(plan, settings, c), "plain")
        _launch(plan, product, conjugate, plan.null(WORD), product.tiling.count(product.c))


def shared_gemm(plan: Plan, c: View, left: Left, b: View) -> Callable[[int], None]:
    """Prepares c -= a @ b. Returns a function that sets so many compute units to do what is left of it."""
    whole = _product(plan, c, left, b, settings_of(plan, c).deep, "shared")
    height = round_up(c.rows // math.ceil(2 * whole.work / plan.budget) + 1, whole.tiling.rows)
    tops = range(0, c.rows, height)  # a launch takes a band of rows, to keep it short
    plan.fill(counters := plan.allocate(WORD, 1, len(tops), 1), 0)

    def share(groups: int) -> None:
        for band, top in enumerate(tops):
            a = whole.a.row_range(top // whole.tiling.rows if left.split else top)
            own = whole._replace(c=whole.c.row_range(top, min(top + height, c.rows)), a=a)
            _launch(plan, own, False, counters.row_range(band, band + 1), groups)

    return share


class _Product(NamedTuple):
    """As the kernel takes it: a split product is a real one, and its depth counts words."""

    c: View
    a: View
    b: View
    depth: int
    tiling: Tiling
    split: Split

    @property
    def work(self) -> int:
        return product_work(self.c, self.depth)


def _product(plan: Plan, c: View, left: Left, b: View, tiling: Tiling, name: str) -> _Product:
    """`tiling` is for operands that are not split."""
    if not left.halves:
        return _Product(c, left.whole, b, b.rows, tiling, Split.NONE)
    halves = _packed(plan, b.transposed(), left.split, name, of_b=True)
    depth, tiling = _words(plan, left.whole, left.split), settings_of(plan, c).split
    return _Product(c.as_reals(), left.halves, halves, depth, tiling, left.split)


def _tiling_for(plan: Plan, settings: Settings, c: View) -> Tiling:
    """The wide one, if it fills the device without much waste."""
    wide = settings.wide
    suits = 2 * plan.device.compute_units <= wide.count(c) <= 1.3 * c.size / (wide.rows * wide.cols)
    return wide if suits else settings.thin


def _words(plan: Plan, lines: View, split: Split) -> int:
    """The depth of the packed lines: whole slices, and enough of them to fill the stages."""
    tiling = settings_of(plan, lines).split
    return tiling.depth * max(ceil_div(lines.as_reals().cols, split * tiling.depth), tiling.stages)


def _packed(plan: Plan, lines: View, split: Split, name: str, of_b: bool) -> View:
    """See kernels/update/halves.h. It takes the memory of the last one of that name."""
    settings, words = settings_of(plan, lines), _words(plan, lines, split)
    tile, blocks = settings.split.cols if of_b else settings.split.rows, of_b and lines.dtype.kind == "c"
    tiles = ceil_div(lines.rows << blocks, tile)
    packed = plan.reuse(name, real_type(lines.dtype), tiles, tile * (2 * words + 1))
    threads = settings.tall_threads or settings.threads
    function = kernel("update/split", lines.dtype, threads, SPLIT=split, PTX=settings.ptx)
    job = (packed, lines, lines.rows, lines.cols, tile, words, blocks)
    plan.launch(function, tiles * tile // 8, (packed, lines), job, work=16 * words * MEMORY_COST)
    return packed


def _launch(plan: Plan, product: _Product, conjugate: bool, tickets: View, groups: int) -> None:
    c, a, b, depth, tiling, split = product
    settings = settings_of(plan, c)
    names = ("TILE_ROWS", "TILE_COLS", "WARP_ROWS", "WARP_COLS", "DEPTH", "STAGES")
    macros = dict(zip(names, tiling, strict=True), PTX=settings.ptx, TENSOR=0 if split else settings.tensor)
    macros |= {"SPLIT": split, "WARPGROUPS": split and settings.warpgroups}
    macros |= {"VECTORS": a.is_aligned and b.is_aligned, "TICKETS": tickets.size}
    job = (c, a, b, c.rows, c.cols, depth, conjugate, c.is_aligned, tickets, tiling.count(c))
    function = kernel("update/gemm", c.dtype, tiling.threads, **macros)
    plan.launch(function, groups, (c, a, b, tickets), job, work=product.work / groups)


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
