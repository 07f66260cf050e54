"""Row echelon forms. See kernels/solve/echelon.cl; rank.py judges their decisions."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..runtime.plan import MEMORY_COST, STATUS, Field, Plan
from ..runtime.source import Kernel, kernel
from ..runtime.views import INT, DType, View, ceil_div, real_type, round_up
from ..tuning.settings import settings_of
from .blas.lacpy import allocate_padded, band, copy, scale
from .blas.lange import column_norms
from .blas.trsm import trsm
from .checks import check_finite
from .getrf import blocked, getrf


class Form(NamedTuple):
    """An echelon form, as far as it is known. Each list is a row, and those of indices are padded with -1."""

    matrix: View
    rank: View
    pivot_columns: View
    row_of: View  # each column's row in the form: the inverse of pivot_columns
    sizes: View  # of each column's best candidate
    swaps: View  # for each column that took a step of elimination, how far under the diagonal its row lay
    doubt: View  # the last column whose decision was close, counted from 1
    lifts: View  # the power of two by which each column is multiplied while it is eliminated


def filled(plan: Plan, dtype: DType, batch_count: int, rows: int, cols: int, word: int = 0) -> View:
    plan.fill(view := plan.allocate(dtype, batch_count, rows, cols), word)
    return view


def _zeroed(plan: Plan, view: View) -> View:
    """Unlike `filled`, for a view of any layout and at the memory's speed."""
    return band(plan, view, view, -1, -1)


def start(plan: Plan, a: View, lifts: View) -> dict[str, View]:
    """A Form with no pivots yet."""
    batch_count, m, n = a.shape
    real = real_type(a.dtype)
    lists = (INT, 1, 0), (INT, min(m, n), -1), (INT, n, -1), (real, n, 0), (INT, n, -1), (INT, 1, 0)
    rows = [filled(plan, dtype, batch_count, 1, length, word) for dtype, length, word in lists]
    return Form._make([_zeroed(plan, plan.allocate_like(a)), *rows, lifts])._asdict()


def factor(plan: Plan, a: View, tolerance: View, strategy: str) -> Form:
    """By plain LU. It is wrong if a skipped column is reported."""
    factors = getrf(plan, a, strategy, a.dtype, overwrite=False, check=False, estimate=False)
    form = Form(**start(plan, a, filled(plan, INT, a.batch_count, 1, a.cols)))
    collect(plan, *form, factors["lu"], factors["piv"], tolerance, 0)
    return form


