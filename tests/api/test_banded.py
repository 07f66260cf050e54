"""solve_banded: against SciPy, by every kernel, and with the checks and repairs of solve."""

import re
import warnings
from contextlib import nullcontext
from itertools import product

import cards
import numpy as np
import pytest
import scipy.linalg
from bands import backward_error, dense, random_band, stored, toeplitz
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import LinAlgWarning
from support import DTYPES, portable_kernels

import pivotsolve as ps
from pivotsolve.algorithms import gbsv
from pivotsolve.algorithms.gbsv import Band
from pivotsolve.algorithms.gesvx import Solving, solve_stored_band
from pivotsolve.api import nonblocking
from pivotsolve.arrays.layouts import download, upload
from pivotsolve.runtime.targets import stream_for
from pivotsolve.testing import assert_solves, random_matrix
from pivotsolve.tuning.settings import override

WAYS = {"in order": {"long_band": np.inf}, "partitioned": {"long_band": 0, "resident": 1000}}
WIDTHS = [(0, 0), (1, 0), (1, 1), (0, 2), (2, 2), (5, 1)]


@pytest.fixture(params=WAYS)
def way(request):
    with override(**WAYS[request.param]):
        yield request.param


def unchecked(l_and_u, ab, b, **options):
    """No repair can make up for a fault of the kernels."""
    return ps.solve_banded(l_and_u, ab, b, check=False, **options)


@given(
    st.sampled_from(WIDTHS) | st.tuples(st.integers(0, 9), st.integers(0, 9)), st.integers(1, 40), st.data()
)
def test_it_agrees_with_scipy(way, widths, n, data):
    """Bands may be wider than the matrix, and their diagonal may be zero."""
    (l, u), seed, columns = widths, data.draw(st.integers(0, 99)), data.draw(st.sampled_from([1, 2, 11]))
    ab, b = random_band(l, u, n, (3,), seed=seed), random_matrix((3, n, columns), seed=seed + 1)
    if l == u > 0 and n % 2 == 0 and data.draw(st.booleans()):
        ab[:, u] = 0
    a, x = dense(l, u, ab), unchecked(widths, ab, b)
    assert_solves(a, x, b)
    expected = scipy.linalg.solve_banded(widths, np.nan_to_num(ab), b)
    assert abs(x - expected).max() <= 1e-14 * np.linalg.cond(a).max() * abs(expected).max()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("l", "u"), [(1, 1), (3, 2)])
def test_every_dtype_and_its_transposes(l, u, dtype):
    ab, b = random_band(l, u, 37, (2,), dtype), random_matrix((2, 37, 2), dtype, seed=1)
    a = dense(l, u, ab)
    for trans, matrix in enumerate([a, a.mT, a.mT.conj()]):
        (x,) = nonblocking.solve_banded(ab, b, l, u, trans)
        assert x.dtype == dtype
        assert_solves(matrix, x, b)


