"""Determinants of matrices that span the exponent range."""

import itertools

import numpy as np
import pytest
import rational
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import LinAlgWarning
from support import BLOCKED, SINGULAR, M, gpu_kernels, numerical_warnings, on_gpu

import pivotsolve as ps
from pivotsolve.algorithms import determinant
from pivotsolve.api import nonblocking
from pivotsolve.runtime.targets import stream_for
from pivotsolve.testing import random_matrix, wilkinson

FAR_APART = np.array([[1e200, 1e200], [1e-200, 2e-200]])
OVERFLOWING = 1e308 * np.array([[1, 1, 0], [-1, 1, 0], [0, 0, 1]])


@pytest.mark.parametrize(
    ("a", "expected"),
    [
        ([[1, 1e20, 1e20], [1, 1, 2], [1, 3, 1]], 3e20),
        ([[1, 1e16, 1e16], [1, 1, 2], [1, 3, 1]], 3e16),
        (
            [[0, 0, 1e-10, 0], [1e109, 0, 1e-4, 1e-17], [1e52, 1e-48, 1e100, 0], [1e25, 1e-4, 1e52, 1e-75]],
            1e21,
        ),
        ([[5e-324, 1e-323], [3e300, 1e300]], -5e300 * 5e-324),
    ],
)
def test_large_entries_that_are_in_no_large_term(strategy, a, expected):
    assert_allclose(ps.det([a, np.transpose(a)], strategy=strategy), expected, rtol=1e-15)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n", [3, 4, on_gpu(6)])
def test_hard_matrices_through_every_door(dtype, n):
    a = rational.hard_matrices(120, n, dtype)
    on_device, values = [x.get() for x in ps.slogdet(ps.to_device(a))], ps.det(a)
    results = ps.slogdet(a), ps.slogdet(a, strategy="relaunch"), nonblocking.det(a)[:2]
    with numerical_warnings():  # of singular members
        kept = ps.factor(a)
    rational.assert_slogdets(a, on_device, kept.slogdet(), *results)
    with np.errstate(over="ignore"):
        expected = on_device[0] * np.exp(on_device[1].astype(float))
    assert_allclose(values, expected, rtol=2000 * np.finfo(dtype).eps, atol=1e-307)


def assert_hard_blocks_multiply(n, dtype, members=1):
    """Hard 4 x 4 blocks and ones on the diagonal, with the rows and columns shuffled alike."""
    random, real = np.random.default_rng(n), np.finfo(dtype).dtype
    blocks = [a for a in rational.hard_matrices(3 * n, 4, real, seed=n) if 0 < rational.slogdet(a)[2] < 100][
        : n // 4
    ]
    signs, logs, conditions = np.transpose([rational.slogdet(a) for a in blocks])
    a = scipy.linalg.block_diag(*blocks, np.eye(n % 4)).astype(dtype)
    batch = np.array([a[order][:, order] for order in map(random.permutation, [n] * members)])
    sign, log = ps.slogdet(batch * 1j if a.dtype.kind == "c" else batch)
    eps = np.finfo(dtype).eps
    assert_allclose(sign, signs.prod() * (1j**n if a.dtype.kind == "c" else 1), atol=100 * eps)
    assert_allclose(log, logs.sum(), rtol=2 * eps, atol=100 * eps * conditions.sum())


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
@pytest.mark.parametrize(
    ("n", "members"), [(BLOCKED, 3), on_gpu(8, 2001), on_gpu(17, 2001), on_gpu(36, 5), on_gpu(600, 1)]
)
def test_hard_blocks_in_a_larger_matrix(n, members, dtype):
    assert_hard_blocks_multiply(n, dtype, members)


@pytest.mark.parametrize("small", [0, 8])
def test_many_work_items_find_the_powers(small, planned):
    a = rational.hard_matrices(19, 5, np.float64)
    with gpu_kernels(small=small):
        rational.assert_slogdets(a, ps.slogdet(a))
    assert ("small_pivots" if small else "match_rows") in [launch.kernel.name for launch in planned]


@pytest.mark.parametrize("half", [np.tril, np.triu])
def test_a_triangle_gives_the_product_of_its_diagonal(half):
    a = half(random_matrix(BLOCKED))
    assert_allclose(ps.det(a), a.diagonal().prod(), rtol=1e-14)
    inverse = scipy.linalg.solve_triangular(a, np.eye(BLOCKED), lower=half is np.tril)
    assert_allclose(nonblocking.adjugate(a, inverse=True)[0], inverse, atol=1e-13 * abs(inverse).max())


def test_an_ordinary_matrix_keeps_its_pivots_and_so_its_exact_results(strategy):
    a = np.random.default_rng(0).integers(-99, 100, (500, 3, 3)).astype(float)
    a = a[(a != 0).all((1, 2))]
    lu, piv = ps.lu_factor(a, strategy=strategy)
    product = lu[:, 0, 0] * lu[:, 1, 1] * lu[:, 2, 2] * (-1) ** (piv != range(3)).sum(1)
    assert_array_equal(ps.det(a, strategy=strategy), product)


