"""A large inverse: what it costs, and that its sketched check lets nothing pass that the full one stops."""

import math

import cards
import numpy as np
import pytest
from hazards import hazards
from numpy.linalg import LinAlgError
from numpy.testing import assert_array_equal
from scipy.linalg import LinAlgWarning, block_diag
from support import arriving, numerical_warnings, on_gpu, shrunken

import pivotsolve as ps
from pivotsolve.algorithms.blas.lacpy import identity
from pivotsolve.algorithms.checks import allocate_stats, backward_errors, error_limit, norms
from pivotsolve.algorithms.gesvx import Solving, invert
from pivotsolve.algorithms.getri import sketched_errors
from pivotsolve.arrays.layouts import upload
from pivotsolve.runtime.targets import stream_for
from pivotsolve.runtime.views import INT
from pivotsolve.testing import assert_solves, hard_matrices, random_matrix, wilkinson
from pivotsolve.tuning.settings import override

N, LARGE = 67, 300  # for 16 buckets, and for as many as a device has
EYE = np.eye(N)


@pytest.fixture
def tiny_blocks():
    with shrunken(getri_from=0, buckets=16):
        yield


def names(launches):
    return {launch.kernel.name for launch in launches}


@pytest.mark.parametrize("dtype", ["d", "D", *map(on_gpu, "fF")])
@pytest.mark.parametrize("shape", [(N, N), (3, N, N), (64, 64)], ids=str)
@pytest.mark.usefixtures("tiny_blocks")
def test_a_healthy_inverse_needs_no_residual(planned, strategy, shape, dtype):
    a, eye = random_matrix(shape, dtype), np.eye(shape[-1], dtype=dtype)
    assert_solves(a, x := ps.inv(a, strategy=strategy), eye, rowwise=True)
    assert_array_equal(ps.inv(a, strategy=strategy, check=False), x)
    assert_solves(a.mT, ps.inv(a.mT, strategy=strategy), eye)
    assert "judge_folded" in names(planned) and "backward_error" not in names(planned)


@pytest.mark.usefixtures("tiny_blocks")
def test_while_the_matrix_arrives():
    expected = ps.inv(a := random_matrix(N))
    with arriving() as blocks:
        assert_array_equal(ps.inv(a), expected)
    assert len(blocks) > 1


@pytest.mark.usefixtures("tiny_blocks")
def test_in_place():
    resident = ps.to_device(a := random_matrix(N))
    assert_solves(a, ps.inv(resident, overwrite_a=True, check=False, strategy="relaunch"), EYE)
    assert not np.array_equal(resident.get(), a)


@pytest.mark.usefixtures("tiny_blocks")
def test_hard_matrices_are_repaired_and_warned_of_as_with_the_full_check():
    hard = hard_matrices(N) | {"tiny": random_matrix(N) * 1e-305, "huge": random_matrix(N) * 1e305}
    hard["growth"] = block_diag(wilkinson(40) * np.linspace(1, 1.3, 40), random_matrix(N - 40))
    for name, a in hard.items():
        with numerical_warnings() as found:
            x = ps.inv(a)
        with numerical_warnings() as expected, override(getri_from=math.inf):
            ps.inv(a)
        assert [text[:30] for text in found] == [text[:30] for text in expected], name
        if not any("inaccurate" in text for text in found):
            assert_solves(a, x, EYE, rowwise=True)


@pytest.mark.usefixtures("tiny_blocks")
def test_a_lower_triangle_keeps_its_zeros():
    assert not np.triu(ps.inv(np.tril(random_matrix(N)) + 2 * EYE), 1).any()


@pytest.mark.usefixtures("tiny_blocks")
def test_doubt_alone_starts_no_repair(planned):
    a = np.diag(np.resize([1, 2.0**-10], N))[::-1]
    assert_array_equal(a @ ps.inv(a), EYE)
    assert "backward_error" in names(planned) and "magnitudes" not in names(planned)


