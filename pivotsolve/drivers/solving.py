"""What follows the plan of a solve, with new factors or with kept ones."""

import dataclasses
import functools

import numpy as np

from ..algorithms.gesvx import Keeping, Solving, gesvx
from ..algorithms.getri import check_in_full
from ..runtime.status import CLEAR
from ..runtime.stream import Result, Stream
from ..runtime.views import INT, View
from . import mixed
from .factoring import run_panels
from .factors import Factors, factor
from .members import Members
from .repair import repair, repair_all


def after_gesvx(
    strategy: str, options: Solving, stream: Stream, result: Result, a: View, b: View | None = None
) -> Result:
    """Returns `x` and `info`; if checked, also `stats`, `errors` and `refinements`."""
    arrays, status = result.arrays, result.status
    if "x" not in arrays:  # the plan chose mixed precision
        if solved := _in_mixed_precision(stream, strategy, result):
            return solved
        arrays.clear()
        options = options._replace(mixed=False)
        result = run_panels(stream, gesvx, (a, b), strategy, options)
        return after_gesvx(strategy, options, stream, result, a, b)
    if not options.check:
        return result
    if (spare := arrays.pop("spare", None)) and (status.inaccurate or status.singular):  # an inverse in doubt
        system = [arrays[name] for name in ("matrix", "b", "x", "piv", "stats", "info")]
        full = stream.run(check_in_full, (*system, spare))
        arrays["errors"] = full["errors"]
        status = result.status = status._replace(inaccurate=full.status.inaccurate)
    if status.inaccurate or status.singular:
        try:
            factors_of = functools.partial(_factors_of, stream, strategy, result, options)
            repaired = repair(
                stream, arrays, factors_of, options.band, arrays["b"], arrays["x"], 0, options.nan
            )
            repaired.status = repaired.status._replace(not_finite=status.not_finite)
            return repaired
        except MemoryError:
            if status.inaccurate:
                raise
            result.cut_short = True  # the zero pivots stand, and the other members are solved
    return _unrepaired(result, arrays["info"], arrays["stats"])


def after_substituting(
    trans: int, nan: bool, factors: Factors, stream: Stream, result: Result, b: View
) -> Result:
    """As `after_gesvx`, for kept factors with their matrix. In mixed precision, `result` has no x yet."""
    if (x := result.arrays.get("x")) and not (factors.need_repair(nan) or result.status.inaccurate):
        return _unrepaired(result, factors.info, factors.stats)
    factors = factors.promoted(b.dtype)
    if not x:
        return repair_all(stream, factors, b, None, trans, nan)
    return repair(stream, factors.arrays, factors.part, factors.band, b, x, trans, nan)


def _unrepaired(result: Result, info: View, stats: View) -> Result:
    found = {"x": result["x"], "errors": result["errors"], "info": info, "stats": stats}
    found["refinements"] = np.zeros(result["errors"].shape, INT)
    return dataclasses.replace(result, arrays=found)


def _in_mixed_precision(stream: Stream, strategy: str, result: Result) -> Result | None:
    b = result.arrays.pop("b")
    factors = Factors.of(stream, strategy, result)
    if not (solution := mixed.solve(stream, factors, result.status, b)):
        return None
    arrays = {"x": solution.x, "errors": solution.errors, "refinements": solution.refinements}
    arrays["mixed"] = np.ones(factors.info.shape, bool)
    return Result(arrays | {"info": factors.info, "stats": factors.stats}, CLEAR, result.strategies)


def _factors_of(
    stream: Stream, strategy: str, result: Result, options: Solving, chosen: Members | None
) -> Factors:
    """The kernels that solve in one launch leave no factors, so then the matrix is factored again."""
    arrays = {name: view for name, view in result.arrays.items() if name not in ("x", "b", "errors")}
    if chosen:
        arrays = chosen.gather(stream, arrays, options.band)
    if "piv" not in arrays:
        again = factor(stream, arrays["matrix"], strategy, Keeping(estimate=False))
        arrays |= {"lu": again.lu, "piv": again.piv}
    return Factors.of(stream, strategy, dataclasses.replace(result, arrays=arrays), band=options.band)
