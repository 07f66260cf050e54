"""`precision=None`: the device's rate of float64 decides."""

import dataclasses
from unittest import mock

import cards
import numpy as np
import pytest
from numpy.linalg import LinAlgError
from numpy.testing import assert_array_equal
from scipy.linalg import LinAlgWarning

import pivotsolve as ps
from pivotsolve.algorithms.choice import choice_for
from pivotsolve.algorithms.gesvx import Solving, gesvx
from pivotsolve.api import nonblocking
from pivotsolve.drivers import calls
from pivotsolve.runtime.plan import FIRST_INPUT
from pivotsolve.runtime.views import contiguous
from pivotsolve.strategies import selftest
from pivotsolve.testing import assert_solves, random_matrix
from pivotsolve.tuning.settings import override

N = 520
A, B = random_matrix(N), random_matrix((N, 1), seed=1)
UNMEASURED = cards.nvidia(86, 99, False)


def slow_device():
    """So slow that the model holds at a size which is quick to test."""
    return override(slow_float64=2**20, mixed_from=0)


def goes_mixed(able, n, columns=1, dtype="d", **options):
    a, b = (contiguous(FIRST_INPUT, np.dtype(dtype), 1, n, cols) for cols in (n, columns))
    return Solving(mixed=None, **options).goes_mixed(cards.Imagined(able), a, b)


@pytest.mark.parametrize("dtype", "dD")
@pytest.mark.parametrize(("slower", "units"), [(32, 40), (32, 78), (64, 28), (64, 128)])
def test_a_slow_card_takes_large_systems_with_few_columns(slower, units, dtype):
    card = dataclasses.replace(UNMEASURED, slow_float64=slower, compute_units=units)
    assert goes_mixed(card, 8192, 1, dtype) and goes_mixed(card, 32768, 8, dtype)
    assert not goes_mixed(card, 1024, 1, dtype) and not goes_mixed(card, 8192, 64, dtype)
    assert not goes_mixed(card, 8192, 1, dtype, overwrite=True, check=False)
    assert not goes_mixed(card, 8192, 1, "f")


@pytest.mark.parametrize("able", [cards.H100, UNMEASURED, dataclasses.replace(UNMEASURED, kind="cpu", ptx=0)])
def test_other_devices_never_do(able):
    assert not any(goes_mixed(able, 2**power, 1, dtype) for power in range(20) for dtype in "dD")


@pytest.mark.parametrize(("n", "expected"), [(4096, "full"), (6144, "mixed")])
def test_choose_says_what_the_plan_does(n, expected):
    card = dataclasses.replace(UNMEASURED, slow_float64=64)
    plan = cards.record(card, gesvx, "d", [(1, n, n), (1, n, 1)], "auto", Solving(mixed=None))
    doubles = {dict(each.kernel.defines)["DOUBLE"] for each in plan.launches if each.kernel.name == "gemm"}
    assert doubles == {expected == "full"}
    with mock.patch.object(selftest, "_examine", return_value=""):
        choice = choice_for(cards.Imagined(card), contiguous(FIRST_INPUT, A.dtype, 1, n, n))
    assert (choice.precision, "mixed" in choice.reason) == (expected, expected == "mixed")


@pytest.mark.parametrize("check", [True, False])
def test_the_same_call_is_mixed_only_where_it_pays(check):
    full = ps.solve(A, B, precision="full", check=check)
    a, b, out = map(ps.to_device, (A, B, 0 * B))
    with slow_device():
        mixed = ps.solve(A, B, precision="mixed", check=check)
        assert_array_equal(ps.solve(A, B, check=check), mixed)
        assert_array_equal(ps.solve(a, b, check=check).get(), mixed)
        assert_array_equal(ps.solve(a, b, check=check, out=out).get(), mixed)
        assert_array_equal(ps.solve(a, b, check=check, precision="full").get(), full)
    assert_array_equal(ps.solve(a, b, check=check).get(), full)
    assert not np.array_equal(mixed, full)
    assert_solves(A, mixed, B, rowwise=True)


def test_a_call_in_full_precision_stays_one_plan(monkeypatch):
    a, b, wide = map(ps.to_device, (A, B, A[:, :9].copy()))
    monkeypatch.setattr(calls, "delivered", None)
    assert_solves(A, ps.solve(a, b), B)
    with slow_device():
        assert_solves(A, ps.solve(a, wide), A[:, :9])


def test_the_report_says_which_ran():
    hard = random_matrix(N, cond=1e11)
    assert ps.solve_report(A, B).precision == ps.choose(A.shape, A.dtype).precision == "full"
    with slow_device():
        assert ps.solve_report(A, B).precision == ps.choose(A.shape, A.dtype).precision == "mixed"
        assert ps.solve_report(A, B, precision="full").precision == "full"
        report = ps.solve_report(hard, B)
    assert report.precision == "full"
    assert_array_equal(report.x, ps.solve(hard, B))


def test_errors_and_warnings_are_those_of_full_precision():
    with slow_device():
        with pytest.raises(LinAlgError):
            ps.solve(random_matrix(N, singular=True), B)
        with pytest.warns(LinAlgWarning, match="ill-conditioned"):
            ps.solve(random_matrix(N, cond=1e18), B)
        with pytest.raises(ValueError, match="is nan"):
            ps.solve(A, B * np.nan)
        assert np.isnan(ps.solve(0 * A, B, errors="nan")).all()


def test_what_stays_in_full_precision():
    full, a, b = ps.solve(A, B), ps.to_device(A), ps.to_device(B)
    with slow_device():
        assert_array_equal(ps.solve(a, b, check=False, errors="nan").get(), full)
        assert_array_equal(nonblocking.solve(A, B)[0], full)
        assert ps.factor(A).lu.dtype == A.dtype
        with ps.accelerate("numpy", always=True) as switch:
            assert_array_equal(np.linalg.solve(A, B), full)
        assert switch.taken
