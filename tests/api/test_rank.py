"""A rank is right, or there is a warning: the default tolerance, against exact elimination."""

import functools

import numpy as np
import pytest
import scipy.linalg
from numpy.linalg import LinAlgError
from numpy.testing import assert_allclose, assert_array_equal
from rational import reduced_form
from scipy.linalg import LinAlgWarning
from support import BLOCKED, numerical_warnings

import pivotsolve as ps
from pivotsolve.runtime.targets import stream_for

SHAPES = [(4, 4), (5, 11), (12, 7), (12, 12)]
echelon = functools.partial(ps.echelon, strategy="workgroup")  # which compiles nothing for each size


def pivot_columns(a):
    """Of an integer matrix, padded as `echelon` does. By Bareiss's elimination, which needs no fractions."""
    rows, columns, last = a.astype(object), [], 1
    for j in range(a.shape[1]):
        if (candidates := np.flatnonzero(rows[:, j])).size:
            pivot = rows[candidates[0]]
            rows, last = (rows * pivot[j] - np.outer(rows[:, j], pivot)) // last, pivot[j]
            columns.append(j)
    return columns + [-1] * (min(a.shape) - len(columns))


@functools.cache
def integer_matrices(m, n):
    """Dense and sparse products of every rank, most one short of full, and matrices of random digits."""
    rng, batch = np.random.default_rng(m * n), []
    for index in range(600):
        rank = rng.integers(min(m, n)) if index % 3 == 0 else min(m, n) - 1
        left, right, plain = (
            rng.integers(-most, most + 1, shape) * (rng.random(shape) < (0.4 if index % 4 == 0 else 1))
            for most, shape in ((5, (m, rank)), (5, (rank, n)), (9, (m, n)))
        )
        batch.append(plain if index % 5 == 0 else left @ right)
    return np.array(batch), np.array([pivot_columns(a) for a in batch])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", SHAPES)
def test_small_integer_matrices_come_out_right_without_a_warning(shape, dtype):
    batch, columns = integer_matrices(*shape)
    assert_array_equal(echelon(batch.astype(dtype)).pivot_columns, columns)


@pytest.mark.parametrize(("dtype", "decades"), [("f", 1), ("f", 8), ("d", 5), ("d", 70)])
@pytest.mark.parametrize("shape", SHAPES)
def test_units_do_not_change_the_pivots(shape, dtype, decades):
    (batch, columns), rng = integer_matrices(*shape), np.random.default_rng(0)
    rows, cols = (10 ** rng.uniform(-decades, decades, (len(batch), 1, size)) for size in shape)
    rows[::3] = cols[1::3] = 1
    a = (batch * rows.mT * cols).astype(dtype)
    with numerical_warnings():
        form = echelon(a)
    assert_array_equal(form.pivot_columns, columns)
    for matrix, reduced, units in zip(batch[:6], form.matrix.astype(float), cols, strict=False):
        rank = np.count_nonzero(reduced.any(axis=1))
        spanned = np.vstack([matrix, [row / abs(row).max() for row in (reduced / units)[:rank]] or matrix])
        assert np.linalg.matrix_rank(spanned, 1e-2) == rank  # the form has a's units again


@pytest.mark.parametrize("shape", SHAPES)
def test_integer_systems_are_solved_or_refused(shape):
    (batch, _), rng = integer_matrices(*shape), np.random.default_rng(0)
    b = batch @ (rng.integers(-9, 10, (len(batch), shape[1], 1)) * (rng.random((shape[1], 1)) < 0.7))
    assert_allclose(batch @ ps.solve_rectangular(batch, b, strategy="workgroup"), b, atol=1e-8)
    b[:, -1] += 1
    count = sum(shape[1] in pivot_columns(np.hstack(pair)) for pair in zip(batch, b, strict=True))
    with pytest.raises(LinAlgError, match=f"inconsistent.* for {count - 1} more"):
        ps.solve_rectangular(batch, b, strategy="workgroup")


