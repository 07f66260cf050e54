"""Whole jitted programs in float64, with pivotsolve.jax's functions and with JAX's own."""

import functools
import importlib.util
import os
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import numpy as np
from session import Case, Row, Session, ratio

from pivotsolve.bench.timing import Timing, median_time

SCANS = {Case(n, batch=batch): 3.5 for n in (8, 16, 32) for batch in (1, 1000)}
STIFF = {Case(16): 2.0, Case(16, batch=1024): 2.0, Case(32, batch=8192): 2.0, Case(1024): 1.6}
STEPS = 200


def scan(ours: bool, n: int, batch: int) -> Any:
    """Each step's matrix depends on the last solution, so that XLA cannot factor it outside the loop."""
    import jax
    import jax.numpy as jnp

    import pivotsolve.jax

    solve, generator = (pivotsolve.jax if ours else jnp.linalg).solve, np.random.default_rng(0)
    a = generator.standard_normal((batch, n, n)) + 4 * np.sqrt(n) * np.roll(np.eye(n), 1, 0)
    operands = jax.device_put((a, generator.standard_normal((batch, n, 1))))

    def program(a: Any, b: Any) -> Any:
        return jax.lax.scan(lambda y, _: (solve(a + y * jnp.eye(n), b + y), None), 0 * b, length=STEPS)[0]

    return functools.partial(jax.jit(program).lower(*operands).compile(), *operands)


def stiff(ours: bool, n: int, batch: int) -> Any:
    """Fisher's equation on a ring of n cells, for a batch of reaction rates."""
    import diffrax
    import jax
    import jax.numpy as jnp

    import pivotsolve.jax

    def field(t: Any, y: Any, rate: Any) -> Any:
        return 0.1 * n**2 * (jnp.roll(y, 1) - 2 * y + jnp.roll(y, -1)) + rate * y * (1 - y)

    def integrate(rate: Any) -> Any:
        start = 0.2 + 0.1 * jnp.sin(2 * jnp.pi * jnp.arange(n) / n)
        term, steps = diffrax.ODETerm(field), diffrax.PIDController(rtol=1e-6, atol=1e-8)
        solver = diffrax.Kvaerno5()
        return diffrax.diffeqsolve(term, solver, 0.0, 1.0, 1e-3, start, rate, stepsize_controller=steps).ys

    rates = jnp.linspace(2.0, 6.0, batch)
    program = jax.vmap(integrate) if batch > 1 else lambda rates: integrate(rates[0])
    # lineax looks these up while it is traced and lowered, and JAX keeps traces.
    linalg = pivotsolve.jax if ours else jax.scipy.linalg
    spies = {name: mock.Mock(wraps=getattr(linalg, name)) for name in ("lu_factor", "lu_solve")}
    jax.clear_caches()
    with mock.patch.multiple(jax.scipy.linalg, **spies):
        lowered = jax.jit(program).lower(rates)
    if not all(spy.called for spy in spies.values()):
        raise RuntimeError("diffrax did not use the functions that are to be timed")
    return functools.partial(lowered.compile(), rates)


def _time(make: Callable[..., Any], ours: bool, case: Case, on_gpu: bool) -> tuple[Timing, Any]:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # the other suites need memory too
    import jax

    try:
        with jax.enable_x64(True), jax.default_device(jax.devices(None if on_gpu else "cpu")[0]):
            program = make(ours, case.n, case.batch)
            seconds, runs, result = median_time(lambda: program().block_until_ready(), lambda: None)
    except Exception as error:  # JAX and diffrax have their own kinds
        return Timing(None, fault=f"{type(error).__name__}: {error}"), None
    return Timing(seconds, runs), np.asarray(result)


def row(session: Session, make: Callable[..., Any], case: Case, target: float) -> Row:
    on_gpu = session.device.kind == "gpu"
    (ours, x), (theirs, y) = (_time(make, who, session.actual(case), on_gpu) for who in (True, False))
    if x is not None and y is not None and not np.allclose(x, y, rtol=1e-6, atol=1e-9):
        ours = ours._replace(fault=f"the result is {np.abs(x - y).max():.3g} from JAX's")
    figures = {"speed-up": ratio(theirs.seconds, ours.seconds)}
    what = f"scan of {STEPS} solves" if make is scan else "diffrax Kvaerno5"
    return session.row(case, {"pivotsolve": ours, "jax": theirs}, figures, what, target)


def jax_programs(session: Session) -> Iterator[Row]:
    """whole jitted programs beside JAX's own: a scan of solves, and diffrax's stiff solver"""
    for library, make, targets in (("jax", scan, SCANS), ("diffrax", stiff, STIFF)):
        if importlib.util.find_spec(library):
            yield from (row(session, make, case, target) for case, target in targets.items())
