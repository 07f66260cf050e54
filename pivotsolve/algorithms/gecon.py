"""The condition estimate: see kernels/checks/accuracy.h."""

from enum import IntEnum

from ..runtime.plan import MEMORY_COST, STATUS, Plan
from ..runtime.source import kernel
from ..runtime.views import View
from ..tuning.settings import settings_of
from .blas.lacpy import allocate_padded, copy, windows
from .blas.lange import column_norms, column_peaks, widened
from .checks import ESTIMATE_STEPS, MACROS, Stat, record_largest
from .getrs import solve_unpivoted


class Stage(IntEnum):
    """As in kernels/checks/gecon.cl."""

    START = 0
    FIRST_SIGNS = 1
    SIGNS = 2
    UNIT_VECTOR = 3
    MIDDLE = 4
    FINISH = 5
    EXACT = 6


# Each stage leaves probes to solve for: how many, and with which `trans`. FINISH follows the last.
SCHEDULE = [(Stage.START, 2, 0)]
for _signs in [Stage.FIRST_SIGNS] + [Stage.SIGNS] * (ESTIMATE_STEPS - 1):
    SCHEDULE += [(_signs, 1, 2), (Stage.UNIT_VECTOR, 1, 0)]


def assess(plan: Plan, lu: View, info: View, stats: View) -> None:
    """The statistics that come from the factors."""
    largest_in_u(plan, lu, stats)
    gecon(plan, lu, info, stats)


def largest_in_u(plan: Plan, lu: View, stats: View) -> None:
    record_largest(plan, column_peaks(plan, lu, upper=True), stats, Stat.LARGEST_IN_U)


def gecon(plan: Plan, lu: View, info: View, stats: View, inverse: View | None = None) -> None:
    """Fill in RCOND, given NORM. Row swaps do not change the inverse's 1-norm, so they are left out."""
    n, stage = lu.rows, Stage.EXACT
    probes = plan.allocate(lu.dtype, lu.batch_count, 2, n).transposed()
    if inverse is None and lu.batch_count == 1 and 32 < n <= settings_of(plan, lu).exact_rows:
        advance(plan, line := plan.allocate(lu.dtype, 1, 2 * n - 1, 1), stats, info, Stage.MIDDLE)
        inverse = copy(plan, allocate_padded(plan, lu.dtype, 1, n, n), windows(line, 1))
        solve_unpivoted(plan, lu, inverse, 0)  # on idle compute units, it beats five solves in turn
        probes, stage = probes.row_range(0, 0), Stage.FINISH
    if inverse is None:
        for stage, count, trans in SCHEDULE:
            advance(plan, probes, stats, info, stage, lu)
            solve_unpivoted(plan, lu, probes.col_range(0, count), trans, rough=True)
        stage = Stage.FINISH
    else:  # nothing to estimate
        sums = plan.allocate(stats.dtype, lu.batch_count, 1, n)
        column_norms(plan, sums, plan.null(stats.dtype), inverse)
        record_largest(plan, sums, stats, Stat.RCOND)
    advance(plan, probes, stats, info, stage)


def advance(plan: Plan, probes: View, stats: View, info: View, stage: Stage, lu: View | None = None) -> None:
    settings, (batch_count, n, _) = settings_of(plan, probes), probes.shape
    views = (probes, stats, info, lu or plan.null(probes.dtype))
    threads = settings.threads if batch_count < plan.device.compute_units else min(settings.threads, 64)
    threads = widened(settings, threads, batch_count, n)
    function = kernel("checks/gecon", probes.dtype, threads, **settings.primitives, **MACROS)
    plan.counts = True
    plan.launch(function, batch_count, (*views, STATUS), views, n, stage, work=n * MEMORY_COST)
