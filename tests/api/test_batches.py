"""Batches: broadcasting, one factorization for many right-hand sides, and streaming."""

import numpy as np
import pytest
import scipy.linalg
from bands import stored
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes
from numpy.linalg import LinAlgError
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import LinAlgWarning
from support import BLOCKED, SINGULAR, M, V, shrunken

import pivotsolve as ps
from pivotsolve.drivers import members
from pivotsolve.runtime import transfer
from pivotsolve.runtime.targets import stream_for
from pivotsolve.testing import assert_lu, assert_solves, backward_error, random_matrix, wilkinson
from pivotsolve.tuning.settings import override

LIMIT = 400_000


@pytest.fixture
def capped(monkeypatch):
    """Leaves the device LIMIT bytes, and checks that they were enough."""
    memory = stream_for(None).memory
    ps.release_memory()
    limit = memory.in_use() + LIMIT
    monkeypatch.setenv("PIVOTSOLVE_MEMORY_LIMIT", str(limit))
    monkeypatch.setattr(memory, "peak", 0)
    yield
    assert 0 < memory.peak <= limit


@pytest.mark.parametrize("place", [np.asarray, ps.to_device], ids=["host", "device"])
@given(
    batches=mutually_broadcastable_shapes(num_shapes=2, max_dims=4, max_side=3),
    columns=st.sampled_from([None, 1, 2]),
)
def test_broadcasting_is_numpys(strategy, place, batches, columns):
    a_batch, b_batch = batches.input_shapes
    a = random_matrix((*a_batch, 3, 3))
    b = random_matrix((*b_batch, 3, columns) if columns else (3,), seed=1)
    on_a, on_b = place(a), place(b)
    report = ps.solve_report(on_a, on_b, strategy=strategy)
    for x in (
        report.x,
        ps.solve(on_a, on_b, strategy=strategy),
        ps.factor(on_a, strategy=strategy).solve(on_b),
        ps.lu_solve(ps.lu_factor(on_a, strategy=strategy), on_b),
    ):
        assert_solves(a, x, b)
    batch = batches.result_shape if columns else a_batch
    for field in ("ok", "info", "rcond", "backward_error", "growth", "refinements"):
        assert getattr(report, field).shape == batch
    assert_allclose(report.rcond, np.broadcast_to(ps.factor(a).rcond(), batch))


def test_the_report_follows_each_right_hand_side_through_broadcasting():
    a, b = np.stack([M, SINGULAR, 2 * M]), random_matrix((4, 1, 3, 2))
    b[2, 0, 1, 1] = np.nan
    report = ps.solve_report(a, b)
    assert_array_equal(report.ok, np.outer([1, 1, 0, 1], [1, 0, 1]))
    assert_array_equal(report.info, [[0, 3, 0]] * 4)
    assert_solves(a[::2], report.x[:2, ::2], b[:2])


@pytest.mark.parametrize("shape", [(BLOCKED, BLOCKED), (1, 1, BLOCKED, BLOCKED)])
def test_one_matrix_with_many_right_hand_sides_is_factored_once(shape, monkeypatch):
    memory = stream_for(None).memory
    a, b = random_matrix(shape), random_matrix((20, 50, BLOCKED, 1), seed=1)
    before = memory.in_use()
    monkeypatch.setattr(memory, "peak", 0)
    assert_solves(a, ps.solve(a, b), b)
    assert memory.peak - before < 1000 * a.nbytes / 4  # no room for a copy of a for each


def test_one_matrix_repeated_by_a_zero_stride(strategy):
    a, b = np.broadcast_to(M, (5, 3, 3)), random_matrix((5, 3, 2))
    assert_solves(a, ps.solve(a, b, strategy=strategy), b)
    assert_lu(a, *ps.lu_factor(a, strategy=strategy))


def test_a_one_by_one_matrix_divides_any_b():
    for b in (V, M, np.stack([M, M])):
        assert_array_equal(ps.solve([[2]], b), b / 2)
        assert_array_equal(ps.solve_report([[2]], b).x, b / 2)