def test_a_search_that_gives_up_warns(monkeypatch, planned):
    a = random_matrix((7, BLOCKED, BLOCKED), np.float32, cond=3) * ~np.eye(BLOCKED, dtype=bool)
    monkeypatch.setattr(determinant, "SEARCH_ENTRIES", 10 * 1024)
    with pytest.warns(LinAlgWarning, match="no good scaling"):
        assert_allclose(ps.slogdet(a, strategy="relaunch"), np.linalg.slogdet(a), atol=1e-2)


def test_multipliers_that_would_underflow(strategy):
    a = np.array([FAR_APART, FAR_APART * [[1, 1], [1, 0]], FAR_APART.T])
    assert_allclose(ps.det(a, strategy=strategy), [1, -1, 1], rtol=1e-15)
    assert_allclose(ps.det(ps.to_device(a), strategy=strategy).get(), [1, -1, 1], rtol=1e-15)


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
@pytest.mark.parametrize("n", [3, BLOCKED])
@pytest.mark.parametrize("axis", [-1, -2])
def test_rows_or_columns_of_any_size(dtype, n, axis):
    a, reach = random_matrix((9, n, n), dtype, cond=3), np.finfo(dtype).maxexp - 20
    powers = np.random.default_rng(0).choice([-reach, -reach // 2, 0, reach // 2, reach], (9, n))
    powers[:, :2] = -reach, reach
    sign, log = ps.slogdet((a * np.expand_dims(2.0**powers, axis)).astype(dtype))
    expected, eps = np.linalg.slogdet(a), np.finfo(dtype).eps
    assert_allclose(sign, expected.sign, atol=100 * eps)
    assert_allclose(log, expected.logabsdet + np.log(2) * powers.sum(axis=1), rtol=4 * eps, atol=100 * eps)


def test_members_are_scaled_apart():
    triangle = [[1, 1e300, 0], [0, 1e-300, 1e300], [0, 0, 1]]  # equilibrated, its diagonal underflows
    assert_array_equal(ps.det([M, SINGULAR, triangle]), [ps.det(M), 0, 1e-300])


def test_an_infinite_entry(strategy):
    assert ps.slogdet(np.diag([np.inf, 1, 1]), strategy=strategy) == (1, np.inf)
    assert ps.det(np.diag([2, -np.inf, 1]), check_finite=False, strategy=strategy) == -np.inf
    for undefined in (
        [[np.inf, np.inf], [1, 2]],
        [[np.inf, 1], [np.inf, 2]],
        [[np.nan, 0], [0, 1]],
        [[np.inf, 0], [0, 0]],
        [[1, np.inf], [0, 1]],
    ):
        with pytest.warns(LinAlgWarning, match="NaN or inf"):
            assert np.isnan(ps.slogdet(undefined, strategy=strategy)).all()


@pytest.mark.parametrize("n", [3, BLOCKED])
@pytest.mark.parametrize("value", [np.inf, np.nan])
def test_a_bad_entry_is_refused_even_where_only_zeros_multiply_it(n, value):
    for place in itertools.product((0, n // 2, n - 1), repeat=2):
        for a in (np.eye(n), np.zeros((n, n))):
            a[place] = value
            with pytest.raises(ValueError, match="infs or NaNs"):
                ps.det(a)


@pytest.mark.parametrize("slogdet", [ps.slogdet, lambda a: ps.factor(a, equilibrate=True).slogdet()])
def test_factors_that_would_overflow(slogdet):
    assert_allclose(slogdet(OVERFLOWING), (1, 3 * np.log(1e308) + np.log(2)), rtol=1e-15)
    with pytest.warns(LinAlgWarning, match="factors overflowed"):
        slogdet(wilkinson(140, np.float32))


def test_kept_factors_are_right_or_warn():
    for a, message in [(OVERFLOWING, "factors overflowed"), (FAR_APART, "underflow.*equilibrate")]:
        with pytest.warns(LinAlgWarning, match=message):
            ps.factor(a, check=False).slogdet()
        assert ps.factor(a).slogdet() == ps.slogdet(a)
    for options in ({"check": False, "equilibrate": True}, {"equilibrate": True}, {"precision": "mixed"}):
        assert_allclose(ps.factor(FAR_APART, **options).slogdet(), (1, 0), atol=1e-15)


def test_only_the_status_is_read_for_an_ordinary_matrix(monkeypatch):
    a = ps.to_device(M)
    ps.slogdet(a)
    monkeypatch.setattr(stream_for(None).queue, "trace", trace := [])
    ps.slogdet(a)
    assert [name for name, _ in trace] == ["small_pivots", "determinant", "transfer"]
