"""The check for NaN, the norms and the condition estimate of a matrix that lies in panels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..algorithms.blas import lange
from ..algorithms.checks import Stat, allocate_stats, norms
from ..algorithms.gecon import SCHEDULE, Stage, advance
from ..runtime.plan import Plan
from ..runtime.stream import Stream
from ..runtime.views import INT, Array, DType, View
from .blocks import column_norms, fetch, send
from .graph import Graph, Key, Panel
from .places import not_finite
from .substitution import solve_unpivoted


class Matrix(NamedTuple):
    panels: list[Panel]  # each is available once it is known to be finite
    stats: Key  # a row of statistics, with NORM and LARGEST_IN_A filled in
    peaks: Key  # the largest modulus in each row
    is_lower: Key  # whether it is a lower triangle


def scanned(graph: Graph, a: Sequence[Panel]) -> Matrix:
    scans = [graph.on_device(_scan, key, start=start, dtype=graph.dtype) for key, start, _ in a]
    blocks, stats, peaks, lower = map(list, zip(*[graph.parts(key, 4) for key in scans], strict=True))
    panels = [panel._replace(key=key) for panel, key in zip(a, blocks, strict=True)]
    return Matrix(
        panels, graph.on_host(_largest, stats), graph.on_host(_largest, peaks), graph.on_host(all, lower)
    )


def _scan(stream: Stream, panel: Array, start: int, dtype: DType) -> tuple[Array, Array, Array, bool]:
    block = np.ascontiguousarray(panel, dtype)
    found = stream.run(_norms, [send(stream, block, dtype)])
    if found.status.not_finite:
        raise not_finite("a", panel, (0, start))
    stats, above = fetch(stream, found["stats"])[0], block[: start + block.shape[1]]
    stats[Stat.RCOND :] = 0
    is_lower = not (
        above[0, start == 0 :].any() or np.triu(above, 1 - start).any()
    )  # as a rule, row 0 settles it
    return block, stats, fetch(stream, found["peaks"])[0], is_lower


def _norms(plan: Plan, a: View) -> dict[str, View]:
    peaks = lange.column_peaks(plan, a.transposed())
    return {"stats": norms(plan, a, allocate_stats(plan, a)), "peaks": peaks}


def _largest(stats: list[Array]) -> Array:
    return np.asarray(np.max(stats, axis=0))


def condition(graph: Graph, lu: Sequence[Panel], order: Key, stats: Key) -> Key:
    """Returns the statistics with RCOND and LARGEST_IN_U filled in, unless `order` is None."""
    x = graph.on_host(_zeros, order, dtype=graph.dtype)
    for stage, count, trans in [*SCHEDULE, (Stage.FINISH, 0, 0)]:
        x, stats = graph.parts(graph.on_device(_advance, x, stats, stage=stage, count=count), 2)
        x = solve_unpivoted(graph, lu, x, trans) if count else x
    peaks = [graph.on_device(_largest_in_u, key, stats, start=start) for key, start, _ in lu]
    return graph.on_host(_largest, peaks)


def _zeros(order: Array, dtype: DType) -> Array:
    return np.zeros((len(order), 1), dtype)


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
