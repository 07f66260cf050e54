"""Factors in single precision, answers in double."""

import functools
import warnings
from unittest import mock

import numpy as np
import pytest
from numpy.linalg import LinAlgError
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import LinAlgWarning
from support import BLOCKED, SINGULAR, M, V, shrunken

import pivotsolve as ps
from pivotsolve.api import factorization
from pivotsolve.drivers import mixed
from pivotsolve.testing import assert_solves, random_matrix, wilkinson
from pivotsolve.tuning.settings import override

N = 40
BEYOND_SINGLE = {
    "ill-conditioned": random_matrix(N, cond=1e11),
    "too large": random_matrix(N) * 1e60,
    "too small": random_matrix(N) * 1e-60,
    "singular once rounded": np.ones((N, N)) + 1e-9 * np.eye(N),
    "growth": wilkinson(N) * np.linspace(1, 1.3, N) * 1e30,
}


@pytest.fixture(autouse=True)
def small_blocks():
    with shrunken(small=3):
        yield


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
@pytest.mark.parametrize("shape", [(3, 3), (N, N), (2, 3, N, N)])
def test_refined_to_double_accuracy(strategy, shape, dtype):
    a, b = random_matrix(shape, dtype, cond=1e3), random_matrix((shape[-1], 2), dtype, seed=1)
    report = ps.solve_report(a, b, precision="mixed", strategy=strategy)
    assert report.ok.all()
    assert (report.refinements > 0).all()
    assert report.rcond.dtype == np.float64
    assert_allclose(report.rcond, ps.solve_report(a, b).rcond, rtol=0.5)
    for x in (report.x, ps.solve(a, b, precision="mixed", strategy=strategy, check=False)):
        assert x.dtype == dtype
        assert_solves(a, x, b)


@pytest.mark.parametrize(
    ("columns", "least", "refines"), [(1, BLOCKED, True), (1, BLOCKED + 1, False), (BLOCKED, BLOCKED, False)]
)
def test_plain_double_where_that_is_faster(columns, least, refines):
    a, b = random_matrix(BLOCKED), random_matrix((BLOCKED, columns), seed=1)
    with override(mixed_from=least):
        report = ps.solve_report(a, b, precision="mixed")
    assert_solves(a, report.x, b)
    assert (report.refinements > 0) == refines
    assert np.array_equal(report.x, ps.solve(a, b)) != refines


def test_right_hand_sides_outside_singles_range():
    a, b = random_matrix(N), random_matrix((N, 3), seed=1) * [1e-250, 0, 1e250]
    report = ps.solve_report(a, b, precision="mixed")
    assert report.refinements > 0
    assert_solves(a, report.x, b)


@pytest.mark.parametrize("a", BEYOND_SINGLE.values(), ids=BEYOND_SINGLE)
def test_falling_back_to_double(a):
    b = a @ np.cos(np.arange(N))
    assert_array_equal(ps.solve(a, b, precision="mixed"), ps.solve(a, b))
    assert_array_equal(ps.solve([np.eye(N), a], b, precision="mixed"), ps.solve([np.eye(N), a], b))


@pytest.mark.parametrize("check", [True, False])
@pytest.mark.parametrize("name", list(BEYOND_SINGLE)[:-1])
def test_factor_falls_back_to_double(name, check):
    a = BEYOND_SINGLE[name]
    b, f = a @ np.cos(np.arange(N)), ps.factor(a, check=check, precision="mixed")
    assert (f.lu.dtype, f.info) == (np.float64, 0)
    assert_solves(a, f.solve(b), b)
    assert_solves(a, ps.solve(a, b, check=check, precision="mixed"), b)


def test_factor_still_refines_after_falling_back():
    a, x = wilkinson(64), np.cos(np.arange(64))
    f = ps.factor(a * 1e60, precision="mixed")
    assert f.lu.dtype == np.float64
    assert_allclose(f.solve(a @ x * 1e60), x, rtol=0, atol=1e-12)
    assert_allclose(ps.factor(a, precision="mixed").solve(a @ x), x, rtol=0, atol=1e-12)
    with pytest.warns(LinAlgWarning, match="after refinement.*pivot growth"):
        ps.factor(wilkinson(200), precision="mixed").solve(np.cos(np.arange(200)))


@pytest.mark.parametrize("trans", [0, 1, 2])
@pytest.mark.parametrize(("a_type", "b_type"), ["dd", "DD", "dD", "df"])
def test_factor_refines_every_solve(trans, a_type, b_type):
    a, b = random_matrix((2, N, N), a_type), random_matrix((N, 2), b_type, seed=1)
    f = ps.factor(a, precision="mixed")
    x = f.solve(b, trans)
    assert x.dtype == np.result_type(a, b)
    assert_solves([a, a.mT, a.mT.conj()][trans], x, b)
    assert f.lu.dtype.itemsize == a.dtype.itemsize // 2


@pytest.mark.opencl
def test_factor_keeps_its_own_copy_of_the_matrix():
    a, b = random_matrix(N), np.ones(N)
    resident = ps.to_device(a)
    f = ps.factor(resident, precision="mixed")
    resident.set(np.eye(N))
    assert_solves(a, f.solve(ps.to_device(b)), b)


