"""The derivatives of solves and inverses. Those of every order reuse the first factorization.

Here and in the neighbouring files only forward derivatives are written. JAX transposes them.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero

from . import _ops
from ._factors import product, row_order, triangles, zero_tangent
from ._ops import Arrays


@jax.custom_jvp
def solve(a: Array, b: Array) -> Array:
    return _ops.solve(a, b)[0]


@functools.partial(solve.defjvp, symbolic_zeros=True)
def _solve_jvp(primals: Arrays, tangents: Arrays) -> Any:
    (x, *_), (dx, *_) = _factor_and_solve_jvp(primals, tangents)
    return x, dx


@jax.custom_jvp
def _factor_and_solve(a: Array, b: Array) -> Arrays:
    """x, and the factors as constants."""
    return _ops.factor_and_solve(a, b)


@functools.partial(_factor_and_solve.defjvp, symbolic_zeros=True)
def _factor_and_solve_jvp(primals: Arrays, tangents: Arrays) -> Any:
    (a, b), (da, db) = primals, tangents
    x, lu, piv = _factor_and_solve(a, b)
    if isinstance(da, SymbolicZero):
        residual = db
    else:
        residual = -product(da, x) if isinstance(db, SymbolicZero) else db - product(da, x)
    return (x, lu, piv), (solve_factored(a, lu, piv, residual), zero_tangent(lu), zero_tangent(piv))


def solve_factored(a: Array, lu: Array, piv: Array, b: Array) -> Array:
    """Solve with factors that are constants and stand for a."""
    return _substitute(functools.partial(product, a), lu, piv, b, transposed=False)


def lu_solve(lu: Array, piv: Array, b: Array, transposed: bool) -> Array:
    """Solve with factors that are variables."""

    def multiply(x: Array) -> Array:
        (l, u), order = triangles(lu), row_order(piv, lu.shape[-1])
        if transposed:
            return product(u.mT, product(l.mT, jnp.take_along_axis(x, order, -2)))
        return jnp.take_along_axis(product(l, product(u, x)), jnp.argsort(order, -2), -2)

    return _substitute(multiply, lu, piv, b, transposed)


def _substitute(
    multiply: Callable[[Array], Array], lu: Array, piv: Array, b: Array, transposed: bool
) -> Array:
    """Undo `multiply`, which is only evaluated for the derivative with respect to its matrix."""
    solves = (lambda _, y: _ops.lu_solve(lu, piv, y)[0], lambda _, y: _ops.lu_solve_transposed(lu, piv, y)[0])
    b = jnp.broadcast_to(
        b, (*jnp.broadcast_shapes(lu.shape[:-2], piv.shape[:-1], b.shape[:-2]), *b.shape[-2:])
    )
    return lax.custom_linear_solve(multiply, b, *(solves[::-1] if transposed else solves))


@jax.custom_jvp
def inv(a: Array) -> Array:
    return _ops.inv(a)[0]


@inv.defjvp
def _inv_jvp(primals: Arrays, tangents: Arrays) -> Any:
    inverse = inv(*primals)
    return inverse, -product(inverse, product(tangents[0], inverse))
