"""Solving with factors that fit in local memory: few columns by rows, and more in strips."""

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_array_equal
from support import BLOCKED, on_gpu, portable_kernels

import pivotsolve as ps
from pivotsolve.algorithms.fused.substitution import FEW
from pivotsolve.api import nonblocking
from pivotsolve.testing import assert_solves, random_matrix
from pivotsolve.tuning.settings import override

SHAPES = [(1, 1, 1), (700, 3, 14), (7, 5, 1), (50, 17, 40), (1, 37, 100), (90, 24, 70), (3, 46, 9)]
SHAPES += [(3, 34, 2), *(on_gpu(*shape) for shape in [(131, 12, 3), (9, 32, 3), (5, 47, 1), (2, 93, 2)])]
either_way = pytest.mark.parametrize("columns", [1, 2, FEW + 1])


@pytest.fixture(params=["own", "portable"])
def kernels(request):
    with override() if request.param == "own" else portable_kernels():
        yield


def scipy_factors(batch):
    return tuple(map(np.array, zip(*map(scipy.linalg.lu_factor, batch), strict=True)))


@pytest.mark.parametrize("dtype", [np.complex64, *map(on_gpu, (np.float32, np.float64, np.complex128))])
@pytest.mark.parametrize(("members", "n", "columns"), SHAPES)
def test_every_transpose_and_order(kernels, dtype, members, n, columns):
    a, b = random_matrix((members, n, n), dtype), random_matrix((members, n, columns), dtype, seed=1)
    lu, piv = scipy_factors(a)
    for trans, matrix in enumerate([a, a.mT, a.mT.conj()]):
        x = ps.lu_solve((lu, piv), b, trans)
        assert_solves(matrix, x, b)
        assert_array_equal(ps.lu_solve((lu.mT.copy().mT, piv), b.mT.copy().mT, trans), x)


@either_way
@pytest.mark.parametrize("trans", [0, 1])
def test_a_nan_anywhere_in_the_factors_voids_only_its_member(kernels, trans, columns):
    n, b = 5, random_matrix((26, 5, columns), np.complex64)
    lu, piv = scipy.linalg.lu_factor(random_matrix(n, np.complex64))
    lu = np.tile(lu, (n * n + 1, 1, 1))
    np.fill_diagonal(lu.reshape(-1, n * n), np.nan)
    x = ps.lu_solve((lu, piv), b, trans, errors="nan")
    assert np.isnan(x[:-1]).all() and np.isfinite(x[-1]).all()


@either_way
def test_the_first_zero_pivot_is_named(kernels, columns):
    lu, piv = np.tile(np.eye(9, dtype=np.complex64), (40, 1, 1)), np.arange(9)
    lu[31, [4, 7], [4, 7]] = 0
    with pytest.raises(np.linalg.LinAlgError, match=r"member 31 .* info = 5"):
        ps.lu_solve((lu, piv), np.ones((9, columns), np.complex64))


@either_way
@pytest.mark.parametrize("pivot", [-1, 9, 256])
def test_a_pivot_out_of_range_is_refused_or_gives_nan(kernels, columns, pivot):
    assert_bad_pivots_are_noticed(9, columns, pivot)


def test_so_it_is_beyond_local_memory():
    with override(small=0):
        assert_bad_pivots_are_noticed(BLOCKED, 1, BLOCKED)


def assert_bad_pivots_are_noticed(n, columns, pivot):
    lu, piv = (
        np.tile(np.eye(n, dtype=np.complex64), (40, 1, 1)),
        np.tile(np.arange(n, dtype=np.int32), (40, 1)),
    )
    piv[38, 0] = piv[39, n - 1] = pivot
    factors, b = (ps.to_device(lu), ps.to_device(piv)), ps.to_device(np.ones((n, columns), np.complex64))
    with pytest.raises(ValueError, match="piv"):
        ps.lu_solve(factors, b)
    for trans in (0, 1):  # a call that does not wait cannot raise
        x = ps.lu_solve(factors, b, trans, check_finite=False, errors="nan").get()
        assert (x[:38] == 1).all() and np.isnan(x[38:]).all()


@pytest.mark.parametrize("columns", [1, FEW])
@pytest.mark.parametrize("trans", [0, 1, 2])
def test_few_columns_have_the_same_bits_alone_and_among_many(kernels, trans, columns):
    factors = scipy_factors(random_matrix((3, 5, 5), np.complex64))
    b = random_matrix((3, 5, FEW + 1), np.complex64, seed=1)
    among_many = ps.lu_solve(factors, b, trans)[..., :columns]
    assert_array_equal(ps.lu_solve(factors, b[..., :columns], trans), among_many)


@pytest.mark.parametrize(
    ("kernels", "n"), [("own", 5), ("portable", 5), ("own", BLOCKED)], indirect=["kernels"]
)
@pytest.mark.parametrize("trans", [0, 1])
def test_pivots_may_count_from_one(kernels, n, trans):
    (lu, piv), b = scipy_factors(random_matrix((3, n, n), np.complex64)), np.ones((n, 1), np.complex64)
    (x,) = nonblocking.lu_solve(lu, piv + 1, b, trans, pivot_base=1)
    assert_array_equal(x, ps.lu_solve((lu, piv), b, trans))
