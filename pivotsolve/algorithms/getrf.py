"""Blocked Gaussian elimination: the one driver under every strategy.

Columns are factored in panels, and panels are grouped into outer blocks. Inside a block, each panel
updates only the block. The rest of the matrix is then updated once, with a product deep enough to
run near the device's peak.

        start     j        stop
      +---+-------+---+------+------------+
      |   | done  |   |      |            |
      |   |       | p | next |    rest    |
      | L |       | a |      |            |
      |   |       | n |      |            |
      +---+-------+---+------+------------+
"""

from typing import NamedTuple

from ..runtime.plan import Plan
from ..runtime.views import View
from ..strategies import Panels
from . import steps


class Pivots(NamedTuple):
    piv: View  # members x min(rows, columns) x 1
    info: View  # members x 1 x 1


def allocate_pivots(plan: Plan, batch_count: int, count: int) -> Pivots:
    return Pivots(
        plan.allocate(steps.INT, batch_count, count, 1), plan.allocate(steps.INT, batch_count, 1, 1)
    )


def factor(plan: Plan, w: View, columns: int, strategy: str, keep_lower: bool = True) -> Pivots:
    """Factor the first `columns` columns of w in place. The columns after them become inverse(L) P B.

    Without `keep_lower`, later swaps may skip L, which is then of no use.
    """
    settings = steps.settings_of(plan, w)
    count = min(w.rows, columns)
    piv, info = allocate_pivots(plan, w.batch_count, count)
    panels = Panels(plan, w, piv, info, strategy)
    outer = steps.round_up(settings.outer if w.batch_count == 1 else settings.outer // 4, settings.width)
    tail = max(settings.tail if w.batch_count == 1 else 0, outer)
    for start in range(0, count, outer):
        if w.cols - start <= tail + settings.width:
            _factor_block(panels, start, count, 0 if keep_lower else None, w.cols)
            break
        stop = min(start + outer, count)
        _factor_block(panels, start, stop, start, stop)
        rows = w.row_range(start)
        swapped, hole = (rows, (start, stop)) if keep_lower else (rows.col_range(stop), (0, 0))
        steps.swap_solve(plan, swapped, piv.row_range(start, stop), start, hole=hole)
        eliminate(plan, rows.col_range(start, stop), rows.col_range(stop))
    return Pivots(piv, info)


def eliminate(plan: Plan, l: View, rest: View) -> None:
    """Apply the factored columns `l`, from their diagonal down, to columns whose rows are already swapped."""
    top = rest.row_range(0, l.cols)
    steps.solve_triangular(plan, l.row_range(0, l.cols), top, lower=True, unit=True)
    steps.update(plan, rest.row_range(l.cols), l.row_range(l.cols), top)


def _factor_block(panels: Panels, start: int, stop: int, left: int | None, right: int) -> None:
    """Factor columns start..stop, swapping rows in columns left..right and updating up to `right`."""
    plan, w, width = panels.plan, panels.w, panels.settings.width
    pending = None
    for j in range(start, stop, width):
        end = min(j + width, stop)
        panels.factor(j, end, pending)
        rows = w.row_range(j)
        beside = rows.col_range(end, right), rows.col_range(j if left is None else left, j)
        pending = steps.PanelUpdate(*beside, rows.col_range(j, end), panels.piv.row_range(j, end), j)
        if end == stop or not panels.looks_ahead(end):  # otherwise the next panel's launch does it
            steps.apply_step(plan, pending)
            pending = None
