"""The assertions accept right answers and reject wrong ones; the generators make what they promise."""

import subprocess
import sys

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given, settings
from hypothesis import strategies as st

from pivotsolve.testing import (
    assert_lu,
    assert_solves,
    backward_error,
    hard_matrices,
    matrices,
    random_matrix,
    systems,
    wilkinson,
)

DTYPES = [np.float32, np.float64, np.complex64, np.complex128]
M = np.array([[0.0, 2, 1], [4, 1, -1], [2, -3, 5]])
V = np.array([7.0, 3, 11])
X = np.array([1.0, 2, 3])

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)
singular_is_fine = pytest.mark.filterwarnings("ignore::scipy.linalg.LinAlgWarning")


def first_largest(column):
    return np.argmax(abs(column.real) + abs(column.imag))


def last_largest(column):
    return len(column) - 1 - first_largest(column[::-1])


def eliminate(a, choose=first_largest):
    """Textbook LU that rounds unlike LAPACK: true division, and one rounding for each update."""
    lu = np.array(a)
    piv = np.zeros((*a.shape[:-2], min(a.shape[-2:])), np.int32)
    wide = np.result_type(a, np.longdouble)
    for index in np.ndindex(a.shape[:-2]):
        f = lu[index]
        for j in range(piv.shape[-1]):
            p = piv[index][j] = j + choose(f[j:, j])
            f[[j, p]] = f[[p, j]]
            if f[j, j] != 0:
                f[j + 1 :, j] = f[j + 1 :, j].astype(wide) / f[j, j]
                f[j + 1 :, j + 1 :] -= np.outer(f[j + 1 :, j].astype(wide), f[j, j + 1 :])
    return lu, piv


def tf32(a):
    return ((a.view(np.uint32) + 0x1000) & 0xFFFFE000).view(np.float32)


@seeded
@given(systems(cond=st.none() | st.floats(1, 1e5)))
def test_right_solutions_pass_and_perturbed_ones_fail(system):
    a, b = system
    x = np.linalg.solve(a, b)
    assert_solves(a, x, b)
    with pytest.raises(AssertionError, match="does not solve"):
        assert_solves(a, x + abs(x).max() * random_matrix(x.shape, x.dtype, seed=12345), b)


@pytest.mark.parametrize("n", [64, 2048])
def test_float32_passes_but_random_x_and_tf32_fail(n):
    a, b = random_matrix(n, np.float32), random_matrix((n,), np.float32, seed=1)
    assert_solves(a, scipy.linalg.lu_solve(scipy.linalg.lu_factor(a), b), b)
    rounded = scipy.linalg.lu_solve(scipy.linalg.lu_factor(tf32(a)), b)
    for x in (random_matrix((n,), np.float32, seed=2), rounded):
        with pytest.raises(AssertionError, match="the limit is 30 eps"):
            assert_solves(a, x, b)


@pytest.mark.parametrize("scale", [1, 1e300, 1e-300, 2.0**1020, 2.0**-1040, 1e200 + 2e200j])
def test_extreme_scales_change_no_verdict(scale):
    a, b = M * scale, V * scale
    assert_solves(a, X, b)
    assert backward_error(a, X + 1, b) == pytest.approx(11 / (7 * 9))
    with pytest.raises(AssertionError, match=r"is 0\.175"):
        assert_solves(a, X + 1, b)
    lu, piv = eliminate(a)
    assert_lu(a, lu, piv)
    lu[2, 2] *= 0.999
    with pytest.raises(AssertionError, match="column 2: LU is not PA"):
        assert_lu(a, lu, piv)


