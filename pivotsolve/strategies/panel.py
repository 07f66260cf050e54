"""What the strategies share: the panel, a team's scratch memory, and the launch of panel/factor_panel.cl."""

import functools
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from ..algorithms import steps
from ..runtime.opencl.programs import DType, kernel
from ..runtime.plan import Field, Plan
from ..runtime.views import View
from ..tuning.settings import FENCES, Settings

SPACING = 8  # as in kernels/sync/team.h


class Sync(IntEnum):
    ALONE = 0
    RELAUNCH = 1
    COUNTER = 2
    TREE = 3
    LOCKFREE = 4


class Panel(NamedTuple):
    a: View
    piv: View
    info: View
    first: int  # its first row and column in the whole matrix
    previous: steps.PanelUpdate | None  # still to be applied, to these columns among others

    def job(self, team: Field) -> Field:
        return self.a, self.piv, self.info, self.a.rows, self.a.cols, self.first, self.a.is_aligned, team

    @property
    def work(self) -> int:
        return self.a.rows * self.a.cols**2 * steps.MEMORY_COST


def team_macros(settings: Settings, sync: Sync) -> dict[str, Any]:
    """The macros of kernels/sync/mailbox.h and its headers."""
    waits = sync > Sync.RELAUNCH
    return settings.primitives | {
        "WIDTH": settings.width,
        "SYNC": sync,
        "FENCE": FENCES.index(settings.fence if waits else "weak"),  # nothing to order without waiting
        "TAGGED": sync == Sync.LOCKFREE and settings.tagged,
    }


def largest_team(settings: Settings, rows: int) -> int:
    """The most groups that a panel gets. A mailbox header has 32 bits for a row and its sender's rank."""
    wanted = steps.ceil_div(
        rows, min(settings.group_rows, settings.threads if settings.rows_on_chip else rows)
    )
    return min(wanted, settings.resident, 2 ** min(32 - rows.bit_length(), 15))


def team_in_memory(settings: Settings, a: View) -> int:
    """Groups for each member's panel when it stays in global memory."""
    wanted = min(steps.ceil_div(a.rows, settings.group_rows), largest_team(settings, a.rows))
    return max(min(wanted, settings.resident // a.batch_count), 1)


class Scratch:
    """Each member's mailboxes, then a control block for every launch. Allocated when first needed."""

    def __init__(
        self, plan: Plan, settings: Settings, dtype: DType, batch_count: int, groups: int, launches: int
    ) -> None:
        self._plan, self._settings, self._batch_count = plan, settings, batch_count
        row_words = settings.width * dtype.itemsize // 4 + 20
        self._block = SPACING * (2 + groups)
        self._next = steps.round_up(2 * 2 * (groups * (4 + row_words) + row_words), SPACING)  # 2 sets, tagged
        self._stride = self._next + launches * self._block

    @functools.cached_property
    def words(self) -> View:
        words = self._plan.allocate(np.dtype(np.uint32), self._batch_count, 1, self._stride)
        steps.fill(self._plan, words, self._settings.epoch)
        return words

    def team_job(self, groups: int) -> Field:
        """A TeamJob with a fresh control block."""
        control, settings = self._next, self._settings
        self._next += self._block
        return groups, control, 0, self._stride, settings.epoch, settings.poll_window, settings.spin_limit


def launch_panel(
    plan: Plan,
    settings: Settings,
    panel: Panel,
    sync: Sync,
    scratch: View | int,
    team: Field,
    groups: int,
    rows_on_chip: int,
    threads: int,
) -> None:
    """Factor a panel in one launch, with `groups` groups for each member."""
    a = panel.a
    macros = team_macros(settings, sync) | {
        "ROWS": rows_on_chip,
        "ROUND": min(settings.round, settings.width),
    }
    job, count, work = [panel.job(team)], a.batch_count * groups, panel.work / groups
    lookahead = a.batch_count == 1 and settings.strip_rows > 0
    if lookahead:  # also with nothing to apply: one kernel less to compile
        nothing = a.col_range(0, 0)
        previous = panel.previous or steps.PanelUpdate(nothing, nothing, nothing, panel.piv, 0)
        job.append(previous.job())
        count += max(previous.strips(settings.width) - 1, 0)
        work = (panel.work + steps.product_work(previous.right, settings.width)) / count
    function = kernel(
        "panel/factor_panel", a.dtype, threads, LOOKAHEAD=lookahead, TENSOR=settings.tensor, **macros
    )
    buffers = (a, panel.piv, panel.info, scratch, plan.status())
    plan.launch(function, count, buffers, job, work=work, team=count if lookahead else groups)
