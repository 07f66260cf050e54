"""Which kernels take which problem, and what a route's plan returns."""

from unittest import mock

import cards
import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_array_equal
from support import BLOCKED

import pivotsolve as ps
from pivotsolve.algorithms.choice import choice_for
from pivotsolve.algorithms.gesv import gesv
from pivotsolve.algorithms.getrf import getrf
from pivotsolve.algorithms.routing import Route, route
from pivotsolve.arrays.layouts import download, upload
from pivotsolve.runtime.plan import FIRST_INPUT, Plan
from pivotsolve.runtime.targets import stream_for
from pivotsolve.runtime.views import contiguous
from pivotsolve.strategies import selftest
from pivotsolve.testing import assert_solves, random_matrix
from pivotsolve.tuning.settings import override

DOUBLE, H100 = np.dtype(np.float64), cards.Imagined(cards.H100)


@pytest.fixture
def passed_self_test():
    with mock.patch.object(selftest, "_examine", return_value=""):
        yield


def checked_route(members, n, columns, overwrite=False, strategy="auto"):
    a, b = (contiguous(FIRST_INPUT, DOUBLE, members, n, cols) for cols in (n, columns))
    return route(Plan(H100, 1), a, b, strategy, overwrite, check=True)


@pytest.mark.parametrize(
    ("problem", "expected"),
    [
        ((1000, 8, 1), ("small", "fused", "fused", "workgroup")),
        ((1000, 8, 8), ("small", "fused", "fused", "workgroup")),
        ((1000, 8, 9), ("small", "getrs", "residual apart", "workgroup")),
        ((1000, 200, 4), ("medium", "fused", "fused", "workgroup")),
        ((1000, 60, 9), ("medium", "getrs", "residual apart", "workgroup")),
        ((1000, 200, 9), ("medium", "trsm", "apart", "workgroup")),
        ((2, 90, 9), ("medium", "trsm", "apart", "workgroup")),
        ((1, 90, 9), ("blocked", "trsm", "apart", "workgroup")),
        ((1, 96, 1), ("medium", "fused", "fused", "workgroup")),
        ((1, 97, 1), ("blocked", "trsm", "apart", "workgroup")),
        ((33, 256, 1), ("medium", "fused", "fused", "workgroup")),
        ((33, 257, 1), ("blocked", "trsm", "apart", "workgroup")),
        ((34, 257, 1), ("medium", "fused", "fused", "workgroup")),
        ((132, 320, 1), ("medium", "fused", "fused", "workgroup")),
        ((132, 321, 1), ("blocked", "trsm", "apart", "workgroup")),
        ((133, 321, 1), ("medium", "fused", "fused", "workgroup")),
        ((1, 2000, 1), ("blocked", "trsm", "apart", "persistent", "cluster")),
        ((1, 9000, 1), ("blocked", "trsm", "apart", "persistent", "lockfree")),
        ((1, 200, 1, True), ("in place", "getrs", "apart", "workgroup")),
        ((1, 2000, 1, True), ("blocked", "trsm", "apart", "persistent", "cluster")),
        ((1, 8, 1, False, "persistent:tree"), ("blocked", "trsm", "apart", "persistent:tree", "tree")),
    ],
    ids=str,
)
def test_routes_on_an_h100(passed_self_test, problem, expected):
    assert checked_route(*problem) == Route(*expected)


def test_auto_takes_the_cluster_as_far_as_the_profile_says(passed_self_test):
    with override(cluster_rows=1000):
        assert [checked_route(1, n, 1).barrier for n in (1000, 1001)] == ["cluster", "lockfree"]


@pytest.mark.parametrize(("shape", "words"), [((1000, 200, 200), "1 launch "), ((1, 700, 700), "launches")])
def test_a_choice_names_its_route_and_its_cost(passed_self_test, shape, words):
    choice = choice_for(H100, contiguous(FIRST_INPUT, DOUBLE, *shape))
    assert choice.route == checked_route(*shape[:2], 1)
    assert f"takes {choice.launches} launch" in choice.reason and words in choice.reason


@pytest.mark.parametrize("shape", [(3, 3), (BLOCKED, BLOCKED), (BLOCKED, 9)], ids=str)
def test_choose_counts_the_launches_that_run(shape, monkeypatch):
    a, b = ps.to_device(random_matrix(shape)), ps.to_device(np.ones(shape[0]))
    for _ in range(2):  # the first call may run trials, and clear the status
        monkeypatch.setattr(stream_for(None).queue, "trace", trace := [])
        ps.solve(a, b, strategy=ps.choose) if shape[0] == shape[1] else ps.lu_factor(a)
    assert ps.choose(shape, DOUBLE).launches == len([name for name, _ in trace if name != "transfer"])


@pytest.mark.parametrize("shape", [(0, 0), (0, 3, 3), (3, 0)], ids=str)
def test_nothing_takes_no_launch(shape):
    assert ps.choose(shape, DOUBLE).launches == 0


@pytest.mark.parametrize(
    ("n", "columns", "strategy", "overwrite", "expected"),
    [
        (3, 1, "auto", False, ("small", "fused")),
        (12, 9, "auto", False, ("small", "getrs")),
        (BLOCKED, 1, "relaunch", False, ("blocked", "trsm")),
        (BLOCKED, 1, "relaunch", True, ("in place", "getrs")),
    ],
)
def test_pivots_may_count_from_one(n, columns, strategy, overwrite, expected):
    a, b, stream = random_matrix((2, n, n)), random_matrix((2, n, columns), seed=1), stream_for(None)
    pivots = np.array([scipy.linalg.lu_factor(member)[1] for member in a])[..., None] + 1
    factored = stream.run(
        getrf, [upload(stream, a, DOUBLE)], strategy, DOUBLE, overwrite, True, False, True, 1
    )
    assert_array_equal(download(stream, factored["piv"]), pivots)

    views = [upload(stream, each, DOUBLE) for each in (a, b)]
    assert route(Plan(stream.target, 2), *views, strategy, overwrite)[:2] == expected
    solved = stream.run(gesv, views, strategy, overwrite, False, False, True, 0, False, 1)
    assert_array_equal(download(stream, solved["piv"]), pivots)
    assert_solves(a, download(stream, solved["x"]), b)
