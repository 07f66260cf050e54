"""pivotsolve.dask on Dask's local schedulers. test_dask_cluster.py has what needs separate processes.

A last panel that is square and small costs a compile for each size, so sizes here leave it 8 wide.
"""

import gc
import re
import subprocess
import sys
import threading
import warnings

import dask
import dask.array as da
import numpy as np
import pytest
import scipy.linalg
from dask.core import get_dependencies
from numpy.linalg import LinAlgError
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import LinAlgWarning
from support import numerical_warnings

import pivotsolve as ps
from pivotsolve.dask import workers
from pivotsolve.drivers import factoring
from pivotsolve.errors import warn
from pivotsolve.runtime import transfer
from pivotsolve.runtime.targets import stream_for
from pivotsolve.testing import assert_lu, assert_solves, random_matrix, wilkinson


@pytest.fixture(autouse=True)
def in_this_thread():
    with dask.config.set(scheduler="sync"):
        yield


def solved(a, b, **options):
    return ps.dask.solve(a, b, **{"panel_width": 16, **options}).compute()


def complaint(kind, function, *arguments, **options):
    if issubclass(kind, Warning):
        with pytest.warns(kind) as caught:
            function(*arguments, **options)
        (warning,) = [warning for warning in caught if warning.category is kind]
        return str(warning.message)
    with pytest.raises(kind) as raised:
        function(*arguments, **options)
    return str(raised.value)


def test_pivots_cross_chunks():
    a, b = da.from_array(np.eye(8)[::-1], chunks=4), da.arange(8.0, chunks=4)
    assert_array_equal(solved(a, b, panel_width=4), np.arange(8)[::-1])


def test_the_named_strategy_factors_every_panel(strategy, monkeypatch, recwarn):
    ran, factor = [], factoring.factor

    def recorded(*arguments):
        outcome = factor(*arguments)
        ran.append(outcome.strategies)
        return outcome

    a = random_matrix(136)
    monkeypatch.setattr(factoring, "factor", recorded)
    lu, piv = dask.compute(*ps.dask.lu_factor(da.from_array(a, chunks=50), strategy=strategy, panel_width=64))
    assert_lu(a, lu, piv)
    assert_array_equal(piv, scipy.linalg.lu_factor(a)[1])
    assert piv.dtype == np.int32
    timed_out = sum(warning.category is ps.FallbackWarning for warning in recwarn)  # on busy cores
    assert sorted(ran) == [(strategy,)] * (3 - timed_out) + [("relaunch",)] * timed_out


@pytest.mark.parametrize("shape", [(50, 20), (20, 50), (16, 40), (1, 40), (40, 1)])
def test_factors_any_shape(shape):
    a = random_matrix(shape)
    assert_lu(a, *dask.compute(*ps.dask.lu_factor(a, panel_width=16)))


@pytest.mark.parametrize("trans", [0, 1, 2])
@pytest.mark.parametrize("columns", [(), (21,)])
def test_solves_with_scipys_factors(trans, columns):
    a = random_matrix(40, np.complex64)
    b = random_matrix((40, 21), np.complex64, seed=1)[:, slice(None) if columns else 0]
    x = ps.dask.lu_solve(scipy.linalg.lu_factor(a), b, trans, panel_width=16).compute()
    assert x.dtype == np.complex64
    assert_solves([a, a.T, a.conj().T][trans], x, b)


@pytest.mark.parametrize("check", [True, False])
def test_one_matrix_serves_a_batch_of_right_hand_sides(check):
    a, b = random_matrix(40), random_matrix((2, 3, 40, 2), seed=1)
    x = solved(a, da.from_array(b, chunks=(1, 2, 25, 1)), check=check)
    assert x.shape == b.shape
    assert_solves(a, x, b)


def test_integers_are_promoted_and_lists_taken():
    x = solved([[0, 2, 1], [4, 1, -1], [2, -3, 5]], [7, 3, 11], panel_width=2, strategy="relaunch")
    assert x.dtype == np.float64
    assert_allclose(x, [1, 2, 3])


@pytest.mark.parametrize(("a", "b"), [((0, 0), (0,)), ((3, 3), (3, 0)), ((0, 3, 3), (3,))])
def test_empty_systems(a, b):
    assert solved(np.ones(a), np.ones(b)).shape == ps.solve(np.ones(a), np.ones(b)).shape


def test_nothing_is_read_before_compute():
    def unreadable(block):
        raise OSError("read")

    x = ps.dask.solve(da.ones((40, 40), chunks=9).map_blocks(unreadable, meta=np.empty((0, 0))), np.ones(40))
    assert isinstance(x, da.Array) and x.shape == (40,)
    with pytest.raises(OSError, match="read"):
        x.compute()


