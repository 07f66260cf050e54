"""Each strategy against SciPy, by the acceptance rules of `pivotsolve.testing`."""

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from support import BLOCKED, DTYPES, M, V, numerical_warnings, shrunken

import pivotsolve as ps
from pivotsolve.arrays import layouts
from pivotsolve.drivers import factoring
from pivotsolve.runtime.devices import find_device
from pivotsolve.runtime.targets import stream_for
from pivotsolve.testing import assert_lu, assert_solves, hard_matrices, matrices, random_matrix, systems

batches = st.sampled_from([(), (), (3,), (2, 2)])
sizes = st.integers(1, 45)
rectangles = st.builds(lambda batch, m, n: (*batch, m, n), batches, sizes, sizes)
squares = st.builds(lambda batch, n: (*batch, n, n), batches, sizes)
any_scale = st.sampled_from([0, 0, 0, -1060, -1000, -135, -100, 100, 1000])
conditions = st.sampled_from([None, 1e2, 1e5, 1e12])
each_dtype = pytest.mark.parametrize("dtype", DTYPES)


def lapack_info(a):
    getrf = scipy.linalg.get_lapack_funcs("getrf", (a,))
    return np.reshape([getrf(matrix)[2] for matrix in a.reshape(-1, *a.shape[-2:])], a.shape[:-2])


@each_dtype
@given(data=st.data())
def test_factors_of_any_matrix(strategy, dtype, data):
    either = st.booleans()
    a = data.draw(
        matrices(rectangles, dtype, cond=conditions, singular=either, ties=either, exponent=any_scale)
    )
    before = a.copy()
    with shrunken(), numerical_warnings() as texts:
        lu, piv = ps.lu_factor(a, strategy=strategy)
    assert (lu.dtype, piv.dtype) == (dtype, np.int32)
    assert_lu(a, lu, piv)
    assert len(texts) == (lu.diagonal(axis1=-2, axis2=-1) == 0).any()
    assert_array_equal(a, before)


