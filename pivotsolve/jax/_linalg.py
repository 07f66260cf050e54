"""The signatures and conventions of jax.numpy.linalg and jax.scipy.linalg.

Each function asks its original for the shape and dtype of the result, which computes nothing. So the rules
for arguments, with their errors and warnings, are those of the installed JAX. Like the originals, they
ignore `overwrite_a`, `overwrite_b`, `check_finite` and `debug`.
"""

import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import jax.scipy.linalg
from jax import Array
from jax.typing import ArrayLike

from . import _determinants, _ops, _solves  # noqa: F401  # the first and last register derivatives
from ._primitive import Operation

_Function = TypeVar("_Function", bound=Callable[..., Any])
_DTYPES = ("float32", "float64", "complex64", "complex128")
# The originals as they are now, since a program may put these functions in their place.
_numpy, _scipy = (SimpleNamespace(**vars(module)) for module in (jnp.linalg, jax.scipy.linalg))


def _jit(*static: str) -> Callable[[_Function], _Function]:
    return functools.partial(jax.jit, static_argnames=static)


@_jit("lower", "overwrite_a", "overwrite_b", "debug", "check_finite", "assume_a")
def solve(
    a: ArrayLike,
    b: ArrayLike,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    debug: bool = False,
    check_finite: bool = True,
    assume_a: str = "gen",
) -> Array:
    """Solve a @ x = b, as `jax.numpy.linalg.solve` and `jax.scipy.linalg.solve` do.

    The accuracy is not checked. A singular member's x is NaN.

    Parameters
    ----------
    a : (..., n, n) array
        An array on the CPU is copied to the default device and back.
    b : (n,) or (..., n, k) array
    lower : bool
        With ``assume_a="pos"``, read the lower triangle, not the upper.
    assume_a : str
        With "pos", only one triangle is read. It is factored by LU, so it need not be positive definite.
    overwrite_a, overwrite_b, debug, check_finite
        Ignored, as in JAX.

    Returns
    -------
    x : Array

    Examples
    --------
    >>> import jax.numpy as jnp
    >>> from pivotsolve import jax as linalg
    >>> a = jnp.array([[2.0, 1], [4, 4]])
    >>> b = jnp.array([4.0, 12])
    >>> linalg.solve(a, b).tolist()
    [1.0, 2.0]
    >>> from jax import grad
    >>> grad(lambda b: linalg.solve(a, b)[0])(b).tolist()
    [1.0, -0.25]
    """
    x = _result(functools.partial(_scipy.solve, lower=lower, assume_a=assume_a), a, b)
    a, b = jnp.asarray(a, x.dtype), jnp.asarray(b, x.dtype)
    a = _hermitian(a, lower) if assume_a == "pos" else a
    return _solution(_ops.solve, x, a, b, keep_factors=False)


