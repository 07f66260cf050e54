"""Norms."""

from ...runtime.plan import MEMORY_COST, NULL, STATUS, Plan
from ...runtime.source import kernel
from ...runtime.views import View, ceil_div, power_of_two, real_type
from ...tuning.settings import Settings, settings_of


def column_norms(
    plan: Plan, sums: View, peaks: View, a: View, upper: bool = False, check_finite: bool = False
) -> None:
    """The sum and the largest of each column's moduli; either may be null. May report NaN and inf."""
    threads, slices, groups, work = by_columns(plan, a)
    buffers = (sums, peaks, a, STATUS if check_finite else NULL)
    job = (sums, peaks, a, a.shape, slices, upper, check_finite)
    plan.launch(kernel("checks/column_norms", a.dtype, threads), groups, buffers, job, work=work)


def by_columns(plan: Plan, a: View) -> tuple[int, int, int, int]:
    """For a kernel that reduces each column: threads in a group, slices, groups, and a group's work."""
    settings = settings_of(plan, a)
    lines = a.batch_count * a.cols
    threads = widened(settings, 64 if settings.cpu else settings.threads, lines, a.rows)
    slices = 1 if settings.cpu else slices_for(plan, lines, a.rows, threads // (1 if lines < 8 else 8))
    if not settings.cpu and not a.rows_are_dense:  # neighbours must read along a column
        slices = max(slices, min(power_of_two(a.rows // 4), 64 // a.dtype.itemsize, threads))
    return threads, slices, ceil_div(lines, threads // slices), MEMORY_COST * a.rows * threads // slices


def widened(settings: Settings, threads: int, lines: int, length: int) -> int:
    """A larger group for a few long lines, each of which one group has to take."""
    return threads * (4 if lines < 8 and length > 64 * threads and settings.ptx else 1)


def slices_for(plan: Plan, lines: int, length: int, most: int) -> int:
    """Work-items to share each of `lines` sums: enough to fill the device, with some terms for each."""
    wanted = ceil_div(2048 * plan.device.compute_units, max(lines, 1))
    return min(power_of_two(wanted), power_of_two(length // 8), most)


def column_peaks(plan: Plan, a: View, upper: bool = False) -> View:
    """A new row with the largest modulus in each column."""
    peaks = plan.allocate(real_type(a.dtype), a.batch_count, 1, a.cols)
    column_norms(plan, plan.null(peaks.dtype), peaks, a, upper=upper)
    return peaks