@pytest.mark.parametrize("n", [17, 33, 64, 65, 129])
def test_odd_sizes_with_a_singular_member(n):
    a, b = random_matrix((37, n, n)), random_matrix((37, n, 1), seed=1)
    a[5, :, n // 2] = 0
    report = ps.solve_report(a, b)
    assert_array_equal(report.info, (np.arange(37) == 5) * (n // 2 + 1))
    assert_array_equal(report.ok, report.info == 0)
    assert_solves(a[report.ok], report.x[report.ok], b[report.ok])


def test_a_warning_names_the_member_and_counts_the_others():
    a = np.stack([M, M, M * [1, 1, 1e-20], M * [1e-20, 1, 1]])
    with pytest.warns(LinAlgWarning, match=r"member 2 of the batch.* 1 more") as caught:
        ps.solve(a, V)
    assert [warning.filename for warning in caught] == [__file__]


DOORS = {
    "solve": lambda a, b, **options: ps.solve(a, b, **options),
    "equilibrated": lambda a, b, **options: ps.solve(a, b, equilibrate=True, **options),
    "inv": lambda a, _, **options: ps.inv(a, **options),
    "kept": lambda a, b, **options: ps.factor(a, **options).solve(b, trans=1),
    "banded": lambda a, b, **options: ps.solve_banded((2, 2), stored(2, 2, a), b, **options),
}


def with_trouble(count):
    """A few members that need other units, substitution or a warning; the last is singular."""
    a, b = random_matrix((count, 3, 3)), random_matrix((count, 3, 2), seed=1)
    a[7] = a[20].T[...] = [[1, 1e20, 1e20], [1, 2, 1], [1, 1, 3]]
    a[11] = [[1e-3, 0, 0], [3, 1e-3, 0], [5, 7, 1]]
    a[[13, 17]] = M * [1, 1, 1e-20]
    a[15], b[15] = M * 1e200, 1e-200
    a[-1] = SINGULAR
    return a, b


@pytest.mark.parametrize("door", DOORS)
def test_gathering_the_troubled_members_changes_nothing(door, monkeypatch):
    a, b = with_trouble(45)
    outcomes = []
    for few in (0, 2**30):
        monkeypatch.setattr(members, "FEW_ENTRIES", few)
        with pytest.warns(LinAlgWarning) as caught:
            x = DOORS[door](a, b, errors="nan")
        with pytest.raises(LinAlgError, match="member 44 ") as error:
            DOORS[door](a, b)
        outcomes.append((x, [str(each.message) for each in caught], str(error.value)))
    np.testing.assert_equal(*outcomes)


@pytest.mark.parametrize("door", DOORS)
@pytest.mark.filterwarnings("ignore::scipy.linalg.LinAlgWarning")
def test_a_few_troubled_members_cost_little_on_the_host(door, monkeypatch, planned):
    """Beside x, a byte for each member is the most that is read, and more trouble needs no new plan."""
    a, b = with_trouble(20_000)
    monkeypatch.setattr(members, "FEW_ENTRIES", 1000)
    DOORS[door](a, b, errors="nan")
    a[100:130], sizes, read = a[7], [], transfer.read
    planned.clear()
    monkeypatch.setattr(transfer, "read", lambda *given: sizes.append(given[1].nbytes) or read(*given))
    x = DOORS[door](a, b, errors="nan")
    assert not planned
    assert np.isnan(x[-1]).all() and np.isfinite(x[:-1]).all()
    assert [size for size in sizes if size > len(a)] == [x.nbytes]


@pytest.mark.usefixtures("capped")
class TestStreaming:
    @pytest.mark.parametrize("shape", [(12_001, 3, 3), (5, 7, BLOCKED, BLOCKED)])
    def test_a_batch_larger_than_the_device(self, strategy, shape):
        a, b = random_matrix(shape), random_matrix((*shape[:-1], 2), seed=1)
        assert a.nbytes > 2 * LIMIT
        assert_solves(a, ps.solve(a, b, strategy=strategy), b)

    def test_a_batch_whose_workspace_outweighs_it(self):
        a = random_matrix((400, 3, 3))
        assert_solves(a, ps.solve(a, V, strategy="relaunch"), V)

    @pytest.mark.parametrize(("a_shape", "b_shape"), [((), (40_001, 3, 1)), ((2,), (3, 40_001))])
    def test_right_hand_sides_larger_than_the_device(self, a_shape, b_shape):
        a, b = random_matrix((*a_shape, 3, 3)), random_matrix(b_shape, seed=1)
        assert b.nbytes > 2 * LIMIT
        report = ps.solve_report(a, b)
        for x in (report.x, ps.solve(a, b), ps.lu_solve(ps.lu_factor(a), b), ps.factor(a).solve(b)):
            assert_solves(a, x, b)
        assert report.ok.all()
        with pytest.raises(LinAlgError, match="column 2 "):
            ps.solve(SINGULAR, b)

    def test_every_function(self):
        a = random_matrix((12_001, 3, 3))
        lu, piv = ps.lu_factor(a)
        assert_lu(a, lu, piv)
        assert_solves(a, ps.lu_solve((lu, piv), V), V)
        assert_solves(a, ps.inv(a), np.eye(3))
        with override(mixed_from=0):
            assert_solves(a, ps.solve(a, V, precision="mixed"), V)
        assert_solves(
            np.triu(a) + 9 * np.eye(3), ps.solve(a + 9 * np.eye(3), V, assume_a="upper triangular"), V
        )
        assert_allclose(ps.det(a), np.linalg.det(a), atol=1e-13)
        assert_allclose(ps.slogdet(a), np.linalg.slogdet(a), atol=1e-9)
        p, l, u = ps.lu(a)
        assert_allclose(p @ l @ u, a, atol=1e-14)

    def test_trouble_is_named_by_its_place_in_the_whole_batch(self):
        a = random_matrix((12_001, 3, 3))
        a[9000] = SINGULAR
        with pytest.raises(LinAlgError, match="member 9000 "):
            ps.solve(a, V)
        with pytest.raises(LinAlgError, match="member 9000 "), pytest.warns(LinAlgWarning, match="9000"):
            ps.lu_solve(ps.lu_factor(a), V)
        a[11_000, 1, 2] = np.nan
        with pytest.raises(ValueError, match=r"a\[11000, 1, 2\] is nan"):
            ps.solve(a, V)
        assert_array_equal(np.flatnonzero(~ps.solve_report(a, V).ok), [9000, 11_000])

    def test_only_some_chunks_need_refinement(self):
        a, b = random_matrix((80, 36, 36)), np.cos(np.arange(36))
        a[70] = wilkinson(36)
        with shrunken():
            report = ps.solve_report(a, a[70] @ b)
        assert_array_equal(np.flatnonzero(report.refinements), [70])
        assert report.ok.all()
        assert backward_error(a, report.x, a[70] @ b).max() < 1e-14

    def test_a_singular_member_on_the_device_needs_no_room_for_a_repair(self):
        a = random_matrix((2000, 3, 3))
        a[7] = SINGULAR
        on_device, b = ps.to_device(a), ps.to_device(V)
        with pytest.raises(LinAlgError, match="member 7 "):
            ps.solve(on_device, b)
        x = ps.solve(on_device, b, errors="nan").get()
        assert np.isnan(x[7]).all()
        assert_solves(a[8:], x[8:], V)

    @pytest.mark.parametrize(("members", "columns"), [(1000, 1), (12_001, 1), (1, 20_001)])
    def test_a_repair_that_finds_no_room_is_done_in_parts(self, members, columns):
        a = np.tile([[1, 1e20, 1e20], [1, 2, 1], [1, 1, 3]], (members, 1, 1))
        x = np.tile([[1.0], [2], [3]], (members, 1, columns))
        assert_allclose(ps.solve(a, a @ x), x, rtol=1e-14)


def test_pivots_broadcast_over_factors():
    lu, piv = scipy.linalg.lu_factor(M)
    for place in (np.asarray, ps.to_device):
        assert_solves([M, M], ps.lu_solve((place([lu, lu]), place(piv)), V), V)
