"""The condition estimate, refinement, and the promise never to be silently wrong."""

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.linalg import LinAlgError
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import LinAlgWarning
from support import BLOCKED, DTYPES, M, V, numerical_warnings, on_gpu, shrunken

import pivotsolve as ps
from pivotsolve.testing import (
    assert_solves,
    backward_error,
    hard_matrices,
    matrices,
    random_matrix,
    wilkinson,
)
from pivotsolve.tuning.settings import override


def gecon(a):
    getrf, estimate = scipy.linalg.get_lapack_funcs(("getrf", "gecon"), (a,))
    return estimate(getrf(a)[0], np.linalg.norm(a, 1))[0]


@pytest.mark.parametrize("n", [3, 12, 45])
@pytest.mark.parametrize("dtype", DTYPES)
def test_rcond_is_close_to_lapacks(n, dtype):
    eps = np.finfo(dtype).eps
    conditions = [None, 10, eps**-0.5, 0.001 / eps]
    a = np.concatenate([random_matrix((50, n, n), dtype, cond=cond) for cond in conditions])
    a = np.concatenate([a, list(hard_matrices(n, dtype).values())])
    expected = np.array([gecon(matrix) for matrix in a])
    with shrunken(small=3):
        ratios = (ps.solve_report(a, np.ones(n, dtype)).rcond / expected)[expected > 10 * eps]
    assert np.mean((ratios > 1 / 3) & (ratios < 3)) >= 0.99
    assert_allclose(np.median(ratios), 1, rtol=0.01)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("n", [45, BLOCKED])
