"""The derivative of the adjugate, which is the second derivative of the determinant. For torch and JAX.

The usual formula, through the inverse, cancels to nothing but rounding errors as A nears a singular matrix.
This one takes out the row and the column of a large cofactor, and needs only adjugates:

    d adj(A) = trace(K dA) R + trace(Y dA) K - K dA R - Y dA K

K is the adjugate of what is left of A, with zeros in those two lines. R is adj(A) divided by that cofactor,
and Y is R's column through the cofactor times R's row.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

NEGLIGIBLE = -(2**20)  # a power of two that only comes from a zero; see kernels/determinant/matching.h


class Framework(NamedTuple):
    xp: Any  # torch or jax.numpy
    adjugate: Callable[[Any], Any]  # with a derivative
    near_adjugate: Callable[[Any], Sequence[Any]]  # as in api/nonblocking.py
    product: Callable[[Any, Any], Any]
    constant: Callable[[Any], Any]  # the same values without a derivative


def derivative(framework: Framework, a: Any, x: Any, da: Any) -> Any:
    """Of a's adjugate x. The result has derivatives in turn."""
    xp, adjugate, near_adjugate, product, constant = framework
    chosen, ratios = _ratios(xp, *near_adjugate(_shaken(xp, constant(a))))
    crossed = chosen.any(-1, keepdims=True) | chosen.any(-2, keepdims=True)
    k = xp.where(crossed, 0, adjugate(xp.where(chosen.mT, 1, xp.where(crossed.mT, 0, a))))

    # R has the values of `ratios` and the derivatives of x / cofactor. If what is left of A is singular too,
    # R has no derivative. The root of zero then makes the determinant's third derivatives NaN, and not wrong.
    change = xp.where(xp.isfinite(x), x - constant(x), 0)
    cofactor, its_change, limits = _at(xp, chosen, constant(x)), _at(xp, chosen, change), xp.finfo(a.dtype)
    noise = 256 * limits.eps * _trace(abs(k), abs(a)) + limits.tiny
    smooth = xp.isfinite(cofactor) & (abs(cofactor) > noise)
    r = ratios + (change - ratios * its_change) / xp.where(smooth, cofactor, 1)
    r = r + xp.where(smooth, 0, xp.sqrt(xp.where(smooth, 1, its_change)))

    y = _cross(xp, r, r, chosen)
    return _trace(k, da) * r + _trace(y, da) * k - product(product(k, da), r) - product(product(y, da), k)


def _shaken(xp: Any, a: Any) -> Any:
    """Each entry changed by a few rounding errors. After a pivot of exactly zero, elimination would go on
    with just any row, and the adjugate could be that of a matrix far from a."""
    ones = xp.ones_like(a.real)
    i, j = ones.cumsum(-2), ones.cumsum(-1)
    return a + a * (32 * xp.finfo(a.dtype).eps * xp.sin(i * j * (i + 1.618 * j)))


def _ratios(xp: Any, columns: Any, rows: Any, powers: Any) -> tuple[Any, Any]:
    """A mask of the largest cofactor that is well above the rounding errors, and the values of R."""
    rows, exponents = rows.mT, -powers[..., 1, :, None] - powers[..., 0, None, :]
    sizes = xp.minimum(abs(columns), abs(rows))
    exponents = exponents - _largest(xp, xp.where(sizes == 0, -(2**30), exponents))
    sizes = xp.where(exponents > NEGLIGIBLE, sizes, 0)
    logs = xp.where(sizes > _largest(xp, sizes) / 256, xp.log2(sizes) + exponents, -math.inf)
    chosen = logs == _largest(xp, logs)
    chosen = chosen & (chosen.cumsum(-1) == 1) & (chosen.any(-1, keepdims=True).cumsum(-2) == 1)

    exponents = xp.where(exponents > 0, -9999, xp.clip(exponents - _at(xp, chosen, exponents), -9999, 9999))
    scales = xp.ldexp(xp.ones_like(sizes), exponents)
    r, by_rows = (x / _at(xp, chosen, x) * scales for x in (columns, rows))
    # Solving by columns leaves errors along a null vector. In R they cancel, but Y needs the better row.
    return chosen, r + _cross(xp, r, by_rows - r, chosen)


def _cross(xp: Any, left: Any, right: Any, chosen: Any) -> Any:
    """The chosen entry's column of `left` times its row of `right`."""
    column = xp.where(chosen.any(-2, keepdims=True), left, 0).sum(-1, keepdims=True)
    return column * xp.where(chosen.any(-1, keepdims=True), right, 0).sum(-2, keepdims=True)


def _largest(xp: Any, x: Any) -> Any:
    return xp.amax(x, (-2, -1), keepdims=True)


def _at(xp: Any, mask: Any, x: Any) -> Any:
    return xp.where(mask, x, 0).sum((-2, -1), keepdims=True)


def _trace(left: Any, right: Any) -> Any:
    """Of their product."""
    return (left.mT * right).sum((-2, -1), keepdims=True)
