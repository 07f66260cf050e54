"""Solving on the device, and what is done about the outcome."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..algorithms.blas.lacpy import Rest, identity
from ..algorithms.gesv import gesv, structured
from ..arrays.layouts import converted
from ..runtime.stream import Result, Stream
from ..runtime.views import INT, View, real_type
from . import mixed
from .factoring import factor, run_panels
from .refinement import refine

PER_COLUMN = ("x", "errors", "refinements")  # the arrays that have a column for each of b's


class Options(NamedTuple):
    strategy: str
    overwrite: bool = False
    check: bool = True
    mixed: bool = False
    structure: tuple[int, int, Rest] | None = None  # the band to read, and what the rest is
    transposed: bool = False
    nan_width: int = 0  # for errors="nan": how many of b's columns belong to one member
    wait: bool = True  # for the status. Refinement has to, so without it a solve works in full precision
    keep_factors: bool = False


def solve(
    options: Options,
    stream: Stream,
    a: View,
    b: View | None = None,
    deliver: Callable[[View], Any] | None = None,
) -> Result:
    """Returns `x` and `info`; if checked, also `stats`, `errors` and `refinements`. b defaults to I."""
    strategy, overwrite, check, is_mixed, structure, transposed, nan_width, wait, keep_factors = options
    if structure:
        filled = stream.run(structured, [a], *structure, check)
        result = solve(options._replace(structure=None, overwrite=True), stream, filled["x"], b)
        result.status = result.status.merged(filled.status)
        return result
    a, inverting = a.transposed() if transposed else a, b is None
    b = b or stream.compute(identity, (), a.dtype, a.batch_count, a.rows)
    if (
        is_mixed
        and wait
        and (rough := mixed.factor(stream, a, strategy))
        and (refined := mixed.solve(stream, a, b, rough))
    ):
        if check:
            refined.arrays["stats"] = converted(stream, rough["stats"], real_type(a.dtype))
        return refined
    rough = None  # its memory serves the second attempt

    parameters = overwrite, check, inverting, keep_factors, nan_width
    result = run_panels(stream, gesv, (a, b), strategy, *parameters, deliver=deliver, wait=wait)
    if check:
        result.arrays["refinements"] = np.zeros(result["errors"].shape, INT)
        if result.status.inaccurate:
            factors = result if "lu" in result.arrays else factor(stream, a, strategy)
            result.arrays |= refine(stream, a, b, result["x"], result["stats"], factors).arrays
            result.delivered = None
        for name in ("lu", "piv", "order"):
            result.arrays.pop(name, None)
    return result
