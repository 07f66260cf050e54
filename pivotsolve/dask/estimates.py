"""The scan for NaN, the norms and the condition estimate of a matrix that lies in panels.

The estimate is that of kernels/checks/accuracy.h. Its solves run on the devices; the host picks the probes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..algorithms.gecon import ESTIMATE_STEPS, Figure
from ..runtime.opencl.programs import DType
from ..runtime.stream import Stream
from ..runtime.transfer import Array
from .blocks import column_norms
from .graph import Graph, Key, Panel
from .places import not_finite
from .substitution import solve_unpivoted


class Survey(NamedTuple):
    panels: list[Panel]  # the same matrix, available once it is known to be finite
    figures: Key  # a row of figures, with NORM and LARGEST_IN_A filled in


def survey(graph: Graph, a: Sequence[Panel]) -> Survey:
    scanned = [graph.on_device(_survey, key, start=start, dtype=graph.dtype) for key, start, _ in a]
    panels = [p._replace(key=graph.on_host(_block, key)) for p, key in zip(a, scanned, strict=True)]
    return Survey(panels, graph.on_host(_largest, [graph.on_host(_figures, key) for key in scanned]))


def _survey(stream: Stream, panel: Array, start: int, dtype: DType) -> tuple[Array, Array]:
    block = np.ascontiguousarray(panel, dtype)
    sums, peaks = column_norms(stream, block)
    if not np.isfinite(sums).all() and not np.isfinite(panel).all():  # a sum may merely have overflowed
        raise not_finite("a", panel, (0, start))
    figures = np.zeros(len(Figure), sums.dtype)
    figures[Figure.NORM], figures[Figure.LARGEST_IN_A] = sums.max(), peaks.max()
    return block, figures


def _block(scanned: tuple[Array, Array]) -> Array:
    return scanned[0]


def _figures(scanned: tuple[Array, Array]) -> Array:
    return scanned[1]


def _largest(figures: list[Array]) -> Array:
    return np.asarray(np.max(figures, axis=0))


def condition(graph: Graph, lu: Sequence[Panel], figures: Key) -> Key:
    """Returns the figures with RCOND and LARGEST_IN_U filled in."""
    probes = graph.on_host(_first_probes, figures, n=lu[-1].stop, dtype=graph.dtype)
    solutions = [solve_unpivoted(graph, lu, probes, trans=0)]
    for _ in range(ESTIMATE_STEPS):
        gradient = solve_unpivoted(graph, lu, graph.on_host(_signs, solutions[-1], figures), trans=2)
        solutions.append(solve_unpivoted(graph, lu, graph.on_host(_unit_vector, gradient, figures), trans=0))
    peaks = [graph.on_device(_largest_in_u, key, start=start) for key, start, _ in lu]
    return graph.on_host(_condition, solutions, peaks, figures)


def _probe_size(figures: Array) -> float:
    """About sqrt(norm), so that neither the probes nor the solutions leave the type's range."""
    return float(np.sqrt(figures[Figure.NORM])) if 0 < figures[Figure.NORM] < np.inf else 1.0


def _first_probes(figures: Array, n: int, dtype: DType) -> Array:
    alternating = np.linspace(1, 2, n) * (-1) ** np.arange(n)
    probes = np.stack([np.ones(n), alternating], axis=1)
    return np.asarray(probes / abs(probes).sum(axis=0) * _probe_size(figures), dtype)


def _signs(solution: Array, figures: Array) -> Array:
    with np.errstate(all="ignore"):
        return np.where(solution[:, :1] == 0, 1, np.sign(solution[:, :1])) * _probe_size(figures)


def _unit_vector(gradient: Array, figures: Array) -> Array:
    probe = np.zeros_like(gradient)
    with np.errstate(all="ignore"):
        probe[abs(gradient).argmax()] = _probe_size(figures)
    return probe


def _largest_in_u(stream: Stream, panel: Array, start: int) -> float:
    diagonal = np.triu(panel[start : start + panel.shape[1]])
    return float(np.max([column_norms(stream, part)[1] for part in (panel[:start], diagonal) if part.size]))


def _condition(solutions: list[Array], peaks: list[float], figures: Array) -> Array:
    figures = figures.copy()
    with np.errstate(all="ignore"):
        estimate = abs(np.hstack(solutions)).sum(axis=0).max()
        rcond = 1 / (figures[Figure.NORM] / _probe_size(figures) * estimate)
    figures[Figure.RCOND], figures[Figure.LARGEST_IN_U] = rcond if np.isfinite(rcond) else 0, np.max(peaks)
    return figures
