"""errors="nan": a bad member becomes NaN, the others are solved, and an unchecked device call never waits."""

from unittest import mock

import numpy as np
import pytest
import scipy.linalg
from support import BLOCKED, numerical_warnings, shrunken
from teams import in_new_processes, with_fault

import pivotsolve as ps
from pivotsolve.api import nonblocking
from pivotsolve.runtime import source
from pivotsolve.testing import assert_solves, random_matrix
from pivotsolve.tuning.settings import override

BAD, BAD_COLUMN, GOOD = [1, 2, 3], 4, [0, 5]


def batch(n, columns):
    a, b = random_matrix((6, n, n), np.float64), random_matrix((6, n, columns), np.float64, seed=1)
    a[1, :, n // 2] = 0
    a[2, 0, -1], a[3, -1, 0], b[4, 0, -1] = np.inf, np.nan, -np.inf
    return a, b


def assert_only_the_column_is_nan(a, x, b):
    assert np.isnan(x[:, -1]).all()
    assert_solves(a, x[:, :-1], b[:, :-1])


def by_solve(a, b, check):
    return ps.solve(a, b, check=check, errors="nan")


def by_lu_solve(a, b, check, trans=0):
    factors = ps.lu_factor(a, check_finite=check, errors="nan")
    return ps.lu_solve(factors, b, trans, check_finite=check, errors="nan")


def by_factor(a, b, check, trans=0):
    return ps.factor(a, check=check, errors="nan").solve(b, trans)


def by_mixed(a, b, check):
    with override(mixed_from=0):
        return ps.solve(a, b, check=check, precision="mixed", errors="nan")


def overwriting(a, b, check):
    return ps.solve(a, b, overwrite_a=True, check=check, errors="nan")


def equilibrated(a, b, check):
    return ps.solve(a, b, check=check, errors="nan", equilibrate=True)


def by_equilibrated_factor(a, b, check):
    return ps.factor(a, check=check, precision="mixed", errors="nan", equilibrate=True).solve(b)


ROUTES = [by_solve, by_lu_solve, by_factor, by_mixed, overwriting, equilibrated, by_equilibrated_factor]


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("check", [False, True])
@pytest.mark.parametrize(("n", "columns"), [(3, 1), (3, 2), (BLOCKED, 1), (BLOCKED, 9)])
def test_bad_members_are_nan_and_the_others_are_solved(route, check, n, columns):
    a, b = batch(n, columns)
    for x in (route(a, b, check), route(ps.to_device(a), ps.to_device(b), check).get()):
        assert np.isnan(x[BAD]).all()
        assert_only_the_column_is_nan(a[BAD_COLUMN], x[BAD_COLUMN], b[BAD_COLUMN])
        assert_solves(a[GOOD], x[GOOD], b[GOOD])


@pytest.mark.parametrize("route", [by_lu_solve, by_factor])
def test_transposed(route):
    a, b = batch(BLOCKED, 2)
    x = route(a, b, False, trans=1)
    assert np.isnan(x[BAD]).all()
    assert_only_the_column_is_nan(a[BAD_COLUMN].T, x[BAD_COLUMN], b[BAD_COLUMN])
    assert_solves(a[GOOD].mT, x[GOOD], b[GOOD])


@pytest.mark.parametrize("check", [False, True])
def test_inverse_under_each_strategy(strategy, check):
    a = batch(BLOCKED, 1)[0][:4]
    x = ps.inv(a, strategy=strategy, check=check, errors="nan")
    assert np.isnan(x[1:]).all()
    assert_solves(a[0], x[0], np.eye(BLOCKED))


@pytest.mark.parametrize("route", ROUTES)
def test_one_matrix_for_many_members_spoils_only_the_bad_column(route):
    a, b = batch(3, 2)
    x = route(a[0], b, False)
    assert np.isnan(x[BAD_COLUMN, :, -1]).all() and np.isfinite(x).sum() == x.size - 3


@pytest.mark.parametrize("route", [by_solve, by_lu_solve, by_factor])
@pytest.mark.parametrize(("n", "columns"), [(3, 2), (3, 9), (BLOCKED, 2), (BLOCKED, 9)])
def test_an_overflow_spoils_only_its_column(route, n, columns):
    a, b = 1e-3 * np.eye(n), np.ones((n, columns))
    b[0, -1] = 1e307
    x = route(a, b, False)
    assert np.isnan(x[0, -1])
    np.testing.assert_allclose(x[:, :-1], 1e3)


@pytest.mark.parametrize("route", [by_solve, by_factor])
def test_a_solved_member_is_still_warned_of(route):
    a, b = batch(3, 1)
    a[5] = np.diag([1, 1, 1e-20])
    with pytest.warns(scipy.linalg.LinAlgWarning, match=r"member 5 of the batch has rcond[^.]*\.[^.]*$"):
        route(a, b, True)


@pytest.mark.parametrize("route", [*ROUTES, lambda a, b, check: ps.inv(a, check=check, errors="nan")])
@pytest.mark.parametrize("n", [3, BLOCKED])
def test_an_unchecked_device_call_never_waits(route, n):
    route(*map(ps.to_device, batch(n, 2)), False)  # a first call may run the self-test
    a, b = map(ps.to_device, batch(n, 2))
    queue = type(ps.factor(a, check=False)._placement.stream.queue)
    waiting = dict.fromkeys(("read", "write", "finish"), mock.Mock(side_effect=AssertionError))
    with mock.patch.multiple(queue, **waiting):
        x = route(a, b, False)
    assert np.isnan(x.get()[1]).all()


def test_a_member_is_repaired_beside_bad_ones():
    a, b = batch(3, 2)
    a[5], b[5] = np.array([[3, 1, 0], [1, 2, 0], [0, 0, 1]]) * 5e-324, 5e-324
    x = by_solve(a, b, True)
    assert np.isnan(x[BAD]).all()
    np.testing.assert_allclose(x[5].T, [[0.2, 0.4, 1]] * 2)


@pytest.mark.parametrize("route", [by_solve, by_factor, equilibrated])
def test_a_repair_leaves_no_column_partly_nan(route):
    """A lower triangle is solved downwards, and a scaled x overflows entry by entry."""
    a, b = np.array([np.diag([1, 1, 1e-9])] * 4), np.ones((4, 3, 2))
    a[0, 2, 2], a[1, 2, 0], b[2, 2, 1], b[3, 2, 1] = np.inf, np.nan, np.nan, 1e300
    x = route(a, b, True)
    assert np.isnan(x[:2]).all()
    assert_only_the_column_is_nan(a[2], x[2], b[2])
    assert_only_the_column_is_nan(a[3], x[3], b[3])


def test_an_unknown_value_is_refused():
    for call in (ps.inv, ps.lu_factor, ps.factor, lambda a, errors: ps.solve(a, a, errors=errors)):
        with pytest.raises(ValueError, match='errors must be "raise" or "nan"'):
            call(np.eye(3), errors="ignore")


def _after_time_outs():
    source.read_file = with_fault("FAULT_DESERTER")
    a, options = ps.to_device(random_matrix((BLOCKED, BLOCKED), np.float64)), {"errors": "nan"}
    with shrunken(), override(spin_limit=4096, cluster_rows=0):
        x = ps.solve(a, a, strategy="persistent", check=False, **options)
        lu, _ = ps.lu_factor(a, strategy="persistent", check_finite=False, **options)
    return x.get(), lu.get()


def test_a_time_out_that_nobody_waits_for_ends_in_nan():
    assert np.isnan(in_new_processes(_after_time_outs)[0]).all()


@pytest.mark.parametrize("n", [0, 3, BLOCKED])
def test_the_frameworks_get_factors_and_info(n):
    a, b = random_matrix((2, n, n), np.float64), random_matrix((2, n, 1), np.float64, seed=1)
    a[1, :, :1] = 0
    x, info, lu, piv = nonblocking.solve(a, b, keep_factors=True)
    assert info.tolist() == nonblocking.inv(a)[1].tolist() == [0, min(n, 1)]
    for kept, fresh in zip((lu, piv, info), nonblocking.lu_factor(a), strict=True):
        np.testing.assert_allclose(kept, fresh, atol=1e-11)
    np.testing.assert_allclose(nonblocking.det(a)[2], np.linalg.det(a), rtol=1e-10)
    np.testing.assert_allclose(x[0], np.linalg.solve(a[0], b[0]), rtol=1e-9)


def test_a_nan_member_does_not_stop_the_repair_of_another():
    a, b = np.array([[1e308, 1e308], [-1e308, 1e308]]), np.array([1e308, 0])
    with numerical_warnings():
        alone = ps.solve(a, b, errors="nan")
        x = ps.solve([a, np.nan * a], b, errors="nan")
    assert alone.tolist() == x[0].tolist() == [0.5, 0.5]
    assert np.isnan(x[1]).all()
