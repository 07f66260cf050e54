"""Inputs that have broken other solvers, under every strategy."""

import numpy as np
import pytest
from numpy.linalg import LinAlgError
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import LinAlgWarning
from support import SINGULAR, M, V, X, numerical_warnings, shrunken

import pivotsolve as ps
from pivotsolve.testing import assert_solves, random_matrix, wilkinson


def test_a_zero_in_the_corner(strategy):
    assert_allclose(ps.solve(M, V, strategy=strategy), X, rtol=1e-14)
    assert_array_equal(ps.lu_factor(M, strategy=strategy)[1], [1, 2, 2])


@pytest.mark.parametrize("check", [True, False])
@pytest.mark.parametrize(
    ("a", "where"),
    [
        (SINGULAR, "the matrix .* column 2 "),
        ([M, SINGULAR, M], "member 1 of the batch .* column 2 "),
        ([[M, M], [SINGULAR, M]], r"member \(1, 0\) of the batch .* column 2 "),
        ([[0.0]], "column 0 "),
        (np.diag([3, 0, 5]), "column 1 "),
    ],
)
def test_a_singular_matrix_is_named_with_its_column(strategy, a, where, check):
    with pytest.raises(LinAlgError, match=where):
        ps.solve(a, np.ones(np.shape(a)[-1]), strategy=strategy, check=check)


def test_the_report_solves_the_other_members(strategy):
    report = ps.solve_report([M, SINGULAR, M], V, strategy=strategy)
    assert_array_equal(report.ok, [True, False, True])
    assert_array_equal(report.info, [0, 3, 0])
    assert_allclose(report.x, [X, [np.nan] * 3, X], rtol=1e-14)
    assert report.rcond[1] == 0


def test_a_rank_deficient_product_is_never_silent(strategy):
    a = random_matrix((500, 6, 5)) @ random_matrix((500, 5, 6), seed=1)
    with shrunken(small=6 if strategy == "workgroup" else 0):
        assert not ps.solve_report(a, np.ones(6), strategy=strategy).ok.any()
        with pytest.raises((LinAlgError, LinAlgWarning)):
            ps.solve(a[0], np.ones(6), strategy=strategy)


def test_elimination_goes_on_after_a_zero_pivot(strategy):
    a = [[0, 1, 2], [0, 3, 4], [0, 6, 2]]
    with pytest.warns(LinAlgWarning, match="column 0 "):
        lu, piv = ps.lu_factor(a, strategy=strategy)
    assert_array_equal(lu, [[0, 1, 2], [0, 6, 2], [0, 0.5, 3]])
    assert_array_equal(piv, [0, 2, 2])
    assert ps.det(a, strategy=strategy) == 0
    assert ps.slogdet(a, strategy=strategy) == (0, -np.inf)


@pytest.mark.parametrize("n", [3, 41])
@pytest.mark.parametrize("spoilt", [np.s_[1], np.s_[1, 2, 1], np.s_[1, 0, 0]], ids=["all", "one", "first"])
def test_nan_is_refused_or_kept_to_its_member(strategy, n, spoilt):
    a, b = random_matrix((3, n, n)), np.ones(n)
    a[spoilt] = np.nan
    with shrunken(small=3):
        for matrices in (a, a[1]):
            with pytest.raises(ValueError, match="NaN"):
                ps.solve(matrices, b, strategy=strategy)
            with numerical_warnings():
                _, piv = ps.lu_factor(matrices, check_finite=False, strategy=strategy)
            assert ((piv >= np.arange(n)) & (piv < n)).all()
        with pytest.warns(LinAlgWarning, match="member 1 .* NaN"):
            warned = ps.solve(a, b, check_finite=False, strategy=strategy)
        unchecked = ps.solve(a, b, check=False, strategy=strategy)
        report = ps.solve_report(a, b, strategy=strategy)
    assert_array_equal(report.ok, [True, False, True])
    for x in (warned, unchecked, report.x):
        assert_solves(a[::2], x[::2], b)
        assert np.isnan(x[1]).any()


def test_subnormal_entries(strategy):
    a = np.array([[1, 3], [2, 2]]) * 2.0**-1040  # OpenCL requires subnormals of double precision
    assert_array_equal(ps.solve(a, a @ [1, 2], strategy=strategy), [1, 2])


