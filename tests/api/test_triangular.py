"""Triangular matrices are substituted: by solve_triangular, and by every checked solve that meets one."""

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal
from support import BLOCKED

import pivotsolve as ps
from pivotsolve.api import nonblocking
from pivotsolve.testing import random_matrix

either_size = pytest.mark.parametrize("n", [3, BLOCKED])


def dominant(*shape, dtype=np.float64):
    return random_matrix(shape, dtype) / shape[-1] + 2 * np.eye(shape[-1], dtype=dtype)


@pytest.mark.parametrize("trans", [0, 1, 2, "N", "T", "C"])
@pytest.mark.parametrize("lower", [False, True])
@pytest.mark.parametrize("unit", [False, True])
def test_the_arguments_mean_what_scipys_do(trans, lower, unit):
    a, b = dominant(3, 3, dtype=np.complex64), random_matrix((3, 2), np.complex64, seed=1)
    x = ps.solve_triangular(a, b, trans, lower, unit)
    assert x.dtype == np.complex64
    assert_allclose(x, scipy.linalg.solve_triangular(a, b, trans, lower, unit), rtol=1e-5)


@either_size
@pytest.mark.parametrize(("of_a", "of_b"), [((4,), ()), ((), (4,)), ((2, 1), (3,))])
def test_batches_broadcast(n, of_a, of_b):
    a, b = dominant(*of_a, n, n), random_matrix((*of_b, n, 2), seed=1)
    for sides in (b, b.reshape(-1, n, 2)[0, :, 0]):
        expected = np.linalg.solve(np.tril(a), sides)
        assert_allclose(ps.solve_triangular(a, sides, lower=True), expected, atol=1e-14)


@either_size
def test_out_may_be_b(n):
    a, b = dominant(n, n), random_matrix((n, 2), seed=1)
    expected, given = ps.solve_triangular(a, b), ps.to_device(b)
    assert ps.solve_triangular(ps.to_device(a), given, out=given) is given
    assert_array_equal(given.get(), expected)
    assert ps.solve_triangular(a, b, out=b) is b
    assert_array_equal(b, expected)


@either_size
def test_a_zero_on_the_diagonal_raises_or_gives_nan(n):
    a, b = dominant(3, n, n), np.ones(n)
    a[1, [1, 2], [1, 2]] = 0
    with pytest.raises(np.linalg.LinAlgError, match=r"member 1 .* column 1 "):
        ps.solve_triangular(a, b)
    assert np.isfinite(ps.solve_triangular(a, b, unit_diagonal=True)).all()
    (on_device,) = nonblocking.solve_triangular(ps.to_device(a), ps.to_device(b), 0, False, False)
    for x in (ps.solve_triangular(a, b, errors="nan"), on_device.get()):
        assert np.isnan(x[1]).all() and np.isfinite(x[::2]).all()


@either_size
def test_nan_is_refused_anywhere_and_without_the_check_matters_only_in_the_triangle(n):
    a, b = dominant(n, n), np.ones(n)
    expected = ps.solve_triangular(a, b)
    with pytest.raises(ValueError, match=r"b\[0\] is inf"):
        ps.solve_triangular(a, np.r_[np.inf, b[1:]])
    a[2, 0] = np.nan
    with pytest.raises(ValueError, match=r"a\[2, 0\] is nan"):
        ps.solve_triangular(a, b)
    assert_array_equal(ps.solve_triangular(a, b, check_finite=False), expected)
    assert np.isnan(ps.solve_triangular(a, b, lower=True, errors="nan")).all()


@pytest.mark.parametrize(
    ("a", "b", "trans", "message"),
    [
        ((3, 2), (3,), 0, "square"),
        ((3, 3), (2,), 0, "incompatible"),
        ((1, 1), (2,), 0, "incompatible"),
        ((3, 3), (3,), "H", "trans must be"),
    ],
)
def test_bad_arguments_are_named(a, b, trans, message):
    with pytest.raises(ValueError, match=message):
        ps.solve_triangular(np.ones(a), np.ones(b), trans)


def test_small_triangles_and_factors_take_one_launch(planned):
    a, b = ps.to_device(dominant(5, 3, 3)), ps.to_device(np.ones((5, 3, 2)))
    nonblocking.solve_triangular(a, b, 0, True, False)
    nonblocking.lu_solve(a, ps.to_device(np.full((5, 3), 3, np.int32)), b, pivot_base=1)
    assert [launch.kernel.name for launch in planned] == ["substitute"] * 2
