"""Threads, processes, fork and Ctrl-C."""

import hashlib
import os
import signal
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyopencl as cl
import pytest
from support import held_back, opencl_context
from teams import BARRIERS, DEADLINE, in_new_processes

import pivotsolve as ps
from pivotsolve.runtime import plan
from pivotsolve.runtime.programs import forget_plans
from pivotsolve.runtime.targets import stream_for
from pivotsolve.testing import assert_lu, assert_solves, random_matrix

pytestmark = pytest.mark.filterwarnings("ignore::pivotsolve.FallbackWarning")

STRATEGIES = ["relaunch", "workgroup", *(f"persistent:{barrier}" for barrier in BARRIERS)]
A, B = random_matrix(400, seed=1), random_matrix((400, 1), seed=2)


def new_queue():
    return cl.CommandQueue(opencl_context())


@pytest.mark.parametrize("queue", [lambda: None, new_queue], ids=["one queue", "a queue each"])
def test_many_threads(queue):
    """Threads share plans and kernel objects, and one's singular matrix is no other's."""
    start = threading.Barrier(2 * len(STRATEGIES))

    def work(seed):
        device, a = queue(), random_matrix(A.shape, seed=seed)
        if singular := seed % 3 == 0:
            a[:, seed] = 0
        start.wait(DEADLINE)
        for _ in range(3):
            report = ps.solve_report(a, B, strategy=STRATEGIES[seed % len(STRATEGIES)], device=device)
            assert report.info == (seed + 1 if singular else 0)
            if not singular:
                assert report.ok and report.refinements == 0
                assert_solves(a, report.x, B)

    with ThreadPoolExecutor(start.parties) as pool:
        list(pool.map(work, range(start.parties)))


def test_threads_share_a_factorization():
    factors = ps.factor(A)
    sides = [random_matrix(B.shape, seed=seed) for seed in range(32)]
    with ThreadPoolExecutor(8) as pool:
        for x, b in zip(pool.map(factors.solve, sides), sides, strict=True):
            assert_solves(A, x, b)


def _factor_repeatedly():
    """The digests of the factors, with the strategy that ran."""
    seen = set()
    for _ in range(20):
        with warnings.catch_warnings(action="ignore", category=ps.FallbackWarning):
            factors = ps.factor(A, check=False, strategy="persistent")
        digest = hashlib.sha256(factors.lu.get().tobytes() + factors.piv.get().tobytes()).hexdigest()
        if (factors.strategy, digest) not in seen:
            assert_lu(A, factors.lu, factors.piv)
        seen.add((factors.strategy, digest))
    return seen


def test_several_processes_on_one_device():
    seen = _factor_repeatedly().union(*in_new_processes(_factor_repeatedly, count=3))
    assert len(dict(seen)) == len(seen), "one strategy gave different bits"


def _exit_code_of_fork(child):
    if pid := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    signal.alarm(DEADLINE // 4)  # a hang becomes a failure
    try:
        child()
        os._exit(0)
    finally:
        os._exit(1)


def _fork_before_and_after_solving():
    def solves():
        assert_solves(A, ps.solve(A, B, check=False), B)

    def is_refused():
        for call in (solves, ps.devices, lambda: factors.solve(B), lambda: ps.solve(on_device, B)):
            with pytest.raises(ps.DeviceError, match="spawn"):
                call()

    before = _exit_code_of_fork(solves)
    factors, on_device = ps.factor(A, check=False), ps.to_device(A)
    after = _exit_code_of_fork(is_refused)
    solves()
    return before, after


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
def test_a_forked_child_solves_or_is_told_to_spawn():
    assert in_new_processes(_fork_before_and_after_solving) == [(0, 0)]


@pytest.fixture
def _ctrl_c_raises():
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    yield
    signal.signal(signal.SIGINT, previous)


class Watched(list):
    """A stream's trace that calls `watch` after each command."""

    def __init__(self, watch):
        super().__init__()
        self._watch = watch

    def append(self, entry):
        super().append(entry)
        self._watch(self)


@pytest.mark.usefixtures("_ctrl_c_raises")
def test_ctrl_c_leaves_the_library_usable(strategy):
    """The interrupted solve has flagged a singular matrix, which the next must not inherit."""
    stream, singular = stream_for(None), A * (np.arange(len(A)) > 0)

    def count_commands():
        stream.queue.trace = []
        ps.solve_report(singular, B, strategy=strategy)
        return len(stream.queue.trace)

    commands = min(count_commands() for _ in range(5))  # a time-out adds some
    for last in (1, 1 + commands // 4, 1 + commands // 2):
        stream.queue.trace = Watched(
            lambda trace, last=last: len(trace) == last and signal.raise_signal(signal.SIGINT)
        )
        with pytest.raises(KeyboardInterrupt):
            ps.solve(singular, B, strategy=strategy)
        assert len(stream.queue.trace) == last
        stream.queue.trace = None
        assert_solves(A, ps.solve(A, B, strategy=strategy), B)


@pytest.mark.usefixtures("_ctrl_c_raises")
def test_ctrl_c_at_any_moment(strategy):
    ps.solve(A, B, strategy=strategy)
    for delay in (0.001, 0.004, 0.015):
        timer = threading.Timer(delay, signal.raise_signal, [signal.SIGINT])
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            for _ in range(10_000):
                ps.solve(A, B, strategy=strategy)
        timer.join()
        assert_solves(A, ps.solve(A, B, strategy=strategy), B)


def test_the_host_never_runs_far_ahead(monkeypatch):
    """What is queued cannot be cancelled, so this is what makes Ctrl-C prompt. The device is held back
    here until the host has had ample time to queue everything."""
    monkeypatch.setattr(plan, "WORK_PER_UNIT", 1e7 / stream_for(None).device.compute_units)
    forget_plans()
    queue = new_queue()
    stream, a, b = stream_for(queue), ps.to_device(A, queue), ps.to_device(B, queue)
    stream.queue.trace = []
    ps.solve(a, b, strategy="relaunch", check=False)
    commands, stream.queue.trace = len(stream.queue.trace), []

    with ThreadPoolExecutor(1) as pool:
        with held_back(queue):
            solving = pool.submit(ps.solve, a, b, strategy="relaunch", check=False)
            with pytest.raises(TimeoutError):
                solving.result(0.5)
            queued = len(stream.queue.trace)
        assert_solves(A, solving.result(DEADLINE), B)
    forget_plans()
    assert 0 < queued < commands / 4
