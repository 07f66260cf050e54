"""LU factorization, and blocked Gaussian elimination: the one driver under every strategy.

Columns are factored in panels, and panels are grouped into outer blocks. Inside a block, each panel
updates only the block. The rest of the matrix is then updated once, with a product deep enough to
run near the device's peak. In a large matrix the next block is updated first, and is factored on a second
stream while the rest is updated.

        start     j        stop
      +---+-------+---+------+------------+
      |   | done  |   |      |            |
      |   |       | p | next |    rest    |
      | L |       | a |      |            |
      |   |       | n |      |            |
      +---+-------+---+------+------------+
"""

import itertools

from ..runtime.plan import MEMORY_COST, Plan
from ..runtime.source import kernel
from ..runtime.views import ALIGNMENT, INT, WORD, DType, View, ceil_div, round_up
from ..strategies import Panels
from ..strategies.panel import PanelUpdate
from ..tuning.settings import Settings, settings_of
from .blas.gemm import Left, Split, gemm, shared_gemm, split_left
from .blas.lacpy import allocate_padded, copy
from .blas.trsm import apply_update, laswp_trsm, trsm
from .checks import allocate_stats, invalidate, judge_last_pivot, norms, suspect_triangle
from .fused import medium, small
from .fused.small import Estimate
from .gecon import assess
from .routing import Factoring, route

PIECES = 4  # of a matrix that is still arriving


def getrf(
    plan: Plan,
    a: View,
    strategy: str,
    dtype: DType,
    overwrite: bool,
    check: bool,
    estimate: bool,
    wait: bool = True,
    pivot_base: int = 0,
) -> dict[str, View]:
    """Returns `lu` in `dtype`, `piv`, which counts rows from `pivot_base`, and `info`.

    `check` reports NaN and inf, and returns `stats` with the norms; `estimate` adds rcond and the growth.
    For a host that does not `wait`, a time-out leaves NaN.
    """
    nothing, rounded = plan.null(dtype), a._replace(dtype=dtype)
    stats, (piv, info) = allocate_stats(plan, rounded, check), allocate_pivots(plan, a)
    factoring = route(plan, rounded, nothing, strategy, overwrite and a.dtype == dtype).factoring
    if factoring in ("small", "medium"):
        w = a if a.dtype == dtype else copy(plan, plan.allocate_like(rounded), a)
        lu = in_one_launch(plan, factoring, w, piv, info, stats, estimate, pivot_base)
        return {"lu": lu, "piv": piv, "info": info, "stats": stats}

    if factoring == "in place":
        w = a
    elif a.cols * dtype.itemsize % ALIGNMENT == 0 and not settings_of(plan, a).cpu:
        w = copy(plan, plan.allocate_like(rounded), a)
    else:
        w = copy(plan, allocate_padded(plan, dtype, *a.shape), a)
    if check:
        norms(plan, w, stats)
    blocked(plan, w, piv, info, strategy, rough=a.dtype != dtype)
    judge_last_pivot(plan, w, info)
    if not wait:
        invalidate(plan, w)
    if estimate:
        assess(plan, w, info, stats)
    if estimate and w is not a:
        suspect_triangle(plan, a, piv)
    return {"lu": w, "piv": count_from(plan, piv, pivot_base), "info": info, "stats": stats}


def in_one_launch(
    plan: Plan,
    factoring: Factoring,
    a: View,
    piv: View,
    info: View,
    stats: View,
    estimate: bool,
    pivot_base: int = 0,
) -> View:
    """Returns the factors of small or medium matrices. `stats` may be null."""
    nothing, rcond = plan.null(a.dtype), Estimate.REPORTED if estimate else Estimate.NONE
    if factoring == "medium":
        return medium.solve(plan, a, nothing, nothing, piv, info, stats, nothing, rcond, pivot_base)
    lu = plan.allocate_like(a)
    small.solve(plan, a, nothing, nothing, lu, piv, info, stats, nothing, rcond, pivot_base)
    return lu


