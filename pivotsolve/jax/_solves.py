"""The derivatives of solves and inverses. Those of every order reuse the first factorization.

Each is dx = A⁻¹ (db − dA x). JAX finds the reverse derivative by transposing that in b.
"""

import functools
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.interpreters import ad

from . import _ops
from ._factors import product, row_order, triangles
from ._lowering import Arrays

Tangents = Sequence[Any]  # None stands for zero


def _factored(a: Array, lu: Array, piv: Array, b: Array, trans: int = 0) -> Array:
    """Solve with factors that are constants and stand for a."""
    return _ops.solve_factored(a, lu, piv, b, trans=trans)[0]


def _residual(db: Array | None, change: Array | None) -> Any:
    """db − change. At most one of them is None."""
    return db if change is None else -change if db is None else db - change


def _change(da: Array | None, x: Array, trans: int = 0) -> Array | None:
    return None if da is None else product(da.mT if trans else da, x)


@_ops.solve.defjvp
def _(operands: Arrays, tangents: Tangents, keep_factors: bool) -> Any:
    (a, _), (da, db) = operands, tangents
    x, _, lu, piv = results = _ops.solve(*operands, keep_factors=True)
    return results if keep_factors else results[:2], _factored(a, lu, piv, _residual(db, _change(da, x)))


@_ops.solve.deftranspose
def _(a: Array, y: Array, keep_factors: bool) -> Array:
    return _ops.solve(a.mT, y, keep_factors=False)[0]


@_ops.solve_factored.defjvp
def _(operands: Arrays, tangents: Tangents, trans: int) -> Any:
    (a, lu, piv, b), (da, _, _, db) = operands, tangents
    x = _factored(a, lu, piv, b, trans)
    return [x], _factored(a, lu, piv, _residual(db, _change(da, x, trans)), trans)


@_ops.solve_factored.deftranspose
def _(a: Array, lu: Array, piv: Array, y: Array, trans: int) -> Array:
    if ad.is_undefined_primal(lu):  # they came out of one call with x, so JAX takes them to depend on b
        lu, piv, _ = _ops.lu_factor(a)
    return _factored(a, lu, piv, y, 1 - trans)


@_ops.lu_solve.defjvp
def _(operands: Arrays, tangents: Tangents, trans: int) -> Any:
    """A = P L U, so dA = P (dL U + L dU)."""
    (lu, piv, _), (dlu, _, db) = operands, tangents
    (x,), change = _ops.lu_solve(*operands, trans=trans), None
    if dlu is not None:
        (l, u), dl, du, order = triangles(lu), jnp.tril(dlu, -1), jnp.triu(dlu), row_order(piv, lu.shape[-1])
        if trans:
            y = jnp.take_along_axis(x, order, -2)
            change = product(u.mT, product(dl.mT, y)) + product(du.mT, product(l.mT, y))
        else:
            y = product(dl, product(u, x)) + product(l, product(du, x))
            change = jnp.take_along_axis(y, jnp.argsort(order, -2), -2)
    return [x], _ops.lu_solve(lu, piv, _residual(db, change), trans=trans)[0]


@_ops.lu_solve.deftranspose
def _(lu: Array, piv: Array, y: Array, trans: int) -> Array:
    return _ops.lu_solve(lu, piv, y, trans=1 - trans)[0]


@_ops.solve_triangular.defjvp
def _(operands: Arrays, tangents: Tangents, trans: int, lower: bool, unit_diagonal: bool) -> Any:
    (a, b), (da, db) = operands, tangents
    solve = functools.partial(_ops.solve_triangular, a, trans=trans, lower=lower, unit_diagonal=unit_diagonal)
    (x,) = solve(b)
    if da is not None:
        da = jnp.tril(da, -int(unit_diagonal)) if lower else jnp.triu(da, int(unit_diagonal))
    return [x], solve(_residual(db, _change(da, x, trans)))[0]


@_ops.solve_triangular.deftranspose
def _(a: Array, y: Array, trans: int, **triangle: bool) -> Array:
    return _ops.solve_triangular(a, y, trans=1 - trans, **triangle)[0]


@_ops.inv.defjvp
def _(operands: Arrays, tangents: Tangents) -> Any:
    inverse, _ = results = _ops.inv(*operands)
    return results, -product(inverse, product(tangents[0], inverse))
