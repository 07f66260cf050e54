"""The suites that measure pivotsolve alone: latency, start-up, memory, and where the time goes."""

import functools
import importlib
import itertools
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl
from session import Case, Row, Session, middle_round

import pivotsolve as ps
from pivotsolve.algorithms.blas.gemm import gemm, shared_gemm, split_left
from pivotsolve.arrays.layouts import matrices
from pivotsolve.arrays.operands import as_operand
from pivotsolve.arrays.placement import place
from pivotsolve.bench.problems import Problem, faults
from pivotsolve.bench.timing import Timing, median_time
from pivotsolve.runtime.plan import Plan
from pivotsolve.runtime.targets import stream_for, target_of
from pivotsolve.runtime.views import View
from pivotsolve.tuning.settings import override

# A kernel belongs to the first phase that has a part of its name. A launch that does two jobs counts once:
# "panel" includes the update that runs beside it, and "swap" the solve with the panel's own triangle.
PHASES = {
    "panel": ("factor_", "panel", "small_solve", "medium_solve"),
    "swap": ("swap", "permute", "row_order"),
    "triangular": ("trsv", "substitute", "gemv"),
    "update": ("gemm", "split"),
    "transfer": ("transfer",),
}

FIRST_SOLVE = """
import sys, time, numpy as np
a, b = np.load("a.npy"), np.load("b.npy")
if sys.argv[2] == "torch":
    import torch
    a, b = torch.tensor(a).cuda(), torch.tensor(b).cuda()
start = time.perf_counter()
import pivotsolve as ps
imported = time.perf_counter()
x = ps.solve(a, b, device=int(sys.argv[1]))
print(imported - start, time.perf_counter() - start)
np.save("x.npy", x.cpu() if sys.argv[2] == "torch" else x)
"""
CACHE_VARIABLES = ("XDG_CACHE_HOME", "CUDA_CACHE_PATH", "POCL_CACHE_DIR")


def _verified(problem: Problem, x: Any, seconds: float, runs: int = 1) -> dict[str, Timing]:
    answer = x if isinstance(x, np.ndarray) else x.get()
    return {"pivotsolve": Timing(seconds, runs, faults(problem, {"x": answer}).get("x", ""))}


def latency(session: Session) -> Iterator[Row]:
    """A small solve, NumPy in and out; the figure is for the default checks"""
    case = Case(16)
    timings = session.time(case, ["pivotsolve", "checked", *session.peers(case), "numpy"], resident=False)
    seconds = timings["checked"].seconds
    yield session.row(case, timings, {"µs": seconds and 1e6 * seconds}, at_most=150)


def startup(session: Session) -> Iterator[Row]:
    """The first solve in a new process, with pivotsolve's import and the default checks"""
    limits = {"opencl": (10.0, 1.5), "cuda": (5.0, 1.0)}
    for backend, case in itertools.product(session.device.backends, (Case(16), Case(2048))):
        problem = session.problem(case)
        with tempfile.TemporaryDirectory() as folder:
            np.save(Path(folder, "a.npy"), problem.a)
            np.save(Path(folder, "b.npy"), problem.b)
            environment = os.environ | {name: str(Path(folder, name)) for name in CACHE_VARIABLES}
            environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
            environment["PIVOTSOLVE_BACKEND"] = backend
            on = "torch" if backend == "cuda" and "torch" in session.peers(case) else "numpy"
            command = [sys.executable, "-c", FIRST_SOLVE, str(session.device.index), on]
            for cache, limit in zip(("empty", "warm"), limits[backend], strict=True):
                output = subprocess.check_output(command, cwd=folder, env=environment, text=True)
                imports, total = map(float, output.split()[-2:])
                timings = _verified(problem, np.load(Path(folder, "x.npy")), total)
                figures, what = {"import, s": imports, "all, s": total}, f"{backend}, {on}, {cache} cache"
                yield session.row(case, timings, figures, what, at_most=limit)


def memory(session: Session) -> Iterator[Row]:
    """Peak device memory as a multiple of the matrix, which is included"""
    case = Case(8192)
    problem = session.problem(case)
    ways: dict[str, tuple[bool, dict[str, Any], float]] = {
        "NumPy, checked": (False, {}, 2.1),
        "on the device, checked": (True, {}, 2.1),
        "mixed, checked": (True, {"precision": "mixed"}, 2.3),
        "overwrite_a, relaunch": (True, {"overwrite_a": True, "check": False, "strategy": "relaunch"}, 1.2),
    }
    for what, (resident, options, limit) in ways.items():
        account = stream_for(session.device).memory
        before, account.peak = account.in_use(), 0
        a, b = (ps.to_device(array, session.device) if resident else array for array in problem)
        with override(mixed_from=0):
            x = ps.solve(a, b, device=session.device, **options)
        peak = (account.peak - before) / problem.a.nbytes
        row = session.row(case, _verified(problem, x, 0), {"peak": peak}, what, at_most=limit)
        del a, b, x
        yield row | {"ms": {}}


