"""The CUDA arrays of torch, CuPy and JAX as operands."""

import contextlib
import pickle
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal
from support import BLOCKED, CAPTURE, DTYPES, SINGULAR, M, V, X

import pivotsolve as ps
from pivotsolve.runtime.devices import find_device
from pivotsolve.strategies import NAMES
from pivotsolve.testing import assert_lu, assert_solves, random_matrix
from pivotsolve.tuning.settings import override

pytestmark = pytest.mark.cuda
TALL = 600  # takes a team
NO_WAIT = {"check": False, "errors": "nan"}
A_WHILE = 10**8  # cycles


class Library(NamedTuple):
    module: object
    put: Callable
    get: Callable


@pytest.fixture
def torch():
    module = pytest.importorskip("torch")
    return Library(module, lambda x: module.tensor(x, device="cuda"), lambda x: x.cpu().numpy())


@pytest.fixture
def cupy():
    module = pytest.importorskip("cupy")
    return Library(module, module.array, module.asnumpy)


@pytest.fixture
def jax():
    module = pytest.importorskip("jax")
    with module.enable_x64(True):
        yield Library(module, module.numpy.array, np.asarray)


@pytest.fixture(params=["torch", "cupy", "jax"])
def library(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["torch", "cupy"])
def mutable(request):
    return request.getfixturevalue(request.param)


@contextlib.contextmanager
def only_the_status_crosses():
    from pivotsolve.runtime.cuda.queue import Queue

    refuse = mock.Mock(side_effect=AssertionError)
    with mock.patch.multiple(Queue, read=refuse, write=refuse):
        yield


def test_every_function_returns_the_same_kind_with_no_host_copy(library):
    a, b = random_matrix((2, BLOCKED, BLOCKED)), random_matrix((2, BLOCKED, 1), seed=1)
    on_a, on_b, wide = library.put(a), library.put(b), library.put(scipy.linalg.lu_factor(M)[1].astype(int))

    def results(a, b):
        lu, piv = ps.lu_factor(a)
        found = [ps.solve(a, b), ps.inv(a), lu, piv, ps.lu_solve((lu, piv), b, 1), ps.det(a), *ps.slogdet(a)]
        return [*found, *ps.lu(a), ps.lu(a, p_indices=True)[0], ps.factor(a, check=False).solve(b)]

    expected, lu, v = results(a, b), library.put(scipy.linalg.lu_factor(M)[0]), library.put(V)
    results(on_a, on_b)  # a first call may run trials
    with only_the_status_crosses():
        found = [*results(on_a, on_b), ps.lu_solve((lu, wide), v)]
    assert {type(x) for x in found} == {type(on_a)}
    for x, reference in zip(found, [*expected, X], strict=True):
        assert_allclose(library.get(x), reference, rtol=1e-12, strict=True)
    assert ps.to_device(on_a) is ps.to_device(on_a, "gpu") is on_a
    assert ps.solve_report(on_a, on_b).ok.all()
    with override(mixed_from=0):
        assert_solves(on_a, ps.solve(on_a, b, precision="mixed"), on_b)
    assert_solves(a, ps.factor(on_a).solve(b), b)
    assert_solves(a, ps.solve_rectangular(on_a, on_b), b)
    assert library.get(ps.echelon(on_a).rank).tolist() == [BLOCKED] * 2
    assert_solves(a, pickle.loads(pickle.dumps(ps.factor(on_a))).solve(on_b), b)
    assert library.get(ps.solve(on_a[:0], on_b[:0])).shape == (0, BLOCKED, 1)
    assert library.get(ps.det(library.put(M))) == pytest.approx(np.linalg.det(M))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(50, 3), (9, BLOCKED), (1, TALL), (1, 4500)])
