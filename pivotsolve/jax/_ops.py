"""Our kernels as JAX operations, which can be jitted and mapped. They have no derivatives of their own.

The operands of a call have the same number of batch axes, which broadcast. b is never a vector.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_batching import custom_vmap
from jax.experimental.buffer_callback import buffer_callback

from ..api import nonblocking
from . import _buffers

Arrays = tuple[Array, ...]


def _operation(kernel: _buffers.Kernel, describe: Callable[..., Arrays]) -> Callable[..., Arrays]:
    """`describe` gives the results for empty operands, and so the shapes and dtypes for all others."""

    @custom_vmap
    def operation(*operands: Array) -> Any:
        if any(x.size == 0 for x in operands):
            return describe(*operands)
        callback = functools.partial(_buffers.run, kernel)
        return buffer_callback(callback, jax.eval_shape(describe, *operands))(*operands)

    @operation.def_vmap
    def _(size: int, mapped: list[bool], *operands: Array) -> Any:
        """The mapped axis becomes one more batch axis. A matrix that is not mapped is factored once."""
        results = operation(*[x if m else x[None] for x, m in zip(operands, mapped, strict=True)])
        batched = tuple(x.shape[0] == size for x in results)
        return tuple(x if m else x[0] for x, m in zip(results, batched, strict=True)), batched

    return lambda *operands: operation(*map(jax.lax.stop_gradient, operands))


def _x(a: Array, b: Array) -> Array:
    return jnp.zeros((*jnp.broadcast_shapes(a.shape[:-2], b.shape[:-2]), *b.shape[-2:]), b.dtype)


def _substituted(lu: Array, piv: Array, b: Array) -> Arrays:
    return (_x(lu, _x(piv[..., None], b)),)


def _factors(a: Array) -> Arrays:
    return jnp.zeros(a.shape, a.dtype), jnp.zeros((*a.shape[:-2], min(a.shape[-2:])), jnp.int32)


def _determinants(lu: Array, piv: Array) -> Arrays:
    one = jnp.ones(lu.shape[:-2], lu.dtype)
    return one, jnp.zeros_like(one.real), one


def _factor_and_solve(a: Any, b: Any) -> tuple[Any, ...]:
    x, _, lu, piv = nonblocking.solve(a, b, keep_factors=True)
    return x, lu, piv


solve = _operation(lambda a, b: nonblocking.solve(a, b)[:1], lambda a, b: (_x(a, b),))
factor_and_solve = _operation(_factor_and_solve, lambda a, b: (_x(a, b), *_factors(a)))
inv = _operation(lambda a: nonblocking.inv(a)[:1], lambda a: (_x(a, a),))
lu_factor = _operation(lambda a: nonblocking.lu_factor(a)[:2], _factors)
det = _operation(nonblocking.det, _determinants)  # the sign, the log of the modulus and the value
lu_solve = _operation(nonblocking.lu_solve, _substituted)
lu_solve_transposed = _operation(functools.partial(nonblocking.lu_solve, trans=1), _substituted)
