"""pivotsolve.torch and pivotsolve.jax beside the functions that they replace."""

import importlib.util
import os
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from session import Case, Row, Session, in_turns, ratio

from pivotsolve.bench.problems import Problem, faults
from pivotsolve.bench.timing import Timing, median_time
from pivotsolve.runtime.views import Array
from pivotsolve.testing import backward_error

TARGETS = {
    Case(16, "float32"): None,
    Case(32, "float32", 10**5): 2.0,
    Case(128, "float32", 2000): 2.0,
    Case(2048, "float32"): 1.5,
}


class Step(NamedTuple):
    """A solve and its backward pass, on operands that are on the device already."""

    call: Callable[[], Any]  # gives x, and the gradients of a and b
    wait: Callable[[], object]
    get: Callable[[Any], Array]


def _torch(on_gpu: bool, ours: bool, *operands: Array) -> Step:
    import torch

    import pivotsolve.torch

    on_gpu = on_gpu and torch.cuda.is_available()
    solve = (pivotsolve.torch if ours else torch.linalg).solve
    a, b, weights = (torch.tensor(x, device="cuda" if on_gpu else "cpu") for x in operands)
    inputs = a.requires_grad_(), b.requires_grad_()

    def call() -> Any:
        x = solve(*inputs)
        return x, *torch.autograd.grad(x, inputs, weights)

    return Step(call, torch.cuda.synchronize if on_gpu else lambda: None, lambda x: x.numpy(force=True))


def _jax(on_gpu: bool, ours: bool, *operands: Array) -> Step:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # the other suites need memory too
    import jax

    import pivotsolve.jax

    solve = (pivotsolve.jax if ours else jax.numpy.linalg).solve
    inputs = jax.device_put(operands, jax.devices(None if on_gpu else "cpu")[0])

    @jax.jit
    def step(a: Any, b: Any, weights: Any) -> Any:
        x, backward = jax.vjp(solve, a, b)
        return x, *backward(weights)

    return Step(lambda: jax.block_until_ready(step(*inputs)), lambda: None, np.asarray)


def _time(step: Step, problem: Problem, weights: Array) -> tuple[Timing, float]:
    """Also the backward error of b's gradient, which solves the transposed system."""
    try:
        seconds, runs, results = median_time(step.call, step.wait)
    except Exception as error:  # each framework has its own kinds
        return Timing(None, fault=f"{type(error).__name__}: {error}"), 0
    x, grad_a, grad_b = map(step.get, results)
    fault = faults(problem, {"x": x}).get("x", "")
    if not np.allclose(grad_a, -grad_b * x.mT, rtol=1e-5, atol=0):
        fault = "a's gradient is not minus the outer product of b's gradient and x"
    return Timing(seconds, runs, fault), float(np.max(backward_error(problem.a.mT, grad_b, weights)))


def beside(name: str, session: Session, case: Case, what: str, target: float | None) -> Row:
    """The row for one framework."""
    make, problem = {"torch": _torch, "jax": _jax}[name], session.problem(case)
    weights = np.random.default_rng(1).standard_normal(problem.b.shape, problem.b.dtype)
    steps = {
        who: make(session.device.kind == "gpu", who != name, *problem, weights)
        for who in ("pivotsolve", name)
    }
    (ours, error), (theirs, their_error) = (_time(step, problem, weights) for step in steps.values())
    # With A's own factors, a large transposed solve misses the acceptance rule in any library.
    if not error <= max(30 * np.finfo(case.dtype).eps, their_error):
        ours = ours._replace(fault=f"b's gradient has a backward error of {error:.3g}")
    calls = {who: step.call for who, step in steps.items()}
    timings = in_turns(calls, steps[name].wait, {"pivotsolve": ours, name: theirs}, box=0.03)
    speed_up = ratio(timings[name].seconds, timings["pivotsolve"].seconds)
    return session.row(case, timings, {"speed-up": speed_up}, what, target)


def frameworks(session: Session) -> Iterator[Row]:
    """solve, forward plus backward, beside the framework's own; torch is eager and JAX is jitted"""
    for case, target in TARGETS.items():
        for name in filter(importlib.util.find_spec, ("torch", "jax")):
            yield beside(name, session, case, name, target)
