"""Factors that stay on the device."""

from unittest import mock

import numpy as np
import pyopencl as cl
import pytest
import scipy.linalg
import scipy.sparse.linalg
from numpy.linalg import LinAlgError
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import LinAlgWarning
from support import BLOCKED, SINGULAR, M, V, X, held_back

import pivotsolve as ps
from pivotsolve.runtime.targets import stream_for
from pivotsolve.testing import assert_lu, assert_solves, random_matrix, wilkinson


@pytest.mark.parametrize("check", [True, False])
@pytest.mark.parametrize("shape", [(3, 3), (2, 2, 3, 3), (BLOCKED, BLOCKED)])
def test_everything_it_offers(strategy, shape, check):
    a, b = random_matrix(shape), random_matrix((shape[-1], 2), seed=1)
    f = ps.factor(a, check=check, strategy=strategy)
    assert type(f.lu) is type(f.piv) is type(ps.to_device(V))
    assert (f.shape, f.dtype) == (shape, np.float64)
    assert_array_equal(f.info, np.zeros(shape[:-2], np.int32), strict=True)
    assert_allclose(f.slogdet(), np.linalg.slogdet(a))
    assert_allclose(f.rcond(), ps.solve_report(a, b).rcond, strict=True)
    assert_allclose(f.rcond(), f.rcond(), rtol=0)
    assert_lu(a, f.lu, f.piv)
    assert_solves(a, f.solve(b), b)
    assert_solves(a, ps.lu_solve((f.lu, f.piv), b), b)


@pytest.mark.parametrize("place", [np.array, ps.to_device], ids=["host", "device"])
@pytest.mark.parametrize("n", [3, BLOCKED])
@pytest.mark.opencl
def test_it_outlives_the_matrix_and_other_work(place, n):
    a, b = random_matrix(n), np.ones(n)
    given = place(a)
    f = ps.factor(given, check=False)
    given[...] = np.eye(n)
    del given
    ps.solve(a.T, b)
    ps.release_memory()
    assert_allclose(f.rcond(), ps.factor(a).rcond())
    assert_solves(a, f.solve(b), b)


def test_the_result_is_of_bs_kind():
    for a in (M, ps.to_device(M)):
        f = ps.factor(a)
        assert type(f.solve(V)) is np.ndarray
        assert type(f.solve(ps.to_device(V))) is type(ps.to_device(V))


def test_numpy_sees_the_numbers_of_device_arrays():
    f = ps.factor(M)
    assert_array_equal(np.asarray(f.lu), f.lu.get(), strict=True)
    assert_array_equal(np.asarray(f.lu[:, 1:], "f"), f.lu.get()[:, 1:].astype("f"), strict=True)


def test_real_factors_with_a_complex_b():
    assert_allclose(ps.factor(M).solve(V * (1 + 2j)), X * (1 + 2j))


@pytest.mark.parametrize("check", [True, False])
def test_singularity_is_recorded_and_raised_when_solving(strategy, check):
    f = ps.factor([M, SINGULAR], check=check, strategy=strategy)
    assert_array_equal(f.info, [0, 3])
    assert_array_equal(f.rcond() > 0, [True, False])
    assert_array_equal(f.slogdet().sign, [-1, 0])
    for b in (V, ps.to_device(V)):
        with pytest.raises(LinAlgError, match=r"member 1 .* column 2 "):
            f.solve(b)


@pytest.mark.parametrize("place", [np.array, ps.to_device], ids=["host", "device"])
def test_singular_members_cost_later_solves_no_repair(place):
    f = ps.factor([M, SINGULAR, 0 * M], errors="nan")
    with mock.patch("pivotsolve.drivers.solving.repair", side_effect=AssertionError):
        assert_allclose(f.solve(place(V)), [X, X * np.nan, X * np.nan])


def test_a_zero_pivot_that_the_units_cause_is_repaired_beside_a_true_one():
    f = ps.factor([[[1e200, 1e200], [1e-200, 0]], [[1, 2], [2, 4]]], errors="nan")
    assert_array_equal(f.info, [2, 2])
    assert_allclose(f.solve([3e200, 1e-200]), [[1, 2], [np.nan, np.nan]])


def test_solving_warns_about_an_ill_conditioned_matrix():
    f = ps.factor(a := np.diag([1, 1e-20, 1]))
    with pytest.warns(LinAlgWarning, match="ill-conditioned"):
        x = f.solve(V)
    assert_array_equal(ps.factor(a, check=False).solve(V), x)


