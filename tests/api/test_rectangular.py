"""Echelon forms and rectangular systems, against exact elimination and SciPy."""

import pickle

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st
from numpy.linalg import LinAlgError
from numpy.testing import assert_allclose, assert_array_equal
from rational import reduced_form
from support import BLOCKED, DTYPES, M, V, X, numerical_warnings, shrunken
from teams import each_barrier

import pivotsolve as ps
from pivotsolve.runtime.targets import stream_for
from pivotsolve.testing import random_matrix, wilkinson


def dependent(m, n, rank, dtype=np.float64, seed=0):
    """A matrix whose pivot columns are scattered at random, and those columns."""
    rng = np.random.default_rng(seed)
    columns = np.sort(rng.choice(n, rank, replace=False))
    weights = rng.standard_normal((rank, n)) * (columns[:, None] < np.arange(n)) / max(rank, 1) ** 0.5
    weights[:, columns] = np.eye(rank)
    basis = scipy.linalg.qr(random_matrix((m, max(rank, 1)), dtype, seed=seed), mode="economic")[0][:, :rank]
    return (basis @ weights).astype(dtype), columns


def assert_echelon(a, form, columns, tolerance):
    rank, matrix = len(columns), form.matrix
    assert (form.rank, matrix.shape, matrix.dtype) == (rank, a.shape, a.dtype)
    assert form.pivot_columns.tolist() == [*columns, *[-1] * (min(a.shape) - rank)]
    assert [np.flatnonzero(row)[0] for row in matrix[:rank]] == list(columns)
    assert not matrix[rank:].any()
    if rank:  # the rows span those of a
        assert_allclose(
            a[:, columns] @ np.linalg.solve(matrix[:rank, columns], matrix[:rank]), a, atol=tolerance
        )


@given(data=st.data())
def test_integer_matrices_against_rational_elimination(strategy, data):
    m, n, rank = (data.draw(st.integers(low, high)) for low, high in ((1, 12), (1, 40), (0, 6)))
    rng = np.random.default_rng(data.draw(st.integers(0, 99)))
    a = rng.integers(-2, 3, (m, rank)) @ (rng.integers(-2, 3, (rank, n)) * (rng.random((rank, n)) < 0.5))
    reduced, columns = reduced_form(a)
    with shrunken():
        assert_echelon(a * 1.0, ps.echelon(a, tol=1e-9, strategy=strategy), columns, 1e-10)
        form = ps.echelon(a, reduced=True, tol=1e-9, strategy=strategy)
    assert_allclose(form.matrix, reduced.astype(float), atol=1e-10)
    assert_array_equal(form.matrix[:, columns], np.eye(m, len(columns)))


@given(m=st.integers(40, 90), n=st.integers(40, 90), share=st.floats(0, 1), seed=st.integers(0, 99))
def test_rank_and_null_space_against_scipy(m, n, share, seed):
    a, columns = dependent(m, n, round(share * min(m, n)), seed=seed)
    with shrunken():
        form = ps.echelon(a, tol=1e-9)
        ours, theirs = form.null_space(), scipy.linalg.null_space(a, 1e-9)
    assert_echelon(a, form, columns, 1e-11)
    assert ours.shape == theirs.shape
    assert not ours.size or scipy.linalg.subspace_angles(ours, theirs).max() < 1e-7


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(BLOCKED, 300), (300, BLOCKED)])
def test_every_dtype_with_the_default_tolerance(dtype, shape):
    a, columns = dependent(*shape, 40, dtype)
    assert_echelon(a, ps.echelon(a), columns, 1e3 * np.finfo(dtype).eps)


@each_barrier
def test_strategies_give_the_same_bits_over_several_blocks(barrier):
    a, columns = dependent(600, 640, 300)
    reference = ps.echelon(a, strategy="relaunch")
    assert_echelon(a, reference, columns, 1e-11)
    for name in ("workgroup", f"persistent:{barrier}"):
        assert_array_equal(ps.echelon(a, strategy=name).matrix, reference.matrix)


def test_where_lu_is_no_echelon_form():
    assert_echelon(a := np.array([[0.0, 1, 1]] * 3), ps.echelon(a), [1], 0)
    assert_echelon(a := np.eye(3, k=1), ps.echelon(a), [1, 2], 0)


def test_at_full_rank_it_is_lus_u():
    a = random_matrix((BLOCKED, 90))
    assert_array_equal(ps.echelon(a).matrix, np.triu(ps.lu_factor(a)[0]))


