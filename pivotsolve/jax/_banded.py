"""Band systems, in SciPy's storage. Its corners are not read, and have no derivative."""

import functools
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from ..algorithms.gbsv import Band
from ..api import nonblocking
from ..api.banded import band_of, shape_of_matrices
from ..arrays.broadcast import pair
from ._linalg import _jit, _result, _solution
from ._lowering import Arrays
from ._primitive import Operation
from ._solves import Tangents, _residual

_lax = SimpleNamespace(**vars(jax.lax.linalg))  # as it is now, since a program may put ours in its place
_solve = Operation("solve_banded", nonblocking.solve_banded, solver=True)


def solve_banded(
    l_and_u: tuple[int, int],
    ab: ArrayLike,
    b: ArrayLike,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    """Solve with band matrices, as `scipy.linalg.solve_banded` does. A singular member's x is NaN.

    Parameters
    ----------
    l_and_u, ab, b
        As for `pivotsolve.solve_banded`. `l_and_u` is static, and b is a vector only when it is 1-D.
    overwrite_ab, overwrite_b, check_finite : bool
        Ignored.

    Examples
    --------
    >>> import jax.numpy as jnp
    >>> from pivotsolve import jax as linalg
    >>> ab = jnp.array([[0.0, 1], [2, 4], [4, 0]])
    >>> linalg.solve_banded((1, 1), ab, jnp.array([4.0, 12])).tolist()
    [1.0, 2.0]
    """
    x: Array = _solve_banded(band_of(l_and_u), jnp.asarray(ab), jnp.asarray(b))
    return x


@functools.partial(jax.jit, static_argnums=0)
def _solve_banded(band: Band, ab: Array, b: Array) -> Array:
    shape = pair(shape_of_matrices(band, ab.shape, b.shape), b.shape).shape
    x = _result(lambda ab, b: jnp.zeros(shape, (ab.sum() / b.sum()).dtype), ab, b)
    return _solution(_solve, x, ab.astype(x.dtype), b.astype(x.dtype), **band._asdict(), trans=0)


@_jit("perturb_singular")
def tridiagonal_solve(dl: Array, d: Array, du: Array, b: Array, *, perturb_singular: bool = False) -> Array:
    """Solve as `jax.lax.linalg.tridiagonal_solve` does, with pivoting on every device.

    A singular member's x is NaN.

    Parameters
    ----------
    dl, d, du : (..., n) arrays
        Each row's entry left of the diagonal, on it, and right of it. The first of `dl` and the last of
        `du` are not read.
    b : (..., n, k) array
    perturb_singular : bool
        True raises `NotImplementedError`.

    Examples
    --------
    >>> import jax.numpy as jnp
    >>> from pivotsolve import jax as linalg
    >>> dl, d, du = jnp.array([[0.0, 4], [2, 4], [1, 0]])
    >>> linalg.tridiagonal_solve(dl, d, du, jnp.array([[4.0], [12]])).tolist()
    [[1.0], [2.0]]
    """
    if perturb_singular:
        raise NotImplementedError("perturb_singular=True is not supported. Use jax.lax.linalg for it")
    x = _result(_lax.tridiagonal_solve, dl, d, du, b)
    transposed = jnp.stack([dl, d, du], -2)  # indexed by the row, these are the band storage of Aᵀ
    return _solution(_solve, x, transposed, b, below=1, above=1, trans=1)


@_solve.defjvp
def _(operands: Arrays, tangents: Tangents, below: int, above: int, trans: int) -> Any:
    (ab, b), (dab, db) = operands, tangents
    solve = functools.partial(_solve, ab, below=below, above=above, trans=trans)
    (x,) = solve(b)
    return [x], solve(_residual(db, None if dab is None else _product(Band(below, above), dab, x, trans)))[0]


@_solve.deftranspose
def _(ab: Array, y: Array, trans: int, **band: int) -> Array:
    return _solve(ab, y, trans=1 - trans, **band)[0]


def _product(band: Band, ab: Array, x: Array, trans: int) -> Array:
    """A x or Aᵀ x."""
    n, terms = x.shape[-2], []
    for d, (i, j, count) in enumerate(band.diagonals(n)):
        entries, (i, j) = ab[..., d, j : j + count, None], (j, i) if trans else (i, j)
        padding = [(0, 0)] * (x.ndim - 2) + [(i, n - i - count), (0, 0)]
        terms.append(jnp.pad(entries * x[..., j : j + count, :], padding))
    return functools.reduce(jnp.add, terms)
