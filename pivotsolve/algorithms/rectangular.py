"""Systems of any shape. See kernels/solve/consistency.cl.

The pivot rows and pivot columns of A form a regular square system, the *core*, which gives x. Every other
equation is a combination of the core's, with weights y. If it is consistent, it misses by no more than |y|
times the errors of those equations. So each is judged by the size of the equations that it depends on.
"""

from typing import Any

from ..runtime.plan import Plan
from ..runtime.source import Kernel, kernel
from ..runtime.views import View, real_type
from . import geequ
from .blas.gemm import gemm
from .blas.lacpy import clone, magnitudes
from .blas.lange import column_norms
from .checks import check_finite
from .echelon import Form, by_entries, entry_threads, filled, pivot_rows, take
from .getrf import getrf
from .getrs import getrs
from .rank import MARGIN


def core(plan: Plan, a: View, b: View, *fields: View) -> dict[str, View]:
    """For a Form, the core's `matrix` and `b`, padded with the identity, and the `rows` they come from. Those
    keep their order, so a regular matrix is its own core. Reports NaN and inf in b."""
    form = Form(*fields)
    check_finite(plan, b)
    views = (rows := plan.allocate_like(form.pivot_columns), pivot_rows(plan, form))
    by_entries(plan, _kernel(plan, "sort_rows", a), rows.shape, views, each=rows.cols)
    return {"matrix": take(plan, a, rows, form.pivot_columns), "b": take(plan, b, rows), "rows": rows}


def solution(plan: Plan, of_core: View, row_of: View) -> View:
    """Returns x, with zeros for the free variables. Reports an overflow."""
    check_finite(plan, of_core)
    return take(plan, of_core, row_of)


def misses(plan: Plan, a: View, b: View, x: View, *arguments: Any) -> View:
    """For each column of b, the largest |b - a x| of an inconsistent equation, and of one in doubt."""
    rank, rows, pivot_columns, col_powers, tolerance, strategy = arguments
    real, (batch_count, m, columns) = real_type(a.dtype), b.shape
    row_powers = geequ.column_powers(plan, a.transposed(), col_powers)
    a = geequ.scaled(plan, a, row_powers, col_powers)
    b, b_powers = geequ.scale_right_sides(plan, b, row_powers).values()
    peaks = _peaks(plan, b, x)
    x = geequ.scale_solution(plan, x, col_powers, b_powers)
    gemm(plan, residual := clone(plan, b), a, x)

    errors = plan.allocate(a.dtype, batch_count, rows.cols, columns)
    views = errors, residual, b, _product(plan, magnitudes(plan, a), magnitudes(plan, x)), rows, rank
    by_entries(plan, _kernel(plan, "pivot_errors", a), errors.shape, views, a.cols)
    tall = take(plan, a, cols=pivot_columns)
    factors = getrf(plan, take(plan, a, rows, pivot_columns), strategy, a.dtype, True, False, False)
    weights = getrs(plan, factors["lu"], factors["piv"], tall.transposed(), trans=1)
    explained = _product(plan, magnitudes(plan, weights).transposed(), errors)

    found = plan.allocate(real, batch_count, 2 * m, columns)
    judged = found, residual, explained, peaks, row_powers, b_powers, rank, tolerance
    by_entries(plan, _kernel(plan, "judge_equations", a), b.shape, judged)
    return _peaks(plan, found.row_range(0, m), found.row_range(m))


def _product(plan: Plan, left: View, right: View) -> View:
    """Negated, which does not matter to sizes."""
    gemm(plan, out := filled(plan, left.dtype, left.batch_count, left.rows, right.cols), left, right)
    return out


def _peaks(plan: Plan, *views: View) -> View:
    """A row for each view, with the largest modulus in each of its columns."""
    peaks = plan.allocate(real_type(views[0].dtype), views[0].batch_count, len(views), views[0].cols)
    for row, view in enumerate(views):
        column_norms(plan, plan.null(peaks.dtype), peaks.row_range(row, row + 1), view)
    return peaks


def _kernel(plan: Plan, name: str, like: View) -> Kernel:
    return kernel(f"solve/consistency#{name}", like.dtype, entry_threads(plan, like), MARGIN=MARGIN)