@pytest.mark.parametrize("place", [np.asarray, ps.to_device], ids=["host", "device"])
def test_a_batch_of_different_ranks(place):
    a, get = (
        np.array([[M, 0 * M], [np.eye(3, k=1), np.ones((3, 3))]]),
        getattr(type(place(M)), "get", np.asarray),
    )
    form = ps.echelon(place(a), reduced=True)
    assert type(form.matrix) is type(form.rank) is type(place(M))
    assert get(form.rank).tolist() == [[3, 0], [2, 1]]
    assert get(form.pivot_columns).tolist() == [[[0, 1, 2], [-1] * 3], [[1, 2, -1], [0, -1, -1]]]
    assert_array_equal(get(form.matrix)[1], [np.eye(3, k=1), [[1, 1, 1], [0, 0, 0], [0, 0, 0]]])
    assert_array_equal(get(ps.echelon(place(a[1, 1])).null_space()), [[-1, -1], [1, 0], [0, 1]])
    with pytest.raises(ValueError, match="one matrix"):
        form.null_space()
    x = get(ps.solve_rectangular(place(a), place(a @ X[:, None])))
    assert_allclose(x[..., 0], [[X, [0, 0, 0]], [[0, 2, 3], [6, 0, 0]]])


def test_small_systems():
    assert_allclose(ps.solve_rectangular([[1, 2, 1], [2, 4, 0]], [4, 6]), [3, 0, 1])
    assert_allclose(ps.solve_rectangular(tall := [[1, 0], [0, 1], [1, 1]], [1, 2, 3]), [1.0, 2], strict=True)
    assert_allclose(ps.solve_rectangular(M, np.array([V, 2 * V])[..., None])[..., 0], [X, 2 * X])
    with pytest.raises(LinAlgError, match=r"inconsistent.*scipy\.linalg\.lstsq"):
        ps.solve_rectangular(tall, [1, 2, 4])
    with pytest.raises(LinAlgError, match=r"inconsistent: for member 1 of the batch"):
        ps.solve_rectangular([M, 0 * M], V)


@pytest.mark.parametrize(("m", "n", "rank", "columns"), [(90, 60, 60, 1), (60, 90, 60, 9), (80, 300, 30, 2)])
def test_consistent_systems_are_solved_and_others_refused(strategy, m, n, rank, columns):
    a, pivots = dependent(m, n, rank)
    b = a @ random_matrix((n, columns), seed=1)
    x = ps.solve_rectangular(a, b, strategy=strategy)
    assert_allclose(a @ x, b, atol=1e-11)
    assert not np.delete(x, pivots, axis=0).any()
    if rank < m:
        b[:, -1] += 1e-7 * scipy.linalg.null_space(a.T)[:, 0]
        with pytest.raises(LinAlgError, match="inconsistent"):
            ps.solve_rectangular(a, b, strategy=strategy)


@pytest.mark.parametrize(("pivot", "rank", "close"), [(1e-3, 2, 0), (3e-6, 2, 1), (3e-7, 1, 1), (1e-9, 1, 0)])
def test_a_close_decision_is_warned_of(pivot, rank, close):
    with numerical_warnings() as texts:
        assert ps.echelon([[1, 1, 0], [0, pivot, 0]], tol=1e-6).rank == rank
    assert ["column 1" in text and "SVD" in text for text in texts] == [True] * close


def test_a_residual_within_the_tolerance_is_warned_of():
    with pytest.warns(scipy.linalg.LinAlgWarning, match="only to within the tolerance"):
        assert_allclose(ps.solve_rectangular([[1], [1]], [1, 1 + 1e-8], tol=1e-6), [1])


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (0, 2, 2)])
def test_empty_matrices(shape):
    form = ps.echelon(np.zeros(shape))
    assert (form.matrix.shape, np.shape(form.rank), np.sum(form.rank)) == (shape, shape[:-2], 0)
    assert ps.solve_rectangular(np.zeros(shape), np.zeros(shape[-2])).shape == shape[:-2] + shape[-1:]


def test_bad_input():
    huge = np.broadcast_to(M, (10**11, 3, 3))
    for call, error, message in (
        (lambda: ps.echelon([[1, np.nan]]), ValueError, r"a\[0, 1\] is nan"),
        (lambda: ps.solve_rectangular(M, [1, np.inf, 1]), ValueError, r"b\[1\] is inf"),
        (lambda: ps.echelon([[1e308, 1e308], [-1e308, 1e308]]), LinAlgError, "overflows"),
        (lambda: ps.solve_rectangular([[1e-300, 0]], [1e300]), LinAlgError, "overflows"),
        (lambda: ps.echelon(np.array([[3, 1], [1, 0]]) * 5e-324), LinAlgError, "underflows"),
        (lambda: ps.echelon([[1, 0], [np.inf, 1]]), ValueError, r"a\[1, 0\] is inf"),
        (lambda: ps.echelon(huge), MemoryError, "too big"),
        (lambda: ps.solve_rectangular(huge, V), MemoryError, "too big"),
        (lambda: ps.echelon(np.zeros((1, 10**6))).null_space(), MemoryError, "too big"),
        (lambda: ps.echelon(M, tol=-1), ValueError, "tol must"),
        (lambda: ps.echelon(V), ValueError, "two-dimensional"),
        (lambda: ps.solve_rectangular(M[:2], V), ValueError, "needs 2 rows"),
        (lambda: ps.solve_rectangular(M, 1), ValueError, "needs 3 rows"),
    ):
        with pytest.raises(error, match=message):
            call()


