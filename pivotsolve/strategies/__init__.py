"""The three ways for work-groups to agree on a pivot, behind one interface: factor this panel."""

import contextlib
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Literal, Protocol, TypeAlias, get_args

from ..runtime.plan import Plan, require_int32
from ..runtime.targets import Target
from ..runtime.views import DType, View, ceil_div
from ..tuning.settings import Settings, settings_of
from . import persistent, relaunch, workgroup
from .panel import Panel, PanelUpdate, Scratch, useful_team
from .selftest import objection


class Chosen(Protocol):
    """What `choose` returns."""

    @property
    def strategy(self) -> str: ...


Name: TypeAlias = Literal[
    "auto",
    "relaunch",
    "persistent",
    "persistent:counter",
    "persistent:tree",
    "persistent:lockfree",
    "persistent:cluster",
    "workgroup",
]
Strategy: TypeAlias = Name | Chosen | Callable[[tuple[int, ...], DType], str | Chosen] | None

NAMES: tuple[Name, ...] = get_args(Name)
_MODULES = {"relaunch": relaunch, "persistent": persistent, "workgroup": workgroup}


def resolve(strategy: Strategy | str, shape: tuple[int, ...], dtype: DType) -> Name:
    """The name that a `strategy=` argument stands for."""
    name: object
    if strategy is None:
        if not (name := os.environ.get("PIVOTSOLVE_STRATEGY")):
            return "auto"
        origin = " in PIVOTSOLVE_STRATEGY"
    elif callable(strategy):
        name, origin = strategy(shape, dtype), " from the strategy function"
    else:
        name, origin = strategy, ""
    name = getattr(name, "strategy", name)  # what `choose` returns
    if not isinstance(name, str) or name not in NAMES:
        raise ValueError(f"unknown strategy {name!r}{origin}. The strategies are {', '.join(NAMES)}")
    return name


def for_panel(strategy: str, target: Target, settings: Settings, batch_count: int, rows: int) -> str:
    """What runs on a panel. "auto" gives it to one group if it is short, or if the batch keeps the device
    busy; else to the profile's team strategy, and to relaunch where persistent is not safe."""
    if strategy != "auto":
        return strategy
    batched = batch_count >= settings.solo_members
    on_chip = max(settings.threads, settings.tall_threads) * settings.rows_on_chip
    if rows <= settings.solo_rows or (batched and rows <= on_chip):
        return "workgroup"
    team = settings.team_strategy
    if team == "persistent" and objection(target, settings):
        team = "relaunch"
    # A team that holds the panel on chip beats one group in global memory, however many there are.
    if batched and batch_count >= settings.resident and not (team == "persistent" and on_chip):
        return "workgroup"
    return team


class Panels:
    """Factors the panels of one batch of matrices."""

    def __init__(
        self, plan: Plan, w: View, piv: View, info: View, strategy: str, tolerance: View | None
    ) -> None:
        self._tolerance = tolerance or plan.null(w.dtype)
        self.plan, self.w, self.piv, self._info, self._strategy = plan, w, piv, info, strategy
        self._names: dict[int, str] = {}
        require_int32(w)
        self.settings = settings_of(plan, w)
        self.tall = w.rows - 2 * self.settings.strip_rows  # no panel before this column looks ahead
        groups, launches = useful_team(self.settings, w.rows), piv.rows // self.settings.width + 1
        self._scratch = Scratch(plan, self.settings, w.dtype, w.batch_count, groups, launches)

    def _name(self, first: int) -> str:
        if first not in self._names:
            shape = self.w.batch_count, self.w.rows - first
            self._names[first] = for_panel(self._strategy, self.plan.target, self.settings, *shape)
        return self._names[first]

    def looks_ahead(self, first: int) -> bool:
        """Whether the launch for the panel at `first` can apply the previous one on idle compute units."""
        name, settings = self._name(first), self.settings
        # A team's look-ahead has several groups write one row, which takes a real fence to order.
        able = name == "workgroup" or (name.startswith("persistent") and settings.fence != "atomics")
        shared = settings.cluster == 16 and settings.cluster_rows > 0  # a cluster shares out a strip's rows
        short = first >= self.tall + (0 if shared else settings.strip_rows)
        return able and short and self.w.batch_count == 1

    def units(self, first: int) -> int:
        """The compute units that the panels from `first` on need beside an update."""
        on_chip = max(self.settings.threads, self.settings.tall_threads) * max(self.settings.rows_on_chip, 1)
        small_team = min(persistent.INBOX, self.plan.device.compute_units // 8)
        return max(ceil_div(self.w.rows - first, on_chip), small_team) + self.settings.ahead_units

    @contextlib.contextmanager
    def scattered(self) -> Iterator[None]:
        """For panels on the units that an update leaves free: a cluster would need neighbours."""
        usual = self.settings
        self.settings = replace(usual, cluster_rows=0)
        yield
        self.settings = usual

    def factor(self, first: int, end: int, previous: PanelUpdate | None) -> Panel:
        """Factor columns first..end from the diagonal down, after applying `previous`."""
        name = self._name(first)
        self.plan.strategies[name] = None
        a = self.w.block(first, None, first, end)
        piv, spare = self.piv.row_range(first, end), self.w.rows - self.piv.rows
        panel = Panel(a, piv, self._info, self._tolerance, first, spare, previous)
        family, _, variant = name.partition(":")
        _MODULES[family].factor_panel(self.plan, self.settings, panel, self._scratch, variant)
        return panel
