"""CUDA's streams, graphs and reuse of memory, against an imitation of the driver that runs commands late."""

import functools
import gc
import importlib
import sys
import threading
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import BLOCKED, SINGULAR, M, V, X

import pivotsolve as ps
from pivotsolve.arrays import cuda as adapter
from pivotsolve.arrays import operands
from pivotsolve.runtime.memory import CallersPool
from pivotsolve.runtime.targets import stream_for
from pivotsolve.testing import assert_solves, random_matrix

imitation = pytest.importorskip("imitation", reason="needs cuda-bindings", exc_type=ImportError)
pytestmark = pytest.mark.opencl
driver = imitation.driver
NO_WAIT = {"check": False, "errors": "nan"}


class Foreign:
    """An array of a library without an adapter. Its values are still on their way, on its stream."""

    def __init__(self, values, stream, card=0, skip=0):
        self.driver, self.stream = imitation.Driver(), stream
        self.pointer = self.driver.allocate(skip + values.nbytes, card) + skip
        self.__cuda_array_interface__ = values.__array_interface__ | {
            "data": (self.pointer, False),
            "stream": stream,
        }
        self.write(values)

    def write(self, values):
        self.driver.cuMemcpyHtoDAsync(self.pointer, values, values.nbytes, self.stream or 0)


def in_a_thread(function):
    found = []
    (thread := threading.Thread(target=lambda: found.append(function()))).start()
    thread.join()
    return found[0]


def test_unaligned_operands_run_on_their_card_after_their_streams(driver):
    assert_allclose(ps.solve(Foreign(M, 77, card=1, skip=8), Foreign(V, None, card=1, skip=24)), X)
    with pytest.raises(np.linalg.LinAlgError):
        ps.solve(Foreign(SINGULAR, 77, card=1, skip=8), V)
    assert {card for card, _ in driver.launched_on} == {1}


def solve_with_kept_factors(a, b):
    return ps.factor(a, **NO_WAIT).solve(b)


def solve_with_factors_from_another_stream(a, b):
    return ps.factor(adapter.adopted(Foreign(M, 79), adapter.stream_of(0, 79))).solve(b)


def solve_with_lu(a, b):
    factors = ps.lu_factor(a, check_finite=False, errors="nan")
    return ps.lu_solve(factors, b, check_finite=False, errors="nan")


@pytest.mark.parametrize(
    "solve",
    [
        functools.partial(ps.solve, **NO_WAIT),
        functools.partial(ps.solve, **NO_WAIT, overwrite_a=True),
        solve_with_kept_factors,
        solve_with_factors_from_another_stream,
        solve_with_lu,
    ],
)
@pytest.mark.parametrize("rewritten", [0, 1], ids=["a", "b"])
def test_an_operand_may_be_rewritten_on_its_stream_after_a_call_that_does_not_wait(driver, solve, rewritten):
    for _ in range(2):  # the second call finds its plan
        a, b = Foreign(M, 77), Foreign(V, 78)
        x = solve(a, b)
        (a, b)[rewritten].write(np.ones_like((M, V)[rewritten]))
        driver.finish(77 + rewritten)
        assert_allclose(x, X)


def test_out_is_ready_on_its_own_stream(driver):
    for _ in range(2):
        out = Foreign(0 * X, 79)
        assert ps.solve(Foreign(M, 77), Foreign(V, 78), out=out, **NO_WAIT) is out
        copy = driver.read(out.pointer, X, 79)
        driver.finish(79)
        assert_allclose(copy, X)


def test_a_result_outlives_its_operands_and_their_stream(driver):
    a, b = Foreign(M, stream := driver.cuStreamCreate(0)), Foreign(V, stream)
    weakref.finalize(a, driver.cuStreamDestroy, stream)
    x = ps.solve(a, b, **NO_WAIT)
    del a, b
    assert stream in driver.destroyed
    interface = x.__cuda_array_interface__
    copy = driver.read(interface["data"][0], X, interface["stream"])
    driver.finish(interface["stream"])
    assert_allclose(copy, X)


