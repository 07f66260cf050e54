"""Backward errors and refinement for a matrix that lies in panels, by the rules of ../drivers/refinement.py.

A graph cannot loop, so it holds a fixed number of corrections. Those that are not needed pass None along.
Only the norms are judged, not each row, and nothing is equilibrated.
"""

from collections.abc import Sequence
from typing import NamedTuple

import distributed
import numpy as np
from scipy.linalg import LinAlgWarning

from ..algorithms.blas.gemm import gemm
from ..algorithms.blas.lacpy import scale
from ..algorithms.checks import Stat, error_limit
from ..api import diagnostics
from ..drivers.refinement import progress, shifts
from ..runtime.stream import Stream
from ..runtime.views import INT, Array
from .blocks import column_norms, fetch, send
from .graph import Graph, Key, Panel
from .substitution import substitute

CORRECTIONS = 3


class _Solution(NamedTuple):
    x: Array
    errors: Array
    active: Array  # the columns to correct next
    residual: Array | None  # None when no column is active
    shift: Array  # the powers of two that bring the residuals to about sqrt(norm)


def refined(graph: Graph, a: Sequence[Panel], lu: Sequence[Panel], order: Key, b: Key, stats: Key) -> Key:
    """Returns a solution for `judged`."""

    def measured(trial: Key, *previous: Key) -> Key:
        residual = b
        for key, start, _ in a:
            residual = graph.on_device(_subtract, key, trial, residual, start=start)
        return graph.on_device(_measure, trial, residual, stats, *previous)

    solution = measured(substitute(graph, lu, order, b))
    for _ in range(CORRECTIONS):
        correction = substitute(graph, lu, order, graph.on_device(_scale_residual, solution))
        solution = measured(graph.on_device(_correct, solution, correction), solution)
    return solution


def judged(graph: Graph, solutions: Sequence[Key], stats: Key, n: int) -> list[Key]:
    """Returns each solution's x, once any warning about them all has been given."""
    judgement = graph.on_host(_judge, [graph.on_host(_worst, key) for key in solutions], stats, n=n)
    return [graph.on_host(_release, key, judgement) for key in solutions]


def _subtract(stream: Stream, panel: Array, x: Array | None, residual: Array, start: int) -> Array | None:
    if x is None:
        return None
    inputs = [send(stream, block, x.dtype) for block in (residual, panel, x[start : start + panel.shape[1]])]
    stream.run(gemm, inputs)
    return fetch(stream, inputs[0])


def _measure(
    stream: Stream, trial: Array | None, residual: Array, stats: Array, old: _Solution | None = None
) -> _Solution | None:
    """Takes the columns of `trial` that are better than the old ones."""
    if trial is None:
        return old
    norm = stats[Stat.NORM]
    misfit, size = column_norms(stream, residual)[0], column_norms(stream, trial)[0]
    bound = misfit + (size > 0) * (len(trial) * np.finfo(misfit.dtype).smallest_subnormal)  # it may underflow
    with np.errstate(all="ignore"):  # through square roots, so that nothing overflows
        errors = np.where(bound == 0, 0, np.sqrt(bound) / np.sqrt(norm) / np.sqrt(size)) ** 2
    errors[~np.isfinite(size)] = np.nan
    if old is None:
        active = errors >= error_limit(trial.dtype, len(trial))
    else:
        better, active = progress(old.errors, errors, old.active, len(trial))
        trial, errors = np.where(better, trial, old.x), np.where(better, errors, old.errors)
    return _Solution(trial, errors, active, residual if active.any() else None, shifts(norm, misfit))


def _scale_residual(stream: Stream, solution: _Solution) -> Array | None:
    if solution.residual is None:
        return None
    return _add_scaled(stream, np.zeros_like(solution.x), solution.residual, solution.shift)


def _correct(stream: Stream, solution: _Solution, correction: Array | None) -> Array | None:
    return None if correction is None else _add_scaled(stream, solution.x, correction, -solution.shift)


def _add_scaled(stream: Stream, x: Array, term: Array, shift: Array) -> Array:
    inputs = send(stream, x, x.dtype), send(stream, term, x.dtype), send(stream, shift[None], INT)
    return fetch(stream, stream.compute(scale, inputs, True))


def _worst(solution: _Solution) -> float:
    return float(solution.errors.max())


def _judge(errors: list[float], stats: Array, n: int) -> None:
    if message := diagnostics.doubts(stats, np.array(np.max(errors)), (), n):
        distributed.warn(message, LinAlgWarning)


def _release(solution: _Solution, judgement: None) -> Array:
    return solution.x
