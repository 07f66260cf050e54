"""The workgroup strategy for whole matrices that do not fit on chip; see kernels/fused/medium_tile.h."""

from typing import NamedTuple

from ...runtime.plan import STATUS, Plan, Spread
from ...runtime.source import kernel
from ...runtime.views import DType, View, is_double, round_up
from ...tuning.settings import Settings, settings_of
from ..checks import MACROS
from .small import Estimate

CLASSES = {64: 32, 96: 32, 128: 64, 192: 64, 256: 128, 384: 128, 512: 256}  # the most rows: work-items


class Group(NamedTuple):
    size: int
    threads: int
    width: int


def group_for(settings: Settings, dtype: DType, n: int, batch_count: int) -> Group | None:
    """None if the device has no room for the group."""
    size, width = min(size for size in CLASSES if size >= n), min(16, 128 // dtype.itemsize)
    threads = CLASSES[size]
    if settings.ptx and dtype.itemsize == 4 and size in (128, 256) and batch_count >= settings.crowd:
        threads //= 2  # narrow entries leave registers for four rows
    threads = min(threads, max(settings.threads, settings.tall_threads))
    tile = (size + width + 2) * (width + 2) * dtype.itemsize + 8 * size + 32 * threads + 1024
    return Group(size, threads, width) if threads >= 32 and tile <= settings.local_memory else None


def solve(
    plan: Plan,
    a: View,
    b: View,
    x: View,
    piv: View,
    info: View,
    stats: View,
    errors: View,
    estimate: Estimate = Estimate.REPORTED,
    pivot_base: int = 0,
) -> View:
    """Factor, solve and check in one launch. `x`, `piv`, `info`, `stats` and `errors` may be null.

    With `piv`, returns L U, contiguous; or if b is left unsolved, [L U | inverse(L) P B] with aligned rows.
    """
    plan.strategies["workgroup"] = None
    settings, n = settings_of(plan, a), a.rows
    group = group_for(settings, a.dtype, n, a.batch_count)
    assert group is not None
    w = plan.allocate(a.dtype, a.batch_count, n, n + b.cols, round_up(n + b.cols, group.width))
    if piv.size and b.size and not x.size:
        lu = w
    elif piv.size:
        lu = w if w.row_stride == n else plan.allocate_like(a)
    else:
        lu = plan.null(a.dtype)
    views = [a, b, x, w, lu, piv, info, stats, errors]
    widened = a.dtype.char == "f" and n > settings.small  # equal rows of a small matrix cancel exactly
    tensor = settings.tensor if is_double(a.dtype) or widened else 0
    macros = settings.primitives | {"SIZE": group.size, "WIDTH": group.width, "TENSOR": tensor}
    function = kernel("fused/medium_solve", a.dtype, group.threads, CHECK=stats.size > 0, **macros, **MACROS)
    plan.counts |= stats.size > 0 and estimate != Estimate.NONE
    job, work = (views, n, b.cols, lu.cols, estimate, pivot_base), n * n * (n + b.cols + 100) * 10
    spread = Spread(a.batch_count, settings.alike(a.batch_count), None, 1)
    plan.launch(function, a.batch_count, [*views, STATUS], job, work=work, spread=spread)
    return lu
