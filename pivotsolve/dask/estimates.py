"""The check for NaN, the norms and the condition estimate of a matrix that lies in panels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..algorithms.checks import Stat
from ..algorithms.gecon import SCHEDULE, Stage, advance
from ..runtime.stream import Stream
from ..runtime.views import INT, Array, DType
from .blocks import column_norms, fetch, send
from .graph import Graph, Key, Panel
from .places import not_finite
from .substitution import solve_unpivoted


class Norms(NamedTuple):
    panels: list[Panel]  # the same matrix, available once it is known to be finite
    stats: Key  # a row of statistics, with NORM and LARGEST_IN_A filled in


def norms(graph: Graph, a: Sequence[Panel]) -> Norms:
    checked = [graph.on_device(_norms_of_panel, key, start=start, dtype=graph.dtype) for key, start, _ in a]
    panels = [p._replace(key=graph.on_host(_part, key, index=0)) for p, key in zip(a, checked, strict=True)]
    return Norms(panels, graph.on_host(_largest, [graph.on_host(_part, key, index=1) for key in checked]))


def _norms_of_panel(stream: Stream, panel: Array, start: int, dtype: DType) -> tuple[Array, Array]:
    block = np.ascontiguousarray(panel, dtype)
    sums, peaks = column_norms(stream, block)
    if not np.isfinite(sums).all() and not np.isfinite(panel).all():  # a sum may merely have overflowed
        raise not_finite("a", panel, (0, start))
    stats = np.zeros(len(Stat), sums.dtype)
    stats[Stat.NORM], stats[Stat.LARGEST_IN_A] = sums.max(), peaks.max()
    return block, stats


def _part(parts: tuple[Array, ...], index: int) -> Array:
    return parts[index]


def _largest(stats: list[Array]) -> Array:
    return np.asarray(np.max(stats, axis=0))


def condition(graph: Graph, lu: Sequence[Panel], stats: Key) -> Key:
    """Returns the statistics with RCOND and LARGEST_IN_U filled in."""
    x = graph.on_host(np.zeros, shape=(lu[-1].stop, 1), dtype=graph.dtype)
    for stage, count, trans in [*SCHEDULE, (Stage.FINISH, 0, 0)]:
        advanced = graph.on_device(_advance, x, stats, stage=stage, count=count)
        x, stats = (graph.on_host(_part, advanced, index=index) for index in range(2))
        x = solve_unpivoted(graph, lu, x, trans) if count else x
    peaks = [graph.on_device(_largest_in_u, key, stats, start=start) for key, start, _ in lu]
    return graph.on_host(_largest, peaks)


def _advance(stream: Stream, x: Array, stats: Array, stage: Stage, count: int) -> tuple[Array, Array]:
    """Returns the next probes, and the statistics with the estimate so far."""
    probes, row = (
        send(stream, np.broadcast_to(x, (len(x), 2)), x.dtype),
        send(stream, stats[None], stats.dtype),
    )
    stream.run(advance, (probes, row, send(stream, np.zeros((1, 1)), INT)), stage)
    return fetch(stream, probes)[:, :count], fetch(stream, row)[0]


def _largest_in_u(stream: Stream, panel: Array, stats: Array, start: int) -> Array:
    parts, stats = (panel[:start], np.triu(panel[start : start + panel.shape[1]])), stats.copy()
    stats[Stat.LARGEST_IN_U] = np.max([column_norms(stream, part)[1] for part in parts if part.size])
    return stats
