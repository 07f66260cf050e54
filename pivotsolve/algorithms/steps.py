"""The steps of elimination around the panel, each recorded into a plan over views."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ..runtime.opencl.programs import DType, Kernel, kernel
from ..runtime.plan import Field, Plan
from ..runtime.views import View
from ..tuning.settings import FENCES, Settings, settings_for

INT = np.dtype(np.int32)
C_TYPES = {"f": "float", "d": "double", "F": "float2", "D": "double2"}
STRIP_LEAF = 128  # rows that kernels/update/update_strips.cl takes in a launch
MEMORY_COST = 50  # operations that take about as long as moving one entry


def settings_of(plan: Plan, view: View) -> Settings:
    """Looked up once for a plan, so that a profile saved meanwhile cannot change it halfway."""
    if view.dtype not in plan.settings:
        plan.settings[view.dtype] = settings_for(plan.device, view.dtype)
    settings: Settings = plan.settings[view.dtype]
    return settings


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(a: int, step: int) -> int:
    return ceil_div(a, step) * step


def power_of_two(at_least: int) -> int:
    return 1 << max(at_least - 1, 0).bit_length()


def require_int32(view: View) -> None:
    """Offsets are 64-bit, but a kernel's row and column numbers are not."""
    if max(view.rows, view.cols) > 2**31 - 2**16:
        raise MemoryError(f"a matrix of {view.rows} x {view.cols} is too big: a side must stay under 2**31")


def real_type(dtype: DType) -> DType:
    return np.dtype(dtype.char.lower())


