"""Telling pivots from rounding errors. See kernels/solve/rank.cl.

A column that is a combination of the pivot columns before it, with coefficients c, is left with a candidate
of up to `rounding` · ‖(c, 1)‖ times the size of their entries. That is the column's *noise*, and its
tolerance. But a candidate above the `ceiling` is always a pivot: an upper triangle can have huge
coefficients, and is not rounded at all.

The coefficients are known only afterwards. So the elimination has the ceiling as its one tolerance, and if it
decided a column wrongly it is repeated, with that column *lifted* by a power of two.

All this measures entries against the largest, so a row or column in small units can pass for noise. A matrix
with such lines is also eliminated *balanced*: scaled until every row and column has the same geometric mean,
which leads to one matrix whatever the units were.
"""

import math
from typing import Any

import numpy as np

from ..runtime.plan import STATUS, Plan
from ..runtime.source import Kernel, kernel
from ..runtime.views import INT, View
from .blas.gemm import gemm
from .blas.lange import by_columns, column_peaks
from .blas.trsm import trsm
from .echelon import Form, by_entries, entry_threads, factor, filled, take
from .geequ import column_powers

MARGIN = 10
PROBES = 16
FINE = 256
OUTCOME = ("row_powers", "col_powers", "rank", "pivot_columns", "doubt")  # as in the kernels


def rounding(a: View) -> float:
    """Several times the most that was seen in random singular matrices of this order."""
    units = {"f": 3, "F": 4.5, "d": 8, "D": 12}[a.dtype.char]  # single precision has fewer digits to spare
    return units * (1 + min(a.rows, a.cols) / 24) * float(np.finfo(a.dtype).eps)


def ceiling(a: View) -> float:
    """A power of two."""
    return 2.0 ** round(math.log2(rounding(a)) / 3)


def triangles_eliminated(plan: Plan, a: View) -> View:
    """Square matrices, with each regular lower triangle replaced by its diagonal. That is an exact
    echelon form, whereas row swaps can leave a pivot that passes for noise."""
    above = column_peaks(plan, a.col_range(1), upper=True)
    other, out = filled(plan, INT, a.batch_count, 1, 1), plan.allocate_like(a)
    by_entries(plan, _kernel(plan, "find_triangles", a), (a.batch_count, 1, a.cols), (other, a, above))
    by_entries(plan, _kernel(plan, "keep_diagonals", a), a.shape, (out, a, other))
    return out


def as_given(plan: Plan, a: View, normalised: bool) -> dict[str, View]:
    """The powers that leave a as it is, or bring its largest entry to about 1."""
    batch_count, m, n = a.shape
    if normalised:
        peak = column_peaks(plan, column_peaks(plan, a.transposed()).transposed())
        cols = column_powers(plan, peak._replace(cols=n, col_stride=0))
    else:
        cols = filled(plan, INT, batch_count, 1, n)
    return {"row_powers": filled(plan, INT, batch_count, 1, m), "col_powers": cols}


def by_lu(plan: Plan, a: View, tolerance: View, strategy: str, by_noise: bool) -> dict[str, View]:
    """The Form that plain LU gives, judged. It is wrong if it is reported as singular or inaccurate."""
    form = factor(plan, a, tolerance, strategy)
    judge(plan, *form, tolerance, by_noise, False)
    return form._asdict()


def judge(plan: Plan, *arguments: Any) -> None:
    """Fills in a Form's `doubt`: against the caller's tolerance, or `by_noise`. Then it also reports a wrong
    decision as inaccurate, and changes the `lifts` for the next elimination."""
    *fields, tolerance, by_noise, skipped = arguments
    form = Form(*fields)
    if not by_noise:
        function = _kernel(plan, "find_close", tolerance)
        by_entries(plan, function, form.sizes.shape, (form.doubt, form.sizes, tolerance))
        return
    top = form.matrix.row_range(0, form.pivot_columns.cols)
    of_pivots, of_others = plan.allocate(top.dtype, top.batch_count, top.rows, PROBES), plan.null(top.dtype)
    views = (of_pivots, peaks := column_peaks(plan, top), form.pivot_columns)
    by_entries(plan, _kernel(plan, "fill_probes", top), of_pivots.shape, views)
    triangle = take(plan, top, cols=form.pivot_columns) if skipped else top.col_range(0, top.rows)
    trsm(plan, triangle.transposed(), of_pivots, lower=True, unit=False)
    if skipped:
        of_others = filled(plan, top.dtype, top.batch_count, top.cols, PROBES)
        gemm(plan, of_others, top.transposed(), of_pivots)
    judged = form.doubt, form.lifts, form.sizes, peaks, form.row_of, of_pivots, of_others
    job = round(rounding(top) / float(np.finfo(top.dtype).eps)), round(math.log2(ceiling(top)))
    by_entries(plan, _kernel(plan, "judge_pivots", top), form.sizes.shape, [*judged, STATUS], job)


def sweep(plan: Plan, a: View, base: View, *lines: View) -> dict[str, View]:
    """One step of balancing, from the last one's outputs. Reports as inaccurate that another is needed, which
    after the first step means that the units differ by a quarter of the type's digits."""
    batch_count, m, n = a.shape
    row_means, col_means, powers = lines or [filled(plan, INT, batch_count, 1, size) for size in (m, n, n)]
    slack = FINE // 8 if lines else FINE * (np.finfo(a.dtype).nmant // 4)
    for views in (
        (row_means, plan.allocate_like(row_means), a.transposed(), col_means, base),
        (col_means, powers, a, row_means, base),
    ):
        threads, slices, groups, work = by_columns(plan, views[2])
        function = _kernel(plan, "mean_powers", a, threads)
        plan.launch(function, groups, (*views, STATUS), views, views[2].shape, slices, slack, work=work)
    return {"row_means": row_means, "col_means": col_means, "powers": powers}


def choose_units(plan: Plan, a: View, *outcomes: View) -> View:
    """From the OUTCOME of a as given and that of a balanced, leaves the better powers in the first, and
    returns `by_units`. Reports as inaccurate that some have changed."""
    by_units, size = plan.allocate(INT, a.batch_count, 1, 1), (a.rows, a.cols)
    buffers: list[View | int] = [by_units, *outcomes, STATUS]
    by_entries(plan, _kernel(plan, "choose_units", a), by_units.shape, buffers, size, each=sum(size))
    return by_units


def _kernel(plan: Plan, name: str, like: View, threads: int = 0) -> Kernel:
    macros = {"MARGIN": MARGIN, "PROBES": PROBES, "FINE": FINE}
    return kernel(f"solve/rank#{name}", like.dtype, threads or entry_threads(plan, like), **macros)
