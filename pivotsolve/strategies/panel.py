"""What the strategies share: the panel, a team's scratch memory, and the launch of panel/factor_panel.cl."""

import functools
from enum import IntEnum
from typing import Any, NamedTuple

from ..runtime.plan import MEMORY_COST, STATUS, Field, Plan, product_work
from ..runtime.source import kernel
from ..runtime.views import WORD, DType, View, ceil_div, round_up
from ..tuning.settings import FENCES, Settings

SPACING = 8  # as in kernels/sync/team.h


class Sync(IntEnum):
    ALONE = 0
    RELAUNCH = 1
    COUNTER = 2
    TREE = 3
    LOCKFREE = 4
    CLUSTER = 5

    @property
    def waits(self) -> bool:
        """Whether groups wait for each other inside a launch."""
        return self > Sync.RELAUNCH


class PanelUpdate(NamedTuple):
    """A factored panel `l`, and the columns beside it. All three start at the panel's first row."""

    right: View  # to swap, solve and update
    left: View  # only to swap; in the same matrix as `right`
    l: View
    piv: View
    first: int  # that row's number, as the pivots count

    def job(self) -> Field:
        """A StripJob."""
        right, l = self.right, self.l
        sizes = (right.rows, right.cols, self.left.cols, l.cols)
        return right, self.left, l, self.piv, sizes, self.first, right.is_aligned and l.is_aligned


class Panel(NamedTuple):
    a: View
    piv: View
    info: View
    tolerance: View  # null, unless columns without a pivot above it are skipped
    first: int  # its first row and column in the whole matrix
    spare: int  # see kernels/panel/panel.h
    previous: PanelUpdate | None  # still to be applied, to these columns among others

    @property
    def buffers(self) -> tuple[View, ...]:
        return self.a, self.piv, self.info, self.tolerance

    def job(self, team: Field) -> Field:
        return self.buffers, self.a.rows, self.a.cols, self.first, self.spare, self.a.is_aligned, team

    @property
    def work(self) -> int:
        return self.a.rows * self.a.cols**2 * MEMORY_COST


def team_macros(settings: Settings, sync: Sync) -> dict[str, Any]:
    """The macros of kernels/sync/mailbox.h and its headers."""
    return settings.primitives | {
        "WIDTH": settings.width,
        "SYNC": sync,
        "FENCE": FENCES.index(settings.fence if sync.waits else "weak"),  # nothing to order without waiting
        "TAGGED": sync == Sync.LOCKFREE and settings.tagged,
    }


def largest_team(settings: Settings, rows: int) -> int:
    """The most groups that a panel gets. A mailbox header has 32 bits for a row and its sender's rank."""
    wanted = ceil_div(rows, min(settings.group_rows, settings.threads if settings.rows_on_chip else rows))
    return min(wanted, settings.resident, 2 ** min(32 - rows.bit_length(), 15))


def team_in_memory(settings: Settings, a: View) -> int:
    """Groups for each member's panel when it stays in global memory."""
    wanted = min(ceil_div(a.rows, settings.group_rows), largest_team(settings, a.rows))
    return max(min(wanted, settings.resident // a.batch_count), 1)


class Scratch:
    """Each member's mailboxes, then a control block for every launch. Allocated when first needed."""

    def __init__(
        self, plan: Plan, settings: Settings, dtype: DType, batch_count: int, groups: int, launches: int
    ) -> None:
        self._plan, self._settings, self._batch_count = plan, settings, batch_count
        row_words = settings.width * dtype.itemsize // 4 + 20
        self._block = SPACING * (2 + groups)
        self._next = round_up(2 * 2 * (groups * (4 + row_words) + row_words), SPACING)  # 2 sets, tagged
        self._stride = self._next + launches * self._block

    @functools.cached_property
    def words(self) -> View:
        words = self._plan.allocate(WORD, self._batch_count, 1, self._stride)
        self._plan.fill(words, self._settings.epoch)
        return words

    def team_job(self, groups: int, sync: Sync) -> tuple[View, Field]:
        """A TeamJob, with a fresh control block unless the team is one group or one cluster."""
        self._plan.may_time_out |= sync.waits
        in_memory = sync not in (Sync.ALONE, Sync.CLUSTER)
        control, settings = self._next, self._settings
        self._next += self._block
        waiting = settings.epoch, settings.poll_window, settings.spin_limit, settings.report_teams
        return self.words if in_memory else self._plan.null(WORD), (groups, control, waiting)


def launch_panel(
    plan: Plan,
    settings: Settings,
    panel: Panel,
    sync: Sync,
    scratch: Scratch,
    groups: int,
    rows_on_chip: int,
    threads: int,
) -> None:
    """Factor a panel in one launch, with `groups` groups for each member."""
    a = panel.a
    macros = team_macros(settings, sync) | {
        "ROWS": rows_on_chip,
        "ROUND": min(settings.round, settings.width),
        "SKIPPING": panel.tolerance.size > 0,
    }
    team = scratch.team_job(groups, sync)
    cluster = groups if sync == Sync.CLUSTER else 0
    size = cluster or 1
    job, count, work = [panel.job(team)], a.batch_count * groups, panel.work / groups
    lookahead = a.batch_count == 1 and settings.strip_rows > 0
    if lookahead:  # also with nothing to apply: one kernel less to compile
        nothing = a.col_range(0, 0)
        previous = panel.previous or PanelUpdate(nothing, nothing, nothing, panel.piv, 0)
        further = max(ceil_div(previous.right.cols, settings.width) - 1, 0)
        wanted = min(a.rows // settings.share_rows, settings.share_groups // max(further, 1))
        split = max(min(wanted, cluster), 1)
        job += previous.job(), split
        count += ceil_div(further, size // split) * size + round_up(
            ceil_div(previous.left.cols, settings.width), size
        )
        work = (panel.work + product_work(previous.right, settings.width)) / count
    function = kernel(
        "panel/factor_panel", a.dtype, threads, LOOKAHEAD=lookahead, TENSOR=settings.tensor, **macros
    )
    buffers: list[View | int] = [*panel.buffers, team[0], STATUS]
    plan.launch(
        function, count, buffers, job, work=work, team=count if lookahead else groups, cluster=cluster
    )
