"""What the layers rely on when their arrays are on a device."""

import numpy as np
import pytest

import pivotsolve as ps
from pivotsolve.api import nonblocking
from pivotsolve.testing import random_matrix


@pytest.mark.parametrize("shape", [(2, 3, 3), (2, 0, 0)])
def test_determinants_keep_the_precision_of_the_matrix(shape):
    a = random_matrix(shape, np.float32)
    results = nonblocking.det(ps.to_device(a))
    for result, expected in zip(results, (*np.linalg.slogdet(a), np.linalg.det(a)), strict=True):
        np.testing.assert_allclose(result.get(), expected, rtol=1e-4, strict=True)


def test_one_lu_broadcasts_against_many_pivots():
    lu, piv = ps.lu_factor(random_matrix((2, 3, 3), np.float64))
    b = np.ones((1, 3, 1))
    (x,) = nonblocking.lu_solve(*map(ps.to_device, (lu[:1], piv, b)))
    np.testing.assert_allclose(x.get(), ps.lu_solve((lu[[0, 0]], piv), b), strict=True)
