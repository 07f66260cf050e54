"""Iterative refinement: the host decides, column by column, and the device does the arithmetic."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..algorithms.blas.lacpy import clone, scale
from ..algorithms.blas.lange import column_norms, column_peaks
from ..algorithms.checks import ERROR_LIMIT, Stat, error_limit
from ..arrays.layouts import download, upload
from ..runtime.plan import Plan
from ..runtime.stream import Result, Stream
from ..runtime.views import INT, Array, View, real_type
from .factors import Factors

MOST_STEPS = 30
SKIP = -(2**31)  # as in kernels/util/copy.cl


@dataclass
class Solution:
    """The host arrays have an entry for each right-hand side; see kernels/checks/backward_error.cl."""

    x: Any  # a View; in a Dask graph, a host array
    errors: Array
    scores: Array
    refinements: Array

    @property
    def converged(self) -> Array:
        return np.asarray(self.scores < error_limit(self.x.dtype, self.x.shape[-2]))

    def passed(self, least: float) -> Array:
        return np.asarray(self.converged | ((self.scores < least) & (self.refinements == 0)))


def progress(errors: Array, new: Array, active: Array, n: int) -> tuple[Array, Array]:
    """The columns whose correction helped, and those to correct again: as long as their error halves,
    down to what a good solve of this order leaves."""
    better = active & (new < errors)
    return better, better & (new < errors / 2) & (new > error_limit(errors.dtype, n) / ERROR_LIMIT)


def shifts(norm: Array, residual_norms: Array) -> Array:
    """Powers of two that bring residuals to about sqrt(norm), which keeps the corrections in range too."""
    return np.asarray(np.frexp(norm)[1] // 2 - np.frexp(residual_norms)[1])


def measure(stream: Stream, factors: Factors, b: View, x: View, trans: int) -> Result:
    return stream.run(factors.steps.measure, (factors.matrix, factors.stats, factors.info, b, x), trans, True)


def refine(stream: Stream, factors: Factors, b: View, x: View | None, trans: int, least: float) -> Solution:
    """Correct in place the columns of x whose score is above `least`. Without an x, solve for it first.

    b and x are those of the matrix that was factored, and so scaled if it was.
    """
    norm = download(stream, factors.stats)[..., Stat.NORM, None]
    system = (b, factors.matrix, factors.stats, factors.info, factors.lu, factors.piv, factors.order)

    def correct(*views: View | None) -> Result:
        """Nothing reads its status, so the host waits only once in a step: for the measures."""
        return stream.run(_correct, (*system, *views), trans, factors.steps, wait=False)

    if x:
        measured = measure(stream, factors, b, x, trans)
    else:
        powers = _powers(stream, False, shifts(norm, download(stream, stream.compute(_norms, [b]))))
        measured = correct(None, None, b, powers)
    trial = x = x or measured["x"]
    errors, scores, norms = download(stream, measured["measures"])[:, :, None]
    active, better, counts = scores > least, np.zeros(errors.shape, bool), np.zeros(errors.shape, INT)
    for _ in range(MOST_STEPS):
        if not active.any():
            break
        measured = correct(x, trial, measured["residual"], _powers(stream, better, shifts(norm, norms)))
        trial = measured["x"]
        new_errors, new_scores, norms = download(stream, measured["measures"])[:, :, None]
        better, active = progress(scores, new_scores, active, x.rows)
        scores, errors = np.where(better, new_scores, scores), np.where(better, new_errors, errors)
        counts += better
    take_columns(stream, x, trial, better)
    if factors.is_mixed and x.dtype.kind == "c":
        scores = np.where(_is_lopsided(stream, x), np.inf, scores)
    return Solution(x, errors, scores, counts)


def _is_lopsided(stream: Stream, x: View) -> Array:
    """Whether a column's real or imaginary parts are all far smaller than the others, as in a complex-step
    derivative. Double precision gets those right, but single may lose them, and no residual shows it."""
    parts = download(stream, stream.compute(column_peaks, [x.as_reals()])).reshape(-1, 1, x.cols, 2)
    return np.asarray(parts.min(axis=-1) < parts.max(axis=-1) / 1024)


def take_columns(stream: Stream, x: View, source: View, wanted: Array) -> None:
    if wanted.any():
        stream.run(scale, (x, source, upload(stream, np.where(wanted, 0, SKIP), INT)))


def _powers(stream: Stream, taken: Array | bool, shift: Array) -> View:
    return upload(stream, np.concatenate([np.where(taken, 0 * shift, SKIP), shift, -shift], axis=1), INT)


def _norms(plan: Plan, b: View) -> View:
    norms = plan.allocate(real_type(b.dtype), b.batch_count, 1, b.cols)
    column_norms(plan, norms, plan.null(norms.dtype), b)
    return norms


def _correct(plan: Plan, *arguments: Any) -> dict[str, View]:
    """Take into x the columns of the last trial that were better, and make the next trial."""
    b, matrix, stats, info, lu, piv, order, x, last, residual, powers, trans, steps = arguments
    taken, down, up = (powers.row_range(i, i + 1) for i in range(3))
    scaled = scale(plan, plan.allocate(lu.dtype, *b.shape), residual, down)
    correction = steps.substitute(plan, lu, piv, scaled, trans, order, rough=lu.dtype != b.dtype)
    trial = clone(plan, scale(plan, x, last, taken)) if x else plan.allocate_like(b)
    scale(plan, trial, correction, up, add=bool(x))
    return {"x": trial, **steps.measure(plan, matrix, stats, info, b, trial, trans, componentwise=True)}