def test_the_commands(run, save):
    save("wide.csv", "1,2,1,4\n2,4,0,6\n")
    save("tall.csv", "1,0,1\n0,1,2\n1,1,4\n")
    form = run("echelon", "wide.csv", "--reduced", "--json").json
    assert (form["rank"], form["pivot_columns"], form["matrix"]) == (2, [0, 2], [[1, 2, 0, 3], [0, 0, 1, 1]])
    assert "rank           2" in run("echelon", "wide.csv", "-o", "form.npz").out
    assert np.load("form.npz")["pivot_columns"].tolist() == [0, 2]
    assert run("solve", "wide.csv", "--rectangular", "--augmented", "--json").json["x"] == [3, 0, 1]
    assert_allclose(run("solve", "a.csv", "b.csv", "--rectangular", "--json").json["x"], X)
    refused = run("solve", "tall.csv", "--rectangular", "--augmented", "--json")
    assert refused.status == 1 and "inconsistent" in refused.json["error"]
    assert "--rectangular" in run("solve", "wide.csv").err
    assert "tol must" in run("echelon", "wide.csv", "--tol", "-1").err
    assert run("factor", "a.csv", "-o", "form.npz").status == run("solve", "a.csv", "--tol", "1").status == 2


def test_a_large_x_does_not_excuse_an_inconsistent_row():
    with pytest.raises(LinAlgError, match=r"inconsistent.* 0\.25"):
        ps.solve_rectangular(np.float32([[1, 0], [0, 1e-5], [0, 0]]), np.float32([1, 1, 0.25]))
    a = np.float32([[1, 1], [1, 1 + 2**-12], [2, 2 + 2**-12]])  # rounding x could explain this one
    with pytest.warns(scipy.linalg.LinAlgWarning, match="consistent only"):
        ps.solve_rectangular(a, np.float32([0, 1, 1 + 2**-9]))


def test_full_row_rank_is_never_inconsistent():
    for a, b in (wilkinson(200), random_matrix((200, 1))), ([[1e300]], [1e-300]):
        with numerical_warnings() as texts:
            ps.solve_rectangular(a, b)
        assert "inaccurate" in texts[-1]


def test_a_null_space_that_overflows_is_refused():
    with pytest.warns(scipy.linalg.LinAlgWarning, match="in doubt"):
        form = ps.echelon(np.float32(np.eye(200, 201) - np.triu(np.ones((200, 201)), 1)))
    assert form.rank == 200
    with pytest.raises(LinAlgError, match="overflows float32"):
        form.null_space()


def test_a_form_can_be_pickled():
    form = ps.echelon([[1, 2, 1], [2, 4, 0]])
    assert_allclose(pickle.loads(pickle.dumps(form)).null_space(), form.null_space())


def test_each_equation_is_judged_by_its_own_size():
    a = [[1, 0], [0, 1], [0, 1]]
    for system in (
        (np.float32(a), np.float32([1e6, 1, 2])),
        (a, [1e20, 0, 1]),
        ([[1e200], [1e-200]], [1e200, 0]),
    ):
        with pytest.raises(LinAlgError, match="inconsistent"):
            ps.solve_rectangular(*system)
    # The last equation inherits the rounding of the first two, which is far above its own.
    x = ps.solve_rectangular([[3, 1], [7, 2], [0, 1]], [1e9 + 1, 7e9 / 3 + 2, 1])
    assert_allclose(x, [1e9 / 3, 1], rtol=1e-5)


def test_a_large_equation_does_not_hide_a_small_one():
    a, x = np.array([[1, 1e14], [1, 1e-3]]), [1 / 3, 1 / 7]
    assert_allclose(ps.solve_rectangular(a, a @ x), x, rtol=1e-15)
    wide = np.hstack([a, a])[[0, 1, 1]]
    assert_allclose(ps.solve_rectangular(wide, (a @ x)[[0, 1, 1]]), [*x, 0, 0], rtol=1e-15)


def test_a_regular_matrix_gives_the_bits_and_the_warning_of_solve():
    b, lower = (
        random_matrix((BLOCKED, 2), seed=1),
        np.tril(np.random.default_rng(0).normal(size=(BLOCKED,) * 2)),
    )
    for a in random_matrix(BLOCKED), lower:
        with numerical_warnings() as texts:
            assert_array_equal(ps.solve_rectangular(a, b), ps.solve(a, b))
        assert len(texts) == 2 * (a is lower) and len(set(texts)) < 2


def test_right_sides_that_do_not_fit_are_solved_and_judged_in_parts(monkeypatch):
    a = np.array([[1.0, 2, 1], [2, 4, 0], [3, 6, 1]])
    b = a @ np.random.default_rng(0).integers(-9, 9, (3, 40_000))
    whole = ps.solve_rectangular(a, b)
    ps.release_memory()
    monkeypatch.setenv("PIVOTSOLVE_MEMORY_LIMIT", str(stream_for(None).memory.in_use() + 4 * b.nbytes))
    np.testing.assert_allclose(ps.solve_rectangular(a, b), whole, atol=1e-12)
    b[2, -1] += 1
    with pytest.raises(np.linalg.LinAlgError, match="inconsistent"):
        ps.solve_rectangular(a, b)