@_jit("overwrite_a", "check_finite")
def inv(a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    """The inverse, as `jax.numpy.linalg.inv` and `jax.scipy.linalg.inv` give it. A singular member's is NaN.

    Parameters
    ----------
    a, overwrite_a, check_finite
        As for `solve`.

    Examples
    --------
    >>> import jax.numpy as jnp
    >>> from pivotsolve import jax as linalg
    >>> a = jnp.array([[2.0, 1], [4, 4]])
    >>> linalg.inv(a).tolist()
    [[1.0, -0.25], [-1.0, 0.5]]
    """
    return _ops.inv(jnp.asarray(a, _result(_numpy.inv, a).dtype))[0]


@_jit("overwrite_a", "check_finite")
def det(a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    """The determinant, as `jax.numpy.linalg.det` and `jax.scipy.linalg.det` give it.

    Parameters
    ----------
    a, overwrite_a, check_finite
        As for `solve`.

    Examples
    --------
    >>> import jax.numpy as jnp
    >>> from pivotsolve import jax as linalg
    >>> a = jnp.array([[2.0, 1], [4, 4]])
    >>> linalg.det(a).item()
    4.0
    """
    a = jnp.asarray(a, _result(_numpy.det, a).dtype)
    return _ops.det(a)[2]


@_jit("method")
def slogdet(a: ArrayLike, *, method: str | None = None) -> Any:
    """(sign, logabsdet) of the determinant, as `jax.numpy.linalg.slogdet` gives them.

    Parameters
    ----------
    a : (..., n, n) array
    method : {None, "lu"}
        "qr" raises `NotImplementedError`.

    Examples
    --------
    >>> import jax.numpy as jnp
    >>> from pivotsolve import jax as linalg
    >>> a = jnp.array([[2.0, 1], [4, 4]])
    >>> round(linalg.slogdet(a).logabsdet.item(), 4)
    1.3863
    """
    if method == "qr":
        raise NotImplementedError(
            'method="qr" is not supported: pivotsolve has only LU. Use jax.numpy.linalg for it'
        )
    result = _result(functools.partial(_numpy.slogdet, method=method), a)
    a = jnp.asarray(a, result.sign.dtype)
    return type(result)(*_ops.slogdet(a)[:2])


@_jit("overwrite_a", "check_finite")
def lu_factor(a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True) -> tuple[Array, ...]:
    """(lu, piv), as `jax.scipy.linalg.lu_factor` gives them.

    Parameters
    ----------
    a : (..., m, n) array
        It need not be square.
    overwrite_a, check_finite
        Ignored, as in JAX.

    Examples
    --------
    >>> import jax.numpy as jnp
    >>> from pivotsolve import jax as linalg
    >>> a = jnp.array([[2.0, 1], [4, 4]])
    >>> lu, piv = linalg.lu_factor(a)
    >>> lu.tolist(), piv.tolist()
    ([[4.0, 4.0], [0.5, -1.0]], [1, 1])
    """
    lu, _ = _result(_scipy.lu_factor, a)
    return _ops.lu_factor(jnp.asarray(a, lu.dtype))[:2]


@_jit("trans", "overwrite_b", "check_finite")
def lu_solve(
    lu_and_piv: tuple[Array, ArrayLike],
    b: ArrayLike,
    trans: int = 0,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    """Solve with the result of `lu_factor`, as `jax.scipy.linalg.lu_solve` does.

    A singular member's x is NaN.

    Parameters
    ----------
    lu_and_piv : pair of arrays
        From our `lu_factor` or JAX's.
    b : array
        The right-hand sides.
    trans : {0, 1, 2}
        Solve with the matrix, its transpose or its conjugate transpose.
    overwrite_b, check_finite
        Ignored, as in JAX.

    Examples
    --------
    >>> import jax.numpy as jnp
    >>> from pivotsolve import jax as linalg
    >>> a = jnp.array([[2.0, 1], [4, 4]])
    >>> linalg.lu_solve(linalg.lu_factor(a), jnp.array([4.0, 12])).tolist()
    [1.0, 2.0]
    """
    x = _result(functools.partial(_scipy.lu_solve, trans=trans), lu_and_piv, b)
    lu, piv = jnp.asarray(lu_and_piv[0], x.dtype), jnp.asarray(lu_and_piv[1], jnp.int32)
    return _substituted(_ops.lu_solve, x, [lu, piv], jnp.asarray(b, x.dtype), trans)


@_jit("trans", "lower", "unit_diagonal", "overwrite_b", "debug", "check_finite")
def solve_triangular(
    a: ArrayLike,
    b: ArrayLike,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    debug: Any = None,
    check_finite: bool = True,
) -> Array:
    """Solve with one triangle of a, as `jax.scipy.linalg.solve_triangular` does.

    A member with a zero on its diagonal has an x of NaN.

    Parameters
    ----------
    a : (..., n, n) array
    b : array
        The right-hand sides.
    trans, lower, unit_diagonal
        As for `pivotsolve.solve_triangular`.
    overwrite_b, debug, check_finite
        Ignored, as in JAX.

    Examples
    --------
    >>> import jax.numpy as jnp
    >>> from pivotsolve import jax as linalg
    >>> a = jnp.array([[2.0, 1], [4, 4]])
    >>> linalg.solve_triangular(a, jnp.array([4.0, 8])).tolist()
    [1.0, 2.0]
    """
    x = _result(functools.partial(_scipy.solve_triangular, trans=trans), a, b)
    a, b = jnp.asarray(a, x.dtype), jnp.asarray(b, x.dtype)
    trans = "NTC".index(trans) if isinstance(trans, str) else trans
    return _substituted(_ops.solve_triangular, x, [a], b, trans, lower=lower, unit_diagonal=unit_diagonal)


def _result(original: Callable[..., Any], *arguments: Any) -> Any:
    """The original is not shown the shardings, some of which it would refuse."""
    types = jax.tree.map(jax.typeof, arguments)
    types = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, weak_type=x.weak_type), types)
    result = jax.eval_shape(original, *types)
    if (dtype := jax.tree.leaves(result)[0].dtype).name not in _DTYPES:
        raise NotImplementedError(f"dtype {dtype} is not supported: convert to one of {', '.join(_DTYPES)}")
    return result


def _solution(solver: Operation, x: Any, *operands: Array, **options: Any) -> Array:
    """For a matrix, perhaps its pivots, and b. The original's x shows whether b holds vectors."""
    a, *pivots, b = operands
    vectors = b.ndim == 1 or x.ndim < a.ndim
    ndim = x.ndim + vectors
    pivots, b = [_with_axes(piv, ndim - 1) for piv in pivots], b[..., None] if vectors else b
    solution = solver(_with_axes(a, ndim), *pivots, _with_axes(b, ndim), **options)[0]
    return solution[..., 0] if vectors else solution


def _substituted(
    solver: Operation, x: Any, matrices: list[Array], b: Array, trans: int, **options: Any
) -> Array:
    """The operations only transpose, so for the adjoint, b and x are conjugated."""
    conjugate = jnp.conj if trans == 2 else lambda y: y
    return conjugate(_solution(solver, x, *matrices, conjugate(b), trans=int(trans != 0), **options))


def _with_axes(x: Array, ndim: int) -> Array:
    """With leading axes of length 1, so that it has at least `ndim`."""
    return x[(None,) * (ndim - x.ndim)]


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def _hermitian(a: Array, lower: bool) -> Array:
    """The matrix that one triangle stands for. As in the original, every entry has a derivative."""
    return jnp.tril(a) + jnp.tril(a, -1).mT.conj() if lower else jnp.triu(a) + jnp.triu(a, 1).mT.conj()


_hermitian.defjvp(lambda lower, primals, tangents: (_hermitian(*primals, lower), *tangents))
