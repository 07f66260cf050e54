"""Determinants from the fractions and exponents that kernels/util/determinant.cl leaves."""

from typing import Any, NamedTuple

import numpy as np

from ..runtime.transfer import Array
from .diagnostics import first_member, warn_numerical


class SlogdetResult(NamedTuple):
    sign: Any
    logabsdet: Any


def _warn_of_overflow(fractions: Array) -> None:
    if (flagged := ~np.isfinite(fractions)).any():
        _, name, others = first_member(flagged, fractions.shape)
        warn_numerical(
            f"The determinant of {name} is lost: it holds NaN or inf, or its factors overflowed. "
            f"Scale it, or use double precision.{others}"
        )


def value(fractions: Array, exponents: Array) -> Array:
    """In double precision, as SciPy gives it."""
    _warn_of_overflow(fractions)
    result = fractions.astype(np.promote_types(fractions.dtype, np.float64))
    parts = result.reshape(-1, 1).view(np.float64)
    with np.errstate(over="ignore", under="ignore"):
        np.ldexp(parts, exponents.reshape(-1, 1).clip(-9999, 9999).astype(np.int32), out=parts)
    parts += 0.0  # a singular matrix's determinant has no sign
    return result


def sign_and_log(fractions: Array, exponents: Array) -> tuple[Array, Array]:
    _warn_of_overflow(fractions)
    sizes = np.abs(fractions)
    with np.errstate(divide="ignore", invalid="ignore"):
        signs = np.where(sizes == 0, 0, fractions / sizes)
        return signs, np.asarray(np.log(sizes, dtype=np.float64) + np.log(2) * exponents, sizes.dtype)
