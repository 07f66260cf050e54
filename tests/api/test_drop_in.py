"""SciPy's meaning for every argument, where SciPy's own tests do not look."""

import importlib.util
import inspect
import itertools

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support import BLOCKED, M, V, X, shrunken

import pivotsolve as ps
from pivotsolve.testing import assert_solves, matrices, random_matrix


@pytest.mark.parametrize("name", ["solve", "inv", "det", "lu", "lu_factor", "lu_solve"])
def test_signatures_extend_scipys_with_keywords_only(name):
    ours, theirs = (
        [(p.name, p.kind, p.default) for p in inspect.signature(getattr(module, name)).parameters.values()]
        for module in (ps, scipy.linalg)
    )
    assert ours[: len(theirs)] == theirs
    assert {kind for _, kind, _ in ours[len(theirs) :]} == {inspect.Parameter.KEYWORD_ONLY}


def test_dtypes_are_promoted_as_in_scipy():
    for a_type, b_type in itertools.product("?bBhHiIqQefdgFDG", repeat=2):
        a, b, piv = np.eye(3, dtype=a_type), V.astype(b_type), np.arange(3)
        ours = ps.solve(a, b[:, None][:, :0]), ps.lu_solve((a, piv), b[:, None][:, :0])
        theirs = scipy.linalg.solve(a, b), scipy.linalg.lu_solve((a, piv), b)
        assert [x.dtype for x in ours] == [x.dtype for x in theirs], (a_type, b_type)


@pytest.mark.parametrize("dtype", "?bBhHiIqQefdFD")
def test_the_dtypes_of_other_results(dtype):
    a = np.eye(3, dtype=dtype)
    for name in ("inv", "det", "lu", "lu_factor"):
        with shrunken():
            ours, theirs = getattr(ps, name)(a), getattr(scipy.linalg, name)(a)
        for x, expected in zip(ours, theirs, strict=True) if name.startswith("lu") else [(ours, theirs)]:
            assert_array_equal(x, expected, strict=True)


class Tensor:
    """As much of a CPU torch tensor as NumPy sees."""

    is_cuda = False

    def __init__(self, array):
        self._array = array

    def __array__(self, dtype=None, copy=None):
        return self._array

    @property
    def __cuda_array_interface__(self):
        raise AttributeError("not a CUDA tensor")


def tensor(array):
    return (
        importlib.import_module("torch").tensor(array) if importlib.util.find_spec("torch") else Tensor(array)
    )


def misaligned(array):
    return np.frombuffer(b"?" + array.tobytes(), offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "convert",
    [
        tensor,
        np.ndarray.tolist,
        memoryview,
        misaligned,
        lambda a: a.astype(">f8"),
        lambda a: a.view(np.recarray),
    ],
)
def test_array_likes(convert):
    x = ps.solve(convert(M), convert(V))
    assert (type(x), x.dtype) == (np.ndarray, np.float64)
    assert_allclose(x, X)


def test_results_are_the_callers_own():
    first = ps.solve(M, V)
    first += 1
    ps.solve(M, 2 * V)
    assert_allclose(first, X + 1)


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
@pytest.mark.parametrize("lower", [False, True])
@pytest.mark.parametrize(
    "assume_a", ["diagonal", "tridiagonal", "upper triangular", "lower triangular", "sym", "her", "pos"]
)
def test_assume_a_decides_what_is_read(assume_a, lower, dtype):
    a, b = random_matrix((2, 9, 9), dtype), random_matrix((9, 2), dtype, seed=1)
    a[:, range(9), range(9)] = 20
    for transposed in [False, True] if dtype == np.float64 else [False]:
        options = {"assume_a": assume_a, "lower": lower, "transposed": transposed}
        with shrunken():
            assert_allclose(ps.solve(a, b, **options), scipy.linalg.solve(a, b, **options), atol=1e-14)


@pytest.mark.parametrize("trans", [0, 1, 2])
@pytest.mark.parametrize(("n", "columns"), [(3, 2), (21, 1), (21, 19)])
@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
def test_trans(trans, n, columns, dtype):
    a, b = random_matrix((2, n, n), dtype), random_matrix((2, n, columns), dtype, seed=1)
    meant = [a, a.mT, a.mT.conj()][trans]
    with shrunken(small=3):
        assert_solves(meant, ps.lu_solve(ps.lu_factor(a), b, trans), b)
        assert_solves(meant, ps.factor(a).solve(b, trans), b)


@given(a=matrices(dtype=st.sampled_from([np.float64, np.complex128])))
def test_lu_in_its_three_forms(a):
    for options in ({}, {"permute_l": True}, {"p_indices": True}):
        with shrunken():
            ours = ps.lu(a, **options)
        for x, expected in zip(ours, scipy.linalg.lu(a, **options), strict=True):
            assert x.shape == expected.shape
            assert_allclose(x, expected, atol=1e-10)


@given(a=matrices(st.sampled_from([(1, 1), (2, 2), (9, 9), (2, 3, 14, 14)]), cond=10))
def test_determinants(strategy, a):
    with shrunken():
        det, slogdet = ps.det(a, strategy=strategy), ps.slogdet(a, strategy=strategy)
    tolerance, expected = 1000 * np.finfo(a.dtype).eps, np.linalg.slogdet(a)
    assert_allclose(det, scipy.linalg.det(a), rtol=tolerance, strict=True)
    assert_allclose(slogdet.sign, expected.sign, atol=tolerance, strict=True)
    assert_allclose(slogdet.logabsdet, expected.logabsdet, atol=tolerance, strict=True)
    assert np.isscalar(det) == np.isscalar(slogdet.sign) == (a.ndim == 2)


def test_a_determinant_out_of_range():
    assert ps.det(-1e200 * np.eye(3)) == -np.inf
    assert ps.det(1e-200 * np.eye(3)) == 0
    assert_allclose(ps.det(np.float32(2**100) * np.eye(3, dtype=np.float32)), 2.0**300)


def test_slogdet_raises_as_numpy_does():
    with pytest.raises(np.linalg.LinAlgError, match="square"):
        ps.slogdet(np.ones((2, 3)))


@pytest.mark.parametrize("check", [True, False])
def test_inverse(strategy, check):
    a = random_matrix((2, BLOCKED, BLOCKED))
    assert_solves(a, ps.inv(a, strategy=strategy, check=check), np.eye(BLOCKED))


@pytest.mark.parametrize("flag", [None, "yes", np.array(False), np.array(True)], ids=repr)
def test_a_flag_counts_by_its_truth(flag):
    a = M + 5
    for name in ("upper triangular", "lower triangular", "sym"):
        given, plain = (
            ps.solve(a, V, x, False, False, x, name, x, check=False, equilibrate=x)
            for x in (flag, bool(flag))
        )
        assert_array_equal(given, plain)
    assert_array_equal(ps.inv(a, check=flag), ps.inv(a))
    assert_array_equal(
        ps.lu_solve(ps.lu_factor(a, check_finite=flag), V, check_finite=flag), ps.factor(a).solve(V)
    )
    assert len(ps.lu(a, permute_l=flag)) == (2 if flag else 3)
    assert_array_equal(ps.solve_banded((0, 0), [V], V, check=flag), 1)
