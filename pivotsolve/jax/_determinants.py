"""The derivatives of determinants, from d log det A = trace(A⁻¹ dA).

Both functions take (a, lu, piv), where the factors are constants that stand for a.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from . import _ops
from ._lowering import Arrays
from ._solves import solve_factored


@jax.custom_jvp
def det(a: Array, lu: Array, piv: Array) -> Array:
    return _ops.det(lu, piv)[2]


@det.defjvp
def _det_jvp(primals: Arrays, tangents: Arrays) -> Any:
    """det(A) A⁻¹ is continuous where A is singular, so there a rounding error replaces a zero pivot."""
    a, lu, piv = primals
    pivots = jnp.diagonal(lu, 0, -2, -1)[..., None]
    smallest = jnp.where(pivots == 0, 1, abs(pivots)).min(-2, keepdims=True, initial=1)
    lu = jnp.where((lu == 0) & _identity(a, bool), (jnp.finfo(a.dtype).eps * smallest).astype(a.dtype), lu)
    adjugate = solve_factored(a, lu, piv, det(a, lu, piv)[..., None, None] * _identity(a, a.dtype))
    return det(*primals), (adjugate.mT * tangents[0]).sum((-2, -1))


@jax.custom_jvp
def slogdet(a: Array, lu: Array, piv: Array) -> Arrays:
    return _ops.det(lu, piv)[:2]


@slogdet.defjvp
def _slogdet_jvp(primals: Arrays, tangents: Arrays) -> Any:
    (a, lu, piv), (sign, log) = primals, slogdet(*primals)
    trace = (solve_factored(a, lu, piv, _identity(a, a.dtype)).mT * tangents[0]).sum((-2, -1))
    turn = (trace - trace.real.astype(a.dtype)) * sign if jnp.iscomplexobj(a) else jnp.zeros_like(sign)
    return (sign, log), (turn, trace.real)


def _identity(a: Array, dtype: Any) -> Array:
    return jnp.broadcast_to(jnp.eye(a.shape[-1], dtype=dtype), a.shape)