def count_from(plan: Plan, piv: View, pivot_base: int) -> View:
    """Renumbers contiguous pivots that count from 0, in place, once nothing else needs them."""
    if pivot_base:
        function, job = kernel("util/fill#add", WORD, 64), (piv, piv.size, pivot_base, 0, 0)
        plan.launch(function, ceil_div(piv.size, 64), [piv], job, work=64 * MEMORY_COST)
    return piv


def allocate_pivots(plan: Plan, a: View) -> tuple[View, View]:
    """piv and info."""
    return plan.allocate(INT, a.batch_count, min(a.rows, a.cols), 1), plan.allocate(INT, a.batch_count, 1, 1)


def blocked(
    plan: Plan,
    w: View,
    piv: View,
    info: View,
    strategy: str,
    keep_lower: bool = True,
    tolerance: View | None = None,
    rough: bool = False,
    given: tuple[View, View] | None = None,
) -> None:
    """Factor as many columns of w in place as piv has rows. The columns after them become inverse(L) P B.

    Without `keep_lower`, later swaps may skip L, which is then of no use. With a `tolerance` for each
    member, w ends in a spare row of zeros for each of those columns: see kernels/panel/panel.h.
    `rough` factors are going to be refined, so their large products may be split into float16, not TF32.
    With A and B `given`, w is first filled from them: in pieces, if A is still arriving.
    """
    settings, count = settings_of(plan, w), piv.rows
    panels = Panels(plan, w, piv, info, strategy, tolerance)
    edges = _edges(settings, w, count)
    pieces = range(1, PIECES if given and plan.arriving else 0)
    cuts = {next((edge for edge in edges if edge >= count * piece / PIECES), count) for piece in pieces}
    cuts = {cut for cut in cuts if cut < count - settings.few_columns}
    for left, right in itertools.pairwise([0, *sorted(cuts), w.cols]):
        own = [edge for edge in edges if left <= edge <= right]
        begun = _fill(panels, given, own, right) if given else False
        laswp_trsm(plan, w.col_range(left, right if left else 0), piv.row_range(0, left))
        # Block by block, so that the sums are those of one piece.
        for start, stop in itertools.pairwise(edge for edge in edges if edge <= left):
            l, rest = w.block(start, None, start, stop), w.block(start, None, left, right)
            eliminate(plan, l, rest, split_left(plan, l.row_range(l.cols), rough))
        _factor_blocks(panels, own, right, keep_lower or right < w.cols, rough, begun)
    _factor_block(panels, edges[-1], count, 0 if keep_lower else None, w.cols)


