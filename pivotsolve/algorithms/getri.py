"""The inverse of a large matrix from its factors, and a check of it that costs little."""

from ..runtime.plan import MEMORY_COST, STATUS, Plan
from ..runtime.source import kernel
from ..runtime.views import View, ceil_div, round_up
from ..tuning.settings import settings_of
from .blas.gemm import gemm
from .blas.lacpy import copy, permute_columns
from .blas.lange import column_norms
from .blas.trsm import trsm
from .checks import MACROS, backward_errors, suspect_triangle
from .getrf import eliminate
from .getrs import row_order


def getri(plan: Plan, lu: View, piv: View, identity: View, y: View) -> View:
    """Returns inverse(U) inverse(L) P, contiguous. It works in y, whose rows are aligned.

    The swaps come last, so that the forward substitution can leave out the zeros of inverse(L). Each column
    is still found by two substitutions, and has the backward error of a solve.
    """
    n = copy(plan, y, identity).rows
    step = round_up(ceil_div(n, 16), settings_of(plan, lu).outer)
    for start in range(0, n, step):
        stop = min(start + step, n)
        eliminate(plan, lu.block(start, None, start, stop), y.block(start, None, 0, stop))
    trsm(plan, lu, y, lower=False, unit=False)
    return permute_columns(plan, plan.allocate_like(y), y, row_order(plan, piv, n))


def sketched_errors(plan: Plan, a: View, identity: View, x: View, stats: View, spare: View) -> View:
    """Estimates each column's backward error, and reports an inverse as inaccurate if `check_in_full` might.

    See kernels/checks/sketch.cl. `spare` is overwritten.
    """
    (batch_count, n, _), buckets, nothing = x.shape, settings_of(plan, x).buckets, plan.null(stats.dtype)
    errors, sizes, peaks = (plan.allocate(stats.dtype, batch_count, 1, n) for _ in range(3))
    column_norms(plan, sizes, nothing, x)
    column_norms(plan, nothing, peaks, a.transposed())

    def fold(out: View, source: View, divisors: View) -> View:
        views, work = (out, source, divisors), 64 * MEMORY_COST * n / buckets
        function = kernel("checks/sketch#fold", x.dtype, 64, **MACROS)
        plan.launch(function, ceil_div(out.size, 64), views, views, batch_count, n, buckets, work=work)
        return out

    def judge(folded: View, of_columns: bool) -> None:
        views, work = (errors, folded, sizes, peaks, stats), 64 * (n + buckets * MEMORY_COST)
        function, job = kernel("checks/sketch#judge_folded", x.dtype, 64, **MACROS), (batch_count, n, buckets)
        plan.launch(function, ceil_div(errors.size, 64), (*views, STATUS), views, job, of_columns, work=work)

    by_column, of_a = spare.row_range(0, buckets), spare.row_range(buckets, 2 * buckets)
    gemm(plan, fold(by_column, identity, nothing), fold(of_a, a, nothing), x)
    judge(by_column, of_columns=True)
    by_row, of_x = spare.col_range(0, buckets), spare.col_range(buckets, 2 * buckets)
    fold(by_row.transposed(), identity, sizes)
    fold(of_x.transposed(), x.transposed(), sizes)
    gemm(plan, by_row, a, of_x)
    judge(by_row.transposed(), of_columns=False)
    return errors


def check_in_full(
    plan: Plan, a: View, identity: View, x: View, piv: View, stats: View, info: View, spare: View
) -> dict[str, View]:
    """All that can report a solve as inaccurate. Returns the `errors`."""
    suspect_triangle(plan, a, piv)
    return {"errors": backward_errors(plan, a, identity, x, stats, info, spare)["errors"]}
