"""The scan for NaN, the norms and the condition estimate of a matrix that lies in panels.

The estimate is that of kernels/checks/accuracy.h. Its solves run on the devices; the host picks the probes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..algorithms.gecon import ESTIMATE_STEPS, Stat
from ..runtime.opencl.programs import DType
from ..runtime.stream import Stream
from ..runtime.transfer import Array
from .blocks import column_norms
from .graph import Graph, Key, Panel
from .places import not_finite
from .substitution import solve_unpivoted


class Norms(NamedTuple):
    panels: list[Panel]  # the same matrix, available once it is known to be finite
    stats: Key  # a row of statistics, with NORM and LARGEST_IN_A filled in


def norms(graph: Graph, a: Sequence[Panel]) -> Norms:
    scanned = [graph.on_device(_norms_of_panel, key, start=start, dtype=graph.dtype) for key, start, _ in a]
    panels = [p._replace(key=graph.on_host(_block, key)) for p, key in zip(a, scanned, strict=True)]
    return Norms(panels, graph.on_host(_largest, [graph.on_host(_stats, key) for key in scanned]))


def _norms_of_panel(stream: Stream, panel: Array, start: int, dtype: DType) -> tuple[Array, Array]:
    block = np.ascontiguousarray(panel, dtype)
    sums, peaks = column_norms(stream, block)
    if not np.isfinite(sums).all() and not np.isfinite(panel).all():  # a sum may merely have overflowed
        raise not_finite("a", panel, (0, start))
    stats = np.zeros(len(Stat), sums.dtype)
    stats[Stat.NORM], stats[Stat.LARGEST_IN_A] = sums.max(), peaks.max()
    return block, stats


def _block(scanned: tuple[Array, Array]) -> Array:
    return scanned[0]


def _stats(scanned: tuple[Array, Array]) -> Array:
    return scanned[1]


def _largest(stats: list[Array]) -> Array:
    return np.asarray(np.max(stats, axis=0))


def condition(graph: Graph, lu: Sequence[Panel], stats: Key) -> Key:
    """Returns the figures with RCOND and LARGEST_IN_U filled in."""
    probes = graph.on_host(_first_probes, stats, n=lu[-1].stop, dtype=graph.dtype)
    solutions = [solve_unpivoted(graph, lu, probes, trans=0)]
    for _ in range(ESTIMATE_STEPS):
        gradient = solve_unpivoted(graph, lu, graph.on_host(_signs, solutions[-1], stats), trans=2)
        solutions.append(solve_unpivoted(graph, lu, graph.on_host(_unit_vector, gradient, stats), trans=0))
    peaks = [graph.on_device(_largest_in_u, key, start=start) for key, start, _ in lu]
    return graph.on_host(_condition, solutions, peaks, stats)


def _probe_size(stats: Array) -> float:
    """About sqrt(norm), so that neither the probes nor the solutions leave the type's range."""
    return float(np.sqrt(stats[Stat.NORM])) if 0 < stats[Stat.NORM] < np.inf else 1.0


def _first_probes(stats: Array, n: int, dtype: DType) -> Array:
    alternating = np.linspace(1, 2, n) * (-1) ** np.arange(n)
    probes = np.stack([np.ones(n), alternating], axis=1)
    return np.asarray(probes / abs(probes).sum(axis=0) * _probe_size(stats), dtype)


def _signs(solution: Array, stats: Array) -> Array:
    with np.errstate(all="ignore"):
        return np.where(solution[:, :1] == 0, 1, np.sign(solution[:, :1])) * _probe_size(stats)


def _unit_vector(gradient: Array, stats: Array) -> Array:
    probe = np.zeros_like(gradient)
    with np.errstate(all="ignore"):
        probe[abs(gradient).argmax()] = _probe_size(stats)
    return probe


def _largest_in_u(stream: Stream, panel: Array, start: int) -> float:
    diagonal = np.triu(panel[start : start + panel.shape[1]])
    return float(np.max([column_norms(stream, part)[1] for part in (panel[:start], diagonal) if part.size]))


def _condition(solutions: list[Array], peaks: list[float], stats: Array) -> Array:
    stats = stats.copy()
    with np.errstate(all="ignore"):
        estimate = abs(np.hstack(solutions)).sum(axis=0).max()
        rcond = 1 / (stats[Stat.NORM] / _probe_size(stats) * estimate)
    stats[Stat.RCOND], stats[Stat.LARGEST_IN_U] = rcond if np.isfinite(rcond) else 0, np.max(peaks)
    return stats
