"""Products of single-precision operands that are split into halves, and factoring with them."""

import functools
import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import PORTABLE, arriving, gpu_kernels, on_gpu, portable_kernels
from teams import current_settings

import pivotsolve as ps
from pivotsolve.algorithms.blas.gemm import gemm, split_left
from pivotsolve.arrays import layouts
from pivotsolve.runtime.targets import stream_for
from pivotsolve.testing import assert_solves, random_matrix
from pivotsolve.tuning.settings import override

EPS = np.finfo(np.float32).eps
both_halves = pytest.mark.parametrize("rough", [False, True], ids=["TF32", "float16"])
both_kinds = pytest.mark.parametrize("dtype", [np.float32, np.complex64])


@pytest.fixture(autouse=True, params=[pytest.param("portable", marks=pytest.mark.opencl), on_gpu("own")])
def kernels(request):
    if request.param == "own" and current_settings("f").split_from == math.inf:
        pytest.skip("this card does not split")
    with (
        portable_kernels(**PORTABLE) if request.param == "portable" else gpu_kernels(),
        override(split_from=0, tensor=0),
    ):
        yield


def _product(plan, c, a, b, rough):
    gemm(plan, c, split_left(plan, a, rough), b)
    return c


def subtracted(c, a, b, rough):
    stream = stream_for(None)
    views = [layouts.upload(stream, each[None], each.dtype) for each in (c, a, b)]
    return layouts.download(stream, stream.compute(_product, views, rough))[0]


def operands(rows, cols, depth, dtype=np.float32):
    shapes = (rows, cols), (rows, depth), (depth, cols)
    return [random_matrix(shape, dtype, seed=seed) for seed, shape in enumerate(shapes)]


def worst_error(found, *operands):
    """Of any entry, relative to the size of its terms."""
    c, a, b = (each.astype(complex) for each in operands)
    return (abs(found - (c - a @ b)) / (abs(c) + abs(a) @ abs(b))).max()


def assert_accurate(c, a, b, rough):
    """Two halves keep 22 of float32's 24 bits. One alone would miss this limit a thousandfold."""
    assert worst_error(subtracted(c, a, b, rough), c, a, b) <= 4 * EPS


@both_halves
@both_kinds
@pytest.mark.parametrize(
    "shape", [(1, 5, 1), (32, 16, 16), (33, 17, 17), (70, 45, 100), on_gpu((601, 515, 512))], ids=str
)
def test_any_shape(shape, dtype, rough, planned):
    assert_accurate(*operands(*shape, dtype), rough)
    assert "split" in {launch.kernel.name for launch in planned}


@both_kinds
@pytest.mark.parametrize("signs", ["mixed", "equal"])
@pytest.mark.parametrize("terms", [(1, 1), (1e-6, 1e6), (1e-36, 1e36), (1e-36, 1e-36), (1e36, 1e36)], ids=str)
def test_tf32_halves_are_as_accurate_as_float32_over_its_whole_range(terms, signs, dtype):
    """With equal signs, the tensor cores' rounding towards zero would add up."""
    c, a, b = operands(40, 24, depth := 256, dtype)
    if signs == "equal":
        a, b = (abs(each.view("f")).view(dtype) for each in (a, b))
    units = np.geomspace(*terms, depth, dtype="f")
    c, a, b = 0 * c, a * units, b / units[:, None]
    plain = functools.reduce(np.subtract, map(np.outer, a.T, b), c)
    assert worst_error(subtracted(c, a, b, False), c, a, b) <= worst_error(plain, c, a, b)


def test_a_lone_term_is_off_by_a_few_roundings_at_most():
    """The halves may miss by 4 eps, and the tensor cores' rounding by one more."""
    c, a, b = operands(64, 200, 64)
    c, a = 0 * c, np.diag(a[0])
    assert worst_error(subtracted(c, a, b, False), c, a, b) <= 5 * EPS


@both_halves
def test_rows_and_columns_far_beyond_the_range_of_float16(rough):
    c, a, b = operands(37, 23, 40)
    rows, cols = np.geomspace(1e-18, 1e18, 37, dtype="f")[:, None], np.geomspace(1e17, 1e-17, 23, dtype="f")
    assert_accurate(c * rows * cols, a * rows, b * cols, rough)
    assert_accurate(c * 1e35, a, b * 1e35, rough)
    assert_accurate(c * 1e-30, a, b * 1e-30, rough)


@both_halves
def test_the_largest_numbers_do_not_round_up_to_infinity(rough):
    c, a, b = operands(20, 20, 20)
    assert_accurate(c, *(np.copysign(np.nextafter(np.float32(2), 0), each) for each in (a, b)), rough)
    if not rough:
        assert_accurate(c, np.copysign(np.finfo("f").max, a), b * np.float32(1e-30), rough)


@both_halves
def test_lines_of_zeros_change_nothing(rough):
    c, a, b = operands(37, 23, 40)
    a[[0, 16, 36]] = b[:, [7, 22]] = 0
    assert_array_equal(subtracted(c, a, b, rough) == c, a @ b == 0)


@both_halves
@pytest.mark.parametrize("bad", [np.nan, np.inf, np.uint32(0x7F800001).view("f")])
def test_an_entry_that_is_not_finite_spoils_its_own_line_only(bad, rough):
    c, a, b = operands(37, 23, 40)
    a[5, 39] = b[0, 9] = bad
    finite = np.isfinite(subtracted(c, a, b, rough))
    assert_array_equal(finite, np.outer(np.arange(37) != 5, np.arange(23) != 9))


@pytest.mark.parametrize("dtype", [np.float32, on_gpu(np.complex64)])
def test_a_solve_has_the_same_bits_however_its_products_are_shared_out(dtype, planned):
    a, b = random_matrix(77, dtype), random_matrix((77, 1), dtype, seed=1)
    solve = functools.partial(ps.solve, a, b, check=False, strategy="workgroup")
    with override(outer=16, tail=16, medium=range(0), ahead_units=0):
        assert_solves(a, x := solve(), b)
        with arriving():
            assert_array_equal(solve(), x)
        with override(ahead_rows=0):
            assert_array_equal(solve(), x)
    assert "split" in {launch.kernel.name for launch in planned}


@pytest.mark.parametrize(("dtype", "ahead_rows"), [(np.float64, 0), on_gpu(np.complex128, math.inf)])
def test_mixed_precision_reaches_double_accuracy_or_falls_back(dtype, ahead_rows, planned):
    good, bad = (random_matrix(77, dtype, cond=cond) for cond in (1e3, 1e11))
    b = random_matrix((77, 2), dtype, seed=1)
    with override(outer=16, tail=16, mixed_from=0, ahead_rows=ahead_rows, ahead_units=0):
        report = ps.solve_report(good, b, precision="mixed", strategy="workgroup")
        assert "split" in {launch.kernel.name for launch in planned}
        assert report.ok and report.refinements > 0
        assert_solves(good, report.x, b)
        assert_array_equal(*(ps.solve(bad, b, precision=p, strategy="workgroup") for p in ("mixed", "full")))
