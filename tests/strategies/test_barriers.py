"""The grid barriers give the same bits, whatever the residency, epoch, fence or load."""

import contextlib
import functools
import os

import numpy as np
import pytest
from teams import BARRIERS, current_settings, each_barrier, exchange_by_team, factor_by_team, factor_once

import pivotsolve as ps
from pivotsolve.runtime.targets import stream_for
from pivotsolve.strategies.panel import Scratch
from pivotsolve.strategies.persistent import INBOX
from pivotsolve.strategies.selftest import unsupported_reason
from pivotsolve.testing import assert_lu, assert_solves, random_matrix
from pivotsolve.tuning.settings import override

A = random_matrix((2400, 70), seed=1)  # a GPU gives it more groups than one leaf of the tree holds

each_polling_barrier = pytest.mark.parametrize("barrier", BARRIERS)


@functools.cache
def _reference():
    result = factor_by_team(A, "persistent:counter")
    assert_lu(A, result.lu, result.piv)
    return result.bits


@pytest.fixture
def reference():
    return _reference()


@each_barrier
def test_barriers_give_the_same_bits(barrier, reference):
    assert factor_by_team(A, f"persistent:{barrier}").bits == reference


@pytest.mark.gpu
def test_barriers_agree_in_a_large_team():
    """Too many groups for each to fetch every other's row."""
    a = random_matrix((20_000, 40), seed=5)
    first, *others = (factor_by_team(a, f"persistent:{barrier}") for barrier in BARRIERS)
    assert min(result.team for result in (first, *others)) > INBOX
    assert_lu(a, first.lu, first.piv)
    assert [other.bits == first.bits for other in others] == [True, True]


@each_barrier
def test_ties_across_groups_go_to_the_first_row(barrier):
    a = np.sign(A)
    result = factor_by_team(a, f"persistent:{barrier}")
    assert result.piv[0] == 0
    assert_lu(a, result.lu, result.piv)


@each_barrier
def test_messages_arrive_intact(barrier):
    groups = (
        current_settings().cluster if barrier == "cluster" else max(stream_for(None).device.compute_units, 2)
    )
    assert exchange_by_team(barrier, groups, 50).stale_reads == 0


@each_polling_barrier
def test_a_lone_group_does_all_the_work(barrier, reference):
    with override(resident=1):
        result = factor_once(A, f"persistent:{barrier}")
    assert (result.team, result.timed_out) == (1, False)
    assert result.bits == reference


@each_polling_barrier
def test_latecomers_leave(barrier, reference, monkeypatch):
    """With no time to wait, the first group to arrive closes the poll."""
    launched, team_job = [], Scratch.team_job
    monkeypatch.setattr(Scratch, "team_job", lambda *given: launched.append(given[1]) or team_job(*given))
    with override(poll_window=0, resident=max(current_settings().resident, 8)):
        results = [factor_once(A, f"persistent:{barrier}") for _ in range(5)]
    finished = [result for result in results if not result.timed_out]
    assert {result.bits for result in finished} == {reference}
    if stream_for(None).device.kind == "cpu":  # a GPU starts so few groups all at once
        assert min(result.team for result in finished) < max(launched)


@each_polling_barrier
def test_far_more_groups_than_fit(barrier):
    groups = max(15 * stream_for(None).device.compute_units, 200)
    a = random_matrix((groups * current_settings().threads, 6), seed=2)
    with override(resident=groups, group_rows=1):
        crowded = factor_by_team(a, f"persistent:{barrier}")
    assert crowded.team < groups
    assert_lu(a, crowded.lu, crowded.piv)
    assert crowded.bits == factor_by_team(a, f"persistent:{barrier}").bits


@each_barrier
@pytest.mark.parametrize("epoch", [0, 2**31 - 3, 2**32 - 2**16, 2**32 - 5, 2**32 - 1])
def test_epoch_wraps_around(barrier, epoch, reference):
    with override(epoch=epoch):
        assert factor_by_team(A, f"persistent:{barrier}").bits == reference


@pytest.mark.parametrize(
    ("barrier", "changes"),
    [
        ("lockfree", {"tagged": False}),
        ("lockfree", {"fence": "atomics"}),
        ("lockfree", {"fence": "atomics", "tagged": False}),
        ("counter", {"fence": "atomics"}),
        ("tree", {"fence": "atomics"}),
    ],
    ids=str,
)
def test_primitives_of_other_devices_are_right_or_refused(barrier, changes, reference):
    """The other tests use the device's strongest fence. Every device can also run these."""
    target = stream_for(None).target
    with override(**changes):
        if unsupported_reason(target, current_settings(), barrier):
            assert target.device.kind != "cpu" and "fence" in changes
            with pytest.raises(ps.DeviceError, match="self-test"):
                ps.lu_factor(A, strategy=f"persistent:{barrier}")
        else:
            assert factor_by_team(A, f"persistent:{barrier}").bits == reference


def _pin_threads(cores):
    for thread in os.listdir("/proc/self/task"):
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread), cores)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="pinning threads needs Linux")
@pytest.mark.filterwarnings("ignore::pivotsolve.FallbackWarning")
@each_barrier
def test_oversubscribed_cores(barrier):
    """All of a CPU runtime's threads share one core, so a group spins while its partner cannot run."""
    a, b, strategy = random_matrix(300, seed=3), random_matrix((300, 1), seed=4), f"persistent:{barrier}"
    ps.solve_report(a, b, strategy=strategy)  # compiles, and starts the runtime's threads
    cores = os.sched_getaffinity(0)
    with override(poll_window=2**22):
        _pin_threads({min(cores)})
        try:
            report = ps.solve_report(a, b, strategy=strategy)
        finally:
            _pin_threads(cores)
    assert report.strategy in [(strategy,), ("relaunch",)]
    assert report.refinements == 0
    assert_solves(a, report.x, b)


@pytest.mark.cluster
@pytest.mark.parametrize("dtype", "fdFD")
@pytest.mark.parametrize("shape", [(3, 900, 100), (1100, 1100), (3900, 100), (20_000, 40)], ids=str)
def test_a_cluster_gives_the_same_bits_at_any_height(dtype, shape):
    """The last is too tall for one."""
    a = random_matrix(shape, dtype)
    ours, theirs = (ps.lu_factor(a, strategy=f"persistent:{name}") for name in ("cluster", "lockfree"))
    assert [part.tobytes() for part in ours] == [part.tobytes() for part in theirs]
    assert_lu(a, *ours)


@pytest.mark.cluster
def test_auto_takes_the_cluster_where_there_is_one():
    assert ps.choose((2000, 2000), "d").route.barrier == "cluster"


@pytest.mark.opencl
def test_without_clusters_the_barrier_is_refused():
    for n in (3, 600):
        with pytest.raises(ps.DeviceError, match=r"CUDA backend and compute capability 9\.0"):
            ps.lu_factor(np.eye(n), strategy="persistent:cluster")