@pytest.mark.parametrize(("double", "single"), [(np.float64, np.float32), (np.complex128, np.complex64)])
def test_a_single_precision_answer_fails_a_double_precision_problem(double, single):
    a, b = random_matrix(8, double), random_matrix((8,), double, seed=1)
    x, (lu, piv) = np.linalg.solve(a, b).astype(single), scipy.linalg.lu_factor(a.astype(single))
    with pytest.raises(AssertionError, match=f"does not solve.* x is only {x.dtype}, but a is {a.dtype}"):
        assert_solves(a, x, b)
    with pytest.raises(AssertionError, match="does not solve"):
        assert_solves(a, 0 * x, 1e-60 * b)  # which underflow would excuse in single precision
    with pytest.raises(AssertionError, match="LU is not PA"):
        assert_lu(a, lu, piv)
    assert_solves(a, x, b, tol=1e-6)
    assert_solves(a.astype(single), x, b)
    assert_lu(a.astype(single), lu, piv)


def test_tol_is_the_largest_backward_error_allowed():
    x = X * (1 + 1e-9)
    error = backward_error(M, x, V)
    assert_solves(M, x, V, tol=error)
    assert_solves(M, X, V, tol=0)
    with pytest.raises(AssertionError, match=r"the limit is .* = 4e-10"):
        assert_solves(M, x, V, tol=4e-10)
    with pytest.raises(AssertionError, match="a is inf"):
        assert_solves(np.where(M == 0, np.inf, M), X, V, tol=1e300)
    for tol in (-1, np.nan, np.inf):
        with pytest.raises(ValueError, match="tol must be"):
            assert_solves(M, X, V, tol=tol)


def test_rowwise_finds_what_a_large_row_hides():
    a, b = np.diag([1e16, 1]), [1e16, 1]
    assert_solves(a, [1, -5], b)
    assert_solves(a, [1, 1], b, rowwise=True)
    assert_solves(a, [1, 1 + 1e-9], b, rowwise=True, tol=1e-8)
    with pytest.raises(AssertionError, match=r"^row 1, column 0: .* of that row is 1 = "):
        assert_solves(a, [1, -5], b, rowwise=True)
    with pytest.raises(AssertionError, match=r"^member 2, row 1, column 0: .* 1 of 6 equations"):
        assert_solves([a, a, a], [[1, 1], [1, 1], [1, -5]], b, rowwise=True)


@seeded
@given(st.integers(2, 24), st.sampled_from(DTYPES), st.integers(0, 2**32 - 1))
def test_the_scale_of_a_row_changes_no_rowwise_verdict(n, dtype, seed):
    a, b = random_matrix(n, dtype, cond=10, seed=seed), random_matrix((n, 2), dtype, seed=seed + 1)
    x, reach = np.linalg.solve(a, b), np.finfo(dtype).maxexp - 30
    scales = np.exp2(np.random.default_rng(seed).integers(-reach, reach, (n, 1))).astype(dtype)
    assert_solves(scales * a, x, scales * b, rowwise=True)
    b[abs(scales).argmin()] += abs(x).sum()
    with pytest.raises(AssertionError, match="does not solve"):
        assert_solves(scales * a, x, scales * b, rowwise=True)


def test_a_solution_may_underflow_but_not_vanish():
    assert_solves([[1e300]], [0.0], [1e-300])
    assert_solves([[3.0]], [1e-320 / 3], [1e-320])
    with pytest.raises(AssertionError, match="does not solve"):
        assert_solves([[1.0]], [0.0], [1e-310])


def test_zero_over_zero_and_empty_arrays_pass():
    assert_solves(M, np.zeros(3), np.zeros(3))
    assert backward_error(0 * M, X, 0 * V) == 0
    assert_lu(0 * M, 0 * M, [0, 1, 2])
    for a, b in [((0, 0), (0,)), ((0, 3, 3), (0, 3, 1)), ((3, 3), (3, 0))]:
        assert_solves(np.ones(a), np.ones(b), np.ones(b))
        assert backward_error(np.ones(a), np.ones(b), np.ones(b)).shape == a[:-2]
    assert_lu(np.ones((3, 0)), np.ones((3, 0)), [])


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_nan_and_inf_never_pass(bad):
    for i, name in enumerate("axb"):
        operands = [M.copy(), X.copy(), V.copy()]
        operands[i].flat[0] = bad
        assert not np.isfinite(backward_error(*operands))
        with pytest.raises(AssertionError, match=f"{name} is {bad} in row 0"):
            assert_solves(*operands)
    lu, piv = eliminate(M)
    lu[1, 2] = bad
    with pytest.raises(AssertionError, match=f"column 2: lu is {bad} in row 1"):
        assert_lu(M, lu, piv)


