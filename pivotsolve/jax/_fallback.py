"""Lets the original decide a call of which any result is not finite, for `accelerate`.

Our kernels make a whole column NaN. JAX may leave numbers in it that a program goes on to use, such as the
unknowns of a triangular system that come before a bad row.

It is a primitive because `lax.cond` would run both branches under `vmap`, and could not be transposed.
Derivatives pass through it to our own.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from ._sharding import lower_without_mesh

# Its operands are our `count` results, and then the arguments of `original`.
_fallback = Primitive("pivotsolve_fallback")
_fallback.multiple_results = True
_fallback.def_abstract_eval(lambda *arrays, count, original: arrays[:count])


def finite_or_else(results: Any, original: Callable[..., Any], *operands: Any) -> Any:
    """`results` if they are all finite, and otherwise `original(*operands)`."""
    leaves, tree = jax.tree.flatten(results)
    chosen = _fallback.bind(
        *leaves, *operands, count=len(leaves), original=lambda *given: jax.tree.leaves(original(*given))
    )
    return tree.unflatten(chosen)


@jax.jit
def _are_finite(results: Sequence[Array]) -> Array:
    return jnp.stack([jnp.isfinite(x).all() for x in results]).all()


@_fallback.def_impl
def _eagerly(*arrays: Array, count: int, original: Callable[..., Any]) -> Any:
    return arrays[:count] if _are_finite(arrays[:count]) else original(*arrays[count:])


def _lower(context: mlir.LoweringRuleContext, *operands: Any, count: int, original: Any) -> Any:
    def choose(*arrays: Array) -> Any:
        ours = list(arrays[:count])
        return lax.cond(_are_finite(ours), lambda: ours, lambda: original(*arrays[count:]))

    return lower_without_mesh(context, *operands, function=choose)


def _batched(arrays: Sequence[Array], axes: Sequence[int | None], count: int, original: Any) -> Any:
    mapped = jax.vmap(original, tuple(axes[count:]), list(axes[:count]))
    return _fallback.bind(*arrays, count=count, original=mapped), axes[:count]


def _jvp(arrays: Sequence[Array], tangents: Sequence[Any], count: int, original: Any) -> Any:
    return _fallback.bind(*arrays, count=count, original=original), tangents[:count]


def _transpose(cotangents: Sequence[Any], *arrays: Any, count: int, original: Any) -> list[Any]:
    return [*cotangents, *[None] * (len(arrays) - count)]


mlir.register_lowering(_fallback, _lower)
batching.primitive_batchers[_fallback] = _batched
ad.primitive_jvps[_fallback] = _jvp
ad.primitive_transposes[_fallback] = _transpose