def test_the_backends_give_the_same_bits(torch, dtype, shape, monkeypatch):
    if "opencl" not in find_device(None).backends:
        pytest.skip("needs a card that both backends see")
    a, b = random_matrix((*shape, shape[1]), dtype), random_matrix((*shape, 1), dtype, seed=1)
    monkeypatch.setenv("PIVOTSOLVE_BACKEND", "opencl")
    with override(split_from=np.inf):  # only CUDA has wgmma
        ours, theirs = ps.solve_report(torch.put(a), torch.put(b)), ps.solve_report(a, b)
        assert_array_equal(torch.get(ps.inv(torch.put(a), check=False)), ps.inv(a, check=False))
    assert_array_equal(torch.get(ours.x), theirs.x, strict=True)
    assert_array_equal(ours.rcond, theirs.rcond)


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.cluster] * ("cluster" in n)) for n in NAMES]
)
def test_every_strategy_and_barrier(torch, name):
    a = random_matrix(TALL)
    assert_lu(a, *ps.lu_factor(torch.put(a), strategy=name))


@pytest.mark.parametrize("n", [8, BLOCKED, TALL])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_strides_and_unaligned_slices(mutable, n, dtype):
    whole = random_matrix((2, 2 * n + 4, 2 * n + 4), dtype)
    resident = mutable.put(whole)
    for take in (lambda x: x[:, 1 : n + 1, 1 : n + 1], lambda x: x[1, : 2 * n : 2, 3 : n + 3].T):
        b = resident[0, 1, 1 : n + 1]
        x = mutable.get(ps.solve(take(resident), b, check=False))
        assert_solves(take(whole), x[..., None], np.broadcast_to(mutable.get(b), x.shape)[..., None])
        copy = mutable.put(whole)
        assert_lu(take(whole), *ps.lu_factor(take(copy), True, False, strategy="workgroup"))
    assert_array_equal(mutable.get(resident), whole)


def test_conjugated_and_negated_views(torch):
    a = torch.put(random_matrix(3, np.complex128))
    assert_solves(torch.get(a).conj().T, ps.solve(a.mH, V), V)
    assert_solves(-torch.get(a).imag, ps.solve(a.conj().imag, V), V)


def test_work_follows_the_current_stream(mutable):
    module, a = mutable.module, random_matrix(TALL)
    is_torch, on_a, big = module.__name__ == "torch", mutable.put(a), mutable.put(np.eye(4096))
    ps.solve(on_a, on_a[0], check=False, errors="nan")
    stream = module.cuda.Stream() if is_torch else module.cuda.Stream(non_blocking=True)
    (module.cuda.synchronize if is_torch else module.cuda.runtime.deviceSynchronize)()
    with module.cuda.stream(stream) if is_torch else stream:
        late = (big @ big @ big @ big)[:TALL, :TALL] @ on_a
        x = mutable.get(ps.solve(late, on_a[0], check=False, errors="nan") * 1)
    assert_solves(a, x, a[0])


def test_jax_does_not_wait_and_is_ordered(jax):
    a, big = random_matrix(TALL), jax.put(np.eye(4096))
    on_a = jax.put(a)
    xs = [
        ps.solve((big @ big @ big)[:TALL, :TALL] @ on_a * k, on_a[0], check=False, errors="nan") * k
        for k in (1, 2, 4, 8)
    ]
    for x in xs:
        assert_solves(a, x, a[0])


def test_results_are_ordinary_tensors(torch):
    a, b = torch.put(M), torch.put(V)
    for x in (ps.solve(a, b), ps.inv(a), ps.det(a), *ps.lu_factor(a)):
        assert x._base is None and x.is_contiguous() and x.untyped_storage().nbytes() <= a.nbytes
    gradient = torch.module.func.grad(lambda weights: weights @ ps.solve(a, b))(b)
    assert_allclose(torch.get(gradient), X)


def test_memory_is_the_callers(torch):
    a = torch.put(random_matrix(TALL))
    before = torch.module.cuda.memory_allocated()
    torch.module.cuda.reset_peak_memory_stats()
    x = ps.solve(a, a[0])
    assert torch.module.cuda.max_memory_allocated() - before > a.nbytes
    del x
    assert torch.module.cuda.memory_allocated() == before


def test_running_out_of_memory(mutable):
    module = mutable.module
    a = module.broadcast_to(mutable.put(np.ones(1)), (30_000, 30_000))
    if module.__name__ == "torch":
        limit = module.cuda.set_per_process_memory_fraction
    else:
        limit = lambda share: module.get_default_memory_pool().set_limit(fraction=share)  # noqa: E731
    limit(0.02)
    try:
        with pytest.raises(MemoryError, match="not free"):
            ps.solve(a, a[0])
    finally:
        limit(1.0)
    assert_allclose(mutable.get(ps.solve(mutable.put(M), V)), X)