def test_b_is_a_vector_only_when_1d():
    a = np.stack([M, M])
    assert_solves(a, [X, X], V)
    with pytest.raises(ValueError, match="1-D"):
        assert_solves(a, [X, X], [V, V])
    with pytest.raises(AssertionError, match=r"call for \(2, 3\)"):
        assert_solves(a, X, V)


def test_failures_name_the_member_and_column():
    a, b = random_matrix((2, 50, 3, 3)), random_matrix((3, 2))
    x = np.linalg.solve(a, b)
    x[1, 40, 0, 1] += 1
    assert np.argwhere(backward_error(a, x, b) > 1e-14).tolist() == [[1, 40]]
    with pytest.raises(AssertionError, match=r"member \(1, 40\), column 1: .* 1 of 200"):
        assert_solves(a, x, b)


def test_one_wrong_tie_is_found_deep_in_a_batch():
    a = np.tile(M, (250_000, 1, 1))
    lu, piv = (np.repeat(part[None], len(a), axis=0) for part in eliminate(M))
    a[-1] = wilkinson(3)
    lu[-1], piv[-1] = eliminate(a[-1], last_largest)
    with pytest.raises(AssertionError, match=r"member 249999, column 0: .* first row"):
        assert_lu(a, lu, piv)


def test_device_arrays_are_fetched():
    class OnDevice:
        def __init__(self, array):
            self.get = lambda: array

    assert_solves(*map(OnDevice, (M, X, V)))
    assert_lu(*map(OnDevice, (M, *eliminate(M))))


@singular_is_fine
@seeded
@given(matrices(cond=st.none() | st.floats(1, 1e20), singular=st.booleans(), ties=st.booleans()))
def test_right_factors_pass_however_they_were_rounded(a):
    assert_lu(a, *scipy.linalg.lu_factor(a))
    assert_lu(a, *eliminate(a))


@pytest.mark.parametrize("dtype", DTYPES)
def test_ties_that_rounding_touched_may_go_either_way(dtype):
    a = (2 * random_matrix((600, 6, 6), dtype)).round()
    assert_lu(a, *eliminate(a))
    a = np.array([[3, 1, 0], [1, 1, 0], [2, 0, 1]], dtype)  # column 1 becomes ±2/3
    for row in (0, 1):
        assert_lu(a, *eliminate(a, lambda column, row=row: row if len(column) == 2 else 0))


@singular_is_fine
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("n", [1, 2, 7, 50])
def test_factors_of_hard_matrices_pass(n, dtype):
    for a in hard_matrices(n, dtype).values():
        assert (a.shape, a.dtype) == ((n, n), dtype)
        assert_lu(a, *scipy.linalg.lu_factor(a))
        assert_lu(a, *eliminate(a))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("name", "column"), [("wilkinson", 0), ("wilkinson", 29), ("hadamard", 5)])
def test_an_exact_tie_must_go_to_the_first_row(name, column, dtype):
    a = hard_matrices(32, dtype)[name]
    factors = eliminate(a, lambda c: last_largest(c) if len(c) == 32 - column else first_largest(c))
    with pytest.raises(AssertionError, match=f"column {column}: .* a tie goes to the first row"):
        assert_lu(a, *factors)


def test_complex_pivots_are_not_ranked_by_modulus():
    a = np.array([[9, 1, 1], [1, 1.3, 0], [1, 0.9 + 0.8j, 2]])
    with pytest.raises(AssertionError, match=r"column 1: .* largest \|re\|\+\|im\|"):
        assert_lu(a, *eliminate(a, lambda column: abs(column).argmax()))


