"""Norms, the condition estimate and backward errors, as steps of a plan (see kernels/checks/accuracy.h)."""

from enum import IntEnum

from ..runtime.opencl.programs import DType, kernel
from ..runtime.plan import Plan
from ..runtime.views import View
from . import steps
from .getrs import solve_unpivoted

ESTIMATE_STEPS = 2


class Stat(IntEnum):
    """The columns of a matrix's row of statistics."""

    NORM = 0
    LARGEST_IN_A = 1
    RCOND = 2
    LARGEST_IN_U = 3


class _Stage(IntEnum):
    START = 0
    FIRST_SIGNS = 1
    SIGNS = 2
    UNIT_VECTOR = 3
    FINISH = 4
    EXACT = 5


def allocate_stats(plan: Plan, dtype: DType, batch_count: int, wanted: bool = True) -> View:
    real = steps.real_type(dtype)
    return plan.allocate(real, batch_count, 1, len(Stat)) if wanted else plan.null(real)


def _largest(plan: Plan, rows: View, stats: View, first: Stat) -> None:
    """The largest entry of each of `rows`, into consecutive figures."""
    steps.column_norms(plan, plan.null(rows.dtype), stats.col_range(first), rows.transposed())


def check_finite(plan: Plan, a: View) -> None:
    """Report NaN and inf."""
    nothing = plan.null(steps.real_type(a.dtype))
    steps.column_norms(plan, nothing, nothing, a, check_finite=True)


def norms(plan: Plan, a: View, stats: View) -> None:
    """Report NaN and inf, and fill in NORM and LARGEST_IN_A."""
    columns = plan.allocate(stats.dtype, a.batch_count, 2, a.cols)
    steps.column_norms(plan, columns.row_range(0, 1), columns.row_range(1), a, check_finite=True)
    _largest(plan, columns, stats, Stat.NORM)


def condition(plan: Plan, lu: View, info: View, stats: View, inverse: View | None = None) -> list[View]:
    """Fill in RCOND and LARGEST_IN_U. Row swaps do not change the inverse's 1-norm, so they are left out."""
    peaks = plan.allocate(stats.dtype, lu.batch_count, 1, lu.cols)
    steps.column_norms(plan, plan.null(stats.dtype), peaks, lu, upper=True)
    _largest(plan, peaks, stats, Stat.LARGEST_IN_U)

    settings, n = steps.settings_of(plan, lu), lu.rows
    probes = plan.allocate(lu.dtype, lu.batch_count, 2, n).transposed()
    threads = settings.threads if lu.batch_count < plan.device.compute_units else min(settings.threads, 64)
    function = kernel("checks/gecon", lu.dtype, threads, **settings.primitives)

    def advance(stage: _Stage) -> None:
        buffers = (probes, stats, info)
        plan.launch(
            function, lu.batch_count, (*buffers, plan.status()), buffers, n, stage, work=n * steps.MEMORY_COST
        )

    if inverse is not None:  # nothing to estimate
        steps.column_norms(plan, peaks, plan.null(stats.dtype), inverse)
        _largest(plan, peaks, stats, Stat.RCOND)
        advance(_Stage.EXACT)
        return []
    advance(_Stage.START)
    solve_unpivoted(plan, lu, probes, trans=0)
    for step in range(ESTIMATE_STEPS):
        advance(_Stage.SIGNS if step else _Stage.FIRST_SIGNS)
        solve_unpivoted(plan, lu, probes.col_range(0, 1), trans=2)
        advance(_Stage.UNIT_VECTOR)
        solve_unpivoted(plan, lu, probes.col_range(0, 1), trans=0)
    advance(_Stage.FINISH)
    return []


def measure(
    plan: Plan,
    a: View,
    b: View,
    x: View,
    stats: View,
    info: View,
    spare: View | None = None,
    keep_norms: bool = False,
) -> list[View]:
    """Returns each column's backward error, the residuals and, if asked, their norms.

    A singular member's x becomes NaN. The residuals go to `spare` if there is one.
    """
    residual = spare or plan.allocate_like(x)
    if x.cols <= steps.settings_of(plan, x).few_columns:
        steps.subtract_product(plan, residual, b, a, x)
    else:
        steps.update(plan, steps.copy(plan, residual, b), a, x)
    nothing = plan.null(stats.dtype)
    errors, sizes = (plan.allocate(stats.dtype, x.batch_count, 1, x.cols) for _ in range(2))
    steps.column_norms(plan, errors, nothing, residual)
    steps.column_norms(plan, sizes, nothing, x)
    norms = (
        steps.copy(plan, plan.allocate(stats.dtype, x.batch_count, 1, x.cols), errors)
        if keep_norms
        else nothing
    )
    function = kernel("checks/gecon#backward_error", x.dtype, 64, PTX=0, SUBGROUPS=0)
    buffers = (errors, sizes, stats, info, x)
    job = (buffers, x.batch_count, x.rows, x.cols)
    plan.launch(
        function, steps.ceil_div(errors.size, 64), (*buffers, plan.status()), job, work=64 * steps.MEMORY_COST
    )
    return [errors, residual, norms]
