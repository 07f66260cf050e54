"""Iterative refinement: the host decides, column by column, and the device does the arithmetic."""

from typing import NamedTuple

import numpy as np

from ..algorithms import gecon, steps
from ..algorithms.gecon import Stat
from ..algorithms.getrs import substitute
from ..arrays.layouts import download, upload
from ..runtime.opencl.programs import DType
from ..runtime.plan import Plan
from ..runtime.stream import Stream
from ..runtime.transfer import Array
from ..runtime.views import View

MOST_STEPS = 30
SKIP = -(2**31)  # as in kernels/util/copy.cl


def error_limit(dtype: DType, n: int) -> float:
    """A tenth under the acceptance rule's 30, since the residual is itself rounded."""
    return 27 * float(np.finfo(dtype).eps) * max(1, n / 4096)


class System(NamedTuple):
    """a x = b, with factors of a, or for `trans` of its transpose, perhaps in single precision."""

    a: View
    b: View
    stats: View
    info: View
    lu: View
    order: View


class Refined(NamedTuple):
    errors: Array  # members x 1 x columns
    steps: Array  # the same shape: the corrections that were kept


def refine(stream: Stream, system: System, x: View, trans: int = 0) -> Refined:
    """Correct x in place. A column is refined if its backward error is too large, and then for as long
    as that keeps halving. A correction that does not help is dropped."""
    a, b, stats, info = system[:4]
    eps = np.finfo(x.dtype).eps
    measured, residual, norms = stream.run(gecon.measure, (a, b, x, stats, info), None, True).views
    errors = download(stream, measured)
    counts = np.zeros(errors.shape, np.int32)
    # Residuals are scaled to about sqrt(norm), so that they and the corrections stay in range.
    middle = np.frexp(download(stream, stats)[..., Stat.NORM, None])[1] // 2
    active = errors >= error_limit(x.dtype, x.rows)
    for _ in range(MOST_STEPS):
        if not active.any():
            break
        shift = middle - np.frexp(download(stream, norms))[1]
        down, up = upload(stream, shift, steps.INT), upload(stream, -shift, steps.INT)
        trial, measured, residual, norms = stream.run(_correct, (*system, x, residual, down, up), trans).views
        new = download(stream, measured)
        better = active & (new < errors)
        stream.run(_keep, (x, trial, upload(stream, np.where(better, 0, SKIP), steps.INT)))
        active = better & (new < errors / 2) & (new > eps)
        errors = np.where(better, new, errors)
        counts += better
    return Refined(errors, counts)


def _correct(
    plan: Plan,
    a: View,
    b: View,
    stats: View,
    info: View,
    lu: View,
    order: View,
    x: View,
    residual: View,
    down: View,
    up: View,
    trans: int,
) -> list[View]:
    shape = (x.batch_count, x.rows, x.cols)
    (correction,) = substitute(
        plan, lu, order, steps.scale(plan, plan.allocate(lu.dtype, *shape), residual, down), trans
    )
    trial = steps.scale(plan, steps.copy(plan, plan.allocate(x.dtype, *shape), x), correction, up, add=True)
    return [trial, *gecon.measure(plan, a, b, trial, stats, info, keep_norms=True)]


def _keep(plan: Plan, x: View, trial: View, mask: View) -> list[View]:
    return [steps.scale(plan, x, trial, mask)]


def start_from_zero(plan: Plan, a: View, b: View) -> list[View]:
    """Returns x = 0 and the norms of a. Reports NaN and inf in a and b."""
    x = plan.allocate_like(b)
    steps.fill(plan, x._replace(cols=x.cols * x.dtype.itemsize // 4), 0)
    stats = gecon.allocate_stats(plan, a.dtype, a.batch_count)
    gecon.norms(plan, a, stats)
    gecon.check_finite(plan, b)
    return [x, stats]
