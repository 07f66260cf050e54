"""The checked solve of a matrix that lies in panels, by the rules of ../drivers/repair.py.

    factor, solve and refine
    -> if a pivot is zero or a column fails, do it again equilibrated, and take the columns that are better

The graph always holds the second attempt. As a rule its tasks only pass None along.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import distributed
import numpy as np
from scipy.linalg import LinAlgWarning

from ..algorithms import geequ
from ..algorithms.checks import is_regular
from ..api import diagnostics
from ..drivers.refinement import Solution
from ..drivers.repair import in_given_units, is_better
from ..runtime.plan import Plan
from ..runtime.stream import Stream
from ..runtime.views import INT, Array, DType, View
from . import estimates, factoring
from .blocks import fetch, send
from .graph import Graph, Key, Panel
from .refinement import refined
from .substitution import order_of

FAILING = 1  # the score from which a first solution is refined


class _Attempt(NamedTuple):
    matrix: estimates.Matrix
    info: Key
    stats: Key  # this and the solutions are None if a pivot is zero
    solutions: list[Key]


def solve(graph: Graph, a: Sequence[Panel], columns: Sequence[Key], strategy: str) -> list[Key]:
    """Returns x for each block of b's columns, once any error or warning about them all has been given."""
    first = _attempt(graph, a, columns, strategy, FAILING)
    rows = graph.merge(
        _row_powers, first.matrix.peaks, [graph.on_host(_passed, key) for key in first.solutions]
    )
    scaled_a = [
        graph.parts(graph.on_device(_scale_panel, panel.key, rows), 2) for panel in first.matrix.panels
    ]
    scaled_b = [graph.parts(graph.on_device(_scale_b, b, rows, dtype=graph.dtype), 2) for b in columns]
    panels = [panel._replace(key=key) for panel, (key, _) in zip(a, scaled_a, strict=True)]
    second = _attempt(graph, panels, [key for key, _ in scaled_b], strategy, 0)

    cols = graph.on_host(np.hstack, [powers for _, powers in scaled_a])
    solutions = [
        graph.merge(_better, given, graph.on_device(_unscale, again, cols, powers))
        for given, again, (_, powers) in zip(first.solutions, second.solutions, scaled_b, strict=True)
    ]
    errors = [graph.on_host(_worst, key) for key in solutions]
    judgement = graph.merge(_judge, first.info, first.stats, second.stats, cols, errors, n=a[-1].stop)
    return [graph.merge(_release, key, judgement) for key in solutions]


def _attempt(
    graph: Graph, a: Sequence[Panel], columns: Sequence[Key], strategy: str, least: float
) -> _Attempt:
    matrix = estimates.scanned(graph, a)
    lu, piv, info = factoring.factor(graph, matrix.panels, a[-1].stop, strategy, is_lower=matrix.is_lower)
    order = graph.on_host(_order_if_regular, piv, info)
    solutions = [refined(graph, matrix, lu, order, b, least) for b in columns]
    return _Attempt(matrix, info, estimates.condition(graph, lu, order, matrix.stats), solutions)


def _order_if_regular(piv: Array, info: int) -> Array | None:
    return None if info else order_of(piv)


def _passed(solution: Solution) -> bool:
    return bool(solution.passed(FAILING).all())


def _row_powers(peaks: Array, passed: list[bool | None]) -> Array | None:
    return None if all(passed) else np.frexp(peaks)[1][None] - 1


def _scale_panel(stream: Stream, panel: Array, row_powers: Array) -> tuple[Array, ...]:
    scaled = stream.run(_scale_columns, (send(stream, panel, panel.dtype), send(stream, row_powers, INT)))
    return tuple(fetch(stream, view) for view in scaled.arrays.values())


def _scale_columns(plan: Plan, a: View, row_powers: View) -> dict[str, View]:
    powers = geequ.column_powers(plan, a, row_powers)
    return {"panel": geequ.scaled(plan, a, row_powers, powers), "powers": powers}


def _scale_b(stream: Stream, b: Array, row_powers: Array, dtype: DType) -> tuple[Array, ...]:
    scaled = stream.run(geequ.scale_right_sides, (send(stream, b, dtype), send(stream, row_powers, INT)))
    return tuple(fetch(stream, view) for view in scaled.arrays.values())


def _unscale(stream: Stream, solution: Solution, col_powers: Array, b_powers: Array) -> Solution:
    """x may not fit in its type. The share of it that is lost adds at most itself to a backward error."""
    y, powers = solution.x, [send(stream, each, INT) for each in (col_powers, b_powers)]
    x = stream.compute(geequ.unscale_solution, (send(stream, y, y.dtype), *powers))
    with np.errstate(all="ignore"):
        lost = abs(fetch(stream, stream.compute(geequ.scale_solution, (x, *powers))) - y).sum(axis=0)
        lost = np.where(lost == 0, 0, lost / abs(y).sum(axis=0))
    errors = np.where(np.isfinite(lost), solution.errors + lost, np.nan)
    return Solution(fetch(stream, x), errors, solution.scores + lost, solution.refinements)


def _better(given: Solution | None, again: Solution | None) -> Solution | None:
    if given is None or again is None:
        return given or again
    better = ~given.passed(FAILING) & is_better(again, given, equilibrated=True)
    return replace(
        given, x=np.where(better, again.x, given.x), errors=np.where(better, again.errors, given.errors)
    )


def _worst(solution: Solution) -> float:
    return float(solution.errors.max())


def _judge(
    info: int, stats: Array, scaled_stats: Array | None, cols: Array, errors: list[float], n: int
) -> None:
    if info:
        if scaled_stats is None or not is_regular(scaled_stats, n):
            raise diagnostics.singular(np.array(info), ())
        stats = in_given_units(scaled_stats, cols.ravel())
    if message := diagnostics.doubts(stats, np.array(np.max(errors)), (), n):
        distributed.warn(message, LinAlgWarning)


def _release(solution: Solution, judgement: None) -> Array:
    x: Array = solution.x
    return x
