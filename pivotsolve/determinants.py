"""Determinants from the fractions and exponents that kernels/determinant.cl leaves."""

from typing import Any, NamedTuple

import numpy as np

from .runtime.transfer import Array


class SlogdetResult(NamedTuple):
    sign: Any
    logabsdet: Any


def value(fractions: Array, exponents: Array) -> Array:
    """In double precision, as SciPy gives it."""
    result = fractions.astype(np.promote_types(fractions.dtype, np.float64))
    parts = result.reshape(-1, 1).view(np.float64)
    with np.errstate(over="ignore", under="ignore"):
        np.ldexp(parts, exponents.reshape(-1, 1).clip(-9999, 9999).astype(np.int32), out=parts)
    parts += 0.0  # a singular matrix's determinant has no sign
    return result


def sign_and_log(fractions: Array, exponents: Array) -> tuple[Array, Array]:
    sizes = np.abs(fractions)
    with np.errstate(divide="ignore", invalid="ignore"):
        signs = np.where(sizes == 0, 0, fractions / sizes)
        return signs, np.asarray(np.log(sizes, dtype=np.float64) + np.log(2) * exponents, sizes.dtype)