def test_factor_gives_the_determinant_in_double():
    a = random_matrix(N)
    f = ps.factor(a, precision="mixed")
    assert_allclose(f.rcond(), ps.factor(a).rcond(), rtol=0.01)
    assert_allclose(f.slogdet(), np.linalg.slogdet(a), rtol=1e-13)


@pytest.mark.parametrize("check", [True, False])
def test_a_singular_matrix_still_raises(check):
    e = 2.0**-24  # rounding to single precision hides that the third row is the sum of the others
    for a in (SINGULAR, np.array([[1, 0, 1 + e], [0, 1, -1], [1, 1, e]])):
        with pytest.raises(LinAlgError):
            ps.solve(a, a @ V, precision="mixed", check=check)
        with pytest.raises(LinAlgError):
            ps.factor(a, precision="mixed", check=check).solve(a @ V)


def complaint(solve):
    with warnings.catch_warnings():
        warnings.simplefilter("error", LinAlgWarning)
        try:
            solve()
        except (LinAlgError, LinAlgWarning) as error:
            return type(error)
    return None


def test_scaling_hides_no_singular_matrix():
    rng, complaints = np.random.default_rng(1), set()
    for _ in range(40):
        a = rng.standard_normal((3, 3))
        a[2] = a[0] + a[1]
        a *= 10.0 ** -rng.integers(0, 9, 3)
        for check in (True, False):
            solve = functools.partial(ps.solve, a, a.sum(1), check=check)
            complaints.add(expected := complaint(solve))
            assert complaint(functools.partial(solve, precision="mixed")) is expected
    assert complaints >= {LinAlgError, LinAlgWarning}


def test_the_probe_is_not_in_the_range_of_a_users_random_matrix():
    half = np.random.default_rng(0).standard_normal((N - 1, N))
    a = half.T @ half
    assert complaint(lambda: ps.solve(a, a.sum(1), precision="mixed"))
    assert complaint(lambda: ps.factor(a, precision="mixed").solve(a.sum(1)))


def test_single_factors_are_judged_as_double_ones():
    a = random_matrix(N) * np.resize([1, 1e-8], N)
    f = ps.factor(a, precision="mixed")
    assert not complaint(lambda: f.solve(a.sum(1)))
    assert f.lu.dtype == np.float32
    assert f.rcond() < np.finfo(np.float32).eps


def test_other_errors_and_warnings_are_those_of_double():
    with pytest.warns(LinAlgWarning, match="ill-conditioned"):
        ps.solve(np.diag([1, 1e-20, 1]), V, precision="mixed")
    with pytest.raises(ValueError, match=r"b\[0\] is nan"):
        ps.solve(M, [np.nan, 1, 2], precision="mixed")


def test_single_precision_input_is_solved_as_usual():
    a, b = M.astype(np.float32), V.astype(np.float32)
    assert_array_equal(ps.solve(a, b, precision="mixed"), ps.solve(a, b), strict=True)


def test_a_nan_in_a_device_b_does_not_cost_the_single_factors():
    a, b = random_matrix(N), np.ones((N, 2))
    b[3, 0] = np.nan
    f = ps.factor(a, precision="mixed", errors="nan")
    x = f.solve(ps.to_device(b)).get()
    assert np.isnan(x[:, 0]).all() and f.lu.dtype == np.float32
    assert_solves(a, x[:, 1], b[:, 1])


def test_a_solve_survives_the_fallback_of_another_thread():
    a, b = random_matrix(3, cond=1e9), np.ones(3)
    with mock.patch.object(mixed, "is_worth_keeping", return_value=True):
        f = ps.factor(a, precision="mixed")

    def interrupt(trans):
        """The other thread's solve, at a moment when this one has already picked up the factors."""
        if trans:
            f.solve(b)
        return trans

    with (
        mock.patch.object(factorization, "trans_of", interrupt),
        mock.patch.object(factorization, "perform", wraps=factorization.perform) as perform,
    ):
        assert_solves(a.T, f.solve(b, trans=1), b)
    assert f.lu.dtype == np.float64
    for call in perform.call_args_list:  # or else kernels read past the end of the single-precision factors
        assert call.args[-1].layouts == call.kwargs["kind"].layouts


def test_a_complex_b_after_a_solve_that_fell_back_and_raised():
    a = random_matrix(3, cond=1e9)
    with mock.patch.object(mixed, "is_worth_keeping", return_value=True):
        f = ps.factor(a, precision="mixed")
    with pytest.raises(ValueError, match="NaN"):
        f.solve(np.column_stack([V, V * np.nan]))
    assert_solves(a, f.solve(1j * V), 1j * V)


@pytest.mark.parametrize("step", [1e-20, 1e-100])
def test_a_complex_step_keeps_its_derivative(step):
    """The imaginary parts are far under the rounding errors of the real ones, and under float32's range."""
    a, change, b = random_matrix(N, cond=10), random_matrix(N, seed=1), random_matrix((N, 1), seed=2)
    derivative, moved = -np.linalg.solve(a, change @ np.linalg.solve(a, b)), a + 1j * step * change
    for x in (ps.solve(moved, b, precision="mixed"), ps.factor(moved, precision="mixed").solve(b)):
        assert_allclose(x.imag / step, derivative, atol=1e-12 * abs(derivative).max())
