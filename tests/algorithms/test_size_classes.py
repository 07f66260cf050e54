"""The kernels that take a matrix from start to finish in one launch, on both sides of their boundaries.

A GPU runs its own and the portable ones. A CPU runs a few of the portable ones, which it builds slowly.
"""

import dataclasses
import itertools

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.linalg import LinAlgError
from numpy.testing import assert_allclose, assert_array_equal
from support import DTYPES, device_view, numerical_warnings, on_gpu, portable_kernels

import pivotsolve as ps
from pivotsolve.algorithms.checks import Stat
from pivotsolve.algorithms.fused import small
from pivotsolve.algorithms.fused.small import tile_groups_for
from pivotsolve.algorithms.getrf import getrf
from pivotsolve.arrays.layouts import download, upload
from pivotsolve.runtime.devices import find_device
from pivotsolve.runtime.programs import forget_plans
from pivotsolve.runtime.targets import stream_for
from pivotsolve.testing import assert_lu, assert_solves, backward_error, matrices, random_matrix, wilkinson
from pivotsolve.tuning.settings import override, settings_for

ON_CPU = find_device(None).kind == "cpu"
EDGES = (9, 12, 17, 24, 33, 36, 37, 48, 49, 56, 57, 64, 65, 72, 73, 96, 97, 128, 129, 192, 193, 257, 385, 512)
MEDIUM = 81
if ON_CPU:
    CASES = [("portable", np.float64, n) for n in (3, 34, 65, 80, 96)]
else:
    CASES = [("own", dtype, n) for dtype in DTYPES for n in (2, 4, 5, *EDGES)]
    CASES += [
        ("portable", dtype, n) for dtype in (np.float64, np.complex64) for n in (3, 17, 34, 65, 129, 256)
    ]
    CASES += [("7.5", dtype, n) for dtype in (np.float32, np.complex128) for n in (24, 48, 65, 256)]
each_case = pytest.mark.parametrize(("style", "dtype", "n"), CASES, indirect=["style"])


@pytest.fixture(params=["portable"] if ON_CPU else ["own", "portable"])
def style(request):
    """With one resident group, five matrices are laid out as a large batch is."""
    kernels = {
        "own": override(),
        "portable": portable_kernels(),
        "7.5": override(style="7.5"),
    }
    with kernels[request.param], override(resident=1, solo_members=2, medium_limits=()):
        yield


