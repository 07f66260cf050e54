"""The search for one dtype's settings: a field at a time, starting from those in force."""

import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from ..errors import DeviceError
from ..runtime.device import Device
from ..runtime.targets import stream_for
from ..tuning.profiles import ALLOWED, UNLIMITED, Values
from ..tuning.settings import settings_for
from .libraries import ours
from .problems import Problem, fits, random_problem
from .timing import Entry, Timing, race

MARGIN = 0.98  # a candidate must beat the value in force by this factor, twice
LONG_SOLVE = 0.02  # seconds; the largest size measured is the first that takes this long
SMALLEST, LARGEST = 256, 8192
BOX = 0.04  # seconds for the repeats of one candidate at one size


class OutOfTime(Exception):
    pass


class Search:
    def __init__(self, device: Device, dtype: str, deadline: float) -> None:
        self._device, self._dtype, self._deadline = device, np.dtype(dtype), deadline
        settings = settings_for(stream_for(device).target, self._dtype)
        self.values: Values = {field: getattr(settings, field) for field in ALLOWED}
        self.evidence: dict[str, dict[str, Any]] = {}  # by field and candidate: milliseconds, or the fault
        self._problems: dict[tuple[int, int], Problem] = {}
        self._large = SMALLEST

    def stages(self) -> dict[str, Callable[[], None]]:
        """In the order to run them. Each may raise `OutOfTime`, which leaves `values` valid."""
        return {
            "problem sizes": self._find_sizes,
            "barriers": self._barrier,
            "clusters": self._cluster_rows,
            "persistent or relaunch": self._team_strategy,
            "panels for one group": self._solo_rows,
            "batches for one group each": self._solo_members,
            "outer blocks": self._outer,
            "panel width": self._width,
        }

    def _find_sizes(self) -> None:
        while True:
            (timing,) = self._race(1, self._large, {"": {}}, "auto").values()
            if timing.fault and self._large > SMALLEST:  # too big for the memory that is free, as a rule
                self.evidence["sizes"] = {f"1x{self._large}": timing.fault[:200]}
                self._large //= 2
                return
            if timing.seconds is None or timing.fault:
                raise DeviceError(
                    f"{self._device.name} fails a {self._dtype} solve with n = {self._large}, so no profile "
                    f"was saved: {timing.fault}"
                )
            can_double = self._large < LARGEST and fits(self._device, 1, 2 * self._large, self._dtype)
            if timing.seconds > LONG_SOLVE or not can_double:
                return
            self._large *= 2

    @property
    def _medium(self) -> int:
        return max(self._large // 2, SMALLEST)

    def _barrier(self) -> None:
        self._choose("barrier", ALLOWED["barrier"], [(1, self._medium)], "persistent", cluster_rows=0)

    def _cluster_rows(self) -> None:
        if stream_for(self._device).target.capabilities.cluster:
            self._choose("cluster_rows", (0, 2048, 4096, 8192), [(1, self._medium), (1, self._large)])

    def _team_strategy(self) -> None:
        self._choose("team_strategy", ALLOWED["team_strategy"], [(1, self._medium)], solo_rows=0)

    def _solo_rows(self) -> None:
        heights = [rows for rows in (128, 256, 512, 1024, 2048) if rows < self._medium]
        sizes = [(1, max(self._medium // 4, SMALLEST)), (1, self._medium)]
        self._choose("solo_rows", [*heights, UNLIMITED], sizes)

    def _solo_members(self) -> None:
        """The smallest batch at which a group for each matrix beats teams, at a height that needs teams."""
        n, members = max(2 * self.values["solo_rows"], SMALLEST), 2
        ways = {"solo": {"solo_members": 1}, "teams": {"solo_members": UNLIMITED}}
        while members * n**2 <= 2 * self._large**2:
            scores = self._scores("solo_members", ways, [(members, n)], "auto")
            if len(scores) < len(ways):
                return
            if scores["solo"] <= scores["teams"]:
                self.values["solo_members"] = members
                return
            members *= 2
            self.values["solo_members"] = max(self.values["solo_members"], members)

    def _outer(self) -> None:
        sizes = [(1, self._medium), (1, self._large)]
        self._choose("outer", [n for n in (128, 256, 512, 1024) if n < self._large], [*sizes, self._batch])
        self._choose("tail", [n for n in (0, 1024, 2048, 4096) if n <= self._medium], sizes)

    def _width(self) -> None:
        """Only the neighbours, since each width is a new set of kernels to build."""
        now = self.values["width"]
        widths = [width for width in (now // 2, now * 2) if width in ALLOWED["width"]]
        self._choose("width", widths, [(1, SMALLEST), (1, self._medium), (1, self._large), self._batch])

    @property
    def _batch(self) -> tuple[int, int]:
        return max((self._medium // SMALLEST) ** 2, 2), SMALLEST

    def _choose(
        self,
        field: str,
        candidates: Iterable[Any],
        sizes: Sequence[tuple[int, int]],
        strategy: str = "auto",
        **fixed: Any,
    ) -> None:
        now = self.values[field]
        ways = {value: {field: value, **fixed} for value in (now, *candidates)}
        if len(ways) == 1:
            return
        for _ in range(2):  # the second time, only the winner against the value in force
            scores = self._scores(field, ways, sizes, strategy)
            best = min(scores, key=scores.__getitem__, default=now)
            if best == now or (now in scores and scores[best] > MARGIN * scores[now]):
                return
            ways = {value: ways[value] for value in (best, now)}
        self.values[field] = best

    def _scores(
        self, field: str, ways: dict[Any, Values], sizes: Sequence[tuple[int, int]], strategy: str
    ) -> dict[Any, float]:
        """The geometric mean of the times, for the ways that built, never timed out and were always right."""
        times: dict[Any, list[float]] = {way: [] for way in ways}
        for batch, n in dict.fromkeys(sizes):
            timings = self._race(batch, n, {str(way): ways[way] for way in times}, strategy)
            record = self.evidence.setdefault(field, {}).setdefault(f"{batch}x{n}", {})
            for way in list(times):
                seconds, _, fault, fell_back = timings[str(way)]
                if seconds is None or fault or fell_back:
                    record[str(way)] = fault[:200] or "timed out"
                    del times[way]
                else:
                    record[str(way)] = float(f"{1e3 * seconds:.4g}")
                    times[way].append(seconds)
        return {way: statistics.geometric_mean(seconds) for way, seconds in times.items()}

    def _race(self, batch: int, n: int, ways: dict[str, Values], strategy: str) -> dict[str, Timing]:
        if time.monotonic() > self._deadline:
            raise OutOfTime
        if (batch, n) not in self._problems:
            self._problems[batch, n] = random_problem(batch, n, self._dtype)
        library = ours(self._device, strategy, precision="full", arrays="cuda")
        blocked = self.values | {"medium": range(0)}  # a profile's values are for the blocked driver
        entries = {name: Entry(library, settings=blocked | changes) for name, changes in ways.items()}
        return race(self._problems[batch, n], entries, box=BOX)
