"""Right-looking elimination over column panels, each of which holds whole columns.

    panel 0   factor ----+-----------------+
    panel 1            update -- factor ---|--------+
    panel 2                              update -- update -- factor

A panel waits only for its own updates, so it is factored while the panels after it are still being
updated. Later swaps reach L once, at the end.

With i of p panels left, each w columns wide, factoring one moves i w² entries to the device and back, and
each of its i - 1 updates sends two such panels and fetches one. That adds up to n² (p + 1) entries. The
substitution moves about n² more, and the checks 7.5 n². Each worker receives up to n² / 2 entries of L.
"""

from collections.abc import Sequence
from typing import NamedTuple

import distributed
import numpy as np
from scipy.linalg import LinAlgWarning

from ..algorithms import getrf
from ..algorithms.blas.trsm import laswp_trsm
from ..api import diagnostics
from ..drivers import factoring
from ..runtime.plan import Plan
from ..runtime.stream import Stream
from ..runtime.views import INT, Array, DType, View
from .blocks import fetch, send
from .graph import Graph, Key, Panel


class _Columns(NamedTuple):
    """A panel on its way. Each task passes the finished blocks on without copying them."""

    upper: tuple[Array, ...]  # finished blocks of U
    rest: Array  # the rows under them
    piv: Array | None = None  # once `rest` is factored: its swaps, counted from its first row


class Factors(NamedTuple):
    lu: list[Panel]
    piv: Key
    info: Key  # as LAPACK's


def factor(
    graph: Graph,
    a: Sequence[Panel],
    rows: int,
    strategy: str,
    warn: bool = False,
    is_lower: Key | None = None,
) -> Factors:
    """With `warn`, a zero pivot gives a warning. A matrix that `is_lower` triangular has no rows swapped."""
    columns, hints = [graph.on_host(_begin, panel.key) for panel in a], [is_lower] if is_lower else []
    swaps = []
    for k in range(sum(panel.start < rows for panel in a)):
        columns[k] = graph.on_device(_factor_panel, columns[k], *hints, strategy=strategy, dtype=graph.dtype)
        lower = graph.on_host(_lower, columns[k])  # all that other workers need of it
        swaps.append(graph.on_host(_pivots, lower, start=a[k].start))
        columns[k + 1 :] = [graph.on_device(_update_panel, lower, later) for later in columns[k + 1 :]]
    piv, info = graph.parts(graph.on_host(_join_pivots, swaps, warn=warn), 2)
    lu = [
        panel._replace(key=graph.on_host(_assemble, key, piv, stop=panel.stop))
        for panel, key in zip(a, columns, strict=True)
    ]
    return Factors(lu, piv, info)


def row_order(piv: Array, rows: int) -> Array:
    """The permutation that the swaps amount to: row i of PA is row order[i] of A."""
    order = list(range(rows))
    for row, pivot in enumerate(piv.tolist()):
        order[row], order[pivot] = order[pivot], order[row]
    return np.array(order, np.intp)


def first_zero(diagonal_down: Array, start: int) -> int:
    """LAPACK's `info` for the factored panel whose first column is `start`."""
    zeros = np.flatnonzero(diagonal_down.diagonal() == 0)
    return start + int(zeros[0]) + 1 if zeros.size else 0


def _begin(block: Array) -> _Columns:
    return _Columns((), block)


def _factor_panel(
    stream: Stream, panel: _Columns, is_lower: bool = False, *, strategy: str, dtype: DType
) -> _Columns:
    if is_lower:  # U is the diagonal. Swaps would cost digits, and no backward error would show it.
        diagonal = panel.rest.diagonal()
        with np.errstate(all="ignore"):
            lu = panel.rest / np.where(diagonal == 0, 1, diagonal)
        np.fill_diagonal(lu, diagonal)
        return _Columns(panel.upper, lu, np.arange(len(diagonal), dtype=INT)[:, None])
    factors = factoring.factor(stream, send(stream, panel.rest, dtype), strategy)
    return _Columns(panel.upper, fetch(stream, factors["lu"]), fetch(stream, factors["piv"]))


def _lower(factored: _Columns) -> tuple[Array, Array]:
    assert factored.piv is not None
    return factored.rest, factored.piv


def _update_panel(stream: Stream, lower: tuple[Array, Array], panel: _Columns) -> _Columns:
    lu, piv = lower
    inputs = send(stream, lu, lu.dtype), send(stream, piv, INT), send(stream, panel.rest, lu.dtype)
    # Fetched apart, or the block of U would keep the rows under it alive.
    top, rest = (fetch(stream, view) for view in stream.run(_swap_and_eliminate, inputs).arrays.values())
    return _Columns((*panel.upper, top), rest)


def _swap_and_eliminate(plan: Plan, lu: View, piv: View, rest: View) -> dict[str, View]:
    laswp_trsm(plan, rest, piv)
    getrf.eliminate(plan, lu.col_range(0, piv.rows), rest)
    return {"top": rest.row_range(0, piv.rows), "rest": rest.row_range(piv.rows)}


def _pivots(lower: tuple[Array, Array], start: int) -> tuple[Array, int]:
    lu, piv = lower
    return piv[:, 0] + start, first_zero(lu, start)


def _join_pivots(parts: list[tuple[Array, int]], warn: bool) -> tuple[Array, int]:
    pivots, infos = zip(*parts, strict=True)
    if (info := next(filter(None, infos), 0)) and warn:
        distributed.warn(diagnostics.zero_pivot(np.array(info), ()) + " Singular matrix.", LinAlgWarning)
    return np.concatenate(pivots), info


def _assemble(panel: _Columns, piv: Array, stop: int) -> Array:
    """The panel in LAPACK's form: the later panels' swaps are applied to its part of L."""
    width = panel.rest.shape[1]
    below = panel.rest[width:]
    return np.concatenate([*panel.upper, panel.rest[:width], below[row_order(piv[stop:] - stop, len(below))]])
