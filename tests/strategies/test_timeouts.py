"""No wait is endless and no launch is long; a device that fails the self-test never runs persistent."""

import collections
import dataclasses
import warnings

import numpy as np
import pytest
from teams import current_settings, each_barrier, exchange_by_team, factor_once, in_new_processes, with_fault

import pivotsolve as ps
from pivotsolve.runtime import plan, source
from pivotsolve.runtime.programs import forget_plans
from pivotsolve.runtime.targets import stream_for
from pivotsolve.testing import assert_lu, assert_solves, random_matrix
from pivotsolve.tuning.settings import override

A, B = random_matrix(600, seed=1), random_matrix((600, 2), seed=2)


@pytest.fixture
def deserted(monkeypatch):
    """A device on which every team loses a group. It has its own context, and so its own programs."""
    monkeypatch.setattr(source, "read_file", with_fault("FAULT_DESERTER"))
    return dataclasses.replace(stream_for(None).device, index=-2)


@pytest.fixture
def impatient():
    with override(spin_limit=2**14, cluster_rows=0):
        yield


@each_barrier
def test_a_group_that_never_arrives(deserted, barrier):
    with (
        override(spin_limit=2**12 if barrier == "cluster" else current_settings().spin_limit),
        pytest.warns(ps.FallbackWarning, match="relaunch"),
    ):
        report = ps.solve_report(A, B, strategy=f"persistent:{barrier}", device=deserted)
    assert report.strategy == ("relaunch",)
    assert report.ok and report.refinements == 0
    assert_solves(A, report.x, B)


def test_the_second_attempt_is_plain_relaunch(deserted, impatient):
    with pytest.warns(ps.FallbackWarning):
        redone = ps.factor(A, strategy="persistent", device=deserted)
    with warnings.catch_warnings(action="error"):  # the time-out is not held against the next call
        direct = ps.factor(A, strategy="relaunch", device=deserted)
    assert redone.strategy == direct.strategy == ("relaunch",)
    assert redone.info == 0
    np.testing.assert_array_equal(redone.lu.get(), direct.lu.get())
    np.testing.assert_array_equal(redone.piv.get(), direct.piv.get())


def test_auto_falls_back_too(deserted, impatient):
    with override(team_strategy="persistent", solo_rows=64), pytest.warns(ps.FallbackWarning):
        x = ps.solve(A, B, device=deserted, check=False)
    assert_solves(A, x, B)


def test_auto_stops_trying_after_a_time_out(deserted, impatient):
    with override(team_strategy="persistent", solo_rows=64):
        with pytest.warns(ps.FallbackWarning):
            ps.factor(A, device=deserted)
        with warnings.catch_warnings(action="error"):
            assert ps.factor(A, device=deserted).strategy == ("relaunch", "workgroup")
        assert "timed out" in ps.choose(A.shape, A.dtype, deserted).reason


def test_a_batch_falls_back(deserted, impatient):
    a = np.stack([A, A.T, A[::-1]])
    with override(resident=64), pytest.warns(ps.FallbackWarning):
        factors = ps.lu_factor(a, strategy="persistent", device=deserted)
    assert_lu(a, *factors)


def test_overwritable_input_survives_for_the_second_attempt(deserted, impatient):
    a, b = ps.to_device(A, deserted), ps.to_device(B, deserted)
    with pytest.warns(ps.FallbackWarning):
        x = ps.solve(a, b, overwrite_a=True, overwrite_b=True, check=False, strategy="persistent")
    assert_solves(A, x, B)
    with pytest.warns(ps.FallbackWarning):
        factors = ps.lu_factor(ps.to_device(A, deserted), True, False, strategy="persistent")
    assert_lu(A, *factors)


def test_a_singular_matrix_is_still_reported_after_a_time_out(deserted, impatient):
    a = A.copy()
    a[:, 400] = 0
    with pytest.warns(ps.FallbackWarning):
        assert ps.factor(a, strategy="persistent", device=deserted).info == 401


def _on_a_device_that_loses_writes():
    source.read_file = with_fault("FAULT_LOST_WRITES")
    with override(team_strategy="persistent", barrier="counter", cluster_rows=0, solo_rows=64):
        factors, choice = ps.factor(A, check=False), ps.choose(A.shape, A.dtype)
        with pytest.raises(ps.DeviceError) as refused:
            ps.lu_factor(A, strategy="persistent")
    return factors.lu.get(), factors.piv.get(), factors.strategy, choice, str(refused.value)


def test_a_failed_self_test_rules_persistent_out():
    ((lu, piv, ran, choice, message),) = in_new_processes(_on_a_device_that_loses_writes)
    assert_lu(A, lu, piv)
    assert ran[0] == choice.strategy == "relaunch" and "persistent" not in ran
    assert "stale" in choice.reason
    assert "stale" in message and "relaunch" in message


def test_auto_uses_persistent_after_a_passed_self_test():
    assert exchange_by_team(current_settings().barrier, 2, 50).stale_reads == 0
    with override(solo_rows=64, spin_limit=2**30):
        assert ps.choose(A.shape, A.dtype).strategy == "persistent"
        assert ps.factor(A).strategy == ("persistent", "workgroup")


@pytest.mark.parametrize("shape", [(600, 600), (5, 300, 300), (3000, 4, 4)], ids=str)
def test_long_launches_are_cut(strategy, shape, monkeypatch):
    a, b = random_matrix(shape, seed=3), random_matrix((*shape[:-1], 1), seed=4)

    def solve_and_count():
        forget_plans()
        monkeypatch.setattr(stream_for(None).queue, "trace", trace := [])
        with override(spin_limit=2**31 - 1):
            report = ps.solve_report(a, b, strategy=strategy)
        forget_plans()
        return report, collections.Counter(name for name, _ in trace)

    whole, few = solve_and_count()
    monkeypatch.setattr(plan, "WORK_PER_UNIT", 1e6 / stream_for(None).device.compute_units)
    cut, many = solve_and_count()
    assert_solves(a, cut.x, b)
    assert not np.any(cut.refinements)
    assert cut.strategy == whole.strategy == (strategy,)
    assert many.total() > few.total()
    np.testing.assert_array_equal(cut.x, whole.x)
    np.testing.assert_array_equal(cut.rcond, whole.rcond)


def test_a_time_out_is_recorded_by_the_kernel(deserted, impatient):
    assert factor_once(A, "persistent", deserted).timed_out
    assert not factor_once(A, "relaunch", deserted).timed_out
