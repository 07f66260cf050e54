"""Memory is given back."""

import gc
import sys
from unittest import mock

import numpy as np
import psutil
import pytest
from numpy.linalg import LinAlgError
from support import BLOCKED, SINGULAR, V

import pivotsolve as ps
from pivotsolve.api.decompositions import lu_factor_call
from pivotsolve.drivers.calls import perform
from pivotsolve.runtime.memory import CallersPool
from pivotsolve.runtime.programs import ENTRY_WEIGHT, LAUNCHES_KEPT, forget_plans
from pivotsolve.runtime.targets import stream_for
from pivotsolve.testing import random_matrix


def test_memory_stays_flat_over_ten_thousand_solves():
    memory, rng = stream_for(None).memory, np.random.default_rng(0)
    small, large = random_matrix((500, 3, 3)), random_matrix(BLOCKED + 60)

    def use_after(solves, rarely):
        for turn in range(solves):
            n = rng.integers(BLOCKED, len(large))
            a = small[: rng.integers(1, 40 if turn % rarely else len(small))]
            a = a if turn % 100 else large[:n, :n]
            ps.solve(a if turn % 3 else ps.to_device(a), a[0, 0] if a.ndim == 3 else a[0])
        assert len(stream_for(None).programs) <= LAUNCHES_KEPT / ENTRY_WEIGHT
        forget_plans()  # their size depends on which ones happen to be kept
        gc.collect()
        return np.array(
            [memory.in_use(), memory.held(), sys.getallocatedblocks(), psutil.Process().memory_info().rss]
        )

    early = use_after(4000, 1)  # fills the caches of calls and buffers
    in_use, held, objects, resident = use_after(6000, 10) - early
    assert in_use == 0
    assert held < 8e6
    assert objects < 4000  # one for each solve would show
    assert resident < 24e6


def test_nothing_stays_in_use():
    memory = stream_for(None).memory
    gc.collect()
    ps.release_memory()
    before = memory.in_use()
    f = ps.factor(random_matrix(BLOCKED))
    x = f.solve(ps.to_device(np.ones(BLOCKED)))
    assert memory.in_use() >= before + f.lu.nbytes
    with pytest.raises(LinAlgError):
        ps.solve(SINGULAR, V)
    del f, x
    gc.collect()
    ps.release_memory()
    assert memory.held() == memory.in_use() == before


def test_news_in_the_streams_scratch_outlives_the_next_call():
    _, findings = perform(lu_factor_call, {"a": SINGULAR}, check=False, errors="nan")
    ps.lu_factor(np.eye(len(SINGULAR)), check_finite=False)
    assert findings.get("info").item() == ps.factor(SINGULAR, errors="nan").info > 0


def test_no_copy_of_the_scratch_is_left_running(monkeypatch):
    kind, commands = type(stream_for(None).queue), mock.Mock()
    for name in ("copy", "finish"):
        spy = mock.create_autospec(getattr(kind, name), side_effect=getattr(kind, name))
        commands.attach_mock(spy, name)
        monkeypatch.setattr(kind, name, spy)
    perform(lu_factor_call, {"a": SINGULAR}, check=False, errors="nan")
    assert [name for name, *_ in commands.mock_calls][-2:] == ["copy", "finish"]


def test_deleted_factors_make_room_for_the_next(monkeypatch):
    memory, a = stream_for(None).memory, random_matrix(600)
    gc.collect()
    before = memory.peak = memory.in_use()
    f = ps.factor(a, check=False)
    monkeypatch.setenv("PIVOTSOLVE_MEMORY_LIMIT", str(memory.peak + a.nbytes // 2))
    f.solve(ps.to_device(a[0]))
    del f
    assert memory.in_use() < before + a.nbytes
    assert ps.factor(a, check=False).info == 0


def test_an_allocator_that_refuses_is_asked_again_after_the_pools_let_go(monkeypatch):
    stream, memory = stream_for(None), stream_for(None).memory
    ps.solve(random_matrix(BLOCKED), np.ones(BLOCKED))
    assert memory.held() > memory.in_use()
    idle = memory.held() - memory.in_use()

    def allocate(size):
        if memory.held() - memory.in_use() >= idle:
            raise RuntimeError("out of memory")
        return size

    monkeypatch.setattr(stream.queue, "pool", CallersPool(allocate))
    assert stream.allocate(32) == 32