def allocate_padded(plan: Plan, dtype: DType, batch_count: int, rows: int, cols: int) -> View:
    """A stack whose rows are aligned. Long rows start on a cache line, and an odd number of lines
    apart, so that a column does not fall into one cache set."""
    line = 128 // dtype.itemsize
    pitch = (ceil_div(cols, line) | 1) * line if cols > 16 * line else round_up(cols, 32 // dtype.itemsize)
    return plan.allocate(dtype, batch_count, rows, cols, pitch)


# Entry by entry


class Rest(IntEnum):
    """What `band` puts outside the band."""

    ZEROS = 0
    UNIT_DIAGONAL = 1
    SYMMETRIC = 2
    HERMITIAN = 3
    ADJOINT = 4  # as HERMITIAN, but the diagonal need not be real


def _sweep(plan: Plan, name: str, buffers: tuple[View, ...], *job: Field) -> None:
    """A kernel of util/copy.cl over every entry of buffers[0], reading buffers[1]."""
    out, settings = buffers[0], settings_of(plan, buffers[0])
    run = 4096 if settings.cpu else 8
    threads = 64 if settings.cpu else settings.threads
    lanes = 1
    if not settings.cpu:
        lanes = min(max(power_of_two(out.cols // run + 1) // 2, min(power_of_two(out.cols), 8)), threads)
    groups = ceil_div(out.batch_count * out.rows, threads // lanes) * max(out.cols // run // lanes, 1)
    function = kernel(f"util/copy#{name}", out.dtype, threads, SOURCE=C_TYPES[buffers[1].dtype.char], RUN=run)
    work = MEMORY_COST * out.size / max(groups, 1)
    plan.launch(
        function, groups, buffers, out.batch_count, out.rows, out.cols, lanes, *buffers, *job, work=work
    )


def copy(plan: Plan, out: View, left: View, right: View | None = None) -> View:
    """out = [left | right]; the precision may change."""
    _sweep(plan, "join", (out, left, right if right and right.cols else left), left.cols)
    return out


def compact(plan: Plan, view: View) -> View:
    """`view` if it is contiguous, or else a copy that is."""
    if view.is_contiguous:
        return view
    return copy(plan, plan.allocate_like(view), view)


def permute(plan: Plan, out: View, source: View, order: View, inverse: bool = False) -> View:
    """out[i] = source[order[i]], or for the inverse, out[order[i]] = source[i]."""
    _sweep(plan, "permute", (out, source, order), inverse)
    return out


def scale(plan: Plan, out: View, source: View, exponents: View, add: bool = False) -> View:
    """out = source * 2**exponents, or out += that, with an exponent for each column."""
    _sweep(plan, "scale", (out, source, exponents), add)
    return out


def band(plan: Plan, out: View, source: View, below: int, above: int, rest: Rest = Rest.ZEROS) -> View:
    """Copy the diagonal, `below` diagonals under it and `above` over it."""
    _sweep(plan, "band", (out, source), below, above, rest)
    return out


def fill(plan: Plan, words: View, value: int) -> None:
    function = kernel("util/fill", np.dtype(np.float32), 64)
    plan.launch(function, ceil_div(words.size, 64), (words,), words.size, value, work=64 * MEMORY_COST)


def row_order(plan: Plan, piv: View, rows: int) -> View:
    """The permutation that the swaps amount to: row i of PA is row order[i] of A."""
    order = plan.allocate(INT, piv.batch_count, rows, 1)
    function = kernel("solve/row_order", np.dtype(np.float32), 64, PTX=0, SUBGROUPS=0)
    groups = ceil_div(order.size, 64)
    plan.launch(
        function, groups, (order, piv), order, piv, piv.batch_count, rows, piv.rows, work=64 * 8 * piv.rows
    )
    return order


def column_norms(
    plan: Plan, sums: View, peaks: View, a: View, upper: bool = False, check_finite: bool = False
) -> None:
    """The sum and the largest of each column's moduli; either may be null. May report NaN and inf."""
    settings = settings_of(plan, a)
    threads, lines = 64 if settings.cpu else settings.threads, a.batch_count * a.cols
    slices = 1 if settings.cpu else _slices(plan, lines, a.rows, threads // (1 if lines < 8 else 8))
    buffers = (sums, peaks, a, plan.status() if check_finite else 0)
    job = (sums, peaks, a, a.batch_count, a.rows, a.cols, slices, upper, check_finite)
    groups = ceil_div(lines, threads // slices)
    work = MEMORY_COST * a.rows * threads // slices
    plan.launch(kernel("checks/column_norms", a.dtype, threads), groups, buffers, job, work=work)


def _slices(plan: Plan, lines: int, length: int, most: int) -> int:
    """Work-items to share each of `lines` sums: enough to fill the device, with some terms for each."""
    wanted = ceil_div(2048 * plan.device.compute_units, max(lines, 1))
    return min(power_of_two(wanted), power_of_two(length // 8), most)


# Updates


def _count_tiles(c: View, rows: int, cols: int) -> int:
    return c.batch_count * ceil_div(c.rows, rows) * ceil_div(c.cols, cols)


def product_work(c: View, depth: int) -> int:
    return c.size * (depth * (8 if c.dtype.kind == "c" else 2) + MEMORY_COST)


def update(plan: Plan, c: View, a: View, b: View, conjugate: bool = False) -> None:
    """c -= a @ b, or with the conjugate of a. The rows of b and c are contiguous."""
    if c.size == 0 or a.cols == 0:
        return
    require_int32(c)
    settings = settings_of(plan, c)
    if c.cols <= settings.few_columns:
        subtract_product(plan, c, c, a, b, conjugate)
        return
    function, tiles = _cpu_update(plan, c) if settings.cpu else _gpu_update(plan, c, settings)
    aligned = c.is_aligned and a.is_aligned and b.is_aligned and not conjugate
    job = (c, a, b, c.rows, c.cols, a.cols, conjugate, aligned)
    plan.launch(function, tiles, (c, a, b), job, work=product_work(c, a.cols) / tiles)


def _gpu_update(plan: Plan, c: View, settings: Settings) -> tuple[Kernel, int]:
    tiling = settings.wide
    tiles = _count_tiles(c, tiling.rows, tiling.cols)
    if tiles < 2 * plan.device.compute_units or tiles * tiling.rows * tiling.cols > 1.3 * c.size:
        tiling = settings.thin
    names = ("TILE_ROWS", "TILE_COLS", "WARP_ROWS", "WARP_COLS", "DEPTH", "STAGES")
    macros = dict(zip(names, tiling, strict=True), TENSOR=settings.tensor)
    function = kernel("update/gemm", c.dtype, tiling.threads, PTX=settings.ptx, **macros)
    return function, _count_tiles(c, tiling.rows, tiling.cols)


def _cpu_update(plan: Plan, c: View) -> tuple[Kernel, int]:
    register = settings_of(plan, c).vector_bytes
    vectors = 4 if register == 64 else 2  # with 6 rows: 24 of 32 registers, or 12 of 16
    rows, cols = 192, 256
    macros = {"VECTOR": register // real_type(c.dtype).itemsize, "VECTORS": vectors, "DEPTH": 128}
    return kernel("update/gemm_cpu", c.dtype, 1, TILE_ROWS=rows, TILE_COLS=cols, **macros), _count_tiles(
        c, rows, cols
    )


def subtract_product(plan: Plan, out: View, y: View, a: View, x: View, conjugate: bool = False) -> None:
    """out = y - a @ x for a few columns, in any layout."""
    settings = settings_of(plan, out)
    threads, lines = 16 if settings.cpu else settings.threads, out.batch_count * out.rows
    slices = 1
    if not settings.cpu:
        slices = _slices(plan, lines, a.cols, min(threads, 64))
        if abs(a.col_stride) <= abs(a.row_stride):  # neighbours must read along a row
            slices = max(slices, min(power_of_two(a.cols // 4), 64 // a.dtype.itemsize))
    groups = ceil_div(lines, threads // slices) * out.cols
    job = (out, y, a, x, out.batch_count, out.rows, a.cols, out.cols, conjugate, slices)
    work = MEMORY_COST * a.cols * threads // slices
    plan.launch(kernel("update/gemv", out.dtype, threads), groups, (out, y, a, x), job, work=work)


# Swaps and triangular solves


def swap_solve(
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
    threads = 64
    function = kernel(
        "update/laswp_trsm", x.dtype, threads, WIDTH=settings.width, UNIT=unit, PTX=0, SUBGROUPS=0
    )
    count = piv.rows if piv else x.rows
    job = (count, first, hole[0], hole[1] - hole[0], hole[1] if triangle else x.cols, conjugate)
    buffers = (x, triangle or plan.null(x.dtype), piv or plan.null(INT))
    groups = x.batch_count * ceil_div(columns, threads)
    plan.launch(
        function, groups, buffers, buffers, x.rows, x.cols, job, work=4 * MEMORY_COST * count * threads
    )


class PanelUpdate(NamedTuple):
    """A factored panel `l`, and the columns beside it. All three start at the panel's first row."""

    right: View  # to swap, solve and update
    left: View  # only to swap; in the same matrix as `right`
    l: View
    piv: View
    first: int  # that row's number, as the pivots count

    def job(self) -> Field:
        """A StripJob."""
        right, l = self.right, self.l
        sizes = (right.rows, right.cols, self.left.cols, l.cols)
        return right, self.left, l, self.piv, sizes, self.first, right.is_aligned and l.is_aligned

    def strips(self, width: int) -> int:
        return self.right.batch_count * (ceil_div(self.right.cols, width) + ceil_div(self.left.cols, width))


def apply_step(plan: Plan, step: PanelUpdate) -> None:
    """`step.left`, the panel and `step.right` must lie side by side."""
    right, left, l, piv, first = step
    settings = settings_of(plan, l)
    if settings.strip_rows and l.batch_count == 1 and l.rows <= STRIP_LEAF:
        _eliminate_strips(plan, step)
        return
    hole = (left.cols, left.cols + l.cols)
    whole = right.col_range(-hole[1])
    swap_solve(plan, whole, piv, first, l.row_range(0, l.cols) if right.cols else None, hole=hole)
    update(plan, right.row_range(l.cols), l.row_range(l.cols), right.row_range(0, l.cols))


def _eliminate_strips(plan: Plan, step: PanelUpdate) -> None:
    settings = settings_of(plan, step.l)
    macros = settings.primitives | {"WIDTH": settings.width, "TENSOR": settings.tensor}
    function = kernel("update/update_strips", step.l.dtype, min(settings.threads, 128), **macros)
    strips = step.strips(settings.width)
    work = product_work(step.right, step.l.cols) / max(strips, 1)
    plan.launch(function, strips, (step.right, step.l, step.piv), step.job(), work=work)


def solve_triangular(
    plan: Plan, t: View, b: View, lower: bool, unit: bool, conjugate: bool = False, out: View | None = None
) -> None:
    """Solve T x = b for one triangle T of t. The rows of b are contiguous.

    x replaces b. With few columns it may go to `out` instead, and b is left spoilt.
    """
    if b.size == 0:
        return
    settings, x, n = settings_of(plan, b), out or b, t.rows
    few = b.cols <= settings.few_columns
    if few and b.data != x.data and _suits_chain(plan, settings, b):
        _substitute_in_chain(plan, *_as_lower(lower, t, b, x), unit, conjugate)
        return
    in_strips = not few and settings.strip_rows and b.batch_count == 1 and lower and unit and not conjugate
    leaf = round_up(settings.block if few else STRIP_LEAF if in_strips else 1, settings.width)
    if n <= leaf:
        t, b, x = _as_lower(lower, t, b, x)
        if few:
            _substitute(plan, t, b, x, unit, conjugate)
        elif in_strips:
            _eliminate_strips(plan, PanelUpdate(b, b.col_range(0, 0), t, plan.null(INT), 0))
        else:
            swap_solve(plan, b, triangle=t, unit=unit, conjugate=conjugate)
        return
    middle = leaf * power_of_two(ceil_div(n, leaf)) // 2
    now, later = ((0, middle), (middle, n)) if lower else ((middle, n), (0, middle))
    solve_triangular(plan, t.block(*now, *now), b.row_range(*now), lower, unit, conjugate, x.row_range(*now))
    update(plan, b.row_range(*later), t.block(*later, *now), x.row_range(*now), conjugate)
    solve_triangular(
        plan, t.block(*later, *later), b.row_range(*later), lower, unit, conjugate, x.row_range(*later)
    )


def _as_lower(lower: bool, t: View, b: View, x: View) -> tuple[View, View, View]:
    return (t, b, x) if lower else (t.half_turned(), b.upside_down(), x.upside_down())


def _suits_chain(plan: Plan, settings: Settings, b: View) -> bool:
    """One launch of one group is as fast while it suffices, and a large batch fills the device anyway."""
    few_systems = b.batch_count * b.cols <= max(plan.device.compute_units // 8, 2)
    return (
        settings.chained
        and settings.tagged
        and few_systems
        and b.rows > settings.block
        and 32 <= 4 * settings.width <= settings.max_threads
    )


def _substitute_in_chain(plan: Plan, t: View, b: View, x: View, unit: bool, conjugate: bool) -> None:
    settings = settings_of(plan, x)
    width, groups = settings.width, x.batch_count * x.cols * ceil_div(t.rows, settings.width)
    mail = plan.allocate(np.dtype(np.uint32), groups, width, x.dtype.itemsize // 2)
    fill(plan, mail, 0)
    macros = settings.primitives | {"WIDTH": width, "UNIT": unit, "FENCE": FENCES.index(settings.fence)}
    function = kernel("solve/trsv_chain", x.dtype, 4 * width, SYNC=0, TAGGED=1, **macros)
    job = (t, b, x, t.rows, x.cols, conjugate, settings.spin_limit)
    plan.launch(function, groups, (t, b, x, mail), job, work=MEMORY_COST * t.rows * width / 2)


def _substitute(plan: Plan, t: View, b: View, x: View, unit: bool, conjugate: bool) -> None:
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
