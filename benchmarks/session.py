"""What the suites share: cases, timings that are made once in a run, and the rows of the results."""

import dataclasses
import functools
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from pivotsolve import Device
from pivotsolve.bench.libraries import gpu_peers, host_peers, ours
from pivotsolve.bench.problems import Problem, random_problem
from pivotsolve.bench.timing import Entry, Task, Timing, median_time, race
from pivotsolve.strategies import NAMES
from pivotsolve.tuning.settings import STYLES

Row: TypeAlias = dict[str, Any]
Suite: TypeAlias = Callable[["Session"], Iterator[Row]]

PEERS = ("torch", "cupy", "jax", "scipy", "numpy")
SHORT, ROUNDS = 0.002, 7  # calls under so many seconds are timed in so many turns


class Case(NamedTuple):
    n: int
    dtype: str = "float64"
    batch: int = 1


class Session:
    def __init__(self, device: Device, shrink: int = 1, seed: int = 0, draws: int = 0) -> None:
        self.device, self.shrink = device, shrink
        self.seed, self.draws = seed, draws  # of the random calls
        self._timings: dict[tuple[Case, Task, bool, str], Timing] = {}

    def peers(self, case: Case) -> list[str]:
        """Without torch and CuPy, the host's libraries. SciPy would loop over a batch in Python."""
        return list(gpu_peers(self.device)) or (["numpy"] if case.batch > 1 else ["scipy", "numpy"])

    def actual(self, case: Case) -> Case:
        n = case.n if case.n <= 32 else max(case.n // self.shrink, 33)
        return Case(n, case.dtype, max(case.batch // self.shrink**2, min(case.batch, 2)))

    def problem(self, case: Case) -> Problem:
        n, dtype, batch = self.actual(case)
        return random_problem(batch, n, dtype)

    def entry(self, name: str, resident: bool) -> Entry:
        """A peer, or words for what differs from an unchecked "auto" on the arrays of `to_device`."""
        if name in PEERS:
            return Entry((gpu_peers(self.device) | host_peers())[name], resident)
        if name in STYLES:
            return Entry(ours(self.device), resident, {"style": name})
        words = name.split()
        strategy = next((word for word in words if word in NAMES), "auto")
        precision = "mixed" if "mixed" in words else "full"
        library = ours(
            self.device, strategy, "checked" in words, precision, "torch" if "tensors" in words else "opencl"
        )
        if "nan" in words:
            library = dataclasses.replace(library, solve=functools.partial(library.solve, errors="nan"))
        return Entry(library if resident else dataclasses.replace(library, wait=lambda: None), resident)

    def time(
        self, case: Case, names: Iterable[str], task: Task = "solve", resident: bool = True
    ) -> dict[str, Timing]:
        """Suites that need the same timing share it."""
        keys = {name: (case, task, resident, name) for name in names}
        if new := {name: self.entry(name, resident) for name in keys if keys[name] not in self._timings}:
            timings = race(self.problem(case), new, task)
            self._timings |= {keys[name]: timing for name, timing in timings.items()}
        return {name: self._timings[key] for name, key in keys.items()}

    def rematch(self, case: Case, names: Iterable[str], rounds: int = 5) -> dict[str, Timing]:
        """For close contenders: each one's middle round of several, taken in turn so that drift hits all."""
        problem, entries = self.problem(case), {name: self.entry(name, True) for name in names}
        results = []
        for _ in range(rounds):
            if self.device.kind == "cpu":
                time.sleep(0.3)  # the BLAS threads that verified the last round spin for a while
            results.append(race(problem, entries, box=0.02))
        return middle_round(results)

    def row(
        self,
        case: Case | None,
        timings: Mapping[str, Timing],
        figures: Mapping[str, float | None],
        what: str = "",
        at_least: float | None = None,
        at_most: float | None = None,
    ) -> Row:
        """The target applies to the last of the figures. A summary has no case."""
        faults = {name: timing.fault for name, timing in timings.items() if timing.fault}
        row: Row = {
            "what": what,
            **(self.actual(case) if case else Case(0, ""))._asdict(),
            "ms": {name: t.seconds and 1e3 * t.seconds for name, t in timings.items()},
            "runs": {name: t.runs for name, t in timings.items()},
            "figures": dict(figures),
            "faults": faults,
            "fell_back": [name for name, timing in timings.items() if timing.fell_back],
            "failed": any(name not in PEERS for name in faults),
        }
        if (at_least or at_most) and self.shrink == 1:
            value = list(figures.values())[-1]
            met = value is not None and (at_least or value) <= value <= (at_most or value)
            row |= {"at_least": at_least, "at_most": at_most, "met": met and not row["failed"]}
        return row


def in_turns(
    calls: Mapping[str, Callable[[], Any]],
    wait: Callable[[], object],
    timings: Mapping[str, Timing],
    box: float = SHORT,
) -> dict[str, Timing]:
    """The timings, with those of short calls taken again in turns, since the host's speed drifts."""
    short = [name for name in calls if (timings[name].seconds or SHORT) < SHORT]
    rounds = [
        {name: Timing(*median_time(calls[name], wait, box)[:2]) for name in short} for _ in range(ROUNDS)
    ]
    return {**timings} | {
        name: Timing(middle.seconds, sum(each[name].runs for each in rounds), timings[name].fault)
        for name, middle in middle_round(rounds).items()
    }


def middle_round(rounds: Sequence[Mapping[str, Timing]]) -> dict[str, Timing]:
    """Each contender's median timing, or one that has a fault."""
    ranked = {name: sorted((r[name] for r in rounds), key=lambda t: t.seconds or 0) for name in rounds[0]}
    return {name: next((t for t in ts if t.fault), ts[len(ts) // 2]) for name, ts in ranked.items()}


def fastest(timings: Mapping[str, Timing], names: Iterable[str]) -> float | None:
    """A peer's inaccurate answer still counts: that can only lower a speed-up."""
    return min((seconds for name in names if (seconds := timings[name].seconds)), default=None)


def ratio(numerator: float | None, denominator: float | None) -> float | None:
    return None if numerator is None or not denominator else numerator / denominator