def test_a_small_pivot_magnifies_the_rounding_after_it():
    assert echelon([[15, 43, 49, 12], [-5, 28, 28, 6], [-26, 36, 31, -39], [-15, -24, -29, -33]]).rank == 3
    a = [[-26, -5, 6, -13, 3], [-5, -34, 9, 17, 10], [25, 34, -1, -17, 18], [37, 15, 2, 1, -22]]
    with pytest.raises(LinAlgError, match="inconsistent"):
        ps.solve_rectangular([*a, [9, 13, 24, -32, -16]], [1, 0, 0, 0, 0], strategy="workgroup")


def test_each_column_has_its_own_tolerance():
    """The noise in the third column is far above the pivot of the last."""
    a = scipy.linalg.block_diag(
        [[0.3, 0.3, 0], [0.7, 0.7 + 1e-8, 1], [1, 1 + 1e-8, 1]], [[1, 1], [1, 1 + 1e-11]]
    )
    assert echelon(a).pivot_columns.tolist() == [0, 1, 3, 4, -1]


def test_a_rank_that_depends_on_the_units_is_warned_of():
    with pytest.warns(LinAlgWarning, match="member 1 of the batch depends on the units"):
        form = echelon([[[1, 2], [2, 4]], [[4e18, 1e9], [1e9, 1]]])
    assert_allclose(form.matrix, [[[2, 4], [0, 0]], [[4e18, 1e9], [0, 0.75]]])
    with numerical_warnings() as texts:
        x = ps.solve_rectangular([[1e9, 0, 0], [0, 1e-9, 0]], [1e9, 1e-9], strategy="workgroup")
    assert_array_equal(x, [1, 1, 0])
    assert "depends on the units" in texts[0]
    assert echelon([[4e18, 1e9], [1e9, 1]], tol=100).rank == 1


@pytest.mark.parametrize("matrix", [scipy.linalg.hilbert, scipy.linalg.pascal, lambda n: np.vander(range(n))])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_regular_matrices_are_never_silently_deficient(matrix, dtype):
    for n in range(2, 17):
        with numerical_warnings() as texts:
            rank = echelon(np.asarray(matrix(n), dtype)).rank
        assert (rank, texts) == (n, []) if n < 5 else rank == n or texts


@pytest.mark.parametrize("triangle", [np.tril, np.triu])
def test_triangles_have_full_rank(triangle):
    a = triangle(np.random.default_rng(0).standard_normal((5, BLOCKED, BLOCKED)))
    with numerical_warnings():
        assert echelon(a).rank.tolist() == [BLOCKED] * 5


@pytest.mark.parametrize("scale", [1e-315, 1e-200, 1e307])
def test_the_ends_of_the_exponent_range(scale):
    a, scale = np.array([[1, 2, 3], [2, 4, 7], [3, 6, 10]]), 2.0 ** np.frexp(scale)[1] / 2
    assert_array_equal(echelon(a * scale).pivot_columns, [0, 2, -1])
    assert_allclose(echelon(a * scale).matrix[0] / scale, a[2])


@pytest.mark.parametrize("tol", [None, 1e-9])
def test_a_wide_matrix_takes_a_block_for_each_pivot_at_most(tol, monkeypatch):
    a = np.ones((3, 20_000))
    a[1, 9000:] = a[2, -1] = 2
    monkeypatch.setattr(stream_for(None).queue, "trace", trace := [])
    form = ps.echelon(a, reduced=True, tol=tol)
    assert [name for name, _ in trace].count("find_pivots") == 4  # the first is LU's
    assert form.pivot_columns.tolist() == [0, 9000, 19_999]
    kept = [0, 8999, 9000, 9001, -1]
    assert_array_equal(form.matrix[:, kept], reduced_form(a[:, kept])[0].astype(float))
    assert_allclose(a @ ps.solve_rectangular(a, [1, 2, 4], tol=tol), [1, 2, 4])
