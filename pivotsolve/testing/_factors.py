"""The acceptance rule for LU factors."""

import math
from collections.abc import Iterator

import numpy as np

from ._arrays import (
    BLOCK_ENTRIES,
    TOLERANCE,
    Array,
    exponent,
    first,
    in_precision_of,
    member,
    require_finite,
    to_floating,
    to_host,
)
from ._pivots import pivot_faults, row_order


def assert_lu(a: object, lu: object, piv: object) -> None:
    """Assert that `lu` and `piv` are the factors of `a` with partial pivoting.

    Parameters
    ----------
    a : (..., m, n) array
    lu, piv : arrays
        In the form of `scipy.linalg.lu_factor`.

    Raises
    ------
    AssertionError
        Unless all of these hold:

        - ‖PA−LU‖₁/(n‖A‖₁ε) < 30·max(1, growth), where growth is max|U|/max|A| and ε is that of a's dtype or
          of lu's, whichever is smaller. Errors due to gradual underflow are allowed for, 0/0 passes, and
          NaN or inf never does.
        - Every multiplier is at most 1 (√2 if complex), up to rounding.
        - The pivots equal SciPy's, up to the first that rounding could have decided: an inexact near-tie or
          a negligible pivot. An exact tie must go to the first row.

    Examples
    --------
    >>> import scipy.linalg
    >>> import pivotsolve as ps
    >>> a = ps.testing.random_matrix(5)
    >>> ps.testing.assert_lu(a, *scipy.linalg.lu_factor(a))
    """
    a, lu, piv = to_floating(a, "a"), to_floating(lu, "lu"), to_host(piv, "piv")
    _require_shapes(a, lu, piv)
    if lu.size == 0:
        return
    require_finite(a, "a")
    require_finite(lu, "lu")
    *batch, m, n = lu.shape
    _require_swaps(piv, m)

    a = np.broadcast_to(a, lu.shape).reshape(-1, m, n)
    lu, piv = in_precision_of(a, lu).reshape(a.shape), piv.reshape(len(a), -1)
    step = max(1, BLOCK_ENTRIES // (m * n))
    with np.errstate(all="ignore"):
        for start in range(0, len(a), step):
            part = slice(start, start + step)
            for check in (_residual_faults, _multiplier_faults, pivot_faults):
                for index, column, fault in check(a[part], lu[part], piv[part]):
                    where = tuple(int(i) for i in np.unravel_index(start + index, batch))
                    raise AssertionError(f"{member(where)}column {column}: {fault}")


def _require_shapes(a: Array, lu: Array, piv: Array) -> None:
    if a.ndim < 2:
        raise ValueError(f"a must have at least two dimensions, but has shape {a.shape}")
    sizes = zip(a.shape[-3::-1], lu.shape[-3::-1], strict=False)
    if lu.ndim < a.ndim or lu.shape[-2:] != a.shape[-2:] or any(i not in (1, j) for i, j in sizes):
        raise AssertionError(f"lu has shape {lu.shape}, but a has shape {a.shape}")
    expected = (*lu.shape[:-2], min(lu.shape[-2:]))
    if piv.shape != expected:
        raise AssertionError(f"piv has shape {piv.shape}, but lu {lu.shape} calls for {expected}")


def _require_swaps(piv: Array, m: int) -> None:
    if piv.dtype.kind not in "iu":
        raise AssertionError(f"piv must hold integers, not {piv.dtype}")
    outside = (piv < np.arange(piv.shape[-1])) | (piv >= m)
    if outside.any():
        at = first(outside)
        raise AssertionError(
            f"{member(at[:-1])}column {at[-1]}: pivot row {piv[at]} is outside {at[-1]}..{m - 1}. "
            "piv must be a 0-based sequence of swaps, not 1-based and not a permutation."
        )


def _residual_faults(a: Array, lu: Array, piv: Array) -> Iterator[tuple[int, int, str]]:
    count, m, n = a.shape
    k = min(m, n)
    info = np.finfo(lu.dtype)
    factor = np.ldexp(1.0, -exponent(a, (1, 2)))
    pa = a[np.arange(count)[:, None], row_order(piv, m)] * factor
    u = np.triu(lu[:, :k]) * factor
    l = np.tril(lu[:, :, :k], -1) + np.eye(m, k)

    size = np.abs(pa)
    unit = n * float(info.eps) * size.sum(axis=1).max(axis=1, keepdims=True)
    growth = np.abs(u).max(axis=(1, 2)) / size.max(axis=(1, 2))
    limit = TOLERANCE * np.fmax(1.0, growth)
    underflow = 2 * m * k * (float(info.smallest_subnormal) * factor[:, 0])
    residual = np.abs(pa - l @ u).sum(axis=1)
    right = (residual == 0) | (residual < limit[:, None] * unit + underflow)
    for i, j in np.argwhere(~right):
        fault = (
            f"LU is not PA. |PA-LU|/(n|A|eps) is {residual[i, j] / unit[i, 0]:.3g}; the limit is "
            f"{limit[i]:.3g} ({lu.dtype}, {m}x{n}, growth {growth[i]:.3g})."
        )
        yield i, j, fault


def _multiplier_faults(a: Array, lu: Array, piv: Array) -> Iterator[tuple[int, int, str]]:
    bound = math.sqrt(2) if lu.dtype.kind == "c" else 1.0
    size = np.abs(np.tril(lu, -1)).swapaxes(1, 2)
    for i, j, row in np.argwhere(size > bound * (1 + 4 * np.finfo(lu.dtype).eps)):
        fault = (
            f"the multiplier in row {row} has size {size[i, j, row]:.9g}, over {bound:.4g}: "
            f"pivot row {piv[i, j]} did not hold the column's largest entry."
        )
        yield i, j, fault
