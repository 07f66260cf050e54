"""The acceptance rule for solutions of Ax = b."""

import math
from typing import NamedTuple

import numpy as np

from ._arrays import (
    BLOCK_ENTRIES,
    TOLERANCE,
    Array,
    exponent,
    first,
    in_precision_of,
    ldexp,
    member,
    require_finite,
    to_floating,
)


def backward_error(a: object, x: object, b: object) -> Array:
    """The backward error ‖b−Ax‖₁/(‖A‖₁‖x‖₁) of each matrix's worst right-hand side.

    Parameters
    ----------
    a, x, b : arrays
        As for `assert_solves`.

    Returns
    -------
    scalar or array
        It has the batch's shape. 0/0 is 0, and a system that is not finite gives NaN or inf.

    Examples
    --------
    >>> import pivotsolve as ps
    >>> print(ps.testing.backward_error([[1, 0], [0, 1]], [2, 2], [2, 3]))
    0.25
    """
    with np.errstate(all="ignore"):
        norms = _measure(*_operands(a, x, b, wrong_shape=ValueError))
        error = np.where(norms.residual == 0, 0.0, norms.residual / norms.scale)
        worst: Array = error.max(axis=-1, initial=0.0)
    return worst


def limit_in_eps(n: int) -> float:
    """The backward error that is accepted by default."""
    return TOLERANCE * max(1.0, n / 4096)


def assert_solves(
    a: object, x: object, b: object, *, tol: float | None = None, rowwise: bool = False
) -> None:
    """Assert that the backward error ‖b−Ax‖₁/(‖A‖₁‖x‖₁) is at most `tol` for each right-hand side.

    Errors due to gradual underflow are allowed for, 0/0 passes, and NaN or inf never does.

    Parameters
    ----------
    a, x, b : arrays
        On the host or a device. Batch dimensions broadcast, and b is a vector only when it is 1-D.
    tol : float, optional
        The default is 30ε·max(1, n/4096), with the ε of a's dtype or of x's, whichever is smaller: a
        float32 x does not solve a float64 system.
    rowwise : bool
        Each equation must also pass on its own, |bᵢ−Aᵢx|/(maxⱼ|Aᵢⱼ|·‖x‖₁) ≤ tol, so that a large row
        cannot hide the error of a small one.

    Raises
    ------
    AssertionError
        It names the first member and column that fail.

    Examples
    --------
    >>> import pivotsolve as ps
    >>> a, b = [[2, 1], [4, 4]], [4, 12]
    >>> ps.testing.assert_solves(a, [1, 2], b)
    >>> ps.testing.assert_solves(a, [1, 2.001], b)  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    AssertionError: column 0: x does not solve Ax = b. ...
    """
    if tol is not None and not 0 <= tol < math.inf:
        raise ValueError(f"tol must be finite and not negative, not {tol}")
    a, given, b = _operands(a, x, b, wrong_shape=AssertionError)
    x = in_precision_of(a, given)
    eps, n = float(np.finfo(x.dtype).eps), a.shape[-1]
    limit = limit_in_eps(n) * eps if tol is None else tol
    require_finite(x, "x")
    require_finite(b, "b")
    for by_row in (False, True) if rowwise else (False,):
        with np.errstate(all="ignore"):
            norms = (
                _measure(a[..., None, :], x[..., None, :, :], b[..., None, :])
                if by_row
                else _measure(a, x, b)
            )
            wrong = ~((norms.residual == 0) | ((norms.residual - norms.underflow) / norms.scale <= limit))
            if not wrong.any():
                continue
            require_finite(a, "a")
            at = first(wrong)
            error = norms.residual[at] / norms.scale[at]
        place = f"{member(at[:-2])}row {at[-2]}, " if by_row else member(at[:-1])
        raise AssertionError(
            f"{place}column {at[-1]}: x does not solve Ax = b. The backward error "
            f"|b-Ax|/(|A||x|){' of that row' if by_row else ''} is {error:.3g} = {error / eps:.3g} eps; "
            f"the limit is {limit / eps:.3g} eps = {limit:.3g} ({x.dtype}, n = {n}). "
            f"{wrong.sum()} of {wrong.size} {'equations' if by_row else 'right-hand sides'} fail."
            + (f" x is only {given.dtype}, but a is {a.dtype}." if given.dtype != x.dtype else "")
        )


def _operands(a: object, x: object, b: object, wrong_shape: type[Exception]) -> tuple[Array, Array, Array]:
    """Three stacks of matrices whose shapes agree."""
    a, x, b = to_floating(a, "a"), to_floating(x, "x"), to_floating(b, "b")
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise ValueError(f"a must be square in its last two dimensions, but has shape {a.shape}")
    system = b.shape[-2:]
    if system[:1] != a.shape[-1:]:
        raise ValueError(f"b of shape {b.shape} does not fit a of shape {a.shape} (a vector b must be 1-D)")
    expected = np.broadcast_shapes(a.shape[:-2], b.shape[:-2]) + system
    if x.shape != expected:
        raise wrong_shape(f"x has shape {x.shape}, but a {a.shape} and b {b.shape} call for {expected}")
    return (a, x[..., None], b[:, None]) if b.ndim == 1 else (a, x, b)


class _Norms(NamedTuple):
    """Figures for each right-hand side, all divided by the same power of two."""

    residual: Array  # ‖b−Ax‖₁
    scale: Array  # ‖A‖₁‖x‖₁
    underflow: Array  # how much of the residual underflow in x's dtype can explain


def _measure(a: Array, x: Array, b: Array) -> _Norms:
    """Work in double precision on A and x scaled to about 1, a few of A's m rows at a time."""
    m, n = a.shape[-2:]
    subnormal = np.float64(np.finfo(x.dtype).smallest_subnormal)
    double = np.result_type(a, x, b, np.float64)
    a_power, x_power = exponent(a, (-2, -1)), exponent(x, -2)
    a_factor = np.ldexp(1.0, -a_power)
    x = ldexp(x.astype(double), -x_power)
    residual = ldexp(b.astype(double), -a_power - x_power)

    column_sums = np.zeros((*a.shape[:-2], n))
    step = max(1, BLOCK_ENTRIES * m // max(1, a.size))
    for top in range(0, m, step):
        rows = a[..., top : top + step, :] * a_factor
        residual[..., top : top + step, :] -= rows @ x
        column_sums += np.abs(rows).sum(axis=-2)

    a_norm = column_sums.max(axis=-1, keepdims=True, initial=0.0)
    x_norm = np.abs(x).sum(axis=-2)
    a_power, x_power = a_power[..., 0, :], x_power[..., 0, :]
    in_x = n * a_norm * np.ldexp(subnormal, -x_power)
    in_factors = n * n * x_norm * np.ldexp(subnormal, -a_power)
    in_substitution = n * n * np.ldexp(subnormal, -a_power - x_power)
    return _Norms(np.abs(residual).sum(axis=-2), a_norm * x_norm, 2 * (in_x + in_factors + in_substitution))
