"""Helpers for tests that need work-groups to have really met, and for those that need a fresh process."""

import multiprocessing
from typing import NamedTuple

import numpy as np
import pytest

from pivotsolve.algorithms import getrf
from pivotsolve.arrays import layouts
from pivotsolve.runtime import source
from pivotsolve.runtime.targets import stream_for
from pivotsolve.strategies.selftest import exchange
from pivotsolve.tuning.settings import override, settings_for

BARRIERS = ("counter", "tree", "lockfree")  # those in global memory
each_barrier = pytest.mark.parametrize(
    "barrier", [*BARRIERS, pytest.param("cluster", marks=pytest.mark.cluster)]
)
# On busy cores two groups meet only if the first outwaits the scheduler, so later attempts poll for longer.
POLL_FACTORS = [64] * 3 + [1024] * 5 + [8192] * 30
DEADLINE = 240  # seconds after which a child process counts as hung


class Factored(NamedTuple):
    lu: np.ndarray
    piv: np.ndarray
    team: int
    timed_out: bool

    @property
    def bits(self):
        return self.lu.tobytes(), self.piv.tobytes()


def current_settings(dtype=np.float64):
    return settings_for(stream_for(None).target, np.dtype(dtype))


def _factor(plan, a, strategy):
    piv, info = getrf.allocate_pivots(plan, a)
    getrf.blocked(plan, a, piv, info, strategy)
    return {"lu": a, "piv": piv}


def factor_once(a, strategy, device=None):
    """The driver's own result, with no second attempt by relaunch."""
    stream = stream_for(device)
    with override(report_teams=True):
        result = stream.run(_factor, [layouts.upload(stream, a[None], a.dtype)], strategy)
    assert result.strategies == (strategy,)
    lu, piv = (layouts.download(stream, result[name])[0] for name in ("lu", "piv"))
    return Factored(lu, piv[:, 0], result.status.largest_team, bool(result.status.timed_out))


def _until_groups_meet(attempt):
    usual = current_settings()
    for factor in POLL_FACTORS:
        with override(
            poll_window=factor * usual.poll_window, spin_limit=min(32 * usual.spin_limit, 2**31 - 1)
        ):
            result = attempt()
        if result.team > 1 and not result.timed_out:
            return result
    raise AssertionError(f"no two work-groups ran together in {len(POLL_FACTORS)} attempts")


def factor_by_team(a, strategy):
    """Factors for which at least two groups exchanged pivots."""
    return _until_groups_meet(lambda: factor_once(a, strategy))


def exchange_by_team(barrier, groups, phases):
    return _until_groups_meet(
        lambda: exchange(stream_for(None), current_settings("f"), barrier, groups, phases, 4)
    )


def with_fault(name):
    """A stand-in for `source.read_file` that turns on one of the kernels' FAULT_ hooks."""
    read = source.read_file
    assert any(name in path.read_text() for path in source.KERNEL_FOLDER.rglob("*.*"))
    return lambda file: f"#ifndef {name}\n#define {name}\n#endif\n{read(file)}"


def _reporting_failures(function, *arguments):
    """A pool waits for ever for a worker that pytest's own exceptions have ended."""
    try:
        return function(*arguments)
    except pytest.fail.Exception as failure:
        raise AssertionError(str(failure)) from None


def in_new_processes(function, *arguments, count=1):
    with multiprocessing.get_context("spawn").Pool(count) as pool:
        tasks = [(function, *arguments)] * count
        return pool.starmap_async(_reporting_failures, tasks, chunksize=1).get(DEADLINE)
