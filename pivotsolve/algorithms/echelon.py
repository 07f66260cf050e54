"""Row echelon forms of [A | B], where only A's columns can hold pivots. See kernels/solve/echelon.cl."""

from typing import Any, NamedTuple

from ..runtime.plan import MEMORY_COST, STATUS, Field, Plan
from ..runtime.source import kernel
from ..runtime.views import INT, DType, View, ceil_div, real_type
from ..tuning.settings import settings_of
from .blas.gemm import gemm, gemv
from .blas.lacpy import allocate_padded, band, copy
from .blas.lange import column_norms
from .blas.trsm import trsm
from .getrf import blocked, getrf

MARGIN = 10


class Form(NamedTuple):
    """An echelon form, as far as it is known."""

    matrix: View
    rank: View
    close: View
    pivot_columns: View
    pivot_rows: View


def norm(plan: Plan, a: View) -> View:
    """The ∞-norm of each matrix. Reports NaN and inf, also those of an overflow."""
    real = real_type(a.dtype)
    sums, largest = plan.allocate(real, a.batch_count, 1, a.rows), plan.allocate(real, a.batch_count, 1, 1)
    column_norms(plan, sums, plan.null(real), a.transposed())
    column_norms(plan, plan.null(real), largest, sums.transposed(), check_finite=True)
    return largest


def default_tolerance(plan: Plan, norms: View, size: int) -> View:
    views = (plan.allocate_like(norms), norms)
    _launch(plan, "default_tolerance", norms.dtype, norms.size, [*views], (views, norms.size, size))
    return views[0]


def factor(plan: Plan, a: View, b: View, strategy: str) -> View:
    """Plain LU. Its U is the echelon form, unless a column has no pivot."""
    w = (
        copy(plan, allocate_padded(plan, a.dtype, a.batch_count, a.rows, a.cols + b.cols), a, b)
        if b.cols
        else a
    )
    return getrf(plan, w, strategy, a.dtype, overwrite=False, check=False, estimate=False)["lu"]


def eliminate(plan: Plan, a: View, b: View, tolerance: View, strategy: str, count: int) -> View:
    """Takes `count` columns of [a | b], and skips those with no pivot. What remains lies after them."""
    w = allocate_padded(plan, a.dtype, a.batch_count, a.rows + count, a.cols + b.cols)
    copy(plan, w.row_range(0, a.rows), a, b)
    band(plan, spare := w.row_range(a.rows), spare, -1, -1)
    piv, info = plan.allocate(INT, a.batch_count, count, 1), plan.allocate(INT, a.batch_count, 1, 1)
    blocked(plan, w, piv, info, strategy, keep_lower=False, tolerance=tolerance)
    return w


def start(plan: Plan, a: View, extra_columns: int) -> dict[str, View]:
    """A Form with no pivots yet."""
    batch_count, m, n = a.shape
    lists = [plan.allocate(INT, batch_count, length, 1) for length in (1, 1, min(m, n), n)]
    form = Form(plan.allocate(a.dtype, batch_count, m, n + extra_columns), *lists)
    for view, word in zip(form, (0, 0, -1, -1, -1), strict=True):
        plan.fill(view, word)
    return form._asdict()


def collect(plan: Plan, *arguments: Any) -> None:
    """Adds the first `count` rows of w, which starts at column `first`, to a Form. Reports a skipped column
    as singular, and a close decision as ill-conditioned."""
    *fields, w, tolerance, first, count = arguments
    form = Form(*fields)
    views = (*form[1:], w, tolerance)
    job = (views, w.batch_count, first, count, form.pivot_columns.rows)
    _launch(plan, "find_pivots", w.dtype, w.batch_count, [*views, STATUS], job, count)
    top = w.row_range(0, count)
    moved = (form.matrix.col_range(first), top, form.pivot_rows.row_range(first))
    _launch(plan, "place_rows", w.dtype, top.size, [*moved, STATUS], (moved, plan.null(INT), top.shape))


def reduce(plan: Plan, matrix: View, pivot_columns: View, first: int = 0) -> View:
    """Columns `first` onwards of the reduced form, for the rows that can hold a pivot."""
    top, k = matrix.row_range(0, pivot_columns.rows), pivot_columns.rows
    triangle = take(plan, top, k, k, cols=pivot_columns)
    # The kernels for few columns round their divisions, and would leave traces in place of zeros.
    cols = top.cols - first
    y = allocate_padded(
        plan, top.dtype, top.batch_count, k, max(cols, settings_of(plan, top).few_columns + 1)
    )
    copy(plan, y.col_range(0, cols), top.col_range(first))
    if y.cols > cols:
        band(plan, padding := y.col_range(cols), padding, -1, -1)
    trsm(plan, triangle, y, lower=False, unit=False)
    return y.col_range(0, cols)


def reduce_in_place(plan: Plan, matrix: View, pivot_columns: View) -> None:
    reduced = reduce(plan, matrix, pivot_columns)
    copy(plan, matrix.row_range(0, reduced.rows), reduced)
    column_norms(plan, nothing := plan.null(real_type(matrix.dtype)), nothing, reduced, check_finite=True)


def solve(
    plan: Plan, a: View, b: View, matrix: View, pivot_columns: View, pivot_rows: View
) -> dict[str, View]:
    """Returns `x`, with zeros for the free variables, and each column's largest entry in x, b and b - a x."""
    x = take(plan, reduce(plan, matrix, pivot_columns, a.cols), a.cols, b.cols, rows=pivot_rows)
    residual, real = plan.allocate_like(b), real_type(a.dtype)
    if x.cols <= settings_of(plan, x).few_columns:
        gemv(plan, residual, b, a, x)
    else:
        gemm(plan, copy(plan, residual, b), a, x)
    peaks = plan.allocate(real, x.batch_count, 3, x.cols)
    for row, view in enumerate((x, b, residual)):
        column_norms(plan, plan.null(real), peaks.row_range(row, row + 1), view)
    return {"x": x, "peaks": peaks}


def null_space(plan: Plan, matrix: View, pivot_columns: View, pivot_rows: View, free: View) -> View:
    """One vector for each free column: that variable is 1, and the other free ones are 0."""
    return take(plan, reduce(plan, matrix, pivot_columns), matrix.cols, free.rows, pivot_rows, free)


def take(
    plan: Plan, source: View, height: int, width: int, rows: View | None = None, cols: View | None = None
) -> View:
    out = plan.allocate(source.dtype, source.batch_count, height, width)
    views = (out, source, rows or plan.null(INT), cols or plan.null(INT))
    _launch(plan, "take", out.dtype, out.size, [*views], (views, out.shape))
    return out


def _launch(
    plan: Plan, name: str, dtype: DType, items: int, buffers: list[View | int], job: Field, each: int = 1
) -> None:
    function = kernel(f"solve/echelon#{name}", dtype, 64, MARGIN=MARGIN)
    plan.launch(function, ceil_div(items, 64), buffers, job, work=64 * each * MEMORY_COST)
