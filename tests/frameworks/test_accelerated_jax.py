"""JAX under the switch, against itself."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import SINGULAR, M, V

import pivotsolve as ps

jax = pytest.importorskip("jax")
jnp, linalg = jax.numpy, jax.scipy.linalg

CALLS = {
    "jax.numpy.linalg.solve": lambda a: (jnp.linalg.solve(a, V), linalg.expm(a / 4)),
    "jax.numpy.linalg.inv": lambda a: jnp.linalg.inv(a),
    "jax.numpy.linalg.det": lambda a: jnp.linalg.det(a),
    "jax.numpy.linalg.slogdet": lambda a: jnp.linalg.slogdet(a),
    "jax.scipy.linalg.solve": lambda a: linalg.solve(a, b=a.T, assume_a="sym"),
    "jax.scipy.linalg.inv": lambda a: linalg.inv(a),
    "jax.scipy.linalg.det": lambda a: linalg.det(a),
    "jax.scipy.linalg.lu": lambda a: (linalg.lu(a[jnp.array([0, 2, 1])]), linalg.lu(a, permute_l=True)),
    "jax.scipy.linalg.lu_factor": lambda a: linalg.lu_factor(a)[0],
    "jax.scipy.linalg.lu_solve": lambda a: linalg.lu_solve((a + 7, jnp.array([2, 1, 2], "i")), V, trans=1),
    "jax.scipy.linalg.solve_triangular": lambda a: linalg.solve_triangular(a + 7, V, "T", True),
    "jax.lax.linalg.tridiagonal_solve": lambda a: jax.lax.linalg.tridiagonal_solve(
        a[0].at[0].set(0), a[1] + 20, a[2].at[2].set(0), a
    ),
}


@pytest.fixture(autouse=True)
def _double():
    before = jax.config.jax_enable_x64  # the oldest JAX has its context manager elsewhere
    jax.config.update("jax_enable_x64", True)
    yield
    jax.config.update("jax_enable_x64", before)


def test_values_and_gradients_under_jit_and_vmap():
    def both(a):
        results, pull_back = jax.vjp(lambda a: {name: call(a) for name, call in CALLS.items()}, a)
        return results, pull_back(jax.tree.map(jnp.cos, results))

    program, batch = jax.jit(jax.vmap(both)), np.stack([M, M.T + 2])
    theirs = program(batch)
    with ps.accelerate("jax", always=True) as switch:
        ours = program(batch)
        text = str(jax.make_jaxpr(both)(M))
    assert set(switch.taken) == set(CALLS) and not switch.declined
    assert " lu[" not in text and "= lu " not in text
    assert "pivotsolve" not in str(jax.make_jaxpr(program)(batch))
    assert jax.tree.structure(ours) == jax.tree.structure(theirs)
    for x, y in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        assert_allclose(x, y, atol=1e-12, strict=True)


def test_results_that_are_not_finite_are_jaxs():
    def results(a):
        return {name: call(a) for name, call in CALLS.items()}, linalg.solve_triangular(a, V, lower=True)

    program = jax.jit(jax.vmap(results))
    batches = [np.stack([M, np.diag([2, 4, entry])]) for entry in (0, np.inf, np.nan)]
    theirs = list(map(program, batches)), jnp.linalg.inv(batches[0])
    with ps.accelerate("jax", always=True) as switch:
        ours = list(map(program, batches)), jnp.linalg.inv(batches[0])
    assert set(switch.taken) == set(CALLS)
    for x, y in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        assert_allclose(x, y, atol=1e-12, strict=True)


def test_a_solve_can_be_transposed():
    with ps.accelerate("jax", always=True) as switch:
        (y,) = jax.linear_transpose(lambda b: jnp.linalg.solve(M, b), V)(V)
    assert switch.taken
    assert_allclose(y, np.linalg.solve(M.T, V))


def test_errors_and_other_factorizations_are_left_to_jax():
    calls = [
        lambda: jnp.linalg.solve(M, V[:2]),
        lambda: jnp.linalg.inv(M[:2]),
        lambda: jnp.linalg.inv(M.tolist()),
        lambda: jnp.linalg.solve(M, V, lower=True),
        lambda: linalg.solve(M, V, assume_a="other"),
    ]

    def errors():
        for call in calls:
            with pytest.raises((ValueError, TypeError)) as caught:
                call()
            yield repr(caught.value)

    theirs = list(errors())
    with ps.accelerate("jax", always=True) as switch:
        assert list(errors()) == theirs
        assert jnp.isnan(linalg.solve(M + M.T, V, assume_a="pos")).all()
        assert not switch.taken
        assert jnp.linalg.slogdet(M, method="qr").sign == -1


def test_weak_types_are_jaxs():
    def types():
        weak = jnp.where(np.eye(3) > 0, 2.0, 1.0)
        solvers = [
            lambda a, b: jnp.linalg.solve(a, b),
            lambda a, b: linalg.solve_triangular(a, b),
            lambda a, b: linalg.lu_solve((a, np.arange(3, dtype="i")), b),
            lambda a, b: jax.lax.linalg.tridiagonal_solve(a[0], a[1], a[2], b),
            lambda a, b: (linalg.lu(a), linalg.lu_factor(a), jnp.linalg.inv(a), jnp.linalg.det(a)),
        ]
        return [jax.make_jaxpr(f)(a, b).out_avals for f in solvers for a in (weak, M) for b in (weak, M)]

    theirs = types()
    with ps.accelerate("jax", always=True) as switch:
        assert types() == theirs
    assert switch.taken


def test_jitted_functions_keep_their_methods():
    with ps.accelerate("jax", always=True):
        assert jnp.linalg.solve.eval_shape(M, V).shape == V.shape
        assert_allclose(jnp.linalg.det.lower(M).compile()(M), np.linalg.det(M))


def test_debug_nans_finds_a_singular_matrix():
    with jax.debug_nans(True), pytest.raises(FloatingPointError, match="pivotsolve_inv"):
        ps.jax.inv(SINGULAR)
    with ps.accelerate("jax", always=True) as switch, jax.debug_nans(True), pytest.raises(FloatingPointError):
        jnp.linalg.inv(SINGULAR)
    assert "RecursionError" not in str(switch)


def test_the_cpu_is_left_alone():
    with jax.default_device(jax.devices("cpu")[0]), ps.accelerate("jax") as switch:
        jnp.linalg.inv(jnp.asarray(M)), jax.jit(lambda a: jnp.linalg.inv(a))(M)
    assert "not on a CUDA card (2)" in str(switch)


@pytest.mark.parametrize("first", ["pivotsolve.{}", "{}"])
def test_the_frameworks_may_be_imported_after_the_switch(first):
    pytest.importorskip("torch")
    script = f"""
import numpy, pivotsolve
switch = pivotsolve.accelerate(always=True)
import {first.format("torch")}, {first.format("jax")}, torch, jax
torch.eye(3, dtype=torch.float64).inverse(), jax.jit(lambda a: jax.numpy.linalg.inv(a)).trace(numpy.eye(3))
print(*switch.taken)
"""
    done = subprocess.run([sys.executable, "-W", "error", "-c", script], capture_output=True, text=True)
    assert done.stdout.split() == ["torch.linalg.inv", "jax.numpy.linalg.inv"], done.stderr
    assert "verrid" not in done.stderr