@each_case
@settings(max_examples=settings().max_examples // 5)
@given(data=st.data())
def test_factors(style, dtype, n, data):
    either, scales = st.booleans(), st.sampled_from([0, 0, -1060, -135, 100, 1000])
    a = data.draw(matrices(st.just((5, n, n)), dtype, singular=either, ties=either, exponent=scales))
    f = ps.factor(a, strategy="workgroup")
    assert_lu(a, f.lu, f.piv)
    zeros = f.lu.get().diagonal(axis1=1, axis2=2) == 0
    assert_array_equal(f.info, np.where(zeros.any(1), zeros.argmax(1) + 1, 0))


@each_case
def test_solutions_and_their_figures(style, dtype, n):
    a, b = random_matrix((5, n, n), dtype), random_matrix((5, n, 3), dtype, seed=1)
    assert_solves(a, ps.solve(a, b[..., :1], check=False), b[..., :1])

    a[1, :, n - 2] = 0
    b[2, n - 1, 2] = np.nan
    report, sound = ps.solve_report(a, b), [0, 3, 4]
    assert_array_equal(report.info, [0, n - 1, 0, 0, 0])
    assert not report.ok[1:3].any() and np.isnan(report.x[1]).all()
    assert_solves(a[2], report.x[2, :, :2], b[2, :, :2])
    a, b, x = a[sound], b[sound], report.x[sound]
    assert_solves(a, x, b)
    exact = a.astype(np.result_type(dtype, np.float64))
    assert not report.refinements[sound].any()
    excess = report.rcond[sound] * np.linalg.cond(exact, 1)
    assert excess.min() > 0.9 and excess.max() < 3
    growth = [abs(np.triu(scipy.linalg.lu_factor(m)[0])).max() / abs(m).max() for m in exact]
    assert_allclose(report.growth[sound], growth, rtol=1e-2)
    assert_allclose(np.log2(report.backward_error[sound]), np.log2(backward_error(a, x, b)), atol=2)


@pytest.mark.parametrize("n", [28, on_gpu(34)])
def test_two_rows_to_a_work_item_give_the_same_bits(n, monkeypatch):
    """Only NVIDIA's cards are given that layout, but the portable kernels can hold it too."""
    a, b = random_matrix((5, n, n)), random_matrix((5, n, 1), seed=1)

    def results(lanes):
        monkeypatch.setattr(
            small, "tile_groups_for", lambda *given: tile_groups_for(*given)._replace(lanes=lanes)
        )
        forget_plans()
        with portable_kernels():
            return ps.solve(a, b, check=False), *ps.lu_factor(a, check_finite=False)

    paired, single = results(16), results(32)
    forget_plans()
    for found, expected in zip(paired, single, strict=True):
        assert_array_equal(found, expected)
    assert_solves(a, paired[0], b)


@pytest.mark.parametrize(
    ("dtype", "n"), [(np.float64, 34)] if ON_CPU else [(t, n) for t in DTYPES for n in (34, 64)]
)
def test_equal_rows_cancel_exactly(style, dtype, n):
    """`inv` takes the medium kernels from a smaller size than `solve` does."""
    a = random_matrix((5, n, n), dtype)
    a[:, n - 3] = a[:, 2]
    assert_array_equal(ps.solve_report(a, np.ones(n, dtype)).info, n)
    with pytest.raises(LinAlgError, match=rf"member 0 .* info = {n}\). The same goes for 4 more"):
        ps.inv(a, check=False)


@pytest.mark.parametrize("columns", [4, 5, 16, MEDIUM])
def test_right_hand_sides_ride_along(style, columns):
    a, b = random_matrix((2, MEDIUM, MEDIUM)), random_matrix((2, MEDIUM, columns), seed=1)
    with override(width=8):
        assert_solves(a, ps.solve(a, b, check=False), b)


def test_any_layout_gives_the_same_bits_and_stays_intact(style):
    base, b = random_matrix((2, 2 * MEDIUM, 2 * MEDIUM + 1)), random_matrix((2, MEDIUM, 1), seed=1)
    for a in (base[:, ::-2, 1::2], base[::-1, :MEDIUM, 3 : MEDIUM + 3].mT):
        on_device, whole = device_view(a)
        x = ps.solve(on_device, device_view(b[:, ::-1])[0], check=False).get()
        assert_array_equal(x, ps.solve(a.copy(), b[:, ::-1].copy(), check=False))
        assert_array_equal(whole.get().view(base.dtype), base.ravel())
        assert_solves(a, x, b[:, ::-1])


@pytest.mark.parametrize(
    ("dtype", "n"), [(np.float64, 6)] if ON_CPU else [(t, n) for t in DTYPES for n in (6, 8)]
)
def test_short_rows_give_the_same_bits_aligned_or_not(style, dtype, n):
    base, b = random_matrix((37, n, 12), dtype), random_matrix((37, n, 1), dtype, seed=1)
    for start, step in itertools.product((0, 1, 4), (1, -1)):
        a = base[::step, ::step, start : start + n]
        x = ps.solve(device_view(a)[0], ps.to_device(b), check=False).get()
        assert_array_equal(x, ps.solve(device_view(a.mT.copy().mT)[0], ps.to_device(b), check=False).get())
        assert_solves(a, x, b)
    base[36, 4] = base[36, 1]
    with pytest.raises(LinAlgError, match=rf"member 36 .* info = {n}\)\. errors="):
        ps.solve(base[..., :n].copy(), b, check=False)


@pytest.mark.parametrize("n", [3] if ON_CPU else [1, 2, 3, 4])
def test_a_group_moves_its_tiny_matrices_together_in_any_layout(style, n):
    base, b = random_matrix((2 * 131, n, n + 1)), random_matrix((131, n, 1), seed=1)
    for a in (base[::-2, :, 1:], base[:131, ::-1, :n].mT):
        lu, piv = ps.lu_factor(device_view(a)[0], check_finite=False)
        assert_lu(a, lu, piv)
        assert_solves(a, ps.solve(device_view(a)[0], ps.to_device(b)), b)


@pytest.mark.parametrize("n", [34, MEDIUM])
def test_the_checks_see_every_entry_of_a_and_of_u(style, n):
    """One large entry in the identity. Above the diagonal it stays in U, and below it becomes a pivot."""
    places = [(0, n - 1), (1, 2), (15, 16), (16, 31), (n - 2, n - 1), (n - 1, n - 1), (n - 1, 0), (17, 16)]
    a = np.tile(np.eye(n), (len(places), 1, 1))
    for member, (i, j) in enumerate(places):
        a[member, i, j] = -64
    report = ps.solve_report(a, np.full(n, 1000.0))
    assert_array_equal(report.growth, 1)
    assert_allclose(report.rcond, 1 / np.linalg.cond(a, 1), rtol=0.05)


def test_trouble_in_a_medium_matrix_is_never_silent(style):
    a = random_matrix((3, MEDIUM, MEDIUM))
    a[1] = wilkinson(MEDIUM)
    a[1, 30:, :-1] = np.eye(MEDIUM)[30:, :-1]
    a[2, :, 70] *= 1e-30
    b = a[1] @ np.cos(np.arange(MEDIUM))
    with override(width=8), numerical_warnings() as texts:
        report = ps.solve_report(a, b)
        assert_solves(a[:2], ps.solve(a, b)[:2], b)
    assert_array_equal(report.refinements > 0, [False, True, False])
    assert "member 2" in texts[0] and "ill-conditioned" in texts[0]
    a[0, MEDIUM - 1, MEDIUM - 1] = np.inf
    with pytest.raises(ValueError, match=rf"a\[0, {MEDIUM - 1}, {MEDIUM - 1}\] is inf"):
        ps.solve(a, b)


@pytest.mark.parametrize(("n", "name"), [(34, "small_solve"), (MEDIUM, "medium_solve")])
def test_a_checked_solve_is_one_launch(style, n, name, monkeypatch):
    a, b = ps.to_device(random_matrix((5, n, n))), ps.to_device(random_matrix((5, n, 1), seed=1))
    ps.solve(a, b)  # leaves the status clear
    monkeypatch.setattr(stream_for(None).queue, "trace", trace := [])
    ps.solve(a, b)
    assert [launched for launched, _ in trace] == [name, "transfer"]  # of the status


@pytest.mark.parametrize("n", [34, MEDIUM])
def test_one_launch_factors_and_finds_nan_anywhere(style, n, planned):
    a, stream = random_matrix((5, n, n)), stream_for(None)
    a[3, :, 5] *= 1e-30  # nothing is estimated, so nothing is reported
    result = stream.run(getrf, [upload(stream, a, a.dtype)], "auto", a.dtype, False, True, False, True, 1)
    assert len([launch for launch in planned if launch.kernel.name != "fill"]) == 1 and not any(result.status)
    assert result["lu"].is_contiguous
    assert_lu(a, download(stream, result["lu"]), download(stream, result["piv"])[..., 0] - 1)
    assert_allclose(download(stream, result["stats"])[:, 0, Stat.NORM], np.linalg.norm(a, 1, axis=(1, 2)))
    for i, j, value in [(0, 0, np.nan), (0, n - 1, np.inf), (n - 1, 0, -np.inf), (n - 1, n - 1, np.nan)]:
        (spoilt := a.copy())[4, i, j] = value
        with pytest.raises(ValueError, match=rf"a\[4, {i}, {j}\] is"):
            ps.lu_factor(spoilt)


@pytest.mark.parametrize("dtype", [np.dtype(dtype) for dtype in DTYPES])
def test_warp_instructions_get_whole_warps(dtype):
    with override(style="portable", ptx=90, threads=128, small=72):
        gpu = settings_for(stream_for(None).target, dtype)
    for kilobytes, n, members, lean in itertools.product((48, 227), range(1, 73), (1, 10**6), (False, True)):
        crews = tile_groups_for(
            dataclasses.replace(gpu, local_memory=1024 * kilobytes), dtype, n, members, lean
        )
        assert crews.threads % 32 == 0 if crews else n > 40
