"""The signatures and conventions of jax.numpy.linalg and jax.scipy.linalg.

Each function asks its original for the shape and dtype of the result, which computes nothing. So the rules
for arguments, with their errors and warnings, are those of the installed JAX.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.linalg
from jax import Array
from jax.typing import ArrayLike

from . import _determinants, _factors, _ops, _solves

_DTYPES = ("float32", "float64", "complex64", "complex128")


@jax.jit
def solve(a: ArrayLike, b: ArrayLike) -> Array:
    """x with a @ x = b, as `jax.numpy.linalg.solve`. A singular member's x is NaN."""
    x = _result(jnp.linalg.solve, a, b)
    a, b = jnp.asarray(a, x.dtype), jnp.asarray(b, x.dtype)
    b = b[:, None] if b.ndim == 1 else b
    return _solves.solve(_with_axes(a, b.ndim), _with_axes(b, a.ndim)).reshape(x.shape)


@jax.jit
def inv(a: ArrayLike) -> Array:
    """The inverse, as `jax.numpy.linalg.inv`. A singular member's is NaN."""
    return _solves.inv(jnp.asarray(a, _result(jnp.linalg.inv, a).dtype))


@jax.jit
def det(a: ArrayLike) -> Array:
    """The determinant, as `jax.numpy.linalg.det`."""
    a = jnp.asarray(a, _result(jnp.linalg.det, a).dtype)
    return _determinants.det(a, *_ops.lu_factor(a))


@functools.partial(jax.jit, static_argnames="method")
def slogdet(a: ArrayLike, *, method: str | None = None) -> Any:
    """(sign, logabsdet) of the determinant, as `jax.numpy.linalg.slogdet`."""
    if method == "qr":
        raise NotImplementedError(
            'method="qr" is not supported: pivotsolve has only LU. Use jax.numpy.linalg for it'
        )
    result = _result(functools.partial(jnp.linalg.slogdet, method=method), a)
    a = jnp.asarray(a, result.sign.dtype)
    return type(result)(*_determinants.slogdet(a, *_ops.lu_factor(a)))


@functools.partial(jax.jit, static_argnames=("overwrite_a", "check_finite"))
def lu_factor(a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True) -> tuple[Array, ...]:
    """(lu, piv) of any m x n matrix, as `jax.scipy.linalg.lu_factor`, which also ignores the two flags."""
    lu, _ = _result(jax.scipy.linalg.lu_factor, a)
    return tuple(_factors.lu_factor(jnp.asarray(a, lu.dtype)))


@functools.partial(jax.jit, static_argnames=("trans", "overwrite_b", "check_finite"))
def lu_solve(
    lu_and_piv: tuple[Array, ArrayLike],
    b: ArrayLike,
    trans: int = 0,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    """Solve with the result of `lu_factor`, ours or JAX's, as `jax.scipy.linalg.lu_solve`."""
    x = _result(functools.partial(jax.scipy.linalg.lu_solve, trans=trans), lu_and_piv, b)
    lu, piv, b = (
        jnp.asarray(lu_and_piv[0], x.dtype),
        jnp.asarray(lu_and_piv[1], jnp.int32),
        jnp.asarray(b, x.dtype),
    )
    if b.ndim == 1 or x.ndim < lu.ndim:
        b = b[..., None]
    ndim, conjugate = max(lu.ndim, piv.ndim + 1, b.ndim), jnp.conj if trans == 2 else lambda y: y
    operands = _with_axes(lu, ndim), _with_axes(piv, ndim - 1), conjugate(_with_axes(b, ndim))
    return conjugate(_solves.lu_solve(*operands, transposed=trans != 0)).reshape(x.shape)


def _result(original: Callable[..., Any], *arguments: Any) -> Any:
    result = jax.eval_shape(original, *arguments)
    if (dtype := jax.tree.leaves(result)[0].dtype).name not in _DTYPES:
        raise NotImplementedError(f"dtype {dtype} is not supported: convert to one of {', '.join(_DTYPES)}")
    return result


def _with_axes(x: Array, ndim: int) -> Array:
    """With leading axes of length 1, so that it has at least `ndim`."""
    return x[(None,) * (ndim - x.ndim)]