@pytest.mark.parametrize("n", [3, BLOCKED, TALL])
@pytest.mark.parametrize("kept", [False, True])
def test_a_graph_is_replayed_on_new_data_after_a_singular_matrix(mutable, n, kept):
    module, a, b = mutable.module, mutable.put(np.eye(n)), mutable.put(np.ones(n))

    options = {"check": False, "errors": "nan"}
    earlier = ps.factor(a, **options)  # on another stream than the capture's

    def solve():
        return ps.factor(a, **options).solve(earlier.solve(b)) if kept else ps.solve(a, b, **options)

    if module.__name__ == "torch":  # kernels may still have to be loaded during the capture
        with module.cuda.graph(graph := module.cuda.CUDAGraph(), **CAPTURE):
            x = solve()
        replay = graph.replay
    else:
        with module.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            x = solve()
            replay = stream.end_capture().launch
    for seed in range(4):
        new = random_matrix(n, seed=seed)
        new[:, 1] *= seed % 2
        a[...] = mutable.put(new)
        replay()
        if seed % 2:
            assert_solves(new, x, np.ones(n))
        else:
            assert np.isnan(mutable.get(x)).all()


def test_a_call_that_waits_cannot_be_captured(torch):
    a, b = torch.put(SINGULAR), torch.put(V)
    with (
        torch.module.cuda.graph(torch.module.cuda.CUDAGraph(), **CAPTURE),
        pytest.raises(ps.DeviceError, match="capture"),
    ):
        ps.solve(a, b)
    assert_allclose(torch.get(ps.solve(torch.put(M), b)), X)


