"""The tasks of third_party.py, each timed whole with `accelerate` and without."""

import contextlib
import functools
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import numpy as np
from session import Row, Session, middle_round, ratio
from third_party import PROGRAMS, Size, Task

import pivotsolve as ps
from pivotsolve.acceleration.patches import Patch, Patches
from pivotsolve.bench.timing import Timing, median_time

ROUNDS = 7  # in which the two take turns, so that drift hits both
LONG = 0.3  # seconds from which a program gets one round


def _finished(result: Any) -> Any:
    """Waits for the device, without copying the result."""
    if hasattr(result, "block_until_ready"):
        result.block_until_ready()
    elif getattr(result, "is_cuda", False) or hasattr(result, "__cuda_array_interface__"):
        result.ravel()[0].item()
    return result


def _on_host(result: Any) -> Any:
    return result.get() if hasattr(result, "get") else result.cpu() if hasattr(result, "cpu") else result


def _wait_for(library: str) -> None:
    if library == "torch" and (cuda := sys.modules["torch"].cuda).is_available():
        cuda.synchronize()
    elif library.startswith("cupy"):
        sys.modules["cupy"].cuda.Device().synchronize()


def share_solving(task: Task) -> float | None:
    """The share of the time that goes to the originals of the functions that `accelerate` serves.

    The speed-up cannot exceed 1 / (1 - share). The card is waited for around each call. A compiled JAX
    program makes no calls that could be timed.
    """
    calls, served = [], Patches.served

    def timed(patch: Patch, /, *args: Any, **kwargs: Any) -> Any:
        _wait_for(library := patch.name.partition(".")[0])
        start = time.perf_counter()
        result = patch.original(*args, **kwargs)
        _wait_for(library)
        calls.append(time.perf_counter() - start)
        return result

    def timing(patches: Patches, patch: Patch) -> Any:
        return served(patches, patch._replace(server=functools.partial(timed, patch)))

    def run() -> Any:
        calls.clear()
        start = time.perf_counter()
        result = _finished(task())
        shares.append(sum(calls) / (time.perf_counter() - start))
        return result

    shares: list[float] = []
    with mock.patch.object(Patches, "served", timing), ps.accelerate(always=True):
        result = median_time(run, lambda: None, fewest=1)[2]
    return None if hasattr(result, "block_until_ready") else statistics.median(shares[1:])


def row(session: Session, program: Callable[[Size], Task]) -> Row:
    """Under JAX the calls are counted while the program is set up, and otherwise as it runs."""
    tasks, answers, rounds, taken, declined = {}, {}, [], 0, 0
    for _ in range(ROUNDS):
        rounds.append(timings := {})
        for name, switch in (("without", contextlib.nullcontext), ("with", ps.accelerate)):
            with switch() as counts:
                if name not in tasks:
                    tasks[name] = program(lambda size: max(size // session.shrink, 2))
                seconds, runs, answer = median_time(
                    lambda t=tasks[name]: _finished(t()), lambda: None, fewest=1
                )
            timings[name], answers[name] = Timing(seconds, runs), np.asarray(_on_host(answer))
            if counts:
                taken, declined = taken + counts.taken.total(), declined + counts.declined.total()
        if timings["without"].seconds > LONG:
            break
    timings = middle_round(rounds)
    difference = float(np.abs(answers["with"] - answers["without"]).max() / np.abs(answers["without"]).max())
    if not difference <= PROGRAMS[program]:
        timings["with"] = timings["with"]._replace(fault=f"the answers differ by {difference:.3g}")
    speed_up = ratio(timings["without"].seconds, timings["with"].seconds)
    shares = {"share solving": share_solving(tasks["without"]), "share taken": ratio(taken, taken + declined)}
    figures = shares | {"difference": difference, "speed-up": speed_up}
    return session.row(None, timings, figures, program.__doc__, at_least=0.95)


def programs(session: Session) -> Iterator[Row]:
    """unmodified third-party programs, without and with accelerate"""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # the other libraries need memory too
    speed_ups = []
    for program in PROGRAMS:
        try:
            result = row(session, program)
            speed_ups.append(result["figures"]["speed-up"])
            yield result
        except ModuleNotFoundError as error:
            yield session.row(None, {}, {}, f"{program.__doc__}: needs {error.name}")
        except Exception as error:  # each library has its own kinds
            failure = Timing(None, fault=f"{type(error).__name__}: {error}")
            yield session.row(None, {"with": failure}, {}, program.__doc__)
    if speed_ups:
        mean = statistics.geometric_mean(speed_ups)
        yield session.row(None, {}, {"speed-up": mean}, f"geometric mean of {len(speed_ups)}", at_least=2.0)
