"""Determinants, from what `algorithms.determinant` leaves."""

from typing import Any, Generic, NamedTuple

import numpy as np

from ..arrays.kinds import ResultT
from ..arrays.layouts import download
from ..runtime.stream import Result, Stream
from ..runtime.views import Shape
from .diagnostics import first_member, warn_numerical


class SlogdetResult(NamedTuple, Generic[ResultT]):
    sign: ResultT
    logabsdet: ResultT


def scalar_if_lone(part: Any) -> Any:
    """On the host, one matrix's result is a scalar."""
    return part[()] if type(part) is np.ndarray else part


def warn_if_lost(stream: Stream, result: Result, batch: Shape) -> None:
    """For the results of `determinant` and of `of_factors`."""
    if result.status.not_finite and (lost := ~np.isfinite(download(stream, result["sign"]))).any():
        _, name, others = first_member(lost, batch)
        warn_numerical(
            f"The determinant of {name} is lost: it holds NaN or inf, or its factors overflowed.{others}"
        )
    if result.status.inaccurate:
        warn_numerical("A determinant may have lost digits: no good scaling of the rows was found in time.")
    if "span" in result.arrays:
        wide = download(stream, result["span"]) > -np.finfo(result["sign"].dtype).minexp
        if wide.any():
            _, name, others = first_member(wide, batch)
            warn_numerical(
                f"The determinant of {name} may have lost digits to underflow. Use pivotsolve.slogdet, or "
                f"factor with equilibrate=True.{others}"
            )