def _edges(settings: Settings, w: View, count: int) -> list[int]:
    """Where the outer blocks start. The last one takes the tail."""
    outer = round_up(settings.outer if w.batch_count == 1 else settings.outer // 4, settings.width)
    tail, edges = max(settings.tail if w.batch_count == 1 else 0, outer), [0]
    while (start := edges[-1]) < min(w.cols - tail - settings.width, count):
        edges.append(min(start + outer * min(1 + int((count - start) / settings.widen_every), 4), count))
    return edges


def _fill(panels: Panels, given: tuple[View, View], edges: list[int], right: int) -> bool:
    """Copy [A | B] from the first edge up to `right`. Returns whether a block was factored meanwhile."""
    plan, (a, b), left = panels.plan, given, edges[0]
    if begun := not plan.arriving and len(edges) > 2 and _gains_from_looking_ahead(panels, 0, right):
        left = edges[1]
        copy(plan, panels.w.col_range(0, left), a.col_range(0, left))
        with plan.aside(panels.settings.concurrent):
            _factor_outer(panels, 0, left)
    copy(plan, panels.w.col_range(left, right), a.col_range(left, min(right, a.cols)), b)
    plan.join()
    return begun


def _factor_blocks(
    panels: Panels, edges: list[int], right: int, keep_lower: bool, rough: bool, begun: bool
) -> None:
    """Factor the outer blocks between `edges`, except a first that is `begun`. Apply each up to `right`."""
    plan, settings, ahead = panels.plan, panels.settings, begun
    for start, stop, after in zip(edges, edges[1:], edges[2:] + edges[-1:], strict=False):
        if not ahead:
            _factor_outer(panels, start, stop)
        rows, pivots = panels.w.block(start, None, 0, right), panels.piv.row_range(start, stop)
        l, left = rows.col_range(start, stop), rows.col_range(0, start if keep_lower else 0)
        ahead = stop < after < right - settings.few_columns and _gains_from_looking_ahead(panels, stop, right)
        following, rest = rows.col_range(stop, after), rows.col_range(after if ahead else stop)
        below = split_left(plan, l.row_range(l.cols), rough)
        if ahead:
            with plan.aside(settings.concurrent), panels.scattered():
                laswp_trsm(plan, following, pivots, start)
                eliminate(plan, l, following, below)
                _factor_outer(panels, stop, after)
        laswp_trsm(plan, rest, pivots, start)
        laswp_trsm(plan, left, pivots, start)
        if ahead:
            _update_beside(panels, stop, rest.row_range(l.cols), below, _solve_top(plan, l, rest))
        else:
            eliminate(plan, l, rest, below)


def _update_beside(panels: Panels, first: int, c: View, a: Left, b: View) -> None:
    """c -= a @ b, on the compute units that the panels from `first` on leave. The others help afterwards."""
    plan, settings, units = panels.plan, panels.settings, panels.plan.device.compute_units
    update = shared_gemm(plan, c, a, b)
    with plan.aside(settings.concurrent):
        update(units)
    enough = ceil_div(c.size, settings.ahead_entries * (2 if a.split == Split.FLOAT16 else 1))
    update(max(min(units - panels.units(first), enough), 1))
    plan.join()


def eliminate(plan: Plan, l: View, rest: View, below: Left | None = None) -> None:
    """Apply the factored columns `l`, from their diagonal down, to columns whose rows are already swapped.

    `below` may hold the part of `l` under its triangle, split.
    """
    gemm(plan, rest.row_range(l.cols), below or l.row_range(l.cols), _solve_top(plan, l, rest))


def _solve_top(plan: Plan, l: View, rest: View) -> View:
    top = rest.row_range(0, l.cols)
    trsm(plan, l.row_range(0, l.cols), top, lower=True, unit=True)
    return top


def _gains_from_looking_ahead(panels: Panels, first: int, right: int) -> bool:
    w, units = panels.w, panels.plan.device.compute_units
    large = w.batch_count == 1 and (w.rows - first) * (right - first) >= panels.settings.ahead_rows**2
    return large and panels.units(first) <= max(units * 2 // 3, 1)


def _factor_outer(panels: Panels, start: int, stop: int) -> None:
    """Factor an outer block. Tall panels update only an inner block, which then updates the rest at once."""
    w, near, inner = panels.w, start, round_up(panels.settings.inner, panels.settings.width)
    while (far := near + inner) < min(stop, panels.tall):
        _factor_block(panels, near, far, start, far)
        laswp_trsm(panels.plan, rest := w.block(near, None, far, stop), panels.piv.row_range(near, far), near)
        eliminate(panels.plan, w.block(near, None, near, far), rest)
        near = far
    _factor_block(panels, near, stop, start, stop)


def _factor_block(panels: Panels, start: int, stop: int, left: int | None, right: int) -> None:
    """Factor columns start..stop and update up to `right`. Swaps cover columns left..right."""
    plan, w, width = panels.plan, panels.w, panels.settings.width
    pending = None
    for j in range(start, stop, width):
        end = min(j + width, stop)
        panel = panels.factor(j, end, pending)
        beside = w.block(j, None, end, right), w.block(j, None, j if left is None else left, j)
        pending = PanelUpdate(*beside, panel.a, panel.piv, j)
        if end == stop or not panels.looks_ahead(end):  # otherwise the next panel's launch does it
            apply_update(plan, pending)
            pending = None
