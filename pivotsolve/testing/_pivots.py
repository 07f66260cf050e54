"""Compare pivots with SciPy's, telling a wrong choice from one that rounding decided."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.linalg import get_lapack_funcs, solve_triangular

from ._arrays import TOLERANCE, Array, exponent, ldexp

ALWAYS_COMPARED = 64  # members of a stack that go to SciPy even when their factors show no close contest


def row_order(piv: Array, m: int) -> Array:
    """For each sequence of swaps in a stack, the row of A that each row of PA is."""
    members = np.arange(len(piv))
    order = np.tile(np.arange(m), (len(piv), 1))
    for j, rows in enumerate(piv.T):
        order[:, j], order[members, rows] = order[members, rows], order[:, j].copy()
    return order


def pivot_faults(a: Array, lu: Array, piv: Array) -> Iterator[tuple[int, int, str]]:
    """(member, column, message) for each wrong pivot sequence in a stack already known to have PA ≈ LU."""
    k = piv.shape[1]
    # SciPy takes one matrix at a time. Where every pivot won clearly, PA ≈ LU already implies its choice.
    compared = np.flatnonzero(_contested(lu[:, :, :k]) | (np.arange(len(a)) < ALWAYS_COMPARED))
    a = a[compared, :, :k].astype(np.result_type(a, lu) if a.dtype.kind != lu.dtype.kind else lu.dtype)
    # Scaling columns by powers of two changes no pivot, and keeps SciPy clear of overflow and subnormals.
    power = exponent(a, 1)
    scaled = ldexp(a, -power)
    lossless = ldexp(scaled, power) == a
    spacing = np.ldexp(float(np.finfo(lu.dtype).smallest_subnormal), np.maximum(-power[:, 0], 0))

    getrf: Any = get_lapack_funcs("getrf", (scaled,))
    expected = np.array([getrf(matrix)[1] for matrix in scaled])
    differs = expected != piv[compared]
    for i in np.flatnonzero(differs.any(axis=1)):
        j = int(differs[i].argmax())
        chosen = piv[compared[i], j]
        # SciPy's first j + 1 steps, which leave its pivot in row j and ours in row `rival`.
        order = row_order(expected[None, i, : j + 1], a.shape[1])[0]
        factors = getrf(scaled[i])[0][np.argsort(row_order(expected[None, i], a.shape[1])[0])[order], : j + 1]
        rival = expected[i, j] if chosen == j else chosen
        l = np.tril(factors, -1) + np.eye(*factors.shape)
        u = np.triu(factors[: j + 1])

        exact = lossless[i, :, : j + 1].all() and _is_exact(scaled[i, order, : j + 1], l, u, spacing[i])
        if exact or not _within_rounding(l, u, rival, spacing[i]):
            best, ours = np.ldexp(_magnitude(l[[j, rival], j] * u[j, j]), power[i, 0, j])
            rule = "a tie goes to the first row" if best == ours else "the largest |re|+|im| wins"
            fault = (
                f"the pivot is row {chosen} (size {ours:.9g}), but SciPy's is row {expected[i, j]} "
                f"(size {best:.9g}): {rule}."
            )
            yield compared[i], j, fault


def _magnitude(values: Array) -> Array:
    """The size by which LAPACK ranks candidates."""
    return np.asarray(np.abs(values.real) + np.abs(values.imag))


def _contested(lu: Array) -> Array:
    """For each member, whether some pivot is zero or has a rival of about its size or more."""
    pivots = lu.diagonal(axis1=1, axis2=2)[:, None, :]
    rivals = np.tril(lu, -1)
    if lu.dtype.kind == "c":
        pivots = ldexp(pivots, -exponent(pivots, 1))
        rivals = _magnitude(rivals * pivots) / _magnitude(pivots)
    close = np.abs(rivals) > 1 - np.sqrt(np.finfo(lu.dtype).eps)
    return np.asarray(close.any(axis=(1, 2)) | (pivots == 0).any(axis=(1, 2)))


def _lowest_bit(values: Array) -> Array:
    """The largest power of two that divides each value; inf for zero."""
    fraction, power = np.frexp(np.array([values.real, values.imag], dtype=np.float64))
    digits = np.ldexp(fraction, 53).astype(np.int64)
    return np.asarray(np.where(digits == 0, np.inf, np.ldexp(digits & -digits, power - 53)).min(axis=0))


def _is_exact(pa: Array, l: Array, u: Array, spacing: Array) -> bool:
    """Whether the last column's candidates are free of rounding, however an elimination orders its work.

    They are if nothing was subtracted from them. They also are if every earlier division was by a power
    of two (where a reciprocal is exact too) and every partial sum fits in the significand.
    """
    j = len(u) - 1
    info = np.finfo(u.dtype)
    if not np.isfinite(l).all():
        return False
    if not pa[:j, j].any():
        return True
    pivots = u.diagonal()[:j]
    divided = np.tril(l[:, :j], -1).any(axis=0)
    if (divided & ((_magnitude(pivots) != _lowest_bit(pivots)) | (np.abs(pivots) < info.tiny))).any():
        return False
    grid = np.minimum(_lowest_bit(l[:, :j]).min() * _lowest_bit(u[:j]), _lowest_bit(pa).min(axis=0)).min(0)
    sums = _magnitude(pa) + _magnitude(l[:, :j]) @ _magnitude(u[:j])
    return bool((grid >= spacing[: j + 1]).all() and (sums.max(axis=0) * info.eps <= grid).all())


def _within_rounding(l: Array, u: Array, rival: int, spacing: Array) -> bool:
    """Whether rounding can close the gap between rows j and `rival` of the last column, j.

    An elimination is exact for some A + E, with |E| about ε|L||U|. To first order that moves row i's
    candidate by vᵀEw, where v = [−lᵢL₁₁⁻¹, 1] and w = [−U₁₁⁻¹uⱼ, 1].
    """
    j = len(u) - 1
    eps = float(np.finfo(u.dtype).eps)
    underflow = (j + 1) * spacing[: j + 1]
    size = np.abs(u).astype(np.float64)
    if not (size.diagonal() > (j + 1) * eps * size.max(axis=0) + underflow).all():
        return True  # a negligible pivot, here or earlier
    rows = l[[j, rival]]
    v = np.abs(solve_triangular(l[:j, :j], rows[:, :j].T, trans="T", lower=True, check_finite=False)).T
    w = np.append(np.abs(solve_triangular(u[:j, :j], u[:j, j], check_finite=False)), 1.0)
    noise = eps * (v @ np.abs(l[:j]) + np.abs(rows)) @ (size @ w) + (v.sum(axis=1) + 1) * (underflow @ w)
    best, ours = _magnitude(rows[:, j] * u[j, j])
    return not best - ours > TOLERANCE * noise.sum()