def test_wrong_factors_fail():
    a = random_matrix(8, np.float32)
    lu, piv = scipy.linalg.lu_factor(a)
    for factors, message in [
        (eliminate(a, lambda column: 0), "multiplier"),
        (scipy.linalg.lu_factor(tf32(a)), "LU is not PA"),
        ((lu, np.arange(8)), "LU is not PA"),
        ((lu, piv + 1), "1-based"),
        ((lu, piv * 1.0), "integers"),
        ((lu, piv[:-1]), "piv has shape"),
        ((lu[:-1], piv), "lu has shape"),
    ]:
        with pytest.raises(AssertionError, match=message):
            assert_lu(a, *factors)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(9, 9), (4, 5, 8), (2, 2, 8, 5)])
def test_random_matrix(shape, dtype):
    a = random_matrix(shape, dtype, seed=3)
    assert (a.shape, a.dtype) == (shape, dtype)
    assert (a == random_matrix(shape, dtype, seed=3)).all()
    assert (a != random_matrix(shape, dtype, seed=4)).all()
    np.testing.assert_allclose(np.linalg.cond(random_matrix(shape, dtype, cond=1e3)), 1e3, rtol=1e-3)
    lu, _ = eliminate(random_matrix(shape, dtype, singular=True))
    assert (lu.diagonal(axis1=-2, axis2=-1) == 0).any(axis=-1).all()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("n", [1, 2, 7, 150])
def test_hard_positive_definite_matrices_suit_cholesky(n, dtype):
    for a in hard_matrices(n, dtype, positive_definite=True).values():
        assert (a.shape, a.dtype) == ((n, n), dtype) and (a == a.conj().T).all()
        assert a.imag.any() == (n > 1 and a.dtype.kind == "c")
        assert_solves(a, scipy.linalg.cho_solve(scipy.linalg.cho_factor(a), a[0]), a[0])


@pytest.mark.parametrize("dtype", DTYPES)
def test_random_positive_definite_matrices(dtype):
    a = random_matrix((4, 9, 9), dtype, cond=1e3, positive_definite=True)
    assert a.dtype == dtype and (a == a.conj().mT).all()
    np.testing.assert_allclose(np.linalg.eigvalsh(a), [np.geomspace(1e-3, 1, 9)] * 4, rtol=1e-3)
    a = random_matrix((4, 9, 9), dtype, singular=True, positive_definite=True)
    assert (a == a.conj().mT).all() and (np.count_nonzero(a, axis=(1, 2)) == 64).all()


@settings(seeded, max_examples=25)
@given(systems(positive_definite=True, ties=st.booleans()), matrices(positive_definite=True))
def test_strategies_draw_positive_definite_matrices(system, a):
    for each in (system[0], a):
        assert (each == each.conj().mT).all() and (np.linalg.eigvalsh(each) > 0).all()


def test_generators_name_bad_arguments():
    with pytest.raises(TypeError, match="int32"):
        random_matrix(3, np.int32)
    with pytest.raises(ValueError, match="at least 1"):
        random_matrix(3, cond=0.5)
    with pytest.raises(ValueError, match="must be square"):
        random_matrix((2, 3), positive_definite=True)
    with pytest.raises(ValueError, match="no pivots"):
        random_matrix(0, singular=True)


@pytest.mark.parametrize(("name", "growth"), [("wilkinson", 2.0**99), ("foster", 1e20), ("wright", 1e4)])
def test_growth_matrices_grow_though_well_conditioned(name, growth):
    a = hard_matrices(100)[name]
    assert abs(scipy.linalg.lu_factor(a)[0]).max() >= growth
    assert np.linalg.cond(a) < 1e4


@seeded
@given(matrices((3, 4), np.float32, exponent=st.integers(-2000, 2000), layout="reversed"))
def test_strategies_honour_their_arguments(a):
    assert (a.shape, a.dtype, a.strides) == ((3, 4), np.float32, (-16, -4))
    assert np.isfinite(a).all() and a.any()
    assert_lu(a, *eliminate(a))


def test_assertions_need_neither_pytest_nor_hypothesis():
    code = (
        "import sys; sys.modules.update(pytest=None, hypothesis=None);"
        "from pivotsolve.testing import *; assert_solves([[2]], [1], [2]); assert_lu([[2]], [[2]], [0])"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
