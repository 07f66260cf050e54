"""Plans are shared and kept, a call takes few buffers, and a queue has one stream."""

import gc
import weakref
from functools import partial
from unittest import mock

import numpy as np
import pyopencl as cl
import pytest
from support import BLOCKED, SINGULAR, M, V, held_back, opencl_context

import pivotsolve as ps
from pivotsolve.runtime import stream, transfer
from pivotsolve.runtime.targets import stream_for
from pivotsolve.testing import assert_solves, random_matrix


@pytest.fixture
def recorded(monkeypatch):
    """The recipe of each plan that is recorded."""
    recipes, compiled = [], stream.compiled
    monkeypatch.setattr(stream, "compiled", lambda *given: recipes.append(given[0]) or compiled(*given))
    return recipes


def new_queue():
    return cl.CommandQueue(opencl_context())


@pytest.mark.parametrize(("dtype", "alignments"), [(np.float64, 2), (np.int8, 16 + 1)])
@pytest.mark.opencl
def test_slices_of_one_array_share_a_plan(recorded, dtype, alignments):
    a = (M + np.arange(40)[:, None, None] * np.eye(3)).astype(dtype)
    on_a, on_b = ps.to_device(a), ps.to_device(V)
    for member in range(len(a)):
        assert_solves(a[member], ps.solve(on_a[member], on_b), V)
    assert len(recorded) <= alignments


@pytest.mark.opencl
def test_a_slice_is_factored_where_it_lies():
    a = random_matrix((3, BLOCKED, BLOCKED))
    resident = ps.to_device(a)
    f = ps.factor(resident[2], overwrite_a=True, check=False, strategy="relaunch")
    assert (f.lu.base_data, f.lu.offset) == (resident.base_data, resident[2].offset)
    assert_solves(a[2], f.solve(np.ones(BLOCKED)), np.ones(BLOCKED))
    np.testing.assert_array_equal(resident.get()[:2], a[:2])


@pytest.mark.opencl
def test_many_queues_share_their_plans_and_keep_their_streams(recorded):
    ps.solve(M, V)
    queues, before = [new_queue() for _ in range(40)], len(recorded)
    streams = [stream_for(queue) for queue in queues]
    for queue in queues:
        assert_solves(M, ps.solve(M, V, device=queue), V)
    assert len(recorded) == before
    assert [stream_for(cl.CommandQueue.from_int_ptr(queue.int_ptr)) for queue in queues] == streams


@pytest.mark.opencl
def test_a_stream_ends_with_its_queue():
    ps.solve(M, V, device=(queue := new_queue()))
    watched, pools = weakref.ref(stream_for(queue)), len(stream_for(None).memory.pools)
    del queue
    gc.collect()
    assert watched() is None and len(stream_for(None).memory.pools) < pools


def test_temporaries_form_one_workspace(monkeypatch):
    a, b, memory = ps.to_device(random_matrix(520)), ps.to_device(np.ones(520)), stream_for(None).memory
    ps.solve(a, b, strategy="relaunch", check=False)
    asked, allocate = [], memory.allocate
    monkeypatch.setattr(memory, "allocate", lambda pool, sizes: asked.append(sizes) or allocate(pool, sizes))
    ps.solve(a, b, strategy="relaunch", check=False)
    assert [len(sizes) for sizes in asked] == [2]  # x, and the workspace with info


@pytest.mark.parametrize("n", [3, BLOCKED])
def test_every_function_launches_one_plan_and_reads_at_most_the_status(n, monkeypatch):
    a, b = ps.to_device(random_matrix(n)), ps.to_device(np.ones(n))
    factors, kept, launch = ps.lu_factor(a), ps.factor(a), stream.Stream.enqueue
    calls = [partial(function, a) for function in (ps.inv, ps.lu_factor, ps.det, ps.slogdet)]
    calls += [partial(ps.solve, a, b, transposed=transposed) for transposed in (False, True)]
    for call in [*calls, partial(ps.lu_solve, factors, b), partial(kept.solve, b)]:
        call()  # a first call may run trials
        monkeypatch.setattr(stream_for(None).queue, "trace", trace := [])
        with mock.patch.object(stream.Stream, "enqueue", autospec=True, side_effect=launch) as launched:
            call()
        assert launched.call_count == 1
        assert [name for name, _ in trace].count("transfer") <= 1


def test_a_singular_system_is_solved_once_and_leaves_no_trace(monkeypatch):
    a, b = ps.to_device(SINGULAR), ps.to_device(V)
    monkeypatch.setattr(stream_for(None).queue, "trace", trace := [])
    with pytest.raises(np.linalg.LinAlgError):
        ps.solve(a, b, check=False)
    assert [name for name, _ in trace].count("small_solve") == 1
    assert_solves(M, ps.solve(M, V), V)


@pytest.mark.opencl
def test_pending_solves_do_not_rescan_each_other(monkeypatch):
    queue = new_queue()
    f, b = ps.factor(M, check=False, device=queue), ps.to_device(V, queue)
    f.solve(b).finish()
    own, asked = stream_for(queue).queue, []
    monkeypatch.setattr(own, "has_ended", lambda event, ask=own.has_ended: asked.append(event) or ask(event))
    with held_back(queue):
        solutions = [f.solve(b) for _ in range(100)]
    assert_solves(M, solutions[-1], V)
    assert len(asked) < 110


@pytest.mark.gpu
@pytest.mark.opencl
def test_new_buffers_may_wait_behind_a_user_event():
    """NVIDIA's driver crashes here if a new buffer is touched by a migration instead of a fill."""
    for _ in range(10):
        queue = new_queue()
        f, b = ps.factor(M, check=False, device=queue), ps.to_device(V, queue)
        f.solve(b).finish()
        with held_back(queue):
            solutions = [f.solve(b) for _ in range(100)]
        assert_solves(M, solutions[-1], V)


@pytest.mark.opencl
def test_a_buffer_that_the_device_has_no_memory_for_is_not_kept():
    own = stream_for(queue := new_queue())
    with mock.patch.object(cl, "enqueue_fill_buffer", side_effect=cl.MemoryError("full")):
        with pytest.raises(MemoryError, match="which is not free"):
            ps.to_device(V, queue)
        assert own.queue.pool.managed_bytes == 0
    assert ps.to_device(V, queue).get().tolist() == V.tolist()


@pytest.mark.opencl
def test_every_context_keeps_its_pinned_memory(monkeypatch):
    monkeypatch.setattr(transfer, "CHUNK", 4096)
    contexts = [cl.Context([stream_for(None).device.cl_device]) for _ in range(3)]
    streams = [stream_for(cl.CommandQueue(context)) for context in contexts]
    first, second = ([transfer._staging_after(each) for each in streams] for _ in range(2))
    assert first == second
