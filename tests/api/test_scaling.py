"""Equations and unknowns in different units, and numbers near the ends of the exponent range."""

import numpy as np
import pytest
import scipy.linalg
from numpy.linalg import LinAlgError
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import LinAlgWarning
from support import BLOCKED, M, V, portable_kernels
from teams import in_new_processes

import pivotsolve as ps
from pivotsolve.runtime.opencl import quirks
from pivotsolve.runtime.targets import stream_for
from pivotsolve.testing import assert_solves, random_matrix
from pivotsolve.tuning.settings import override

SMALL = np.array([[3.0, 1], [1, 2]])
EQUILIBRATED = {
    "solve": lambda a, b, **options: ps.solve(a, b, equilibrate=True, **options),
    "factor": lambda a, b, **options: ps.factor(a, equilibrate=True, **options).solve(b),
}


def units(n, decades, dtype):
    return (10 ** np.random.default_rng(n).uniform(-decades, decades, n)).astype(np.finfo(dtype).dtype)


def error(x, exact):
    return abs(x - exact).max() / abs(exact).max()


@pytest.mark.parametrize(
    ("a", "x"), [([[1, 1e14], [1, 1e-3]], [1 / 3, 1 / 7]), ([[2, 2e15], [1, 1]], [1 / 3, 2 / 3])]
)
def test_a_large_equation_does_not_hide_a_small_one(strategy, a, x):
    assert_allclose(ps.solve(a, np.dot(a, x), strategy=strategy), x, rtol=1e-15)


@pytest.mark.parametrize("columns", [1, 7])
@pytest.mark.parametrize(("dtype", "n", "decades"), [("F", 300, 3), ("d", BLOCKED, 6), ("d", BLOCKED, 100)])
def test_scaled_rows_are_solved_as_well_as_by_gesvx(dtype, n, decades, columns):
    a = random_matrix(n, dtype, cond=3) * units(n, decades, dtype)[:, None]
    x = random_matrix((n, columns), dtype, seed=1)
    b = (a.astype(np.result_type(dtype, float)) @ x).astype(dtype)
    report, theirs = ps.solve_report(a, b), scipy.linalg.get_lapack_funcs("gesvx", (a,))(a, b)[7]
    assert error(report.x, x) < 3 * error(theirs, x)
    assert report.refinements > 0
    assert report.backward_error < np.finfo(dtype).eps
    assert report.ok == (report.rcond >= np.finfo(dtype).eps)


def test_pivots_that_refinement_cannot_repair():
    a, x = random_matrix(BLOCKED, cond=3), np.cos(np.arange(BLOCKED))
    a[0, 0] = 1e-17
    a[0] *= 1e30
    assert error(ps.solve(a, a @ x, check=False), x) > 0.1
    assert error(ps.solve_report(a, a @ x).x, x) < 2e-15


@pytest.mark.parametrize("n", [3, BLOCKED])
def test_the_inverse_of_scaled_rows(n):
    q, rows = random_matrix((40, n, n), cond=3), units(n, 6, float)
    q[:, :, 0] *= np.where(rows == rows.max(), 1e-9, 1)  # a pivot that only its units recommend
    for options in ({}, {"equilibrate": True}):
        inverse = ps.inv(q * rows[:, None], **options) * rows
        assert (abs(inverse @ q - np.eye(n)).max(axis=(1, 2)) < 1e-14 * np.linalg.cond(q)).all()


@pytest.mark.parametrize("n", [34, 81])
def test_the_fused_kernels_of_a_gpu_judge_each_row(n):
    a, b = random_matrix((3, n, n)), random_matrix((3, n, 1), seed=1)
    a[1, n - 1], b[1, n - 1] = a[1, n - 1] * 1e11, 0
    a[1, n - 1, 0] = 100
    a[2] = np.eye(n)
    a[2, 3, 5] = a[2, 5, 3] = 1 - 2.0**-53
    with portable_kernels(resident=1, solo_members=2, medium_limits=(), width=8):
        report = ps.solve_report(a, b)
    assert_solves(a, report.x, b, rowwise=True)
    assert_array_equal(report.refinements > 0, [False, True, False])
    assert_allclose(report.rcond[2], 2.0**-54)


def test_it_still_warns_where_scipy_does():
    a = np.array([[1e200, 1e200], [1e-200, 2e-200]])
    with pytest.warns(LinAlgWarning, match="ill-conditioned") as caught:
        assert_allclose(ps.solve(a, a @ [1, 2]), [1, 2], rtol=1e-15)
    assert "inaccurate" not in str(caught[0].message)