def test_rcond_from_the_whole_inverse_is_exact(n, dtype):
    """An estimate is often exact too, so it must be seen to miss on one of these matrices."""
    scale, b = 2.0 ** (np.finfo(dtype).maxexp * 3 // 4), np.ones(n, dtype)
    stack = random_matrix((12, n, n), dtype, cond=100)
    expected = 1 / np.linalg.cond(stack.astype(complex), 1).real
    with shrunken():
        assert not np.allclose([ps.factor(a).rcond() for a in stack], expected, rtol=1e-3, atol=0)
    with shrunken(exact_rows=n):
        for a, rcond in zip(stack, expected, strict=True):
            found = [ps.solve_report(a, b).rcond, *(ps.factor(a * s).rcond() for s in (1, scale, 1 / scale))]
            assert_allclose(found, rcond, rtol=1e4 * np.finfo(dtype).eps)


@pytest.mark.parametrize("exact_rows", [0, BLOCKED])
def test_rcond_of_a_singular_matrix_and_of_one_whose_inverse_overflows(exact_rows):
    singular, steep = random_matrix(BLOCKED), np.eye(BLOCKED) - 1e9 * np.eye(BLOCKED, k=1)
    singular[:, 9] = 0
    with shrunken(exact_rows=exact_rows):
        for a in (singular, steep):
            report = ps.solve_report(a, a[:, 0])
            assert (report.rcond, report.ok) == (0, False)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
@pytest.mark.parametrize("n", [257, 601, 1024])
def test_exact_rcond_at_the_devices_own_block_sizes(n, dtype):
    a = random_matrix(n, dtype)
    with override(exact_rows=n):
        assert_allclose(ps.solve_report(a, a[0]).rcond, 1 / np.linalg.cond(a, 1).real, rtol=1e-8)


@pytest.mark.parametrize("n", [3, BLOCKED])
@pytest.mark.parametrize("scale", [2.0**-1000, 2.0**1000])
def test_the_report_does_not_depend_on_scale(n, scale):
    a, b = random_matrix(n), random_matrix((n,), seed=1)
    plain, scaled = ps.solve_report(a, b), ps.solve_report(a * scale, b * scale)
    assert scaled.ok
    assert_allclose([scaled.rcond, scaled.growth], [plain.rcond, plain.growth], rtol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_warning_starts_where_scipys_does(strategy, dtype):
    eps, b = np.finfo(dtype).eps, V.astype(dtype)
    for rcond, count in [(2 * eps, 0), (eps / 4, 1)]:
        a = np.diag([1, rcond, 1]).astype(dtype)
        with shrunken(small=3), numerical_warnings() as texts:
            scipy.linalg.solve(a, b, assume_a="gen")
            ps.solve(a, b, strategy=strategy)
            ps.solve(a, b, strategy=strategy, check=False)
        assert len(texts) == 2 * count
        assert all("ill-conditioned" in text for text in texts)


@pytest.mark.parametrize("columns", [1, 7])
def test_the_reports_figures_are_true(strategy, columns):
    # Some growth lifts the residual above its own rounding, but not far enough to be refined away.
    a = np.stack([wilkinson(BLOCKED), random_matrix(BLOCKED), wilkinson(BLOCKED)])
    a[0, 12:, :-1] = np.eye(BLOCKED)[12:, :-1]
    b = random_matrix((3, BLOCKED, columns), seed=1)
    report = ps.solve_report(a, b, strategy=strategy)
    growth = [abs(scipy.linalg.lu(matrix)[2]).max() / abs(matrix).max() for matrix in a]
    assert_allclose(report.growth, growth)
    assert_allclose(report.backward_error, backward_error(a, report.x, b), rtol=0.5, atol=1e-16)
    assert_array_equal(report.refinements > 0, [False, False, True])


@pytest.mark.parametrize("dtype", DTYPES)
def test_refinement_undoes_pivot_growth(strategy, dtype):
    n = 20 if np.finfo(dtype).bits == 32 else 40
    a = np.stack([random_matrix(n, dtype), wilkinson(n, dtype)])
    b = a @ random_matrix((n, 3), dtype, seed=1)
    b[:, :, 1] = 0
    with shrunken():
        raw = ps.solve(a, b, strategy=strategy, check=False)
        report = ps.solve_report(a, b, strategy=strategy)
    with pytest.raises(AssertionError, match="member 1"):
        assert_solves(a, raw, b)
    assert_solves(a, report.x, b)
    assert report.ok.all()
    assert_array_equal(report.refinements > 0, [False, True])


def test_refinement_of_transposed_systems_and_inverses():
    a = wilkinson(40) * np.linspace(1, 1.3, 40)
    b = a @ np.cos(np.arange(40))
    with shrunken():
        assert_solves(a, ps.solve(a.T, b, transposed=True), b)
        assert_solves(a, ps.solve(ps.to_device(a), b, overwrite_a=True), b)
        assert_solves(a, ps.inv(a), np.eye(40))


@pytest.mark.parametrize(
    ("a", "b", "cause"),
    [
        (M * 1e-200, V * 1e200, "overflow"),
        (M * 1e200, V * 1e-200, "underflow"),
        (M * 3e307, V, "overflow"),
        (wilkinson(BLOCKED) * 1e300, np.ones(BLOCKED), "growth"),
    ],
)
def test_the_warning_names_the_cause(strategy, a, b, cause):
    with pytest.warns(LinAlgWarning, match=cause):
        ps.solve(a, b, strategy=strategy)
    assert not ps.solve_report(a, b, strategy=strategy).ok


@st.composite
def hostile_systems(draw, dtype):
    """Finite systems: any entries at all, or hard and random matrices, badly scaled."""
    if draw(st.booleans()):
        entries = {"allow_nan": False, "allow_infinity": False}
        return tuple(draw(arrays(dtype, shape, elements=entries)) for shape in [(3, 3), (3, 2)])
    n, info = draw(st.sampled_from([3, 9, 30, 60])), np.finfo(dtype)
    a = draw(
        st.sampled_from(list(hard_matrices(n, dtype).values()))
        | matrices(n, dtype, cond=st.sampled_from([None, 1e5, 1e14, 1e20]), ties=st.booleans())
    )
    ends = [info.minexp - info.nmant + 3, info.minexp, info.maxexp - 5]
    exponents = st.sampled_from([0, *ends]) | st.integers(ends[0], ends[-1])
    spread = draw(st.sampled_from([0, 0, 4, 30]))
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    a = a * np.exp2(-rng.integers(spread + 1, size=(n, 1)) - rng.integers(spread + 1, size=n))
    power = draw(exponents)
    with np.errstate(all="ignore"):
        b = random_matrix((n, 2), dtype, seed=1) * np.exp2(float(draw(st.just(power) | exponents)))
        return np.nan_to_num((a * 2.0**power).astype(dtype)), np.nan_to_num(b.astype(dtype))


@pytest.mark.parametrize("dtype", DTYPES)
@settings(max_examples=2 * settings().max_examples)
@given(data=st.data())
def test_never_silently_wrong(dtype, data):
    a, b = data.draw(hostile_systems(dtype))
    options = {
        "strategy": data.draw(st.sampled_from(["relaunch", "persistent", "workgroup"])),
        "precision": data.draw(st.sampled_from([None, "mixed"])),
    }
    with shrunken(small=3):
        with numerical_warnings() as texts:
            report = ps.solve_report(a, b, **options)
        assert not texts
        try:
            with numerical_warnings() as texts:
                x = ps.solve(a, b, **options)
        except LinAlgError:
            assert report.info > 0
            assert not report.ok
            return
    assert report.ok == (not texts)
    if not texts:
        assert_solves(a, x, b, rowwise=True)


@pytest.mark.parametrize("scale", [1, 2.0**-900, 2.0**900])
def test_an_inverse_warns_as_a_solve_does(scale):
    a = np.stack([np.eye(BLOCKED)] * 4) * scale
    a[:, 5, 5] *= [1e-15, 1e-17, 1, 1e-18]
    ps.inv(a[::2])
    for call in (ps.inv, lambda a: ps.solve(a, a[2, 0])):
        with pytest.warns(LinAlgWarning, match=r"member 1 .* rcond = 1e-17.* 1 more"):
            call(a)


@pytest.mark.parametrize("n", [3, 1000])
def test_rcond_sees_a_null_vector_whose_entries_sum_to_zero(n):
    a, (i, j) = np.eye(n, dtype=np.float32), (3, 5) if n > 5 else (0, 2)
    a[i, j] = a[j, i] = 1 - 2.0**-24
    with override(exact_rows=0), pytest.warns(LinAlgWarning, match="rcond = 2.98e-08"):
        ps.solve(a, np.ones(n, np.float32))


@pytest.mark.parametrize("check", [True, False])
@pytest.mark.parametrize("a", [[[1, 2], [3, 6]], [[9, 3], [3, 1]], [[5, 0, 0], [0, 1, 2], [0, 3, 6]]])
def test_a_rounded_multiplier_does_not_hide_a_tiny_singular_matrix(strategy, a, check):
    with pytest.raises(LinAlgError, match=f"info = {len(a)}"):
        ps.solve(a, np.ones(len(a)), check=check, strategy=strategy)
    assert ps.det(a, strategy=strategy) == 0


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_singular_2_by_2_is_found_and_its_neighbours_are_not(strategy, dtype):
    u, v = np.random.default_rng(0).integers(-999, 1000, (2, 2000, 2, 1))
    a, eps = (u @ v.mT).astype(dtype), np.finfo(dtype).eps
    assert ps.factor(a, check=False, strategy=strategy).info.all()
    near = np.array([[[1, 1], [1, 1 + eps]], [[1, 1], [1, 1 - eps / 2]]], dtype)
    assert_array_equal(ps.det(near, strategy=strategy), [eps, -eps / 2])


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
def test_equal_rows_give_an_exactly_zero_pivot(dtype):
    a = random_matrix((200, 3, 3), dtype)
    a[:, -1] = a[:, 0]
    assert ps.solve_report(a, np.ones(3)).info.all()


@pytest.mark.parametrize(
    ("dtype", "n"),
    [(np.float64, 3), on_gpu(np.float64, 32), *(on_gpu(t, n) for t in DTYPES for n in (8, 12))],
)
def test_solve_warns_of_just_the_matrices_that_the_report_flags(dtype, n):
    """`solve` skips the estimate where a bound shows that it would pass; `solve_report` never does."""
    conditions = np.geomspace(0.01, 10, 24) / np.finfo(dtype).eps
    a = [random_matrix(n, dtype, cond=cond, seed=seed) for seed, cond in enumerate(conditions)]
    a += [np.diag(np.geomspace(1, cond, n)).astype(dtype) for cond in conditions]  # where the bound is tight
    above = np.triu(np.ones((n, n)), 1)  # and where all of the trouble is in U, or some of it in L
    a += [(np.eye(n) - cond ** (1 / n) * above / 1.5).astype(dtype) for cond in conditions[::2]]
    a += [((np.eye(n) - above.T) * [*[1] * (n - 1), 2**n / cond]).astype(dtype) for cond in conditions[::2]]
    report = ps.solve_report(np.array(a), np.ones(n, dtype))
    flagged = report.rcond < np.finfo(dtype).eps
    assert 10 < flagged[:48].sum() < 38  # before the triangular ones
    assert 10 < flagged.sum() < len(a) - 10
    for matrix, info, expected in zip(a, report.info, flagged, strict=True):
        if not info:
            with numerical_warnings() as caught:
                ps.solve(matrix, np.ones(n, dtype))
            assert any("ill-conditioned" in str(warning) for warning in caught) == expected
