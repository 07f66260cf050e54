"""The kernels of a GPU without vendor code, on whatever device there is. CPUs compile them slowly."""

import numpy as np
import pytest
from support import PORTABLE, portable_kernels
from teams import factor_by_team, factor_once

import pivotsolve as ps
from pivotsolve.testing import assert_lu, assert_solves, random_matrix
from pivotsolve.tuning.settings import override

A = random_matrix((125, 77), seed=1)


@pytest.fixture(autouse=True)
def _portable():
    with portable_kernels(**PORTABLE):
        yield


def test_registers_and_global_memory_give_the_same_bits():
    """A team keeps its rows on chip and looks ahead. A lone group starts in memory; relaunch stays there."""
    team = factor_by_team(A, "persistent")
    assert_lu(A, team.lu, team.piv)
    assert factor_once(A, "workgroup").bits == team.bits
    assert factor_once(A, "relaunch").bits == team.bits


def test_panels_too_tall_for_strips():
    """The first panels are applied by separate swaps and updates, and the later ones by look-ahead."""
    with override(strip_rows=100):
        result = factor_once(A, "workgroup")
    assert_lu(A, result.lu, result.piv)


@pytest.mark.parametrize("columns", [1, 21])
def test_triangular_solves(columns):
    a, b = A[:77], random_matrix((77, columns), seed=2)
    assert_solves(a, ps.solve(a, b, strategy="workgroup", check=False), b)


@pytest.mark.parametrize("n", [69, 77])
def test_a_chain_of_groups_substitutes_alike_whether_they_wait_or_not(n, planned):
    """A group without patience solves the earlier bands itself. The last band has one block, or two."""
    a, b = A[:n, :n], random_matrix((n, 2), seed=2)
    with override(chained=True, exact_rows=0):
        report = ps.solve_report(a, b, strategy="workgroup")
        with override(spin_limit=0):
            again = ps.solve_report(a, b, strategy="workgroup")
    chains = [each.kernel for each in planned if each.kernel.name == "trsv_chain"]
    assert {dict(kernel.defines)["ROUGH"] for kernel in chains} == {0, 1}
    np.testing.assert_array_equal(again.x, report.x)
    assert_solves(a, report.x, b)
    assert not report.refinements.any()
    assert again.rcond == report.rcond and 0.99 < report.rcond * np.linalg.cond(a, 1) < 3


def test_small_matrices_share_a_group():
    a, b = random_matrix((19, 5, 5), np.complex64, seed=3), random_matrix((19, 5, 2), np.complex64, seed=4)
    assert_solves(a, ps.solve(a, b[..., :1], check=False), b[..., :1])
    a[3, :, 2] = 0
    report, regular = ps.solve_report(a, b), np.arange(19) != 3
    assert np.array_equal(report.ok, regular)
    assert_solves(a[regular], report.x[regular], b[regular])
    excess = report.rcond[regular] * np.linalg.cond(a[regular], 1)
    assert excess.min() > 0.99 and excess.max() < 3
