"""Triangular solves for many right-hand sides, on either side of a GPU's boundaries: kernels/solve/trsm.cl.

A solve with factors takes a unit lower triangle and an upper one; a transposed solve, the other two kinds.
"""

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_array_equal
from support import gpu_kernels, on_gpu

import pivotsolve as ps
from pivotsolve.testing import assert_solves, random_matrix
from pivotsolve.tuning.settings import override


def assert_substitutes(shape, columns, dtype):
    a, b = random_matrix(shape, dtype), random_matrix((*shape[:-1], columns), dtype, seed=1)
    each = map(scipy.linalg.lu_factor, a.reshape(-1, *shape[-2:]))
    lu, piv = map(np.array, zip(*each, strict=True))
    factors = lu.reshape(shape), piv.reshape(shape[:-1])
    for trans, matrix in enumerate([a, a.mT, a.mT.conj()]):
        assert_solves(matrix, ps.lu_solve(factors, b, trans, check_finite=False), b)


@pytest.mark.parametrize(
    ("batch", "dtype"),
    [((), "d"), *(on_gpu(batch, dtype) for batch in [(), (3,)] for dtype in "fD")],
    ids=str,
)
def test_at_shrunken_block_sizes(batch, dtype, planned):
    with gpu_kernels(chained=False):
        for n, columns in [(9, 5), (16, 8), (31, 9), (63, 16), (64, 7), (65, 13), (137, 5)]:
            assert_substitutes((*batch, n, n), columns, dtype)
    assert "trsm" in {launch.kernel.name for launch in planned}


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", "fdFD")
@pytest.mark.parametrize("batch", [(), (3,)], ids=str)
def test_at_the_devices_own_block_sizes(batch, dtype, planned):
    """Some thousands of columns are taken in wider strips."""
    with override(small=0, chained=False):
        for n, columns in [
            (33, 5),
            (64, 8),
            (127, 17),
            (129, 2203),
            (255, 33),
            (256, 9),
            (257, 40),
            (601, 4500),
        ]:
            assert_substitutes((*batch, n, n), columns, dtype)
    assert "trsm" in {launch.kernel.name for launch in planned}


@pytest.mark.gpu
def test_a_column_does_not_depend_on_how_many_there_are():
    factors, b = scipy.linalg.lu_factor(random_matrix(256)), random_matrix((256, 4500), seed=1)
    for columns in (9, 2500):
        assert_array_equal(ps.lu_solve(factors, b)[:, :columns], ps.lu_solve(factors, b[:, :columns]))
