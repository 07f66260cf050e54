"""The same launches give the same bits on two streams as on one. See also runtime/test_hazards.py."""

import math

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_array_equal
from support import TILING, gpu_kernels, on_gpu, shrunken
from teams import current_settings

import pivotsolve as ps
from pivotsolve.runtime.plan import MAIN, SIDE
from pivotsolve.testing import assert_lu, assert_solves, random_matrix
from pivotsolve.tuning.settings import override

each_dtype = pytest.mark.parametrize("dtype", ["d", *map(on_gpu, "fFD")])
each_strategy = pytest.mark.parametrize("strategy", ["workgroup", *map(on_gpu, ["persistent", "relaunch"])])


def looking_ahead():
    """Two compute units have room for that once a panel is down to 64 rows."""
    return gpu_kernels(outer=16, tail=16, ahead_rows=0, ahead_units=0)


@pytest.fixture
def on_both(planned):
    def on_both(call, beside="factor_"):
        """The arrays that `call` returns. A kernel whose name starts with `beside` must have run aside."""
        with override(concurrent=False):
            serial = call()
        assert {launch.stream for launch in planned} == {MAIN}
        with override(concurrent=True):
            for _ in range(3):
                for found, expected in zip(call(), serial, strict=True):
                    assert_array_equal(found, expected)
        assert any(launch.stream == SIDE and launch.kernel.name.startswith(beside) for launch in planned)
        return serial

    return on_both


@each_dtype
@each_strategy
@pytest.mark.parametrize("shape", [(77, 77), (93, 70), (61, 125), on_gpu((333, 301))], ids=str)
def test_factors(on_both, shape, strategy, dtype):
    a = random_matrix(shape, dtype)
    with looking_ahead():
        assert_lu(a, *on_both(lambda: ps.lu_factor(a, check_finite=False, strategy=strategy)))


@each_dtype
@pytest.mark.parametrize("columns", [1, 21])
def test_solutions(on_both, columns, dtype):
    a, b = random_matrix(77, dtype), random_matrix((77, columns), dtype, seed=1)
    with looking_ahead():
        assert_solves(a, *on_both(lambda: [ps.solve(a, b, strategy="workgroup", check=False)]), b)


@pytest.mark.parametrize("stages", [2, 4])
@pytest.mark.parametrize("outer", [8, 40])
def test_the_updates_pipeline_runs_on_into_the_next_tile(on_both, stages, outer):
    """Products of fewer slices than stages, and of more; in blocks that start wider."""
    a = random_matrix(184)
    with looking_ahead(), override(outer=outer, widen_every=90):
        with override(concurrent=False):
            expected = ps.lu_factor(a, check_finite=False, strategy="workgroup")
        with override(deep=TILING._replace(stages=stages)):
            lu, piv = on_both(lambda: ps.lu_factor(a, check_finite=False, strategy="workgroup"))
    assert_lu(a, lu, piv)
    assert_array_equal(lu, expected[0])


@pytest.mark.gpu
def test_an_echelon_form_with_skipped_columns(on_both):
    a = random_matrix((90, 120))
    a[:, [0, 17, 40]] = 0
    with looking_ahead():
        (reduced,) = on_both(lambda: [ps.echelon(a, reduced=True).matrix])
    np.testing.assert_allclose(np.delete(a, [0, 17, 40], 1)[:, :90] @ reduced, a, atol=1e-9)


def report_of(a, b, **options):
    report = ps.solve_report(a, b, **options)
    assert report.ok.all()
    return report.x, report.rcond, report.growth, report.backward_error


@pytest.mark.parametrize("columns", [1, 7])
@pytest.mark.parametrize(("shape", "exact_rows"), [((45, 45), 0), ((45, 45), 45), ((3, 45, 45), 0)], ids=str)
def test_rcond_beside_the_substitution(on_both, shape, exact_rows, columns):
    a, b = random_matrix(shape), random_matrix((45, columns), seed=1)
    with shrunken(exact_rows=exact_rows):
        x, rcond, *_ = on_both(lambda: report_of(a, b, strategy="relaunch"), "gecon")
    assert_solves(a, x, b)
    np.testing.assert_allclose(rcond * np.linalg.cond(a, 1), 2, atol=1.001)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("dtype", "precision"), [("d", None), ("f", None), ("F", None), ("D", None), ("d", "mixed")]
)
def test_at_the_devices_own_block_sizes(on_both, dtype, precision):
    if current_settings(dtype).ahead_rows == math.inf:
        pytest.skip("this card does not look ahead across blocks")
    n = 8601
    a, b = random_matrix(n, dtype), random_matrix((n, 2), dtype, seed=1)
    a[np.diag_indices(n)] += 2 * n**0.5  # well conditioned even in single precision,
    a = a[np.random.default_rng(0).permutation(n)]  # with rows to swap
    with override(mixed_from=0):
        x, *_, lu, piv = on_both(lambda: [*report_of(a, b, precision=precision), *ps.lu_factor(a)])
    assert_solves(a, x, b)
    assert_solves(a, scipy.linalg.lu_solve((lu, piv), b), b)
