"""No plan lets its two streams race. The plans are for imagined cards, so nothing is compiled or run."""

import itertools

import cards
import numpy as np
import pytest
from hazards import Region, hazards

from pivotsolve.algorithms import echelon
from pivotsolve.algorithms.blas.gemm import gemm, split_left
from pivotsolve.algorithms.gesv import gesv
from pivotsolve.algorithms.gesvx import Solving, invert
from pivotsolve.algorithms.getrf import getrf
from pivotsolve.runtime.plan import MAIN, SIDE
from pivotsolve.runtime.views import contiguous
from pivotsolve.tuning.settings import override

A100 = cards.nvidia(80, 163, True)
SHRUNKEN = {"width": 8, "outer": 24, "tail": 0, "block": 32, "ahead_rows": 0, "split_from": 0}
SHRUNKEN |= {"inner": 16, "strip_rows": 24}


def solving(able, dtype, n, columns=1, check=True, strategy="auto", members=1):
    return cards.record(able, gesv, dtype, [(members, n, n), (members, n, columns)], strategy, False, check)


def inverting(able, dtype, n):
    return cards.record(able, invert, dtype, [(1, n, n)], "auto", Solving())


def factoring(able, dtype, m, n, rounded=None):
    factors = np.dtype(rounded or dtype)
    return cards.record(able, getrf, dtype, [(1, m, n)], "auto", factors, False, True, m == n)


def eliminating(able, dtype, m, n):
    return cards.record(able, echelon.eliminate, dtype, [(1, m, n), (1, 1, 1)], None, "auto", min(m, n))


CASES = {
    "checked": lambda *card, n: solving(*card, n),
    "unchecked": lambda *card, n: solving(*card, n, check=False),
    "many columns": lambda *card, n: solving(*card, n, n // 3),
    "inverse": lambda *card, n: inverting(*card, n),
    "square": lambda *card, n: factoring(*card, n, n),
    "tall": lambda *card, n: factoring(*card, n + n // 2, n),
    "wide": lambda *card, n: factoring(*card, n, n + n // 2),
    "rough": lambda able, dtype, n: factoring(able, dtype, n, n, "F" if dtype in "FD" else "f"),
    "echelon": lambda *card, n: eliminating(*card, n, n + 9),
}


def assert_safe(plan):
    assert any(launch.stream == SIDE for launch in plan.launches)
    assert next(hazards(plan.parts), None) is None


def racing(parts):
    return {(first.kernel.name, second.kernel.name) for first, second in hazards(parts)}


@pytest.mark.parametrize("case", CASES)
def test_at_a_cards_own_block_sizes(case):
    assert_safe(CASES[case](cards.H100, "d", n=9215))


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(
    ("able", "dtype", "n"), [(cards.H100, "d", 131), (cards.H100, "F", 99), (A100, "D", 120)]
)
def test_at_shrunken_block_sizes(case, able, dtype, n):
    with override(**SHRUNKEN, small=0, medium=range(0)):
        assert_safe(CASES[case](able, dtype, n=n))


@pytest.mark.parametrize(
    ("case", "dtype", "n"), [("checked", "d", 32768), ("rough", "d", 20000), ("many columns", "F", 12288)]
)
def test_a_plan_in_several_parts(case, dtype, n):
    plan = CASES[case](cards.H100, dtype, n=n)
    assert len(plan.parts) > 1
    assert_safe(plan)


@pytest.mark.parametrize("strategy", ["relaunch", "persistent:counter", "workgroup"])
def test_each_strategy_beside_an_update(strategy):
    with override(**SHRUNKEN, small=0, medium=range(0)):
        assert_safe(solving(cards.H100, "f", 99, check=False, strategy=strategy))


@pytest.mark.parametrize("columns", [1, 3, 41])
@pytest.mark.parametrize(("members", "n"), [(1, 700), (1, 1500), (7, 700)])
def test_rcond_beside_the_substitution(members, n, columns):
    assert_safe(solving(cards.H100, "d", n, columns, members=members))


def test_without_concurrency_there_is_one_stream():
    with override(concurrent=False):
        assert {(each.stream, each.waits) for each in solving(cards.H100, "d", 8191).launches} == {(MAIN, ())}


@pytest.mark.parametrize("stream", [MAIN, SIDE])
def test_missing_waits_are_found(stream):
    with override(**SHRUNKEN):
        launches = solving(cards.H100, "d", 131, check=False).launches
    hasty = [each._replace(waits=tuple(set(each.waits) - {stream})) for each in launches]
    assert not racing([launches])
    assert racing([hasty])


@pytest.mark.parametrize(
    ("other_rows", "split", "expected"),
    [(True, False, set()), (False, False, {("gemm", "gemm")}), (True, True, {("gemm", "split")})],
    ids=["apart", "the same entries", "reused memory"],
)
def test_two_products_at_once(other_rows, split, expected):
    def both(plan, c, a):
        with plan.aside():
            gemm(plan, c.row_range(0, 64), split_left(plan, a, False), a)
        gemm(plan, c.row_range(64) if other_rows else c.row_range(0, 64), split_left(plan, a, False), a)

    with override(split_from=0 if split else 65):
        found = racing(cards.record(cards.H100, both, "f", [(1, 128, 64), (1, 64, 64)]).parts)
    assert found >= expected and bool(found) == bool(expected)


def test_blocks_meet_exactly_if_they_share_an_entry():
    matrix = contiguous(2, np.dtype("d"), 1, 3, 4)
    spans = [list(itertools.combinations(range(side + 1), 2)) for side in (3, 4)]
    blocks = {
        Region.of(turned(matrix.block(*rows, *cols))): set(itertools.product(range(*rows), range(*cols)))
        for rows, cols in itertools.product(*spans)
        for turned in (lambda view: view, lambda view: view.half_turned().transposed())
    }
    for first, second in itertools.product(blocks, repeat=2):
        assert first.meets(second) == bool(blocks[first] & blocks[second])


def test_while_the_matrix_arrives():
    n = 16000
    shapes = [(1, n, n), (1, n, 1)]
    plan = cards.record(cards.H100, gesv, "d", shapes, "auto", False, True, arriving=True)
    assert_safe(plan)
    stops = list(plan.awaited.values())
    assert len(stops) > 2 and stops == sorted(stops) and stops[-1] == n
