"""Triangular matrices are substituted: by solve_triangular, and by every checked solve that meets one."""

import functools
import pickle
from unittest import mock

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal
from support import BLOCKED, portable_kernels

import pivotsolve as ps
from pivotsolve.api import nonblocking
from pivotsolve.drivers import solving
from pivotsolve.testing import assert_solves, random_matrix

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


def by_factor(a, b, **options):
    return ps.factor(a, **options).solve(b)


DOORS = {
    "solve": ps.solve,
    "column by column": lambda a, b: np.hstack([ps.solve(a, b[:, [j]]) for j in range(b.shape[1])]),
    "assume_a": lambda a, b: ps.solve(a + np.triu(a.T, 1), b, assume_a="lower triangular"),
    "unchecked assume_a": lambda a, b: ps.solve(a, b, assume_a="lower triangular", check=False),
    "transposed assume_a": lambda a, b: ps.solve(
        a.T + np.tril(a, -1), b, assume_a="upper triangular", transposed=True
    ),
    "equilibrate": lambda a, b: ps.solve(a, b, equilibrate=True),
    "report": lambda a, b: ps.solve_report(a, b).x,
    "relaunch": lambda a, b: ps.solve(a, b, strategy="relaunch"),
    "factor": by_factor,
    "factor, equilibrated": lambda a, b: by_factor(a, b, equilibrate=True),
    "factor, mixed": lambda a, b: by_factor(a, b, precision="mixed"),
    "factor, transposed": lambda a, b: ps.factor(a[::-1, ::-1].T).solve(b[::-1], trans=1)[::-1],
    "factor, pickled": lambda a, b: pickle.loads(pickle.dumps(ps.factor(a))).solve(b),
}


def normal_triangle(n):
    """Its condition number is about 1e10, and with row swaps its inverse is off by 1e-8."""
    t = np.tril(np.random.default_rng(2).standard_normal((81, 81)))[:n, :n]
    t[range(25, n), range(25, n)] += 6 * np.sign(t.diagonal()[25:])
    return t


def assert_is_the_inverse(t, x):
    """As good as substitution in each column, and exactly triangular."""
    expected = scipy.linalg.solve_triangular(t, np.eye(len(t)), lower=True)
    assert not np.triu(x, 1).any()
    assert (abs(x - expected).max(axis=0) < 1e-12 * abs(expected).max(axis=0)).all()


@pytest.mark.parametrize("door", DOORS)
@pytest.mark.parametrize("n", [35, BLOCKED])
def test_a_lower_triangle_is_substituted_through_every_door(door, n):
    t = normal_triangle(n)
    assert_is_the_inverse(t, DOORS[door](t, np.eye(n)))


@pytest.mark.parametrize("assume_a", [None, "lower triangular"])
@pytest.mark.parametrize("n", [35, BLOCKED])
def test_the_inverse_of_a_lower_triangle_is_one(n, assume_a):
    assert_is_the_inverse(t := normal_triangle(n), ps.inv(t, assume_a=assume_a))


@pytest.mark.parametrize("n", [34, 81])
def test_the_kernels_of_a_gpu_notice_a_triangle_in_a_batch(n, planned):
    a, b = random_matrix((5, n, n)), np.eye(n)[:, -2:]
    a[3] = normal_triangle(n)
    with portable_kernels(resident=1, solo_members=2, medium_limits=()):
        report = ps.solve_report(a, b)
    assert ("small_solve" if n == 34 else "medium_solve") in {launch.kernel.name for launch in planned}
    assert_solves(a, report.x, b)
    assert report.ok.all() and not report.x[3, :-2].any()


@pytest.mark.parametrize("trans", [0, 1, 2])
def test_a_complex_triangle_among_other_members(trans):
    a = random_matrix((4, 3, 3), np.complex64)
    a[2] = np.tril(a[2]) + np.tri(3, k=-1) * 5
    x = ps.factor(a).solve(np.eye(3, dtype=a.dtype), trans)
    assert_solves([a, a.mT, a.mT.conj()][trans], x, np.eye(3))
    assert not np.triu(x[2].T if trans else x[2], 1).any()


@pytest.mark.parametrize(
    "solve", [ps.solve, by_factor, functools.partial(ps.solve, assume_a="lower triangular")]
)
def test_triangles_at_the_ends_of_the_range(solve):
    """Elimination calls the first singular, and substitution overflows on its way through the second."""
    with pytest.warns(scipy.linalg.LinAlgWarning, match="rcond"):
        assert solve([[1e-200, 0], [1, 1e-200]], [1e-200, 1]).tolist() == [1, 0]
    with pytest.warns(scipy.linalg.LinAlgWarning, match="rcond"):
        assert_allclose(solve([[1, 0], [1e200, 1e200]], [1e200, 0]), [1e200, -1e200])
    with pytest.raises(np.linalg.LinAlgError, match="column 1 "):
        solve([[1, 0, 0], [3, 0, 0], [7, 5, 1]], [1, 1, 1])


@pytest.mark.parametrize("assume_a", ["lower triangular", "upper triangular", "diagonal"])
@either_size
def test_an_assumed_triangle_is_checked(assume_a, n):
    a = dominant(n, n)
    a[1, 1] = 1e-20
    with pytest.warns(scipy.linalg.LinAlgWarning, match="rcond"):
        ps.solve(a, np.ones(n), assume_a=assume_a)
    a[1, 1] = 0
    assert np.isnan(ps.inv(a, assume_a=assume_a, errors="nan")).all()


def test_a_large_assumed_triangle_is_not_factored(planned):
    ps.solve(dominant(300, 300), np.ones(300), assume_a="lower triangular")
    assert not {launch.kernel.name for launch in planned} & {"factor_panel", "factor_column"}


@either_size
def test_sparse_matrices_that_are_no_swapped_triangles_need_no_repair(n):
    band = np.eye(n) + 3 * np.eye(n, k=-1) + 3.5 * np.eye(n, k=1)
    dirichlet = np.vstack([np.eye(n)[:1], band[1:-1], np.eye(n)[-1:]])
    with mock.patch.object(solving, "repair", side_effect=AssertionError):
        for a in (np.eye(n), band, dirichlet, np.tril(dominant(n, n)), np.roll(np.eye(n), 1, axis=0)):
            for solve in (ps.solve, by_factor):
                assert_solves(a, solve(a, np.ones(n)), np.ones(n))


@pytest.mark.parametrize("solve", [ps.solve, by_factor])
def test_an_equilibrated_triangle_is_substituted_as_scaled(solve):
    """As it was given, its last equation is subnormal."""
    a = np.ldexp([[1.0, 0, 0], [3, 1, 0], [1, 5, 3]], [[-1000], [-1000], [-1070]])
    b = np.ldexp([1 / 3, 1 / 7, 0], -1000)
    expected = np.linalg.solve([[1, 0, 0], [3, 1, 0], [1, 5, 3]], [1 / 3, 1 / 7, 0])
    a[:, 2] *= 2.0**40
    assert_allclose(solve(a, b, equilibrate=True) * [1, 1, 2.0**40], expected, rtol=1e-14)