def test_cupys_pool_gets_a_graphs_memory_back_only_when_the_graph_is_gone(cupy):
    module, a = cupy.module, random_matrix(TALL)
    with (
        module.cuda.Stream(non_blocking=True) as stream,
        module.cuda.using_allocator((pool := module.cuda.MemoryPool()).malloc),
    ):
        on_a = cupy.put(a)
        ps.solve(on_a, on_a[0], **NO_WAIT)
        before, threads = pool.used_bytes(), set(threading.enumerate())
        stream.begin_capture()
        x = ps.solve(on_a, on_a[0], **NO_WAIT)
        graph = stream.end_capture()
        later = [module.ones(size) for size in (8, TALL, TALL**2 // 8, TALL**2) for _ in range(9)]
        graph.launch(stream)
        assert_solves(a, cupy.get(x), a[0])
        assert all((cupy.get(array) == 1).all() for array in later)
        del x, later
        assert pool.used_bytes() > before + a.nbytes
        del graph
        stream.synchronize()
        for thread in set(threading.enumerate()) - threads:
            if thread.name == "pivotsolve-graph":
                thread.join(10)
        assert pool.used_bytes() == before


def foreign(array, stream, owner=None):
    """The array, as one of a library without an adapter."""
    interface = array.__cuda_array_interface__ | {"version": 3, "stream": stream}
    return SimpleNamespace(__cuda_array_interface__=interface, base=(array, owner))


def test_a_capture_of_another_librarys_arrays_is_refused(cupy):
    with cupy.module.cuda.Stream(non_blocking=True) as stream:
        a, b = (foreign(cupy.put(values), stream.ptr) for values in (M, V))
        stream.begin_capture()
        with pytest.raises(ps.DeviceError, match="torch and CuPy, but not"):
            ps.solve(a, b, **NO_WAIT)
        stream.end_capture()
    assert_allclose(ps.solve(a, b, **NO_WAIT), X)


def test_another_librarys_streams_and_ours_wait_for_each_other(torch):
    cuda, a, b, late = torch.module.cuda, torch.put(0 * M), torch.put(V), torch.put(M)
    first, second = cuda.Stream(), cuda.Stream()
    operands = foreign(a, first.cuda_stream), foreign(b, second.cuda_stream)
    for _ in range(2):  # the first time, loading kernels may wait for the card
        a.zero_(), b.copy_(torch.put(V)), cuda.synchronize()
        with cuda.stream(first):
            cuda._sleep(A_WHILE)
            a.copy_(late)
        x = ps.solve(*operands, **NO_WAIT)
        with cuda.stream(second):
            b.zero_()
        assert_allclose(x, X)
        cuda.synchronize()


def test_factors_pass_between_our_stream_and_torchs(torch, monkeypatch):
    monkeypatch.setenv("PIVOTSOLVE_BACKEND", "cuda")
    a, b, cuda = torch.put(M), torch.put(V), torch.module.cuda
    for k in (1, 2, 4):
        ours = ps.to_device(V)
        cuda._sleep(A_WHILE)
        assert_allclose(ps.factor(k * a, **NO_WAIT).solve(ours), X / k)
    factors = ps.factor(ps.to_device(M), **NO_WAIT)
    with cuda.graph(graph := cuda.CUDAGraph(), **CAPTURE):
        x = factors.solve(b)
    graph.replay()
    assert_allclose(torch.get(x), X)


def test_a_result_outlives_its_operands_and_their_stream(cupy):
    with cupy.module.cuda.Stream(non_blocking=True) as stream:
        x = ps.solve(*(foreign(cupy.put(values), stream.ptr, stream) for values in (M, V)), **NO_WAIT)
    assert x.__cuda_array_interface__["stream"] != stream.ptr
    del stream
    assert_allclose(cupy.get(cupy.module.asarray(x)), X)


@pytest.mark.parametrize(
    "kind", [lambda array: array, lambda array: foreign(array, 2)], ids=["cupy", "foreign"]
)
def test_threads_on_the_per_thread_default_stream(cupy, kind):
    def solve(a):
        with cupy.module.cuda.Device(0), cupy.module.cuda.Stream.ptds:
            operands = kind(cupy.put(a)), kind(cupy.put(a[0]))
            return [x.get() for x in [ps.solve(*operands, **NO_WAIT) for _ in range(30)]]

    matrices = [random_matrix(TALL, seed=seed) for seed in range(4)]
    with ThreadPoolExecutor(len(matrices)) as threads:
        for a, xs in zip(matrices, threads.map(solve, matrices), strict=True):
            assert_solves(a, xs[0], a[0])
            assert_array_equal(xs, [xs[0]] * len(xs))


def test_memory_that_torch_may_still_read_is_not_used_again(torch, monkeypatch):
    monkeypatch.setenv("PIVOTSOLVE_BACKEND", "cuda")
    a, b, other = (ps.to_device(values) for values in (M, V, 2 * V))
    for release in (False, False, True):
        torch.module.cuda._sleep(A_WHILE)
        copy = torch.module.from_dlpack(ps.solve(a, b)).clone()
        if release:
            ps.release_memory()
        later = [ps.solve(a, other) for _ in range(9)]
        assert_allclose(torch.get(copy), X)
        assert_allclose(later, [2 * X] * 9)


def test_our_own_arrays_pass_to_each_library(library, monkeypatch):
    monkeypatch.setenv("PIVOTSOLVE_BACKEND", "cuda")
    module, a = getattr(library.module, "numpy", library.module), ps.to_device(M)
    assert_allclose(library.get(module.from_dlpack(ps.solve(a, V))), X)
    views = [lambda a: a.T, lambda a: a[::-1, ::-2], lambda a: a[2], lambda a: a[0, 2]]
    if library.module.__name__ != "jax":  # which takes no gaps
        views += [lambda a: a[:, 1:], lambda a: a[None, ::2, 1], lambda a: a[3:]]
    for view in views:
        assert_array_equal(library.get(module.from_dlpack(view(a))), view(M), strict=True)


def test_tensors_that_cannot_be_taken(torch, cupy):
    with pytest.raises(TypeError, match=r"pivotsolve\.torch"):
        ps.solve(torch.put(M).requires_grad_(), V)
    with pytest.raises(TypeError, match=r"pivotsolve\.torch"):
        torch.module.func.vmap(ps.inv)(torch.put(M[None]))
    with pytest.raises(TypeError, match="float16"):
        ps.inv(torch.put(M).half())
    with pytest.raises(ValueError, match="one kind"):
        ps.solve(torch.put(M), cupy.put(V))
