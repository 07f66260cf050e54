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
from ..runtime.views import INT, DType, View
from .blas.gemm import gemm
from .blas.lacpy import rescale
from .blas.lange import by_columns, column_norms, column_peaks
from .blas.trsm import trsm
from .echelon import Form, by_entries, filled, take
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
    by_entries(plan, _kernel("find_triangles", a.dtype), (a.batch_count, 1, a.cols), (other, a, above))
    by_entries(plan, _kernel("keep_diagonals", a.dtype), a.shape, (out, a, other))
    return out


def as_given(plan: Plan, a: View, normalised: bool) -> dict[str, View]:
    """The powers that leave a as it is, or bring its largest entry to about 1. Reports NaN and inf."""
    batch_count, m, n = a.shape
    peaks = column_peaks(plan, a.transposed(), check_finite=True)
    peak = column_peaks(plan, peaks.transposed(), check_finite=True)
    everywhere = peak._replace(cols=n, col_stride=0)
    cols = column_powers(plan, everywhere) if normalised else filled(plan, INT, batch_count, 1, n)
    return {"row_powers": filled(plan, INT, batch_count, 1, m), "col_powers": cols}


def scaled(plan: Plan, a: View, row_powers: View, col_powers: View) -> View:
    return rescale(plan, a, row_powers, col_powers, (-1, -1))


def judge(plan: Plan, *arguments: Any) -> dict[str, View]:
    """For a Form and the lifts that it was made with, returns `doubt` and the next `lifts`. Reports a wrong
    decision as inaccurate. Only if columns were `skipped` is their noise needed."""
    *fields, lifts, skipped = arguments
    form = Form(*fields)
    top = form.matrix.row_range(0, form.pivot_columns.cols)
    of_pivots, of_others = plan.allocate(top.dtype, top.batch_count, top.rows, PROBES), plan.null(top.dtype)
    column_norms(plan, plan.null(form.sizes.dtype), peaks := plan.allocate_like(form.sizes), top)
    by_entries(
        plan, _kernel("fill_probes", top.dtype), of_pivots.shape, (of_pivots, peaks, form.pivot_columns)
    )
    trsm(plan, take(plan, top, cols=form.pivot_columns).transposed(), of_pivots, lower=True, unit=False)
    if skipped:
        of_others = filled(plan, top.dtype, top.batch_count, top.cols, PROBES)
        gemm(plan, of_others, top.transposed(), of_pivots)
    doubt, next_lifts = filled(plan, INT, *form.rank.shape), plan.allocate_like(lifts)
    views = doubt, next_lifts, lifts, form.sizes, peaks, form.row_of, of_pivots, of_others
    job = round(rounding(top) / float(np.finfo(top.dtype).eps)), round(math.log2(ceiling(top)))
    by_entries(plan, _kernel("judge_pivots", top.dtype), lifts.shape, [*views, STATUS], job)
    return {"doubt": doubt, "lifts": next_lifts}


def find_close(plan: Plan, sizes: View, tolerance: View) -> dict[str, View]:
    """The `doubt` under a caller's tolerance."""
    doubt = filled(plan, INT, sizes.batch_count, 1, 1)
    by_entries(plan, _kernel("find_close", sizes.dtype), sizes.shape, (doubt, sizes, tolerance))
    return {"doubt": doubt}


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
        function = _kernel("mean_powers", a.dtype, threads)
        plan.launch(function, groups, (*views, STATUS), views, views[2].shape, slices, slack, work=work)
    return {"row_means": row_means, "col_means": col_means, "powers": powers}


def balanced(plan: Plan, a: View, powers: View) -> dict[str, View]:
    """From the last sweep's `powers`, those that also bring each line's largest entry to about 1."""
    rows = column_powers(plan, a.transposed(), powers)
    return {"row_powers": rows, "col_powers": column_powers(plan, a, rows)}


def choose_units(plan: Plan, a: View, *outcomes: View) -> View:
    """From the OUTCOME of a as given and that of a balanced, leaves the better powers in the first, and
    returns `by_units`. Reports as inaccurate that some have changed."""
    by_units, size = plan.allocate(INT, a.batch_count, 1, 1), (a.rows, a.cols)
    buffers: list[View | int] = [by_units, *outcomes, STATUS]
    by_entries(plan, _kernel("choose_units", a.dtype), by_units.shape, buffers, size, each=sum(size))
    return by_units


def _kernel(name: str, dtype: DType, threads: int = 64) -> Kernel:
    return kernel(f"solve/rank#{name}", dtype, threads, MARGIN=MARGIN, PROBES=PROBES, FINE=FINE)