def block_width(rows: int) -> int:
    """Each column needs a spare row while it is eliminated, so they are taken a block at a time."""
    return round_up(max(rows // 4, min(4 * rows, 256)), 32)


def eliminate(
    plan: Plan, a: View, tolerance: View, lifts: View | None, strategy: str, count: int
) -> dict[str, View]:
    """Takes `count` columns of a·2**lifts, and skips those with no pivot. The rest lies after them in `w`."""
    w = allocate_padded(plan, a.dtype, a.batch_count, a.rows + count, a.cols)
    if lifts:
        scale(plan, w.row_range(0, a.rows), a, lifts)
    else:
        copy(plan, w.row_range(0, a.rows), a)
    _zeroed(plan, w.row_range(a.rows))
    piv, info = plan.allocate(INT, a.batch_count, count, 1), plan.allocate(INT, a.batch_count, 1, 1)
    blocked(plan, w, piv, info, strategy, keep_lower=False, tolerance=tolerance)
    return {"w": w, "piv": piv}


def collect(plan: Plan, *arguments: Any) -> None:
    """Adds to a Form the eliminated rows of w, which starts at column `first`. Reports a skipped column as
    singular, and NaN and inf."""
    *fields, w, piv, tolerance, first = arguments
    form, top = Form(*fields), w.row_range(0, piv.rows)
    views = form.rank, form.pivot_columns, form.row_of, form.sizes, form.swaps, w, piv, tolerance
    job = first, piv.rows, form.pivot_columns.cols
    by_entries(plan, _kernel(plan, "find_pivots", w), form.rank.shape, [*views, STATUS], job, each=piv.rows)
    moved = form.matrix.col_range(first), top, form.row_of.col_range(first), form.lifts.col_range(first)
    by_entries(plan, _kernel(plan, "place_rows", w), top.shape, [*moved, STATUS])


def survey(plan: Plan, rest: View, sizes: View, tolerance: View) -> View:
    """Fills in the `sizes` of the columns that remain. Counts them from the first that has a candidate."""
    column_norms(plan, plan.null(sizes.dtype), sizes, rest)
    views = (live := filled(plan, INT, 1, 1, 1), sizes, tolerance)
    by_entries(plan, _kernel(plan, "count_live", rest), sizes.shape, views)
    return live


def pivot_rows(plan: Plan, form: Form) -> View:
    """The row of A that gave each pivot."""
    rows = plan.allocate_like(form.pivot_columns)
    views = rows, form.pivot_columns, form.swaps
    by_entries(plan, _kernel(plan, "trace_rows", form.matrix), rows.shape, views, each=form.swaps.cols)
    return rows


def finish(plan: Plan, *arguments: Any) -> None:
    """Gives a Form's matrix the units of A, and may reduce it. Reports what does not fit in the type."""
    *fields, row_powers, col_powers, reduced = arguments
    form = Form(*fields)
    top = form.matrix.row_range(0, form.pivot_columns.cols)
    views = top, pivot_rows(plan, form), form.pivot_columns, row_powers, col_powers
    by_entries(plan, _kernel(plan, "restore_units", top), top.shape, [*views, STATUS])
    if reduced:
        check_finite(plan, copy(plan, top, reduce(plan, top, form.pivot_columns)))


def reduce(plan: Plan, matrix: View, pivot_columns: View) -> View:
    """The reduced form, for the rows that can hold a pivot."""
    top, k = matrix.row_range(0, pivot_columns.cols), pivot_columns.cols
    # The kernels for few columns round their divisions, and would leave traces in place of zeros.
    width = max(top.cols, settings_of(plan, top).few_columns + 1)
    y = allocate_padded(plan, top.dtype, top.batch_count, k, width)
    copy(plan, y.col_range(0, top.cols), top)
    if width > top.cols:
        _zeroed(plan, y.col_range(top.cols))
    trsm(plan, take(plan, top, cols=pivot_columns), y, lower=False, unit=False)
    return y.col_range(0, top.cols)


def null_space(plan: Plan, matrix: View, pivot_columns: View, row_of: View, free: View) -> View:
    """One vector for each free column: that variable is 1, and the other free ones are 0.
    Reports an overflow."""
    basis = take(plan, reduce(plan, matrix, pivot_columns), row_of, free, for_null_space=True)
    check_finite(plan, basis)
    return basis


def take(
    plan: Plan, source: View, rows: View | None = None, cols: View | None = None, for_null_space: bool = False
) -> View:
    shape = source.batch_count, rows.cols if rows else source.rows, cols.cols if cols else source.cols
    views = (
        out := plan.allocate(source.dtype, *shape),
        source,
        rows or plan.null(INT),
        cols or plan.null(INT),
    )
    by_entries(plan, _kernel(plan, "take", out), shape, views, for_null_space)
    return out


def by_entries(
    plan: Plan,
    function: Kernel,
    extent: tuple[int, int, int],
    buffers: Sequence[View | int],
    *job: Field,
    each: int = 1,
) -> None:
    """Launches a kernel of kernels/solve/entries.h, whose work-items move `each` entries."""
    views, threads = [view for view in buffers if isinstance(view, View)], function.threads
    groups = ceil_div(math.prod(extent), threads)
    plan.launch(function, groups, buffers, views, job, extent, work=threads * each * MEMORY_COST)


def entry_threads(plan: Plan, like: View) -> int:
    """In a group of such a kernel. A GPU starts small groups more slowly than its memory could serve them."""
    return max(settings_of(plan, like).tall_threads, 64)


def _kernel(plan: Plan, name: str, like: View) -> Kernel:
    return kernel(f"solve/echelon#{name}", like.dtype, entry_threads(plan, like))
