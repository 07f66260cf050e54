"""What the common calls launch, and that a plan of one launch serves a whole range of batch sizes."""

import contextlib
from functools import partial
from unittest import mock

import cards
import numpy as np
import pytest
from numpy.linalg import LinAlgError
from numpy.testing import assert_array_equal
from scipy.linalg import LinAlgWarning

import pivotsolve as ps
from pivotsolve.api import nonblocking
from pivotsolve.runtime import stream
from pivotsolve.runtime.programs import Recipe, forget_plans
from pivotsolve.strategies import selftest
from pivotsolve.testing import assert_lu, assert_solves, random_matrix

H100 = cards.Imagined(cards.H100)
CALLS = {
    "solve": lambda a, piv, b: ps.solve(a, b, check=False),
    "solve, not waiting": lambda a, piv, b: ps.solve(a, b, check=False, errors="nan"),
    "solve, keeping factors": lambda a, piv, b: nonblocking.solve(a, b, True, pivot_base=1),
    "checked solve": lambda a, piv, b: ps.solve(a, b),
    "inv": lambda a, piv, b: ps.inv(a, check=False),
    "lu_factor": lambda a, piv, b: ps.lu_factor(a),
    "lu_solve": lambda a, piv, b: ps.lu_solve((a, piv), b, check_finite=False, errors="nan"),
    "checked lu_solve": lambda a, piv, b: ps.lu_solve((a, piv), b),
}
ONE_LAUNCH = ["solve", "solve, not waiting", "solve, keeping factors", "checked solve", "lu_factor"]
OTHERS = {  # for a batch of this order: the kernels of inv, and of lu_solve
    3: ("fill small_solve", "substitute"),
    24: ("fill small_solve substitute", "small_lu_solve"),
    100: ("fill medium_solve trsm join", "check_factors row_order permute trsv trsv invalidate"),
}


def recipe_of(name, n, columns=1, dtype=np.float64):
    """What the public function would record for two matrices."""
    operands = np.ones((2, n, n), dtype), np.zeros((2, n), np.int32), np.ones((2, n, columns), dtype)
    on_device = [ps.to_device(operand) for operand in operands]
    forget_plans()
    with mock.patch.object(stream, "compiled", side_effect=InterruptedError) as compiled:
        with contextlib.suppress(InterruptedError):
            CALLS[name](*on_device)
        return compiled.call_args.args[0]


def on_an_h100(recipe, members):
    inputs = tuple(view.of_batch(members) for view in recipe.inputs)
    with mock.patch.object(selftest, "_examine", return_value=""):
        return recipe._replace(inputs=inputs).record(H100)[0]


@pytest.mark.parametrize("n", OTHERS)
def test_the_kernels_of_the_common_calls(n):
    expected = dict.fromkeys(ONE_LAUNCH, "small_solve" if n < 100 else "medium_solve")
    expected["inv"], expected["lu_solve"] = OTHERS[n]
    expected["checked lu_solve"] = "column_norms " + expected["lu_solve"].removesuffix(" invalidate")
    plans = {name: on_an_h100(recipe_of(name, n), 1000) for name in CALLS}
    assert {name: " ".join(x.kernel.name for x in plan.launches) for name, plan in plans.items()} == expected


@pytest.mark.parametrize("n", [3, 24])
def test_a_small_solve_that_never_waits_has_no_workspace(n):
    plan = on_an_h100(recipe_of("solve, not waiting", n), 100)
    assert (plan.sizes, plan.workspace) == ([100 * n * 8], 0)


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
@pytest.mark.parametrize(("n", "columns"), [(3, 1), (8, 1), (30, 20), (40, 1), (128, 1), (300, 1), (490, 2)])
@pytest.mark.parametrize("name", [*ONE_LAUNCH, "lu_solve"])
def test_a_resized_plan_is_the_one_that_would_be_recorded(name, n, columns, dtype, monkeypatch):
    monkeypatch.setattr("pivotsolve.runtime.plan.LARGEST_PACKED", 2**63)  # resizing keeps the buffers it has
    recipe = recipe_of(name, n, columns, dtype)
    for members in (2, 31, 32, 33, 34, 131, 132, 133, 528, 529, 2000):
        if (plan := on_an_h100(recipe, members)).spread:
            for count in (plan.spread.counts[0], plan.spread.counts[-1]):
                (launch, sizes, workspace), recorded = plan.resized(count), on_an_h100(recipe, count)
                (expected,) = recorded.launches
                assert launch[:3] == expected[:3]  # the kernel, the groups and the slots
                assert launch.packed({}) == expected.packed({})
                assert (sizes, workspace) == (recorded.sizes, recorded.workspace)
        else:
            assert len(plan.launches) > 1


@pytest.mark.parametrize("put", [np.asarray, ps.to_device], ids=["host", "device"])
def test_cycling_through_batch_sizes_records_nothing(put):
    a, b = random_matrix((1400, 3, 3)), random_matrix((1400, 3, 1), seed=1)
    a += 9 * np.eye(3)

    def results(members):
        some = put(a[:members]), put(b[:members])
        factors = ps.lu_factor(some[0])
        return factors, ps.solve(*some), ps.lu_solve(factors, some[1], check_finite=False)

    forget_plans()
    results(1200)
    with mock.patch.object(Recipe, "record", side_effect=AssertionError):
        found = {members: results(members) for members in (1399, 1100, 1101, 1200, 1399)}
    for members, (factors, *solutions) in found.items():
        assert_lu(a[:members], *factors)
        for x in solutions:
            assert_solves(a[:members], x, b[:members])


def test_a_first_axis_of_length_one_says_nothing_of_a_longer_one():
    a = random_matrix((3, 3, 3, 3))
    on_device = ps.to_device(a)
    forget_plans()
    ps.lu_factor(ps.to_device(a[:2]))
    ps.lu_factor(on_device[:1, :2])  # its members are evenly spaced, and the next call's are not
    assert_lu(a[:, :2], *ps.lu_factor(on_device[:, :2]))


def test_a_resized_plan_keeps_to_its_members_and_names_the_bad_one():
    a, b = random_matrix((1400, 3, 3)) + 9 * np.eye(3), random_matrix((1400, 3, 1), seed=1)
    a[1300, :, 1] *= 1e-30
    a[1350, :, 1] = 0
    on_a, on_b, out = map(ps.to_device, (a, b, np.zeros_like(b)))
    solve = partial(ps.solve, on_a[10:1200], on_b[10:1200])
    forget_plans()
    first = solve().get()
    ps.solve(on_a[10:1100], on_b[10:1100], out=out[10:1100])
    assert_array_equal(out.get(), np.pad(first[:1090], [(10, 300), (0, 0), (0, 0)]))
    with pytest.warns(LinAlgWarning, match="member 1290"):
        assert_solves(a[10:1301], ps.solve(on_a[10:1301], on_b[10:1301]), b[10:1301])
    with pytest.raises(LinAlgError, match="member 1340"):
        ps.solve(on_a[10:], on_b[10:])
    assert_array_equal(solve().get(), first)
