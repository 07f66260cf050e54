"""Solving with one triangle, by each kernel that can: fused by rows or in strips, and blocked."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import gpu_kernels, on_gpu, portable_kernels, shrunken

from pivotsolve.algorithms.trtrs import trtrs
from pivotsolve.arrays.layouts import download, upload
from pivotsolve.runtime.targets import stream_for
from pivotsolve.testing import assert_solves, random_matrix
from pivotsolve.tuning.settings import override

KERNELS = {
    "own": override,
    "portable": portable_kernels,
    "shrunken": shrunken,
    "gpu": lambda: gpu_kernels(chained=False),
    "chained": lambda: gpu_kernels(chained=True),
}
CASES = [  # kernels, members, n, columns, dtype
    ("own", 1, 1, 1, "F"),
    ("own", 7, 5, 3, "F"),
    ("own", 2, 70, 1, "d"),
    ("own", 2, 70, 19, "d"),
    ("portable", 7, 5, 2, "F"),
    ("portable", 3, 34, 1, "F"),
    ("portable", 50, 17, 40, "F"),
    ("shrunken", 3, 3, 9, "d"),
    ("shrunken", 3, 21, 2, "d"),
    ("gpu", 1, 31, 9, "d"),
    ("gpu", 1, 137, 5, "d"),
    ("chained", 1, 77, 2, "d"),
    *(
        on_gpu("own", *shape, dtype)
        for shape in [
            (131, 12, 3),
            (9, 32, 1),
            (5, 47, 1),
            (3, 64, 64),
            (40, 600, 2),
            (1, 1100, 1),
            (1, 700, 37),
            (1, 700, 137),
        ]
        for dtype in "fD"
    ),
]
every_case = pytest.mark.parametrize(("kernels", "members", "n", "columns", "dtype"), CASES)


def run(a, b, *parameters, order="C"):
    """x, info and the status."""
    stream = stream_for(None)
    views = [upload(stream, m if order == "C" else m.mT.copy(), m.dtype) for m in (a, b)]
    views = [view if order == "C" else view.transposed() for view in views]
    result = stream.run(trtrs, views, *parameters)
    assert_array_equal(
        download(stream, views[1] if order == "C" else views[1].transposed()), b if order == "C" else b.mT
    )
    return download(stream, result["x"]), result, stream


def system(members, n, columns, dtype):
    a = random_matrix((members, n, n), dtype) / n + np.eye(n, dtype=dtype) * 2
    return a, random_matrix((members, n, columns), dtype, seed=1)


@every_case
def test_every_kind_of_triangle_and_nothing_else_is_read(kernels, members, n, columns, dtype):
    a, b = system(members, n, columns, dtype)
    with KERNELS[kernels]():
        for lower, trans, unit, order in itertools.product((False, True), range(3), (False, True), "CF"):
            read = np.tri(n, k=-unit, dtype=bool) if lower else np.tri(n, k=-unit, dtype=bool).T
            t = np.where(read, a, np.eye(n, dtype=dtype))
            x, result, _ = run(np.where(read, a, np.nan), b, lower, trans, unit, False, True, order=order)
            assert_solves([t, t.mT, t.mT.conj()][trans], x, b)
            assert not result.status.singular


@every_case
@pytest.mark.parametrize("lower", [False, True])
def test_a_singular_member_is_named_and_becomes_nan(kernels, members, n, columns, dtype, lower):
    a, b = system(members, n, columns, dtype)
    a[-1, [n // 3, -1], [n // 3, -1]] = 0
    with KERNELS[kernels]():
        x, result, stream = run(a, b, lower, 0, False, False, True)
    assert result.status.singular
    assert download(stream, result["info"]).ravel().tolist() == [0] * (members - 1) + [n // 3 + 1]
    assert np.isnan(x[-1]).all() and np.isfinite(x[:-1]).all()


@every_case
@pytest.mark.parametrize("lower", [False, True])
def test_an_infinity_in_b_spoils_its_column_and_no_other(kernels, members, n, columns, dtype, lower):
    a, b = system(members, n, columns, dtype)
    b[0, n // 2, -1] = np.inf
    with KERNELS[kernels]():
        for unit in (False, True):
            x = run(a, b, lower, 0, unit, False, True)[0]
            assert np.isnan(x[0, :, -1]).all() and np.isfinite(x).sum() == x.size - n
