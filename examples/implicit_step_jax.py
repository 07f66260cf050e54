"""Fit the rate constants of stiff reaction chains, by differentiating through implicit Euler steps.

Each chain has species that turn into their neighbours, y' = K y, and the fastest rate is a thousand times
the slowest. A step solves (I - hK) y⁺ = y. The code is written for one chain, and `vmap` makes each step one
batched solve. The fit runs twice, and only the module that `solve` comes from differs. Needs JAX.
"""

import functools
import time
from types import ModuleType

import jax
import jax.numpy as jnp

import pivotsolve.jax

CHAINS = 100 if jax.default_backend() == "cpu" else 50_000
SPECIES, ITERATIONS = 16, 40
STEPS = (0.01, 0.1, 1.0, 10.0)


def simulate(linalg: ModuleType, log_rates: jax.Array) -> jax.Array:
    """The logarithms of the amounts after each step. Every reaction runs backwards at a tenth of its rate."""
    rates = jnp.exp(log_rates)
    flows = jnp.diag(rates, -1) + jnp.diag(rates / 10, 1)
    k = flows - jnp.diag(flows.sum(0))

    def step(y: jax.Array, h: jax.Array) -> tuple[jax.Array, jax.Array]:
        y = linalg.solve(jnp.eye(SPECIES) - h * k, y)
        return y, jnp.log(y)

    return jax.lax.scan(step, jnp.ones(SPECIES), jnp.array(STEPS))[1]


def fit(linalg: ModuleType, measured: jax.Array) -> jax.Array:
    """Rprop: each parameter's stride grows while its slope keeps its sign, and shrinks when that turns."""
    slope = jax.grad(lambda log_rates: jnp.square(simulate(linalg, log_rates) - measured).sum())

    def improve(_: int, state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        log_rates, stride, previous = state
        sign = jnp.sign(slope(log_rates))
        stride = jnp.minimum(stride * jnp.where(sign * previous < 0, 0.5, 1.2), 0.5)
        return log_rates - sign * stride, stride, sign

    zeros = jnp.zeros(SPECIES - 1)
    return jax.lax.fori_loop(0, ITERATIONS, improve, (zeros, zeros + 0.1, zeros))[0]


def main() -> None:
    truth = jax.random.uniform(jax.random.key(0), (CHAINS, SPECIES - 1), minval=-3.5, maxval=3.5)
    measured = jax.jit(jax.vmap(functools.partial(simulate, jnp.linalg)))(truth)
    print(f"{CHAINS:,} chains of {SPECIES} species on {jax.default_backend()}, {ITERATIONS} iterations")
    for linalg in (jnp.linalg, pivotsolve.jax):
        fit_all = jax.jit(jax.vmap(functools.partial(fit, linalg)))
        fit_all(measured).block_until_ready()  # compiles
        start = time.perf_counter()
        found = fit_all(measured).block_until_ready()
        seconds, error = time.perf_counter() - start, float(jnp.median(abs(found - truth)))
        print(f"{linalg.__name__:>16}: {seconds:.2f} s, median relative error of a rate {error:.0e}")
        assert error < 0.05


if __name__ == "__main__":
    main()