@pytest.mark.parametrize("n", [2, 3])
def test_a_large_random_batch_needs_no_repair(n, monkeypatch):
    a, b = np.random.default_rng(0).standard_normal((2, 100_000, n, n))
    a, b = ps.to_device(a), ps.to_device(b[..., :1])
    ps.solve(a, b)
    monkeypatch.setattr(stream_for(None).queue, "trace", trace := [])
    ps.solve(a, b)
    assert {name for name, _ in trace[:-1]} == {"small_solve"}


@pytest.mark.parametrize("solve", EQUILIBRATED.values(), ids=EQUILIBRATED)
@pytest.mark.parametrize("options", [{}, {"check": False}, {"precision": "mixed"}])
@override(mixed_from=0)
def test_equilibration_judges_the_scaled_matrix(solve, options):
    n, dtype = BLOCKED, np.complex128
    q, y, columns = random_matrix(n, dtype, cond=3), random_matrix((n,), dtype), units(n, 8, dtype)
    a, rows = q * columns, units(n, 100, dtype)[::-1]
    assert error(solve(a, q @ y, **options) * columns, y) < 1e-13
    on_device = ps.to_device(a * rows[:, None])
    x = solve(on_device, ps.to_device(q @ y * rows), overwrite_a=True, **options).get()
    assert error(x * columns, y) < 1e-13
    assert not ps.solve_report(a, q @ y).ok
    assert ps.solve_report(a, q @ y, equilibrate=True).rcond == ps.factor(a, equilibrate=True).rcond() > 1e-5


@pytest.mark.parametrize("solve", EQUILIBRATED.values(), ids=EQUILIBRATED)
def test_equilibration_hides_no_trouble(solve):
    with pytest.raises(LinAlgError, match="member 1"):
        solve([M, M * [1, 0, 1]], V)
    with pytest.raises(ValueError, match=r"a\[0, 1\] is inf"):
        solve(M + np.array([0, np.inf, 0]), V)
    for a, b, message in [
        ([[1, 1], [1, 1 + 2.0**-52]], [1, 2], "ill-conditioned"),
        (M * 1e-200, V * 1e200, "overflow"),
        (M * 1e200, V * 1e-200, "underflow"),
        (M * 1e200, (V + 0.1) * 1e-120, "underflow"),
    ]:
        with pytest.warns(LinAlgWarning, match=message):
            solve(a, b)


@pytest.mark.parametrize("trans", [0, 1, 2])
@pytest.mark.parametrize("precision", [None, "mixed"])
def test_equilibrated_factors_solve_with_the_transpose(trans, precision):
    q, y = random_matrix((2, 3, 3), complex, cond=3), random_matrix((2, 3, 2), complex, seed=1)
    rows, columns = np.array([[1e-90], [1], [1e70]]), np.array([[1e50], [1e-60], [3]])
    f = ps.factor(rows * q * columns.T, precision=precision, equilibrate=True)
    equations, unknowns = (columns, rows) if trans else (rows, columns)
    assert_allclose(f.solve([q, q.mT, q.mT.conj()][trans] @ y * equations, trans) * unknowns, y, rtol=1e-12)


@pytest.mark.parametrize(("dtype", "of_a", "of_b"), [("d", 5e-324, 5e-324), ("f", 1e-20, 1e-44)])
def test_a_residual_that_underflows_passes_nothing(strategy, dtype, of_a, of_b):
    a, b = (SMALL * of_a).astype(dtype), np.full(2, of_b, dtype)
    x = np.array([0.2, 0.4]) * (float(b[0]) / of_a)
    assert_allclose(ps.solve(a, b, strategy=strategy), x, rtol=4 * np.finfo(dtype).eps)
    for options in ({"equilibrate": True}, {"strategy": strategy}):
        assert_allclose(ps.factor(a, **options).solve(b), x, rtol=4 * np.finfo(dtype).eps)


def _without_subnormals():
    options = quirks.build_options
    quirks.build_options = lambda device: [*options(device), "-cl-denorms-are-zero"]
    a = (random_matrix((50, 3, 3), cond=3) * 1e-37).astype(np.float32)
    b = (a.astype(float) @ random_matrix((50, 3, 1), seed=1)).astype(np.float32)
    b[0] = 1e-40
    return a, b, ps.solve_report(a, b).x


def test_a_device_that_flushes_subnormals():
    a, b, x = in_new_processes(_without_subnormals)[0]
    exact = np.linalg.solve(a.astype(float), b.astype(float))
    assert max(map(error, x, exact)) < 2e-6