@pytest.mark.parametrize(
    ("dtype", "scale"), [(np.complex64, 1e25), (np.complex64, 1e-25), (np.complex128, 1e200)]
)
def test_complex_division_is_scaled(strategy, dtype, scale):
    a, b = ((operand * (1 + 2j) * scale).astype(dtype) for operand in (M, V))
    with shrunken(small=3):
        x = ps.solve(a, b, strategy=strategy)
    assert_allclose(x, X, rtol=20 * np.finfo(dtype).eps)


def test_more_members_than_a_grid_dimension_holds(strategy):
    a, b = random_matrix((70_001, 3, 3)), random_matrix((70_001, 3, 1), seed=1)
    assert_solves(a, ps.solve(a, b, strategy=strategy, check=False), b)


def test_b_is_a_vector_only_when_it_has_one_dimension(strategy):
    assert_allclose(ps.solve([M, M], V, strategy=strategy), [X, X], rtol=1e-14)
    with pytest.raises(ValueError, match=r"b\[\.\.\., None\]"):
        ps.solve([M, M], [V, V], strategy=strategy)
    x = ps.solve([M, 2 * M, 4 * M], M, strategy=strategy)
    assert_allclose(x, [np.eye(3), np.eye(3) / 2, np.eye(3) / 4], atol=1e-15)


@pytest.mark.parametrize("overwrite", [False, True])
def test_read_only_operands(strategy, overwrite):
    a, b = M.copy(), V.copy()
    a.flags.writeable = b.flags.writeable = False
    x = ps.solve(a, b, overwrite_a=overwrite, overwrite_b=overwrite, strategy=strategy)
    assert_allclose(x, X, rtol=1e-14)
    assert_array_equal(a, M)
    assert_array_equal(b, V)


@pytest.mark.parametrize("place", [np.asarray, ps.to_device], ids=["host", "device"])
@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [((0, 0), (0,)), ((0, 0), (0, 2)), ((0, 3, 3), (3,)), ((3, 3), (0, 3, 2)), ((3, 3), (3, 0))],
)
def test_empty_systems(strategy, place, a_shape, b_shape):
    a, b = np.ones(a_shape) + np.eye(a_shape[-1]), np.ones(b_shape)
    expected = np.linalg.solve(a, b).shape
    a, b = place(a), place(b)
    report = ps.solve_report(a, b, strategy=strategy)
    for x in (
        report.x,
        ps.solve(a, b, strategy=strategy),
        ps.factor(a, strategy=strategy).solve(b),
        ps.lu_solve(ps.lu_factor(a, strategy=strategy), b),
    ):
        assert (type(x), x.shape, x.dtype) == (type(b), expected, np.float64)
    assert report.ok.shape == np.broadcast_shapes(a_shape[:-2], b_shape[:-2])
    assert report.ok.all()


def test_the_determinant_of_nothing_is_one(strategy):
    assert ps.det(np.empty((0, 0)), strategy=strategy) == 1
    assert ps.slogdet(np.empty((0, 0)), strategy=strategy) == (1, 0)
    assert ps.det(np.empty((0, 3, 3)), strategy=strategy).shape == (0,)


@pytest.mark.parametrize("place", [np.asarray, ps.to_device], ids=["host", "device"])
def test_one_based_pivots(strategy, place):
    lu, piv = ps.lu_factor(M, strategy=strategy)
    with pytest.raises(ValueError, match="1-based"):
        ps.lu_solve((lu, place(piv + 1)), V, strategy=strategy)


def test_refinement_repairs_wilkinsons_matrix(strategy):
    a, x = wilkinson(64), np.cos(np.arange(64))
    assert ps.solve_report(a, a @ x, strategy=strategy).refinements > 0
    assert_allclose(ps.solve(a, a @ x, strategy=strategy), x, rtol=0, atol=1e-12)


def test_growth_beyond_repair_is_named(strategy):
    a = wilkinson(200)
    with pytest.warns(LinAlgWarning, match="pivot growth"):
        ps.solve(a, a @ np.cos(np.arange(200)), strategy=strategy)


def test_determinants_do_not_overflow_on_the_way(strategy):
    assert_allclose(ps.det(np.diag([1e200, 1e200, 1e-200, 1e-200]), strategy=strategy), 1, rtol=1e-14)
    assert_allclose(ps.slogdet(50 * np.eye(200), strategy=strategy), (1, 200 * np.log(50)), rtol=1e-14)
