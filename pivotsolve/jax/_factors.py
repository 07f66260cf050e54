"""The derivative of an LU factorization, and the pieces that the other derivatives share.

With D = Pᵀ dA, and 1 for the leading square block of each matrix, F = L₁⁻¹ D₁ U₁⁻¹ splits into
L₁⁻¹ dL₁ under the diagonal and dU₁ U₁⁻¹ from it upwards. The rest of a wide U or a tall L follows from F.
"""

from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.lax import linalg

from . import _ops
from ._lowering import Arrays


@_ops.lu_factor.defjvp
def _(operands: Arrays, tangents: Arrays) -> Any:
    lu, piv, _ = results = _ops.lu_factor(*operands)
    (l, u), (m, n), k = triangles(lu), lu.shape[-2:], piv.shape[-1]
    l1, u1, d = l[..., :k, :], u[..., :k], jnp.take_along_axis(tangents[0], row_order(piv, m), -2)

    def undo_l(x: Array) -> Array:
        return _ops.solve_triangular(l1, x, trans=0, lower=True, unit_diagonal=True)[0]

    def undo_u(x: Array) -> Array:
        return _ops.solve_triangular(u1, x.mT, trans=1, lower=False, unit_diagonal=False)[0].mT

    d = undo_u(d) if m > n else undo_l(d)
    f = undo_l(d[..., :k, :]) if m > n else undo_u(d[..., :k])
    tangent = product(l1, jnp.tril(f, -1)) + product(jnp.triu(f), u1)
    if m > n:
        tangent = jnp.concatenate([tangent, d[..., k:, :] - product(l[..., k:, :], jnp.triu(f))], -2)
    elif m < n:  # an empty rest would crash the partitioner of JAX 0.11 under shard_map
        tangent = jnp.concatenate([tangent, d[..., k:] - product(jnp.tril(f, -1), u[..., k:])], -1)
    return results, tangent


def triangles(lu: Array) -> Arrays:
    """L and U."""
    m, k = lu.shape[-2], min(lu.shape[-2:])
    return jnp.where(jnp.eye(m, k, dtype=bool), 1, jnp.tril(lu[..., :k])), jnp.triu(lu[..., :k, :])


def row_order(piv: Array, rows: int) -> Array:
    """As a column: row i of L U is row order[i] of A."""
    return linalg.lu_pivots_to_permutation(piv, rows)[..., None]


def product(a: Array, b: Array) -> Array:
    """a @ b in full precision. For one column, broadcasting is much faster, above all in reverse."""
    return (a * b.mT).sum(-1, keepdims=True) if b.shape[-1] == 1 else jnp.matmul(a, b, precision="highest")