def test_every_task_can_be_run_again():
    def twice(graph, keys, **_):
        graph, results = dask._task_spec.convert_legacy_graph(dict(graph.__dask_graph__())), {}
        for key in dask.core.toposort(graph):
            inputs = {name: results[name] for name in graph[key].dependencies}
            before = dask.tokenize.tokenize(inputs)
            first, results[key] = graph[key](inputs), graph[key](inputs)
            assert dask.tokenize.tokenize(inputs) == before, key
            assert dask.tokenize.tokenize(first) == dask.tokenize.tokenize(results[key]), key
        return dask.local.nested_get(keys, results)

    a, b = wilkinson(56), np.cos(np.arange(56))  # so that the corrections run too
    assert_solves(a, ps.dask.solve(a, b, panel_width=16).compute(scheduler=twice), b)


def test_the_graph_is_quadratic_in_the_panels():
    a, b = da.ones((1024, 1024), chunks=256), np.ones(1024)
    for panels in (16, 64):
        graph = dict(ps.dask.solve(a, b, panel_width=1024 // panels).dask)
        edges = sum(len(get_dependencies(graph, key)) for key in graph)
        assert panels**2 < len(graph) < panels**2 + 100 * panels  # half is for a second attempt
        assert edges < 3 * len(graph)


def test_a_panel_waits_only_for_its_own_updates():
    graph = dict(ps.dask.lu_factor(np.ones((64, 64)), panel_width=8)[0].dask)
    second = sorted(key for key in graph if key[0].startswith("factor_panel"))[1]
    needed, _ = dask.optimization.cull(graph, [second])
    assert sum(key[0].startswith("update_panel") for key in needed) == 1


def test_moves_the_bytes_that_the_manual_says(monkeypatch):
    moved, write, read = [], transfer.write, transfer.read
    monkeypatch.setattr(transfer, "write", lambda s, to, array: (moved.append(array), write(s, to, array)))
    monkeypatch.setattr(
        transfer, "read", lambda s, array, *rest: (moved.append(array), read(s, array, *rest))
    )
    a, panels = random_matrix(200), 5
    ps.dask.lu_factor(a, check_finite=False, panel_width=200 // panels)[0].compute()
    assert sum(array.nbytes for array in moved if array.dtype == a.dtype) == (panels + 1) * a.nbytes


def test_solves_four_times_the_memory_limit_on_several_threads(monkeypatch):
    a, b = random_matrix(392), random_matrix((392, 40), seed=1)
    gc.collect()
    memory = stream_for(None).memory
    limit = memory.in_use() + a.nbytes // 4
    monkeypatch.setenv("PIVOTSOLVE_MEMORY_LIMIT", str(limit))
    with pytest.raises(MemoryError, match=r"pivotsolve\.dask"):
        ps.solve(a, b)
    memory.peak = 0
    x = ps.dask.solve(da.from_array(a, chunks=-1), b).compute(scheduler="threads", num_workers=4)
    assert 0 < memory.peak <= limit
    assert_solves(a, x, b)


def test_a_task_outlasts_memory_that_is_held_for_a_moment(monkeypatch):
    """As Dask's profiler holds an ended task's frame, and with it that task's panels."""
    a, b, stream = random_matrix(40), np.ones(40), stream_for(None)
    gc.collect()
    monkeypatch.setenv("PIVOTSOLVE_MEMORY_LIMIT", str(stream.memory.in_use() + 2**20))
    x, held = ps.dask.solve(a, b, panel_width=16), [stream.allocate(2**20)]
    monkeypatch.setattr(workers, "sleep", lambda seconds: None)
    with pytest.raises(MemoryError, match="the limit is"):
        x.compute()
    monkeypatch.setattr(workers, "sleep", lambda seconds: held.clear())
    assert_solves(a, x.compute(), b)


def test_a_limit_too_small_for_any_panel_is_refused_at_once(monkeypatch):
    monkeypatch.setenv("PIVOTSOLVE_MEMORY_LIMIT", "1e6")
    with pytest.raises(MemoryError, match="Raise PIVOTSOLVE_MEMORY_LIMIT"):
        ps.dask.solve(da.ones((10**5, 10**5)), da.ones(10**5))


# Trouble is reported as on one device


def test_singular():
    a, b = random_matrix(40), np.ones(40)
    a[:, [20, 35]] = 0
    expected = complaint(LinAlgError, ps.solve, a, b)
    assert "column 20 " in expected
    assert complaint(LinAlgError, solved, a, b) == expected
    assert complaint(LinAlgError, solved, a, b, check=False) == expected

    factors = ps.dask.lu_factor(a, panel_width=16)
    assert complaint(LinAlgWarning, dask.compute, *factors) == complaint(LinAlgWarning, ps.lu_factor, a)
    with warnings.catch_warnings(action="ignore"):
        assert_lu(a, *dask.compute(*factors))
        assert complaint(LinAlgError, ps.dask.lu_solve(factors, b, panel_width=16).compute) == expected


@pytest.mark.parametrize(("name", "index"), [("a", (7, 37)), ("b", (31, 2))])
def test_nan(name, index):
    system = {"a": random_matrix(40), "b": np.ones((40, 3))}
    system[name][index] = np.nan
    chunked = {key: da.from_array(value, chunks=(13, 2)) for key, value in system.items()}
    expected = complaint(ValueError, ps.solve, **system)
    assert f"{name}{list(index)} is nan" in expected
    assert complaint(ValueError, solved, **chunked) == expected


def test_lu_factor_and_lu_solve_scan_their_input():
    a = random_matrix(40)
    factors = scipy.linalg.lu_factor(a)
    a[3, 20] = np.inf
    assert "a[3, 20] is inf" in complaint(ValueError, ps.dask.lu_factor(a, panel_width=16)[0].compute)
    assert "b[3] is inf" in complaint(ValueError, ps.dask.lu_solve(factors, a[:, 20]).compute)


def test_one_based_pivots():
    lu, piv = scipy.linalg.lu_factor(random_matrix(40))
    assert "1-based" in complaint(ValueError, ps.dask.lu_solve((lu, piv + 1), np.ones(40)).compute)


@pytest.mark.parametrize("scale", [1, 1e-150, 1e150])
def test_ill_conditioned(scale):
    a = scale * random_matrix(40) * np.logspace(0, -20, 40)
    message = complaint(LinAlgWarning, solved, a, np.ones(40))
    rcond = float(re.match(r"An ill-conditioned matrix detected: the matrix has rcond = (\S+),", message)[1])
    assert 0.99 < rcond * np.linalg.cond(a / scale, 1) < 3


def test_refinement_repairs_pivot_growth():
    a, x = wilkinson(56), np.stack([np.cos(np.arange(56)), np.eye(56)[0]], axis=1)
    assert abs(solved(a, a @ x, check=False) - x).max() > 1e-3
    assert_allclose(solved(a, a @ x), x, rtol=0, atol=1e-12)


def test_a_residual_that_underflows_passes_nothing():
    a = np.array([[3.0, 1], [1, 2]])
    with numerical_warnings() as texts:
        assert_allclose(solved(a * 5e-324, np.full(2, 5e-324)), [0.2, 0.4], rtol=1e-15)
    assert not texts
    assert "underflow" in complaint(LinAlgWarning, solved, a * 1e200, np.full(2, 1e-120))
    assert "overflow" in complaint(LinAlgWarning, solved, a * 1e-200, np.full(2, 1e200))


def test_a_lower_triangle_keeps_its_digits_and_its_zeros():
    a = np.tril(np.random.default_rng(0).standard_normal((40, 40)))
    with numerical_warnings():
        inverse = solved(a, np.eye(40))
    expected = scipy.linalg.solve_triangular(a, np.eye(40), lower=True)
    assert not np.triu(inverse, 1).any()
    assert abs(inverse - expected).max() < 1e-13 * abs(expected).max()


def test_only_a_failure_is_factored_again(monkeypatch):
    shapes, factor = [], factoring.factor
    monkeypatch.setattr(factoring, "factor", lambda *given: shapes.append(given[1].rows) or factor(*given))
    a, x = random_matrix(40, cond=3), np.cos(np.arange(40))
    solved(a, a @ x)
    assert shapes == [40, 24, 8]
    a[0, 0] = 1e-17
    a[0] *= 1e30
    with pytest.warns(LinAlgWarning, match="ill-conditioned"):
        assert_allclose(solved(a, a @ x), x, rtol=0, atol=1e-14)
    assert shapes == [40, 24, 8] * 3


def test_growth_beyond_repair_is_named():
    a = wilkinson(200)
    message = complaint(LinAlgWarning, solved, a, a @ np.cos(np.arange(200)), panel_width=64)
    assert f"after refinement. The cause is pivot growth of {2.0**199:.3g}" in message


# Stacks


@pytest.mark.parametrize(
    ("a_shape", "a_chunks", "b_shape", "b_chunks", "blocks"),
    [
        ((7, 8, 8), (3, 5, 4), (7, 8, 2), (2, 8, 1), (3, 1, 1)),
        ((7, 8, 8), (3, 8, 8), (8,), None, (3, 1)),
        ((7, 8, 8), None, (7, 8, 1), (4, 8, 1), (2, 1, 1)),
        ((3, 1, 8, 8), (2, 1, 8, 8), (4, 8, 2), (3, 8, 2), (2, 2, 1, 1)),
        ((5, 8, 8), (2, 8, 8), (2, 1, 8, 1), None, (1, 3, 1, 1)),
    ],
)
def test_stacks_broadcast_and_keep_their_batch_chunks(a_shape, a_chunks, b_shape, b_chunks, blocks):
    a, b = random_matrix(a_shape), np.random.default_rng(0).normal(size=b_shape)
    x = ps.dask.solve(*[da.from_array(v, chunks=c) if c else v for v, c in ((a, a_chunks), (b, b_chunks))])
    assert x.numblocks == blocks
    assert_solves(a, x.compute(), b)


@pytest.mark.parametrize(("batch", "member"), [((6,), (4,)), ((3, 5), (2, 3))])
@pytest.mark.parametrize(("kind", "factor"), [(LinAlgError, 0), (ValueError, np.nan), (LinAlgWarning, 1e-30)])
def test_members_are_numbered_through_the_whole_stack(batch, member, kind, factor):
    a, b = random_matrix((*batch, 8, 8)), np.ones(8)
    a[member][:, 5] *= factor
    x = ps.dask.solve(da.from_array(a, chunks=(*[2] * len(batch), 8, 8)), b)
    assert complaint(kind, x.compute) == complaint(kind, ps.solve, a, b)
    assert_solves(a[:2], x[:2].compute(), b)  # the other chunks do not depend on it


# Mistakes


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda a: ps.dask.solve(a[:, :3], a), ValueError, "square"),
        (lambda a: ps.dask.solve(a, a[:3]), ValueError, "incompatible shapes"),
        (lambda a: ps.dask.solve(a[:1, :1], a), ValueError, "incompatible shapes"),
        (lambda a: ps.dask.solve(a[a[0] > 0], a), ValueError, "compute_chunk_sizes"),
        (lambda a: ps.dask.solve(a.astype(str), a), TypeError, "dtype"),
        (lambda a: ps.dask.solve(ps.to_device(np.eye(4)), a), TypeError, r"a\.get\(\)"),
        (lambda a: ps.dask.solve(a, a, strategy="fast"), ValueError, "unknown strategy"),
        (lambda a: ps.dask.solve(a, a, device="abacus"), ps.DeviceError, "matches no"),
        (lambda a: ps.dask.solve(a, a, device=stream_for(None).queue), TypeError, "index or a name"),
        (lambda a: ps.dask.solve(a, a, panel_width=0), ValueError, "panel_width"),
        (lambda a: ps.dask.lu_factor(a[None]), ValueError, "one matrix"),
        (lambda a: ps.dask.lu_solve((a, a[0]), a), ValueError, "piv must hold 4 integers"),
    ],
)
def test_mistakes_are_refused_before_compute(call, kind, words):
    with pytest.raises(kind, match=words):
        call(da.ones((4, 4), chunks=2))


def test_dask_is_optional():
    script = (
        "import sys, pivotsolve as ps; assert 'dask' not in sys.modules; sys.modules['dask'] = None; ps.dask"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    assert "pip install 'pivotsolve[dask]'" in run.stderr.splitlines()[-1]


def test_a_task_renumbers_only_its_own_warnings(monkeypatch):
    """A cluster in the client's process repeats each warning from another thread, while tasks run."""
    repeated = "member 1 of the batch, as another thread says"

    def solve(*args, **options):
        thread = threading.Thread(target=warn, args=(repeated, LinAlgWarning))
        thread.start()
        thread.join()
        return ps.solve(*args, **options)

    monkeypatch.setattr("pivotsolve.api.solvers.solve", solve)
    a = random_matrix((12, 8, 8))
    a[2::3, :, 0] *= 1e-30
    with numerical_warnings() as texts:
        ps.dask.solve(da.from_array(a, chunks=(3, 8, 8)), np.ones(8)).compute(scheduler="threads")
    assert sorted(int(re.search(r"member (\d+)", text)[1]) for text in texts) == [1, 1, 1, 1, 2, 5, 8, 11]
