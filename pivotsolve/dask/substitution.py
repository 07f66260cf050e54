"""Solving with factors that lie in panels: the right-hand sides visit each panel going down, then up."""

from collections.abc import Sequence

import numpy as np

from ..algorithms.blas.gemm import gemm
from ..algorithms.blas.trsm import trsm
from ..api import diagnostics
from ..runtime.plan import Plan
from ..runtime.stream import Stream
from ..runtime.views import Array, DType, View
from .blocks import fetch, send
from .factoring import first_zero, row_order
from .graph import Graph, Key, Panel


def order_of(piv: Array) -> Array:
    if piv.min() < 0 or piv.max() >= len(piv):
        raise diagnostics.bad_pivots(len(piv))
    return row_order(piv, len(piv))


def substitute(graph: Graph, lu: Sequence[Panel], order: Key, b: Key, trans: int = 0) -> Key:
    """Returns x, for the matrix whose rows `order` are L U."""
    if trans:
        return graph.on_host(_permute, solve_unpivoted(graph, lu, b, trans), order, inverse=True)
    return solve_unpivoted(graph, lu, graph.on_host(_permute, b, order, inverse=False), trans)


def solve_unpivoted(graph: Graph, lu: Sequence[Panel], x: Key, trans: int) -> Key:
    for down, panels in ((True, lu), (False, lu[::-1])):
        for key, start, _ in panels:
            x = graph.on_device(_substitute, key, x, start=start, down=down, trans=trans, dtype=graph.dtype)
    return x


def _permute(x: Array, order: Array, inverse: bool) -> Array:
    return x[np.argsort(order) if inverse else order]


def _substitute(
    stream: Stream, panel: Array, x: Array, start: int, down: bool, trans: int, dtype: DType
) -> Array:
    if info := first_zero(panel[start:], start):
        raise diagnostics.singular(np.array(info), ())
    in_l = down != bool(trans)
    rows = slice(start, None) if in_l else slice(start + panel.shape[1])
    inputs = send(stream, panel[rows], dtype), send(stream, x[rows], dtype)
    solved = np.array(x, dtype, order="C")
    solved[rows] = fetch(stream, stream.compute(_step, inputs, in_l, trans))
    return solved


def _step(plan: Plan, part: View, x: View, in_l: bool, trans: int) -> View:
    """`part` is a panel of L from its diagonal block down, or of U down to its diagonal block."""
    split = part.cols if in_l else part.rows - part.cols
    diagonal, others = ((0, split), (split, None)) if in_l else ((split, None), (0, split))
    triangle, own = part.row_range(*diagonal), x.row_range(*diagonal)
    if trans:
        conjugate = trans == 2 and part.dtype.kind == "c"
        gemm(plan, own, part.row_range(*others).transposed(), x.row_range(*others), conjugate)
        trsm(plan, triangle.transposed(), own, not in_l, in_l, conjugate)
    else:
        trsm(plan, triangle, own, in_l, in_l)
        gemm(plan, x.row_range(*others), part.row_range(*others), own)
    return x
