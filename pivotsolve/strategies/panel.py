"""What the strategies share: the panel, a team's scratch memory, and the launch of panel/factor_panel.cl."""

import functools
from enum import IntEnum
from typing import Any, NamedTuple

from ..runtime.plan import MEMORY_COST, STATUS, Field, Plan, product_work
from ..runtime.source import Kernel, kernel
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


WAITING = {Sync.COUNTER, Sync.TREE, Sync.LOCKFREE, Sync.CLUSTER}  # groups wait for each other inside a launch
ON_CHIP = {Sync.ALONE, Sync.CLUSTER}  # nothing passes through global memory


class PanelUpdate(NamedTuple):
    """A factored panel `l`, and the columns beside it. All three start at the panel's first row."""

    right: View  # to swap, solve and update
    left: View  # only to swap; in the same matrix as `right`
    l: View
    piv: View
    first: int  # that row's number, as the pivots count

    def job(self) -> tuple[Field, ...]:
        """A StripJob."""
        right, left, l, piv, first = self
        aligned = right.is_aligned and l.is_aligned
        return right, left, l, piv, right.rows, right.cols, left.cols, l.cols, first, aligned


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

    def job(self, team: tuple[Field, ...]) -> tuple[Field, ...]:
        a, piv, info, tolerance, first, spare, _ = self
        return a, piv, info, tolerance, a.rows, a.cols, first, spare, a.is_aligned, *team

    @property
    def work(self) -> int:
        return self.a.rows * self.a.cols**2 * MEMORY_COST


def team_macros(settings: Settings, sync: Sync) -> dict[str, Any]:
    """The macros of kernels/sync/mailbox.h and its headers."""
    return settings.primitives | {
        "WIDTH": settings.width,
        "SYNC": sync,
        "FENCE": FENCES.index(settings.fence if sync in WAITING else "weak"),  # or there is nothing to order
        "TAGGED": sync == Sync.LOCKFREE and settings.tagged,
    }


def useful_team(settings: Settings, rows: int) -> int:
    """The most groups that a panel of at most this height has work and room for."""
    each = min(settings.group_rows, settings.threads) if settings.rows_on_chip else settings.group_rows
    return min(ceil_div(rows, each), settings.resident)


def largest_team(settings: Settings, rows: int) -> int:
    """The most groups that a panel gets. A mailbox header has 32 bits for a row and its sender's rank."""
    return min(useful_team(settings, rows), 2 ** min(32 - rows.bit_length(), 15))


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
        self._nothing = plan.null(WORD)
        self._waiting = settings.epoch, settings.poll_window, settings.spin_limit, settings.report_teams
        row_words = settings.width * dtype.itemsize // 4 + 20
        self._block = SPACING * (2 + groups)
        self._next = round_up(2 * 2 * (groups * (4 + row_words) + row_words), SPACING)  # 2 sets, tagged
        self._stride = self._next + launches * self._block

    @functools.cached_property
    def words(self) -> View:
        words = self._plan.allocate(WORD, self._batch_count, 1, self._stride)
        self._plan.fill(words, self._settings.epoch)
        return words

    def team_job(self, groups: int, sync: Sync) -> tuple[View, *tuple[int, ...]]:
        """A TeamJob, with a fresh control block unless the team is one group or one cluster."""
        self._plan.may_time_out |= sync in WAITING
        control, self._next = self._next, self._next + self._block
        return self._nothing if sync in ON_CHIP else self.words, groups, control, *self._waiting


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
    team = scratch.team_job(groups, sync)
    cluster = groups if sync == Sync.CLUSTER else 0
    size = cluster or 1
    count, work = a.batch_count * groups, panel.work
    ahead: tuple[Field, ...] = ()
    lookahead = a.batch_count == 1 and settings.strip_rows > 0
    if lookahead:  # also with nothing to apply: one kernel less to compile
        previous = panel.previous or PanelUpdate(nothing := a.col_range(0, 0), nothing, nothing, panel.piv, 0)
        further = max(ceil_div(previous.right.cols, settings.width) - 1, 0)
        wanted = min(a.rows // settings.share_rows, settings.share_groups // max(further, 1))
        split = max(min(wanted, cluster), 1)
        ahead = *previous.job(), split
        count += ceil_div(further, size // split) * size + round_up(
            ceil_div(previous.left.cols, settings.width), size
        )
        work += product_work(previous.right, settings.width)
    function = _kernel(settings, a.dtype, sync, threads, rows_on_chip, lookahead, panel.tolerance.size > 0)
    buffers: list[View | int] = [*panel.buffers, team[0], STATUS]
    together = count if lookahead else groups
    job = panel.job(team) + ahead
    plan.launch(function, count, buffers, *job, work=work / together, team=together, cluster=cluster)


@functools.lru_cache(maxsize=256)
def _kernel(
    settings: Settings, dtype: DType, sync: Sync, threads: int, rows: int, lookahead: bool, skipping: bool
) -> Kernel:
    macros = {"LOOKAHEAD": lookahead, "TENSOR": settings.tensor, **team_macros(settings, sync)}
    macros |= {"ROWS": rows, "ROUND": min(settings.round, settings.width), "SKIPPING": skipping}
    return kernel("panel/factor_panel", dtype, threads, **macros)
