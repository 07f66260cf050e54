"""The derivative of the adjugate, which is the second derivative of the determinant. For torch and JAX.

The usual formula, through the inverse, cancels to nothing but rounding errors as A nears a singular matrix.
This one takes out the row and the column of the largest cofactor, and needs only adjugates:

    d adj(A) = trace(K dA) R + trace(Y dA) K - K dA R - Y dA K

K is the adjugate of what is left of A, with zeros in those two lines. R is adj(A) divided by that cofactor,
and Y is R's column through the cofactor times R's row. No entry of R is much above 1, so no term is much
larger than the largest second derivative.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

ZERO_POWER = -(2**20)  # 0 is taken for two to this power


class Framework(NamedTuple):
    xp: Any  # torch or jax.numpy
    adjugate: Callable[[Any], Any]  # with a derivative
    lu_factor: Callable[[Any], Sequence[Any]]  # lu, piv and info
    lu_solve: Callable[[Any, Any, Any, bool], Any]  # takes lu, piv, b, and whether to solve with the adjoint
    product: Callable[[Any, Any], Any]
    constant: Callable[[Any], Any]  # the same values without a derivative


def derivative(framework: Framework, a: Any, x: Any, da: Any) -> Any:
    """Of a's adjugate x. The result has derivatives in turn."""
    xp, adjugate, _, _, product, constant = framework
    chosen, ratios = _ratios(framework, constant(a))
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


def _ratios(framework: Framework, a: Any) -> tuple[Any, Any]:
    """A mask of the largest cofactor, and the values of R."""
    xp = framework.xp
    scaled, powers = _equilibrated(xp, a)
    by_columns, by_rows = _near_inverses(framework, scaled)
    powers = powers.mT + _largest(xp, -powers)  # small where it matters, so that the sum below is precise
    logs = xp.log2(xp.minimum(abs(by_columns), abs(by_rows))) - powers
    chosen = logs == _largest(xp, logs)
    chosen = chosen & (chosen.cumsum(-1) == 1) & (chosen.any(-1, keepdims=True).cumsum(-2) == 1)

    scales = xp.clip(_two_to(xp, _at(xp, chosen, powers) - powers, a), 0, xp.finfo(a.dtype).max)
    r, by_rows = (x / _at(xp, chosen, x) * scales for x in (by_columns, by_rows))
    # An entry that is large in only one of the two is a rounding error, magnified by its units.
    r, by_rows = (xp.where(abs(x) > 64, 0, x) for x in (r, by_rows))
    # Solving by columns leaves errors along a null vector. In R they cancel, but Y needs the better row.
    return chosen, r + _cross(xp, r, by_rows - r, chosen)


def _equilibrated(xp: Any, a: Any) -> tuple[Any, Any]:
    """The scaled matrix, and the power of two by which each entry was divided.

    The determinant's own scaling will not do: it magnifies tiny entries, and errors in their places too.
    """
    zero, own = a == 0, xp.frexp(abs(a))[1]
    columns = xp.amax(xp.where(zero, ZERO_POWER, own), -2, keepdims=True)
    powers = columns + xp.amax(xp.where(zero, ZERO_POWER, own - columns), -1, keepdims=True)
    shifts = xp.where(zero, 0, -powers)  # in two steps, since two to the whole may overflow
    return a * _two_to(xp, shifts // 2, a) * _two_to(xp, shifts - shifts // 2, a), powers


def _two_to(xp: Any, powers: Any, like: Any) -> Any:
    """Some versions of torch's ldexp work in single precision."""
    return 2 ** (powers * xp.ones_like(like.real))


def _near_inverses(framework: Framework, a: Any) -> tuple[Any, Any]:
    """The inverse of a regular matrix next to the equilibrated a. It is solved for by columns and by rows,
    so that each has a small residual on its own side."""
    xp = framework.xp
    ones, eps, least = xp.ones_like(a.real), xp.finfo(a.dtype).eps, xp.finfo(a.dtype).tiny ** 0.5
    i, j = ones.cumsum(-2), ones.cumsum(-1)
    lu, piv, _ = framework.lu_factor(a + (8 * eps * abs(a) + least) * xp.sin(i * j * (i + 1.618 * j)))
    lu = xp.where((i == j) & (abs(lu) < eps * least), eps, lu)  # a pivot may still vanish by chance
    identity = xp.where(i == j, xp.ones_like(a), 0)
    return framework.lu_solve(lu, piv, identity, False), framework.lu_solve(lu, piv, identity, True).mT.conj()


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