@each_dtype
@settings(max_examples=settings().max_examples // 2)
@given(data=st.data())
def test_solutions_need_no_refinement(strategy, dtype, data):
    scale = np.finfo(dtype).maxexp // 2
    exponents = st.sampled_from([0, -scale, scale])
    a, b = data.draw(systems(squares, dtype, cond=st.sampled_from([None, 1e2, 1e5]), exponent=exponents))
    before = a.copy(), b.copy()
    with shrunken():
        x = ps.solve(a, b, strategy=strategy, check=False)
    assert x.dtype == dtype
    assert_solves(a, x, b)
    assert_array_equal(a, before[0])
    assert_array_equal(b, before[1])


@given(a=matrices(rectangles, singular=True))
def test_planted_zero_pivots_get_lapacks_info(strategy, a):
    with shrunken():
        f = ps.factor(a, check=False, strategy=strategy)
    assert_array_equal(f.info, lapack_info(a))
    assert_lu(a, f.lu, f.piv)


@pytest.mark.parametrize("team_strategy", ["relaunch", "persistent"])
@given(
    a=matrices(
        st.tuples(st.integers(40, 70), st.integers(1, 20)),
        singular=st.booleans(),
        ties=st.booleans(),
        exponent=any_scale,
    )
)
def test_several_groups_exchange_pivots(team_strategy, a):
    stream = stream_for(None)
    waiting = {"spin_limit": 2**30} if stream.device.kind == "cpu" else {}
    with shrunken(poll_window=2**24, report_teams=True, **waiting):
        result = factoring.factor(stream, layouts.upload(stream, a[None], a.dtype), team_strategy)
    assert result.strategies == (team_strategy,)
    assert result.status.largest_team >= 2
    lu, piv = (layouts.download(stream, result[name]) for name in ("lu", "piv"))
    assert_lu(a, lu[0], piv.ravel())


@pytest.mark.parametrize("shape", [(93, 93), (120, 50), (70, 101)], ids=str)
def test_tall_panels_form_inner_blocks(strategy, shape, planned):
    a = random_matrix(shape)
    with shrunken(inner=16, outer=40, strip_rows=16):
        assert_lu(a, *ps.lu_factor(a, strategy=strategy))
    products = {launch.job[4:7] for launch in planned if launch.kernel.name.startswith("gemm")}
    assert (len(a) - 16, 40 - 16, 16) in products  # the rows, columns and depth of the first one's update


@pytest.mark.parametrize("shape", [(1, 300), (300, 1), (300, 37), (37, 300), (3, 129, 129), (601, 601)])
def test_factors_at_the_devices_own_block_sizes(strategy, shape):
    a = random_matrix(shape)
    assert_lu(a, *ps.lu_factor(a, strategy=strategy))


@settings(max_examples=settings().max_examples // 2)
@given(data=st.data())
def test_any_matrix_at_the_devices_own_block_sizes(strategy, data):
    # A GPU has paths that only full-width panels take. On a CPU more dtypes would only cost compile time.
    dtypes = st.just(np.float64) if find_device(None).kind == "cpu" else st.sampled_from(DTYPES)
    lengths, either = st.integers(65, 330), st.booleans()
    shapes = st.builds(lambda batch, m, n: (*batch, m, n), st.sampled_from([(), (), (2,)]), lengths, lengths)
    a = data.draw(matrices(shapes, dtypes, singular=either, ties=either))
    with numerical_warnings():
        assert_lu(a, *ps.lu_factor(a, strategy=strategy))
    n = min(a.shape[-2:])
    a, b = random_matrix(n, a.dtype), random_matrix((n, data.draw(st.integers(1, 9))), a.dtype, seed=1)
    assert_solves(a, ps.solve(a, b, strategy=strategy, check=False), b)


@pytest.mark.parametrize("columns", [1, 2, 5, 17, 200])
def test_any_number_of_right_hand_sides(strategy, columns):
    for n in (3, BLOCKED):
        a, b = random_matrix(n), random_matrix((n, columns), seed=1)
        assert_solves(a, ps.solve(a, b, strategy=strategy), b)
        assert_solves(a, ps.solve(a, b, strategy=strategy, check=False), b)


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_factors_of_the_hard_matrices(strategy, dtype):
    a = np.stack(list(hard_matrices(36, dtype).values()))
    with shrunken(), numerical_warnings():
        assert_lu(a, *ps.lu_factor(a, strategy=strategy))


@pytest.mark.parametrize(("n", "dtype"), [(3, np.complex64), (17, np.float64), (37, np.float64)])
@given(data=st.data())
def test_factors_of_small_matrices_in_one_launch(n, dtype, data):
    shapes, either = st.sampled_from([(n, n), (67, n, n)]), st.booleans()
    a = data.draw(matrices(shapes, dtype, singular=either, ties=either, exponent=any_scale))
    f = ps.factor(a, strategy="workgroup")
    assert_lu(a, f.lu, f.piv)


def test_factors_pass_both_ways_between_scipy_and_us(strategy):
    a, b = random_matrix(BLOCKED), random_matrix((BLOCKED, 2), seed=1)
    assert_solves(a, scipy.linalg.lu_solve(ps.lu_factor(a, strategy=strategy), b), b)
    assert_solves(a, ps.lu_solve(scipy.linalg.lu_factor(a), b, strategy=strategy), b)


@pytest.mark.filterwarnings("ignore::pivotsolve.FallbackWarning")
def test_the_same_input_gives_the_same_bits_in_any_layout(strategy):
    a, b = random_matrix(200), random_matrix((200,), seed=1)
    reports = [ps.solve_report(copy, b, strategy=strategy) for copy in (a, a, np.asfortranarray(a))]
    by_strategy = {}
    for report in reports:
        assert_array_equal(report.x, by_strategy.setdefault(report.strategy, report.x))
    assert len(by_strategy) < len(reports)


def test_a_named_strategy_is_the_one_that_runs(strategy):
    with shrunken(spin_limit=2**30):
        assert ps.solve_report(M, V, strategy=strategy).strategy == (strategy,)
        assert ps.factor(random_matrix((2, 40, 9)), strategy=strategy).strategy == (strategy,)


def test_a_callable_strategy_is_asked_once():
    calls = []

    def pick(shape, dtype):
        calls.append((shape, dtype))
        return "relaunch"

    assert ps.solve_report([M, M], [7, 3, 11], strategy=pick).strategy == ("relaunch",)
    assert calls == [((2, 3, 3), np.float64)]


def test_the_environment_sets_the_default_strategy(monkeypatch):
    assert ps.solve_report(M, V).strategy == ("workgroup",)
    monkeypatch.setenv("PIVOTSOLVE_STRATEGY", "relaunch")
    assert ps.solve_report(M, V).strategy == ("relaunch",)
    assert ps.solve_report(M, V, strategy="workgroup").strategy == ("workgroup",)


def test_choose_and_its_result_are_strategies():
    a, b = random_matrix(BLOCKED), np.ones(BLOCKED)
    choice = ps.choose(a.shape, a.dtype)
    for strategy in (ps.choose, choice):
        assert ps.solve_report(a, b, strategy=strategy).strategy == (choice.strategy,)
