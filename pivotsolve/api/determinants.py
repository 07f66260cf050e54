"""Determinants from the fractions and exponents that kernels/util/determinant.cl leaves."""

from typing import Any, NamedTuple

import numpy as np

from ..arrays.layouts import download
from ..runtime.stream import Result, Stream
from ..runtime.views import Array, DType, Shape
from .diagnostics import first_member, warn_numerical


class SlogdetResult(NamedTuple):
    sign: Any
    logabsdet: Any


def parts(stream: Stream, result: Result | None, batch: Shape, dtype: DType) -> list[Array]:
    """The fractions and the exponents on the host. No result stands for empty matrices."""
    if result is None:
        return [np.ones(batch, dtype), np.zeros(batch, np.int64)]
    return [download(stream, result[name]).reshape(batch) for name in ("fractions", "exponents")]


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
    reals = result.reshape(-1, 1).view(np.float64)
    with np.errstate(over="ignore", under="ignore"):
        np.ldexp(reals, exponents.reshape(-1, 1).clip(-9999, 9999).astype(np.int32), out=reals)
    reals += 0.0  # a singular matrix's determinant has no sign
    return result


def sign_and_log(fractions: Array, exponents: Array) -> tuple[Array, Array]:
    _warn_of_overflow(fractions)
    sizes = np.abs(fractions)
    with np.errstate(divide="ignore", invalid="ignore"):
        signs = np.where(sizes == 0, 0, fractions / sizes)
        return signs, np.asarray(np.log(sizes, dtype=np.float64) + np.log(2) * exponents, sizes.dtype)
