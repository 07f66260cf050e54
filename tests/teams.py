"""Helpers for tests that need work-groups to have really met, and for those that need a fresh process."""

import multiprocessing
from typing import NamedTuple

import numpy as np
import pytest

from pivotsolve.algorithms import getrf
from pivotsolve.arrays import layouts
from pivotsolve.runtime.opencl import programs
from pivotsolve.runtime.plan import Status
from pivotsolve.runtime.stream import stream_for
from pivotsolve.strategies.selftest import exchange
from pivotsolve.tuning.settings import override, settings_for

BARRIERS = ("counter", "tree", "lockfree")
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
    return settings_for(stream_for(None).device, np.dtype(dtype))


def _factor(plan, a, strategy):
    return [a, getrf.factor(plan, a, a.cols, strategy).piv]


def factor_once(a, strategy, device=None):
    """The driver's own result, with no second attempt by relaunch."""
    stream = stream_for(device)
    (lu, piv), status, ran = stream.run(_factor, [layouts.upload(stream, a[None], a.dtype)], strategy)
    assert ran == (strategy,)
    return Factored(
        layouts.download(stream, lu)[0],
        layouts.download(stream, piv)[0, :, 0],
        max(status[Status.LARGEST_TEAM], 1),
        bool(status[Status.TIMED_OUT]),
    )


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


def exchange_by_team(barrier, groups, crossings):
    return _until_groups_meet(
        lambda: exchange(stream_for(None), current_settings("f"), barrier, groups, crossings, 4)
    )


def edited_reader(file, edit):
    """A stand-in for `programs.read_file` that passes one kernel file through `edit`."""
    read = programs.read_file

    def reader(name):
        text = read(name)
        if name != file:
            return text
        assert edit(text) != text, f"the fault no longer fits {file}"
        return edit(text)

    return reader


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
