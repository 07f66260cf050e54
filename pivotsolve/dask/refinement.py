"""Refinement for a matrix that lies in panels, with the kernel and the rules of ../drivers/refinement.py.

A graph holds a fixed number of corrections.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..algorithms.blas.gemm import gemm
from ..algorithms.blas.lacpy import magnitudes, scale
from ..algorithms.checks import Stat, judge_residual
from ..arrays.layouts import download
from ..drivers.refinement import Solution, progress, shifts
from ..runtime.stream import Stream
from ..runtime.views import INT, Array
from .blocks import fetch, send
from .estimates import Matrix
from .graph import Graph, Key, Panel
from .substitution import substitute

CORRECTIONS = 3


class _Trial(NamedTuple):
    x: Array
    residual: Array
    errors: Array
    scores: Array
    shift: Array  # the powers of two that bring the residuals to about sqrt(norm)


class _Next(NamedTuple):
    """What the next correction needs."""

    active: Array  # the columns to correct
    residual: Array
    shift: Array


def refined(graph: Graph, a: Matrix, lu: Sequence[Panel], order: Key, b: Key, least: float) -> Key:
    """Returns a Solution. Columns are corrected if their score is above `least`."""

    def tried(x: Key, componentwise: bool) -> Key:
        residual, terms = b, [graph.on_host(np.zeros_like, x)] * componentwise
        for key, start, _ in a.panels:
            residual = graph.on_device(_subtract, key, x, residual, start=start)
            terms = [graph.on_device(_subtract, key, x, sums, start=start, moduli=True) for sums in terms]
        return graph.on_device(_measure, a.stats, a.peaks, x, residual, b, *terms)

    first = tried(substitute(graph, lu, order, b), componentwise=least < 1)
    solution, pending = graph.parts(graph.on_host(_begin, first, least=least), 2)
    for _ in range(CORRECTIONS):
        correction = substitute(graph, lu, order, graph.on_device(_scale_residual, pending))
        trial = tried(graph.on_device(_correct, solution, correction, pending), componentwise=True)
        solution, pending = graph.parts(graph.merge(_take_better, solution, pending, trial), 2)
    return solution


def _subtract(stream: Stream, panel: Array, x: Array, sums: Array, start: int, moduli: bool = False) -> Array:
    """sums - panel @ x, or with the moduli of both."""
    factors = [send(stream, block, x.dtype) for block in (panel, x[start : start + panel.shape[1]])]
    if moduli:
        factors = [stream.compute(magnitudes, [view]) for view in factors]
    stream.run(gemm, (result := send(stream, sums, x.dtype), *factors))
    return fetch(stream, result)


def _measure(
    stream: Stream,
    stats: Array,
    peaks: Array,
    x: Array,
    residual: Array,
    b: Array,
    terms: Array | None = None,
) -> _Trial:
    columns = [send(stream, block, x.dtype) for block in (residual, b, x)]
    of_a = [send(stream, row[None], stats.dtype) for row in (peaks, stats)]
    info, of_terms = (
        send(stream, np.zeros((1, 1)), INT),
        None if terms is None else send(stream, terms, x.dtype),
    )
    measures = stream.run(judge_residual, (*columns, *of_a, info, of_terms))["measures"]
    errors, scores, norms = download(stream, measures)[:, 0]
    return _Trial(x, residual, errors, scores, shifts(stats[Stat.NORM], norms))


def _begin(first: _Trial, least: float) -> tuple[Solution, _Next | None]:
    solution = Solution(first.x, first.errors, first.scores, np.zeros(first.errors.shape, INT))
    return solution, _next(first, first.scores > least)


def _take_better(
    old: Solution | None, pending: _Next, trial: _Trial | None
) -> tuple[Solution | None, _Next | None]:
    if old is None or trial is None:
        return old, None
    better, active = progress(old.scores, trial.scores, pending.active, len(old.x))
    pairs = (trial.x, old.x), (trial.errors, old.errors), (trial.scores, old.scores)
    x, errors, scores = (np.where(better, *pair) for pair in pairs)
    return Solution(x, errors, scores, old.refinements + better), _next(trial, active)


def _next(trial: _Trial, active: Array) -> _Next | None:
    return _Next(active, trial.residual, trial.shift) if active.any() else None


def _scale_residual(stream: Stream, pending: _Next) -> Array:
    return _add_scaled(stream, np.zeros_like(pending.residual), pending.residual, pending.shift)


def _correct(stream: Stream, solution: Solution, correction: Array, pending: _Next) -> Array:
    return _add_scaled(stream, solution.x, correction, -pending.shift)


def _add_scaled(stream: Stream, x: Array, term: Array, shift: Array) -> Array:
    inputs = send(stream, x, x.dtype), send(stream, term, x.dtype), send(stream, shift[None], INT)
    return fetch(stream, stream.compute(scale, inputs, True))
