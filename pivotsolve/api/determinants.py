"""Determinants, from what `algorithms.factors.determinant` leaves."""

from typing import Any, NamedTuple

import numpy as np

from ..algorithms.factors import SPAN_OF_ZERO
from ..arrays.layouts import download
from ..arrays.placement import Placement
from ..runtime.stream import Result
from ..runtime.views import Array, DType, Shape, real_type
from .diagnostics import first_member, warn_numerical


class SlogdetResult(NamedTuple):
    sign: Any
    logabsdet: Any


def deliver(
    placement: Placement, result: Result | None, batch: Shape, dtype: DType, *names: str
) -> list[Any]:
    """Some of "sign", "log" and "value". No result stands for empty matrices."""
    if result is None:
        empty = {
            "sign": dtype.type(1),
            "log": real_type(dtype).type(0),
            "value": np.float64(1) * dtype.type(1),
        }
        return [placement.deliver_host(np.full(batch, empty[name])) for name in names]
    if result.status.not_finite:
        _, name, others = first_member(~np.isfinite(download(placement.stream, result["sign"])), batch)
        warn_numerical(
            f"The determinant of {name} is lost: it holds NaN or inf, or its factors overflowed. "
            f"Scale it, or use double precision.{others}"
        )
    parts = [placement.deliver(result[name], batch) for name in names]
    return [part[()] for part in parts] if placement.on_host else parts


def out_of_range(spans: Array, batch: Shape, dtype: DType) -> str:
    """The warning for pivots so far apart that a multiplier may have underflowed; else empty."""
    if not (flagged := (spans > -np.finfo(dtype).minexp) & (spans < SPAN_OF_ZERO)).any():
        return ""
    _, name, others = first_member(flagged, batch)
    return (
        f"The determinant of {name} may have lost digits to underflow. Use pivotsolve.slogdet, or factor "
        f"with equilibrate=True.{others}"
    )
