"""Band systems beside JAX's tridiagonal solver and SciPy's banded one."""

import importlib.util
import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.linalg
from session import Case, Row, Session, ratio

import pivotsolve as ps
from pivotsolve.bench.libraries import gpu_peers, ours
from pivotsolve.bench.timing import Timing, median_time
from pivotsolve.runtime.views import Array

TARGETS = [  # the diagonals on each side, the systems, and the speed-up over each peer
    (1, Case(16, batch=10**6), {"jax": 3}),
    (1, Case(128, batch=65536), {"jax": 2.5}),
    (1, Case(1024, batch=1024), {"jax": 1.5}),
    (1, Case(10**6), {"jax": 0.5, "scipy": 30}),
    (2, Case(256, batch=4096), {"scipy": 100}),
    (16, Case(1024, batch=1024), {"scipy": 100}),
]


def backward_error(ab: Array, x: Array, b: Array) -> float:
    """The worst member's, in units of ε. The corners of ab hold zeros."""
    (members, diagonals, n), x = ab.shape, x[..., 0]
    product = np.zeros((members, n + diagonals - 1))
    for d in range(diagonals):
        product[:, d : d + n] += ab[:, d] * x
    residual = abs(b[..., 0] - product[:, diagonals // 2 :][:, :n]).sum(-1)
    return float((residual / abs(ab).sum(-2).max(-1) / abs(x).sum(-1)).max() / np.finfo(ab.dtype).eps)


def problem(side: int, case: Case) -> tuple[Array, Array]:
    rng = np.random.default_rng(0)
    rows = np.arange(-side, side + 1)[:, None] + np.arange(case.n)
    ab = rng.standard_normal((case.batch, *rows.shape)) * ((rows >= 0) & (rows < case.n))
    return ab, rng.standard_normal((case.batch, case.n, 1))


def _jax(on_gpu: bool, ab: Array, b: Array) -> Callable[[], Any]:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # the other suites need memory too
    import jax

    solve = jax.jit(jax.lax.linalg.tridiagonal_solve)
    diagonals = np.roll(ab[:, 2], 1, -1), ab[:, 1], np.roll(ab[:, 0], -1, -1)
    with jax.enable_x64():
        inputs = jax.device_put((*diagonals, b), jax.devices(None if on_gpu else "cpu")[0])

    def call() -> Any:
        with jax.enable_x64():
            return solve(*inputs).block_until_ready()

    return call


def _scipy(_: bool, ab: Array, b: Array) -> Callable[[], Any]:
    return lambda: scipy.linalg.solve_banded((ab.shape[1] // 2,) * 2, ab, b, check_finite=False)


def _rows(session: Session, side: int, case: Case, targets: dict[str, float]) -> Iterator[Row]:
    ab, b = problem(side, session.actual(case))
    library = ours(session.device, arrays="torch" if "torch" in gpu_peers(session.device) else "opencl")
    operands = (side, side), library.put(ab), library.put(b)

    def timed(call: Callable[[], Any], get: Callable[[Any], Array] = np.asarray) -> Timing:
        seconds, runs, x = median_time(call, library.wait)
        error = backward_error(ab, get(x), b)
        return Timing(seconds, runs, "" if error < 30 else f"a backward error of {error:.2g} ε")

    timings = {
        "pivotsolve": timed(lambda: ps.solve_banded(*operands, check=False), library.get),
        "checked": timed(lambda: ps.solve_banded(*operands), library.get),
    }
    for peer in filter(importlib.util.find_spec, targets):
        theirs = timed({"jax": _jax, "scipy": _scipy}[peer](session.device.kind == "gpu", ab, b))
        figures = {"speed-up": ratio(theirs.seconds, timings["pivotsolve"].seconds)}
        yield session.row(case, timings | {peer: theirs}, figures, f"({side}, {side})", targets[peer])


def banded(session: Session) -> Iterator[Row]:
    """solve_banded on the device, with standard normal entries; the speed-up is that of check=False"""
    for target in TARGETS:
        yield from _rows(session, *target)
