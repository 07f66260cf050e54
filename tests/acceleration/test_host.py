"""NumPy and SciPy under the switch: all but the rounding is the original's."""

import itertools
import warnings

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal
from support import SINGULAR, M, V

import pivotsolve as ps
from pivotsolve.acceleration import rates, rules
from pivotsolve.runtime.targets import stream_for

B = M[:, :2] + 1
CALLS = {
    "numpy.linalg.solve": lambda a, b: np.linalg.solve(a, b),
    "numpy.linalg.inv": lambda a, b: np.linalg.inv(a),
    "numpy.linalg.det": lambda a, b: np.linalg.det(a),
    "numpy.linalg.slogdet": lambda a, b: np.linalg.slogdet(a),
    "scipy.linalg.solve": lambda a, b: scipy.linalg.solve(a=a, b=b),
    "scipy.linalg.inv": lambda a, b: scipy.linalg.inv(a),
    "scipy.linalg.det": lambda a, b: scipy.linalg.det(a),
    "scipy.linalg.lu": lambda a, b: scipy.linalg.lu(a, p_indices=a.ndim == 2),
    "scipy.linalg.lu_factor": lambda a, b: scipy.linalg.lu_factor(a),
    "scipy.linalg.lu_solve": lambda a, b: scipy.linalg.lu_solve((a + 7, np.ones(a.shape[:-1], "i")), b, 1),
    "scipy.linalg.solve_triangular": lambda a, b: scipy.linalg.solve_triangular(a + 7, b, lower=True),
    "scipy.linalg.solve_banded": lambda a, b: scipy.linalg.solve_banded((1, 1), a + 7, b),
}