def test_threads_on_the_per_thread_default_stream_get_their_own_answers(driver):
    def solve(a):
        return ps.solve(Foreign(a, imitation.PER_THREAD), Foreign(a[0], imitation.PER_THREAD), **NO_WAIT)

    matrices = [random_matrix(BLOCKED, seed=seed) for seed in range(2)]
    for a, x in [(a, in_a_thread(functools.partial(solve, a))) for a in matrices]:
        assert_solves(a, x.get(), a[0])


def test_a_pool_that_takes_the_per_thread_streams_for_one_gets_no_workspace_back_early(driver):
    """As torch's does."""
    pool = type(stream_for(None).queue.pool)(stream_for(None).context)
    stream = adapter.callers_stream(0, imitation.PER_THREAD, CallersPool(pool.allocate))
    a = random_matrix(BLOCKED)
    on_a, on_b = (adapter.adopted(Foreign(values, 77), stream) for values in (a, a[0]))
    driver.finish()
    in_a_thread(lambda: ps.solve(on_a, on_b, **NO_WAIT))
    ps.solve(on_a, on_b)  # which waits for this thread's stream alone
    assert pool.active_bytes > a.nbytes
    driver.finish()
    ps.release_memory()
    assert pool.active_bytes == 0


def test_a_capture_of_another_librarys_arrays_is_refused(driver):
    a, b = Foreign(M, 77), Foreign(V, 78)
    driver.begin_capture(78)
    with pytest.raises(ps.DeviceError, match="torch and CuPy, but not"):
        ps.solve(a, b, **NO_WAIT)
    assert not driver.end_capture(78).actions
    assert_allclose(ps.solve(a, b, **NO_WAIT), X)


@pytest.mark.parametrize("view", [lambda x: x, lambda x: x[:].T])
def test_memory_that_another_library_may_still_read_is_not_used_again(driver, view):
    a, b, other = (ps.to_device(array) for array in (M, V, 2 * V))
    copy = driver.read(view(ps.solve(a, b)).__cuda_array_interface__["data"][0], X, 77)
    later = [ps.solve(a, other) for _ in range(3)]
    driver.finish()
    assert_allclose(copy, X)
    assert_allclose(later, [2 * X] * 3)
    del a, b, other, later
    ps.release_memory()
    assert stream_for(None).memory.held() == 0


@pytest.fixture
def cupy(driver, monkeypatch):
    """As much of CuPy as its adapter uses. Its pool, like the real one, knows nothing of capture."""
    own = stream_for(None)
    pool, current = type(own.queue.pool)(own.context), type("Stream", (), {"ptr": 77})()

    class Memory(SimpleNamespace):
        device_id = 0

        def __add__(self, offset):
            return Memory(ptr=self.ptr + offset, mem=self.mem)

    def alloc(size):
        pointer, block = pool.allocate(size)
        return Memory(ptr=pointer, mem=block)

    class ndarray:
        __module__ = "cupy"

        def __init__(self, shape, dtype, memptr=None):
            host = np.empty(shape, dtype)
            self.shape, self.strides, self.dtype = host.shape, host.strides, host.dtype
            self.data = memptr or alloc(host.nbytes)

        def set(self, values):
            driver.cuMemcpyHtoDAsync(self.data.ptr, values, values.nbytes, 77)
            return self

        def get(self):
            copy = driver.read(self.data.ptr, np.empty(self.shape, self.dtype), 77)
            driver.finish(77)
            return copy

    runtime = SimpleNamespace(getDevice=lambda: 0, is_hip=False)
    module = SimpleNamespace(
        __version__="14.0.0",
        ndarray=ndarray,
        array=lambda values: ndarray(values.shape, values.dtype).set(values),
        cuda=SimpleNamespace(
            alloc=alloc, runtime=runtime, get_current_stream=lambda card: current, MemoryAsync=()
        ),
        stream=77,
        pool=pool,
    )
    name = "pivotsolve.arrays.cupy"
    monkeypatch.setitem(sys.modules, "cupy", module)
    monkeypatch.setitem(sys.modules, name, None)  # so that the real adapter, or none, is put back
    del sys.modules[name]
    importlib.import_module(name)
    yield module
    operands._adapter_for.cache_clear()