@pytest.mark.parametrize("place", [np.array, ps.to_device], ids=["host", "device"])
def test_solving_warns_about_the_ends_of_the_range_and_refuses_nan(place):
    with pytest.warns(LinAlgWarning, match="overflow"):
        ps.factor(M * 1e-200).solve(place(V * 1e200))
    f = ps.factor(M * 1e200)
    with pytest.warns(LinAlgWarning, match="underflow"):
        f.solve(place(np.column_stack([V, V * 1e-200])))
    assert_allclose(f.solve(np.column_stack([V, V * 0]))[:, 0], X * 1e-200)
    with pytest.raises(ValueError, match=r"b\[1\] is nan"):
        f.solve(place(V * [1, np.nan, 1]))


@pytest.mark.parametrize("trans", [0, 1, 2])
def test_every_solve_is_repaired(trans):
    a, x = wilkinson(40, np.complex128) * 1j, np.cos(np.arange(40)) + 0j
    matrix = [a, a.T, a.conj().T][trans]
    with pytest.raises(AssertionError):
        assert_solves(matrix, ps.factor(a, check=False).solve(matrix @ x, trans), matrix @ x)
    assert_solves(matrix, ps.factor(a).solve(matrix @ x, trans), matrix @ x)


@pytest.mark.parametrize("cond", [10, 1e9])
def test_single_factors_give_a_double_b_the_accuracy_of_double(cond):
    a, b = random_matrix(BLOCKED, np.float32, cond=cond), random_matrix((BLOCKED, 1), seed=1)
    f = ps.factor(a)
    assert_solves(a.astype(float), f.solve(b), b)
    assert f.lu.dtype == np.float32
    with mock.patch("pivotsolve.drivers.factors.factor", side_effect=AssertionError):  # not again
        assert_solves(a.astype(float), f.solve(-b), -b)


def test_unchecked_factors_keep_no_matrix():
    a, memory = random_matrix(BLOCKED), stream_for(None).memory
    before = memory.in_use()
    unchecked = ps.factor(a, check=False)
    between = memory.in_use()
    checked = ps.factor(a)
    assert between - before < 1.5 * a.nbytes < 2 * a.nbytes <= memory.in_use() - between
    assert_array_equal(checked.solve(a[0]), unchecked.solve(a[0]))


def test_the_inverse_as_a_preconditioner():
    a, b = random_matrix(BLOCKED, np.complex128), random_matrix((BLOCKED, 2), np.complex128, seed=1)
    inverse = ps.factor(a).inverse_operator()
    assert (inverse.shape, inverse.dtype) == (a.shape, a.dtype)
    for operator, matrix in [(inverse, a), (inverse.H, a.conj().T), (inverse.T, a.T)]:
        assert_solves(matrix, operator @ b, b)
        assert_solves(matrix, operator @ b[:, 0], b[:, 0])
    near = a + 1e-4 * np.eye(BLOCKED)
    assert scipy.sparse.linalg.gmres(near, b[:, 0], M=inverse, rtol=1e-10, restart=8, maxiter=2)[1] == 0
    with pytest.raises(ValueError, match="batch"):
        ps.factor([M, M]).inverse_operator()


def test_a_rectangular_matrix_has_only_factors():
    a = random_matrix((5, 8))
    f = ps.factor(a)
    assert_array_equal(f.piv.get(), scipy.linalg.lu_factor(a)[1])
    for call in (f.rcond, f.slogdet, f.inverse_operator, lambda: f.solve(np.ones(5))):
        with pytest.raises(ValueError, match="square"):
            call()


def test_an_empty_matrix():
    f = ps.factor(np.empty((2, 0, 0)))
    assert (f.lu.shape, f.piv.shape, f.strategy) == ((2, 0, 0), (2, 0), ())
    assert_array_equal([f.info, f.rcond(), *f.slogdet()], [[0, 0], [1, 1], [1, 1], [0, 0]])


@pytest.mark.opencl
def test_a_pending_solve_keeps_b_from_another_queues_pool():
    f = ps.factor(M, check=False)
    queue = f.lu.queue
    other = cl.CommandQueue(queue.context)
    f.solve(ps.to_device(V)).get()  # builds the kernels
    with held_back(queue):
        x = f.solve(ps.to_device(V, other).with_queue(queue))
        for _ in range(4):
            ps.to_device(np.full(3, 99.0), other)
    np.testing.assert_allclose(x.get(), X)
