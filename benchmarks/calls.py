"""What a call costs the host, on torch's tensors: in a loop, and for a shape not seen before."""

import functools
import importlib
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from distribution import Draw, fault, operands
from frameworks import beside
from session import Case, Row, Session, ratio

import pivotsolve as ps
from pivotsolve.bench.timing import Timing

SMALL = Case(8, "float64", 64)
ROUNDS, LOOP = 9, 500
NEW_SHAPES = 15  # that are timed for each case, after as many of their neighbours have compiled the kernels


def _draw(case: Case) -> Draw:
    return Draw("solve", False, case.dtype, "C", case.n, case.batch, 1)


def _seconds(torch: Any, call: Callable[[], Any], count: int = 1) -> float:
    """For each of so many calls, with one wait at the end."""
    start = time.perf_counter()
    for _ in range(count):
        call()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return (time.perf_counter() - start) / count


def _in_a_loop(session: Session, torch: Any) -> Iterator[Row]:
    a, b = operands(torch, draw := _draw(session.actual(SMALL)), 0)
    layer = importlib.import_module("pivotsolve.torch")
    calls = {  # each with its target
        "never waits": (lambda: ps.solve(a, b, check=False, errors="nan"), 2),
        "torch layer's solve_ex": (lambda: layer.solve_ex(a, b), 3),
        "checked": (lambda: ps.solve(a, b), 3),
    }
    for what, (call, target) in calls.items():
        wrong, each = (
            fault(torch, draw, a, b, call()),
            {"pivotsolve": call, "torch.add": lambda: torch.add(b, b)},
        )
        rounds = [
            [_seconds(torch, function, max(LOOP // session.shrink, 1)) for function in each.values()]
            for _ in range(ROUNDS)
        ]
        ours, added = map(statistics.median, zip(*rounds, strict=True))
        timings = {"pivotsolve": Timing(ours, ROUNDS, wrong), "torch.add": Timing(added, ROUNDS)}
        yield session.row(SMALL, timings, {"times torch.add": ours / added}, what, at_most=target)


def _first_calls(torch: Any, cases: Sequence[Case]) -> dict[str, Timing]:
    """The median time of each library's first call. Every other case is only there to warm up."""
    solvers = {"pivotsolve": functools.partial(ps.solve, check=False), "torch": torch.linalg.solve_ex}
    times: dict[str, list[float]] = {name: [] for name in solvers}
    wrong = ""
    for case in [*cases[::-2], *cases[-2::-2]]:
        a, b = operands(torch, _draw(case), 0)
        for name, solve in solvers.items():
            _seconds(torch, lambda: None)
            times[name].append(_seconds(torch, functools.partial(solve, a, b)))
        wrong = wrong or fault(torch, _draw(case), a, b, solvers["pivotsolve"](a, b))
    return {
        name: Timing(statistics.median(each[NEW_SHAPES:]), NEW_SHAPES, wrong * (name == "pivotsolve"))
        for name, each in times.items()
    }


def calls(session: Session) -> Iterator[Row]:
    """The host's share of a solve on tensors: repeated, for a shape not seen before, and differentiated"""
    torch, steps = importlib.import_module("torch"), range(2 * NEW_SHAPES)
    yield from _in_a_loop(session, torch)
    for case in (Case(8, batch=100), Case(8, batch=1000), Case(512), Case(700), Case(1500), Case(4096)):
        n, dtype, batch = session.actual(case)
        shapes = [Case(n, dtype, batch + step) if batch > 1 else Case(n + step, dtype) for step in steps]
        timings, what = _first_calls(torch, shapes), "a new batch size" if batch > 1 else "a new n"
        speed_up = ratio(timings["torch"].seconds, timings["pivotsolve"].seconds)
        yield session.row(case, timings, {"speed-up": speed_up}, what, at_least=1)
    for case in (Case(2), SMALL):
        yield beside("torch", session, case, "forward plus backward", 1)