def update(session: Session) -> Iterator[Row]:
    """C -= A B at depth 512, five times in a row, beside cuBLAS; "halves" includes splitting the operands"""
    yield _product(session, "float64", 1e-11, 48, {"plain": (gemm,), "by ticket": (_by_ticket, False)})
    halves = {"float16 halves": (_by_ticket, True), "TF32 halves": (_by_ticket, False)}
    yield _product(session, "float32", 1e-3, 90, {"plain": (gemm,), **halves})


def _product(session: Session, dtype: str, tolerance: float, target: float, ways: dict[str, Any]) -> Row:
    """Each of the `ways` is a builder and its parameters."""
    torch, case, repeats = importlib.import_module("torch"), Case(8192, dtype), 5
    n, kind = session.actual(case).n, getattr(torch, dtype)
    a, b = (torch.randn(shape, dtype=kind, device="cuda") for shape in [(n, 512), (512, n)])
    c = a.new_empty(n, n)
    operands = [as_operand(x, "operand") for x in (c, a, b)]
    stream = place(None, np.dtype(dtype), *operands).stream
    views = [matrices(stream, operand, np.dtype(dtype)) for operand in operands]
    calls = {"torch": lambda: c.addmm_(a, b, alpha=-1)}
    calls |= {name: functools.partial(stream.run, way[0], views, *way[1:]) for name, way in ways.items()}

    def timed(call: Callable[[], Any]) -> Timing:
        time.sleep(0.1)  # so that none is slowed by the power that the one before it drew
        torch.matmul(a, b, out=c)
        call()
        fault = "" if c.abs().max() < tolerance else "the product differs from cuBLAS's"
        seconds, runs, _ = median_time(lambda: [call() for _ in range(repeats)], torch.cuda.synchronize, 0)
        return Timing(seconds / repeats, runs, fault)

    timings = middle_round([{name: timed(call) for name, call in calls.items()} for _ in range(3)])
    figures = {f"{name}, TFLOP/s": 2e-12 * n * n * 512 / timing.seconds for name, timing in timings.items()}
    return session.row(case, timings, figures, at_least=target)


def _by_ticket(plan: Plan, c: View, a: View, b: View, rough: bool) -> None:
    """As large solves do it."""
    shared_gemm(plan, c, split_left(plan, a, rough), b)(plan.device.compute_units)


def breakdown(session: Session) -> Iterator[Row]:
    """Where one solve's milliseconds go, on a profiling queue; idle is the rest of the wall-clock time"""
    context = target_of(session.device, "opencl").context.handle
    queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
    for case in map(Case, (256, 1024, 4096, 8192)):
        yield _traced(session, queue, case, resident=True, check=False)
    yield _traced(session, queue, Case(4096), resident=False, check=True)


def _traced(session: Session, queue: cl.CommandQueue, case: Case, resident: bool, check: bool) -> Row:
    problem, stream = session.problem(case), stream_for(queue)
    a, b = (ps.to_device(array, queue) if resident else array for array in problem)
    runs = []
    for _ in range(6):
        queue.finish()
        trace: list[tuple[str, cl.Event]] = []
        stream.queue.trace, start = trace, time.perf_counter()
        x = ps.solve(a, b, device=queue, strategy="auto", check=check)
        queue.finish()
        runs.append((time.perf_counter() - start, trace))
    stream.queue.trace = None
    seconds, trace = sorted(runs[1:], key=lambda run: run[0])[2]

    kernels: dict[str, float] = defaultdict(float)
    for name, event in trace:
        kernels[name] += 1e-6 * (event.profile.end - event.profile.start)
    phases = dict.fromkeys([*PHASES, "other"], 0.0)
    for name, ms in kernels.items():
        phases[next((phase for phase in PHASES if any(p in name for p in PHASES[phase])), "other")] += ms
    figures = phases | {"idle": 1e3 * seconds - sum(phases.values()), "commands": len(trace)}
    counts = Counter(name for name, _ in trace)
    row = session.row(case, _verified(problem, x, seconds, 5), figures, "" if resident else "NumPy, checked")
    return row | {"kernels": {name: {"launches": counts[name], "ms": ms} for name, ms in kernels.items()}}