@pytest.mark.usefixtures("tiny_blocks")
def test_bad_members():
    a, singular = random_matrix(N), random_matrix(N, singular=True)
    with pytest.raises(LinAlgError, match="member 1"):
        ps.inv([a, singular])
    with pytest.raises(ValueError, match="is nan"):
        ps.inv([a, a * np.nan])
    with pytest.warns(LinAlgWarning, match="ill-conditioned"):
        ps.inv(random_matrix(N, cond=1e18))
    for check in (True, False):
        x = ps.inv([singular, a, a * np.nan], errors="nan", check=check)
        assert np.isnan(x[::2]).all()
        assert_solves(a, x[1], EYE)


def judged(plan, a, x, info, sketched):
    eye, stats = identity(plan, a.dtype, 1, a.rows), norms(plan, a, allocate_stats(plan, a))
    if sketched:
        return sketched_errors(plan, a, eye, x, stats, plan.allocate_like(x))
    return backward_errors(plan, a, eye, x, stats, info)


def verdicts(a, x):
    """Whether the full check stops x, and whether the sketch does."""
    stream = stream_for(None)
    views = [upload(stream, m[None], m.dtype) for m in (a, x, np.zeros((1, 1), INT))]
    return tuple(bool(stream.run(judged, views, sketched).status.inaccurate) for sketched in (False, True))


@pytest.mark.parametrize("fault", ["column", "row", "entry", "opposite entries"])
@pytest.mark.parametrize("dtype", "dD")
def test_one_fault_just_over_the_limit_is_found(fault, dtype):
    a, rng = random_matrix(LARGE, dtype), np.random.default_rng(0)
    x = ps.inv(a)
    assert verdicts(a, x) == (False, False)
    over = 1.3 * error_limit(a.dtype, LARGE) * abs(x).sum(0)
    for i, j in [(0, 0), (LARGE - 1, LARGE - 1), *rng.integers(LARGE, size=(4, 2))]:
        residual, noise, peak = np.zeros(a.shape), rng.standard_normal(LARGE), abs(a[i]).max()
        if fault == "column":  # by its norm, while each entry passes
            residual[:, j] = np.sign(noise) * over[j] * abs(a).sum(0).max() / LARGE
        elif fault == "row":
            residual[i] = noise / abs(noise).max() * over * peak
        else:
            residual[i, j] = over[j] * peak
            residual[i - 128, j] = -residual[i, j] * (fault != "entry")
        assert verdicts(a, x + x @ residual) == (True, True)


def test_growth_in_a_few_columns_is_found():
    stopped = []
    for k in range(4, 24):
        a, own = random_matrix(LARGE), slice(10 * k, 11 * k)
        a[own], a[:, own] = 0, 0
        a[own, own] = wilkinson(k) * np.linspace(1, 1.3, k)
        stopped.append(verdicts(a, ps.inv(a, check=False)))
    assert (True, False) not in stopped and {(True, True), (False, False)} <= set(stopped)


def operations(plan):
    """In products. Launches that share one have the same job."""
    jobs = {launch.job[1:] for launch in plan.launches if launch.kernel.name == "gemm"}
    return sum(2 * c.size * depth for c, _, _, _, _, depth, *_ in jobs)


@pytest.mark.parametrize("check", [True, False])
@pytest.mark.parametrize("n", [4096, 5001, 16384])
def test_the_cost_on_a_card(n, check):
    plan = cards.record(cards.H100, invert, "d", [(1, n, n)], "auto", Solving(check=check))
    with override(getri_from=math.inf):
        as_a_solve = cards.record(cards.H100, invert, "d", [(1, n, n)], "auto", Solving(check=check))
    assert 1.7 < operations(plan) / n**3 < 2.15
    assert next(hazards(plan.parts), None) is None
    buffers, of_a_solve = ([*each.sizes, each.workspace] for each in (plan, as_a_solve))
    assert max(buffers) <= max(of_a_solve) + 4 * n + 256  # the order of the rows
    assert sum(buffers) <= sum(of_a_solve) + 4 * n + 256