@pytest.fixture
def ours(driver):
    """The same for the library's own arrays, whose stream a caller can learn from them."""
    queue = stream_for(None).queue
    return SimpleNamespace(array=ps.to_device, stream=int(queue.handle), pool=queue.pool)


@pytest.mark.parametrize("library", ["cupy", "ours"])
@pytest.mark.parametrize("solve", [functools.partial(ps.solve, **NO_WAIT), solve_with_kept_factors])
def test_a_graph_keeps_its_memory_until_it_is_destroyed(driver, request, library, solve):
    library, a = request.getfixturevalue(library), random_matrix(BLOCKED)
    on_a, on_b = library.array(a), library.array(a[0])
    solve(on_a, on_b)
    before, threads = library.pool.active_bytes, set(threading.enumerate())
    driver.begin_capture(library.stream)
    x = solve(on_a, on_b)
    captured = len(driver.stream(library.stream).graph.actions)
    with pytest.raises(ps.DeviceError, match=r'cannot capture.*errors="nan"'):
        ps.solve(on_a, on_b)
    graph = driver.end_capture(library.stream)
    assert len(graph.actions) == captured

    sizes = [size // 8 for size, _ in library.pool._idle] * 3
    later = [library.array(np.ones(size)) for size in sizes]
    driver.replay(graph, library.stream)
    assert_solves(a, x.get(), a[0])
    assert all((array.get() == 1).all() for array in later)

    del x, later
    gc.collect()
    assert library.pool.active_bytes > before + a.nbytes
    graph.destroy()
    for thread in set(threading.enumerate()) - threads:
        thread.join(10)
    assert library.pool.active_bytes == before


def test_factors_pass_between_our_stream_and_a_callers(driver, cupy):
    assert_allclose(ps.factor(ps.to_device(M), **NO_WAIT).solve(cupy.array(V)).get(), X)
    assert_allclose(ps.factor(cupy.array(2 * M), **NO_WAIT).solve(ps.to_device(V)), X / 2)
    factors, b = ps.factor(ps.to_device(4 * M), **NO_WAIT), cupy.array(V)
    driver.begin_capture(cupy.stream)
    x = factors.solve(b)
    driver.replay(graph := driver.end_capture(cupy.stream), cupy.stream)
    assert_allclose(x.get(), X / 4)
    graph.destroy()


KEYS = [
    1,
    -1,
    (),
    (1, 2, np.int64(3)),
    np.s_[:, :2],
    np.s_[..., 1::2],
    np.s_[::-1, None, 2, ::-3],
    np.s_[1, ..., None],
    np.s_[5:],
]


@pytest.mark.parametrize("key", KEYS, ids=str)
def test_our_arrays_are_indexed_as_numpys(driver, key):
    host = np.arange(24.0).reshape(2, 3, 4)
    part = ps.to_device(host)[key]
    assert_array_equal(part.get(), host[key], strict=True)
    assert_array_equal(np.asarray(part.T), host[key].T, strict=True)
    assert_array_equal(adapter.adopted(part).get(), host[key], strict=True)


def test_our_arrays_are_sequences_and_their_slices_are_operands(driver):
    ab = ps.to_device(np.column_stack([M, V]))
    assert len(ab) == 3 and len(ab.T) == 4
    assert_array_equal([row.get() for row in ab[:, :3]], M)
    assert_allclose(ps.solve(ab[:, :3], ab[:, 3:]), X[:, None])
    assert_allclose(ps.solve(ab[::-1, 2::-1], ab[::-1, 3]), X[::-1])
    assert np.asarray(ab, np.float32).dtype == np.float32
    for key in ([0, 1], True, 1.0, np.array([0]), (0, ab)):
        with pytest.raises(TypeError, match="takes integers, slices"):
            ab[key]
    for key in (3, (0, 0, 0), (..., ...)):
        with pytest.raises(IndexError):
            ab[key]
    with pytest.raises(TypeError, match="no length"):
        len(ab[0, 0])
    with pytest.raises(ValueError, match="copy"):
        np.asarray(ab, copy=False)