def outcome(call, *operands):
    """The results or the error, and the warnings, with the line if they name the caller."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            results = call(*operands)
        except Exception as error:
            results = error
    return results, [(w.category, str(w.message), w.filename == __file__ and w.lineno) for w in caught]


def assert_alike(ours, theirs):
    assert type(ours) is type(theirs)
    if isinstance(theirs, Exception):
        assert (ours.args, repr(ours.__context__)) == (theirs.args, repr(theirs.__context__))
    elif isinstance(theirs, tuple | list):
        for pair in zip(ours, theirs, strict=True):
            assert_alike(*pair)
    else:
        assert (ours.dtype, ours.shape, ours.strides) == (theirs.dtype, theirs.shape, theirs.strides)
        assert_allclose(ours, theirs, rtol=1e-5 if ours.dtype == "f" else 1e-12, atol=1e-15)


def compare(call, *cases):
    expected = [outcome(call, *operands) for operands in cases]
    with ps.accelerate("numpy", "scipy", always=True) as switch:
        for operands, (results, warned) in zip(cases, expected, strict=True):
            ours = outcome(call, *operands)
            assert_alike(ours[0], results)
            assert ours[1] == warned
    return switch


@pytest.mark.parametrize("name", CALLS)
def test_types_and_layouts_are_the_originals(name):
    batch = np.stack([M, M.T + 2])
    cases = list(itertools.product([M, np.asfortranarray(M), batch, batch.mT], [V, B, np.asfortranarray(B)]))
    assert compare(CALLS[name], *cases).taken == {name: len(cases)}


@pytest.mark.parametrize("name", CALLS)
def test_trouble_is_reported_by_the_original_at_the_callers_line(name):
    spoilt = [np.where(np.eye(3, k=2), value, M) for value in (np.inf, np.nan)]
    scaled = [M * [[1e20], [1], [1]], M * [1e-20, 1, 1], np.array([[1, 1e20, 1e20], [1, 2, 1], [1, 1, 3]])]
    unfit = [M[:2], M[0], M[:0, :0], M[:1, :1], M.astype(object), M.astype("e"), M.tolist()]
    matrices = [
        SINGULAR,
        np.stack([M, 0 * M]),
        1e150 * M,
        *spoilt,
        *unfit,
        *scaled[: 3 if name.endswith((".solve", "inv")) else 2],
    ]
    assert compare(CALLS[name], *[(a, V) for a in matrices], (M, np.nan * V), (M, V[:2])).declined


@pytest.mark.parametrize(
    "call",
    [
        lambda a: scipy.linalg.solve(a, a[:, 1]),
        lambda a: scipy.linalg.solve(a, a[1], transposed=True),
        lambda a: scipy.linalg.inv(a)[1:, 1:],
    ],
)
def test_scipys_warning_is_kept_whichever_norm_it_takes(call):
    def with_heavy_row(weight):
        return np.vstack([np.full(40, weight), np.eye(40)[:0:-1]])

    heavy = [with_heavy_row(10.0**power) for power in np.arange(12, 16, 0.5)]
    assert any(outcome(call, a)[1] for a in heavy)
    compare(call, *[[a] for a in heavy], *[[a.T] for a in heavy])
    assert compare(call, [with_heavy_row(2.0**36)]).taken  # which takes both norms to tell


def test_numpy_works_in_double_precision_and_keeps_subclasses():
    hard = np.array([[1, 1, 0], [1, 1 + 2**-20, 0], [0, 0, 1]], "f")
    cases = (hard, V.astype("f")), (M.astype(int), V.astype(int)), (M, np.ma.array(B))
    assert compare(CALLS["numpy.linalg.solve"], *cases).taken.total() == 3


def test_what_scipy_would_overwrite_or_find_indefinite_is_left_to_it():
    with ps.accelerate("scipy", always=True) as switch:
        assert np.shares_memory(scipy.linalg.lu_factor(a := np.asfortranarray(M), overwrite_a=True)[0], a)
        scipy.linalg.lu_factor(a := M.copy(), overwrite_a=True)
        assert_array_equal(a, M)
        with pytest.raises(np.linalg.LinAlgError):
            scipy.linalg.solve(M + M.T, V, assume_a="pos")
    assert (switch.taken.total(), switch.declined.total()) == (1, 2)


@pytest.mark.parametrize("name", [name for name in CALLS if "solve" in name])
def test_a_bad_matrix_is_reported_even_without_right_hand_sides(name):
    assert compare(CALLS[name], (0 * M, B[:, :0]), (np.nan * M, B[:, :0])).declined[name] == 2


@pytest.mark.parametrize("action", ["warn", "raise"])
def test_a_determinant_underflows_as_errstate_says(action):
    with np.errstate(under=action):
        assert compare(lambda a: np.linalg.det(a), [1e-120 * M]).declined
        assert compare(lambda a: np.linalg.solve(a, V), [M]).taken


def test_scipy_keeps_operands_that_it_treats_in_its_own_way():
    unaligned = np.zeros(M.nbytes + 1, "u1")[1:].view(float).reshape(3, 3)
    unaligned[...] = M
    cases = [(unaligned, V), (M, V.astype(V.dtype.newbyteorder()))]
    assert not compare(CALLS["scipy.linalg.solve"], *cases).taken


@pytest.mark.parametrize(
    "call",
    [
        lambda a: scipy.linalg.lu_factor(a[:, :1].T, overwrite_a=True)[0],
        lambda a: scipy.linalg.solve_triangular(M[:1, :1], a[:1, 0], unit_diagonal=True, overwrite_b=True),
        lambda a: scipy.linalg.solve_triangular(np.full((3, 1, 1), 2.0), a[:, :1, None], overwrite_b=True),
        lambda a: scipy.linalg.solve(a, V.astype("f"), overwrite_b=True),
    ],
)
def test_results_share_memory_and_are_writable_as_scipys_are(call):
    def facts():
        x = call(a := np.asfortranarray(M + 1))
        return x, a, np.array([np.shares_memory(x, a), x.flags.writeable])

    assert compare(facts, ())


# Of the order of a data-centre card's and a laptop's integrated one, each beside its host.
FAST = rates.Rates(
    byte=8e-11, column=1e-6, flop=1e-13, host_entry=6e-9, host_factor=1.5e-11, host_solve=1e-11
)
SLOW = FAST._replace(column=2e-5, flop=2e-11)


@pytest.mark.parametrize(
    ("known", "shape", "factor", "columns", "pays"),
    [
        (FAST, (4096, 4096), True, 1, True),
        (FAST, (100_000, 8, 8), True, 1, True),
        (FAST, (200, 200), True, 1, False),
        (FAST, (4096, 4096), False, 1, False),
        (FAST, (4096, 4096), False, 4096, True),
        (SLOW, (4096, 4096), True, 1, False),
        (FAST._replace(byte=1e-8), (1024, 1024), True, 1, False),
    ],
)
def test_a_host_array_goes_up_only_where_that_pays(monkeypatch, known, shape, factor, columns, pays):
    monkeypatch.setitem(vars(stream_for(None, True).device), "kind", "gpu")
    monkeypatch.setattr(rules, "rates_of", lambda *_: known)
    a = np.broadcast_to(0.0, shape)
    sides = a.size // shape[-1] * columns
    reason = rules.against_transfer(a, a.dtype, factor=factor, triangles=2, b=sides, results=sides)
    assert bool(reason) != pays


@pytest.mark.parametrize(
    ("shape", "pays"),
    [((4096, 5, 256), True), ((1024, 33, 1024), True), ((3, 10**6), False), ((4, 999, 2000), False)],
)
def test_a_batch_of_bands_goes_up_but_not_a_few_long_or_wide_ones(monkeypatch, shape, pays):
    monkeypatch.setitem(vars(stream_for(None, True).device), "kind", "gpu")
    monkeypatch.setattr(rules, "rates_of", lambda *_: FAST)
    ab = np.broadcast_to(0.0, shape)
    assert bool(rules.against_band_transfer(ab, ab.dtype, shape[-2] // 2, ab.size // shape[-2])) != pays


def test_structure_and_small_calls_stay_on_the_host_without_a_look_at_the_device(monkeypatch):
    monkeypatch.setattr(rules, "find_device", None)
    dense, b = np.random.default_rng(0).random((512, 512)) + 512 * np.eye(512), np.ones(512)
    with ps.accelerate("numpy", "scipy") as switch:
        for a in (np.tril(dense), np.triu(np.tril(dense, 1), -1)):
            scipy.linalg.solve(a, b)
        scipy.linalg.solve(dense, b, assume_a="diagonal")
        np.linalg.solve(M, V)
    assert "SciPy is faster for this structure (3)" in str(switch)
    assert "too small to gain (1)" in str(switch)


def test_the_rates_are_timed_once_for_a_machine(monkeypatch):
    monkeypatch.setattr(rates, "ORDER", 3)
    monkeypatch.setattr(rates, "SMALL_ORDER", 3)
    monkeypatch.setattr("os.cpu_count", lambda: 77)  # which keeps these apart from the true ones
    first = rates.rates_of.__wrapped__(stream_for(None), True)
    assert min(first) > 0
    assert rates.rates_of.__wrapped__(stream_for(None), True) == first


@pytest.mark.gpu
def test_a_gpu_takes_a_large_solve():
    a = np.random.default_rng(0).random((4096, 4096)) + 64 * np.eye(4096)
    with ps.accelerate() as switch:
        assert_allclose(np.linalg.solve(a, a[:, 0]), np.eye(1, 4096)[0], atol=1e-10)
    assert switch.taken == {"numpy.linalg.solve": 1}, switch


def test_options_of_equal_value_are_told_apart():
    def solve(options):
        return scipy.linalg.solve(M, V, **options)

    compare(solve, [{"lower": True}], [{"transposed": True}], [{"lower": False}], [{"transposed": False}])