def test_the_kernels_of_a_gpu(planned):
    """Groups that are not full, many tiles, many levels, and both ways to share out columns."""
    cases = [
        (1, 1, 70, 37, 1),
        (1, 1, 530, 2, 1),
        (0, 1, 40, 2, 35),
        (1, 0, 70, 3, 2),
        (2, 3, 41, 5, 11),
        (9, 8, 50, 2, 1),
    ]
    for changes in ({"long_band": np.inf, "resident": 0}, *WAYS.values()):
        for l, u, n, members, columns in cases:
            ab, b = random_band(l, u, n, (members,)), random_matrix((members, n, columns), seed=1)
            ab[1, :, n // 2] = 0
            with portable_kernels(threads=32, **changes):
                x = unchecked((l, u), ab, b, errors="nan")
            assert np.isnan(x[1]).all()
            assert backward_error(l, u, *(np.delete(each, 1, 0) for each in (ab, x, b))) < 2
    assert {"tridiagonal", "band_solve", "band_merge"} <= {launch.kernel.name for launch in planned}


@pytest.mark.parametrize(
    "diagonals",
    [
        (1, 0, 1),
        (1, -1, -1),
        (-1, 0.9, 1),
        (-1, 2, -1),
        (1, 0, 0, 0, 1),
        (1, 1, -1, -1, -1),
        (1, -4, 6, -4, 1),
    ],
)
def test_long_systems_stay_stable(way, diagonals):
    """Their blocks are singular, or eliminating a long run of interior columns would grow exponentially."""
    l, n = len(diagonals) // 2, 5000
    ab, b = toeplitz(diagonals, n), random_matrix((n, 1))
    assert backward_error(l, l, ab, unchecked((l, l), ab, b), b) < 5


@pytest.mark.parametrize("seed", range(4))
def test_wide_toeplitz_matrices_do_not_grow_from_level_to_level(seed):
    """A symbol that neither vanishes nor winds around zero makes them well-conditioned."""
    rng, circle = np.random.default_rng(seed), np.exp(2j * np.pi * np.arange(4096) / 4096)
    while True:
        symbol = np.polyval(diagonals := rng.choice([-1, 1], 33), circle) / circle**16
        if abs(symbol).min() > 0.05 and abs(np.angle(symbol / np.roll(symbol, 1)).sum()) < 1:
            break
    ab, b = toeplitz(diagonals, 4096), random_matrix((4096, 1))
    with override(**WAYS["partitioned"]):
        assert backward_error(16, 16, ab, unchecked((16, 16), ab, b), b) < 5


def test_a_complex_system_is_partitioned_too():
    ab, b = random_band(2, 2, 45, (), np.complex64), random_matrix((45, 5), np.complex64, seed=1)
    with override(**WAYS["partitioned"]):
        assert_solves(dense(2, 2, ab).conj().T, nonblocking.solve_banded(ab, b, 2, 2, 2)[0], b)


def test_a_lower_band_is_substituted():
    """With row swaps the first loses nine digits, and a pivot of the second underflows."""
    a, b = np.tril(np.random.default_rng(0).standard_normal((35, 35))), np.ones(35)
    x, expected = unchecked((34, 0), stored(34, 0, a), b), scipy.linalg.solve_triangular(a, b, lower=True)
    assert abs(x - expected).max() < 1e-13 * abs(expected).max()
    assert unchecked((1, 0), [[1e-200, 1e-200], [1, 0]], [1e-200, 1]).tolist() == [1, 0]
    b[-1] = np.inf
    assert np.isnan(unchecked((34, 0), stored(34, 0, a), b, errors="nan")).all()


@pytest.mark.parametrize(("l", "u"), WIDTHS)
def test_singular_members(way, l, u):
    ab, b = random_band(l, u, 21, (4,)), np.ones(21)
    ab[2, :, 13] = 0
    for check in (True, False):
        with pytest.raises(np.linalg.LinAlgError, match=r"member 2 .* column 13 "):
            ps.solve_banded((l, u), ab, b, check=check)
        x = ps.solve_banded((l, u), ab, b, check=check, errors="nan")
        assert np.isnan(x[2]).all()
        assert_solves(dense(l, u, ab[[0, 1, 3]]), x[[0, 1, 3], :, None], b[:, None])
    a = dense(l, u, ab[0])
    a[20] = 0
    with pytest.raises(np.linalg.LinAlgError):
        ps.solve_banded((l, u), stored(l, u, a), b)


def test_long_work_is_cut_into_launches(monkeypatch, planned):
    ab, b = random_band(3, 2, 47, (2,)), np.ones(47)
    ab[1, :, 5] = ab[1, :, 40] = 0
    whole = unchecked((3, 2), ab, b, errors="nan")
    monkeypatch.setattr(gbsv, "WORK_PER_UNIT", 3000)
    with override(long_band=1e9):  # other settings, and so another plan
        assert_array_equal(unchecked((3, 2), ab, b, errors="nan"), whole)
        with pytest.raises(np.linalg.LinAlgError, match="column 5 "):
            ps.solve_banded((3, 2), ab, b)
    assert sum(launch.kernel.name == "band_solve" for launch in planned) > 20


@pytest.mark.parametrize("a", [[[1.0, 2], [3, 6]], [[1.0, 0, 0], [0, 1, 2], [0, 3, 6]]])
def test_a_tiny_singular_matrix_is_singular_as_for_solve(a):
    with pytest.raises(np.linalg.LinAlgError):
        unchecked((2, 2), stored(2, 2, np.array(a)), np.ones(len(a)))


@pytest.mark.parametrize(("l", "u"), [(0, 0), (1, 1), (2, 3)])
def test_nan_is_named_or_spoils_only_its_column(way, l, u):
    ab, b = random_band(l, u, 19, (2,)), np.ones((2, 19, 2))
    b[1, 11, 0] = np.inf
    with pytest.raises(ValueError, match=r"b\[1, 11, 0\] is inf"):
        ps.solve_banded((l, u), np.nan_to_num(ab), b)
    ab[0, u, 7] = np.nan
    for check in (True, False):
        x = ps.solve_banded((l, u), ab, b, check=check, errors="nan")
        assert np.isnan(x[0]).all() and np.isnan(x[1, :, 0]).all() and np.isfinite(x[1, :, 1]).all()


def wilkinson(n):
    a = np.eye(n) - np.tri(n, k=-1)
    a[:, -1] = 1
    return a


HARD = {
    "equations in different units": ([[1, 1e14], [1, 1e-3]], [1 / 3, 1 / 7]),
    "units that make a pivot zero": ([[1, 1e20, 1e20], [1, 2, 1], [1, 1, 3]], [1, 2, 3]),
    "growth": (wilkinson(40), np.sin(np.arange(1, 41))),
    "tiny": (1e-305 * np.array([[2, 1], [1, 3]]), [1e-9, 1e-10]),
    "complex": ([[1j, 1e14], [1, 1e-3j]], [1 / 3, 1j / 7]),
}


@pytest.mark.parametrize("case", HARD)
def test_it_repairs_and_warns_as_solve_does(case):
    a, x = map(np.array, HARD[case])
    n, outcomes = len(a), []
    for solve in (lambda b: ps.solve(a, b), lambda b: ps.solve_banded((n, n), stored(n, n, a), b)):
        with warnings.catch_warnings(record=True, action="always") as caught:
            outcomes.append((solve(a @ x), [re.split("[:=]", str(w.message))[0] for w in caught]))
    assert_allclose(outcomes[1][0], outcomes[0][0], rtol=1e-12)
    assert outcomes[1][1] == outcomes[0][1]


def test_equations_in_different_units_are_repaired_in_a_long_system(way):
    a, x = np.kron(np.eye(30), [[1e-3, 1], [1e14, 1]])[::-1, ::-1], np.linspace(1, 2, 60) / 3
    assert abs(unchecked((1, 1), stored(1, 1, a), a @ x) / x - 1).max() > 1e-6
    with warnings.catch_warnings(action="ignore", category=LinAlgWarning):
        found = ps.solve_banded((1, 1), stored(1, 1, a), a @ x)
    assert_solves(a, found, a @ x, rowwise=True)
    assert_allclose(found, x, rtol=1e-13)


@pytest.mark.parametrize(("l", "u"), [(1, 1), (1, 3)])
def test_the_condition_is_estimated(way, l, u):
    ab = random_band(l, u, 30, (3,))
    ab[1, :, 4] *= 1e-18
    with pytest.warns(LinAlgWarning, match="member 1 ") as caught:
        ps.solve_banded((l, u), ab, np.ones(30))
    rcond = float(re.search(r"rcond = (\S+),", str(caught[0].message))[1])
    assert 0.99 < rcond * np.linalg.cond(dense(l, u, ab[1]), 1) < 3


@pytest.mark.parametrize(
    ("kernels", "dtype"), [*product([nullcontext], DTYPES), (portable_kernels, np.float64)]
)
def test_a_tridiagonal_rcond_is_exact(kernels, dtype):
    """With zeros on each diagonal, and at both ends of the range."""
    ab, limits, stream = random_band(1, 1, 14, (6,), dtype), np.finfo(dtype), stream_for(None)
    ab[1, 1] = ab[2, 0, 5] = ab[3, 2, 8] = ab[4, 1, 0] = 0
    a = dense(1, 1, ab).astype(complex)
    for scale in (1, limits.tiny * 2**12, 2.0 ** (limits.maxexp - 5)):
        with kernels():
            found = stream.run(Band(1, 1).factor, [Band(1, 1).matrix(upload(stream, ab * scale, ab.dtype))])
            norm, largest, rcond, _ = download(stream, found["stats"])[:, 0].T
        assert_allclose(norm / scale, np.linalg.norm(a, 1, axis=(1, 2)), rtol=1e-5)
        assert_allclose(largest / scale, abs(a).max(axis=(1, 2)), rtol=1e-5)
        assert_allclose(rcond, 1 / np.linalg.cond(a, 1).real, rtol=1e4 * limits.eps)


def test_batches_broadcast_and_any_strides_serve():
    ab, b = np.nan_to_num(random_band(2, 1, 9, (3, 1))), random_matrix((4, 9, 2), seed=1)
    expected = scipy.linalg.solve_banded((2, 1), ab, b)
    assert_allclose(ps.solve_banded((2, 1), np.asfortranarray(ab), b), expected, rtol=1e-11)
    on_device = ps.to_device(np.repeat(ab[0, 0], 2, axis=1))[:, ::2], ps.to_device(b[0])
    assert ps.solve_banded([2, 1], *on_device, out=on_device[1]) is on_device[1]
    assert_allclose(on_device[1].get(), expected[0, 0], rtol=1e-11)
    assert ps.solve_banded((2, 1), ab, b[..., :0]).shape == (3, 4, 9, 0)


@pytest.mark.parametrize(
    ("l_and_u", "ab", "b", "message"),
    [
        ((1, -1), (1, 4), (4,), "neither negative"),
        ((1, 1, 1), (3, 4), (4,), "two numbers"),
        ((1, 1), (4, 3), (3,), r"l \+ u \+ 1 = 3 rows"),
        ((0, 0), (4,), (4,), r"l \+ u \+ 1 = 1 rows"),
        ((1, 1), (3, 4), (5,), "b needs 4 rows"),
        ((1, 1), (2, 3, 4), (2, 4), "stack of vectors"),
        ((1, 1), (2, 3, 4), (3, 4, 1), "do not broadcast"),
    ],
)
def test_bad_arguments_are_named(l_and_u, ab, b, message):
    with pytest.raises(ValueError, match=message):
        ps.solve_banded(l_and_u, np.ones(ab), np.ones(b))


@pytest.mark.parametrize(("assume_a", "w"), [("tridiagonal", 1), ("diagonal", 0)])
def test_assume_a_takes_the_band_of_a_dense_matrix(assume_a, w, planned):
    a, b = random_matrix((2, 45, 45)), random_matrix((2, 45, 1), seed=1)
    band = dense(w, w, stored(w, w, a))
    assert_array_equal(ps.solve(a, b, assume_a=assume_a), ps.solve_banded((w, w), stored(w, w, a), b))
    assert_solves(band.mT, ps.solve(a, b, assume_a=assume_a, transposed=True, equilibrate=True), b)
    assert_solves(band, ps.inv(a, assume_a=assume_a), np.eye(45))
    assert not [launch for launch in planned if launch.kernel.file.startswith(("panel", "fused", "solve"))]


@pytest.mark.parametrize(
    ("l", "members", "n"), [(1, 1, 10**6), (1, 1000, 1000), (8, 1, 10**6), (8, 1000, 1000)]
)
def test_memory_grows_with_the_band_and_one_system_fills_a_card(l, members, n):
    shapes = [(members, 2 * l + 1, n), (members, n, 1)]
    plan = cards.record(cards.H100, solve_stored_band, "d", shapes, "auto", Solving(band=Band(l, l)))
    assert plan.workspace + sum(plan.sizes) < 8 * 8 * members * (2 * l + 2) * n
    assert plan.launches[0].groups >= cards.H100.compute_units
