"""What NumPy's and SciPy's servers share."""

import functools
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from ..algorithms.checks import Stat
from ..algorithms.gesvx import Solving, gesvx
from ..api.banded import band_of, banded_call
from ..api.solvers import inv_call, solve_call
from ..arrays.layouts import download
from ..drivers.calls import perform
from ..drivers.factoring import run_panels
from ..drivers.prepared import Call
from ..errors import holding_warnings
from ..runtime.stream import Result, Stream
from ..runtime.views import Array, View
from .rules import NOT_FINITE

ESTIMATES_APART = 10  # the factor by which SciPy's estimate of a condition number may exceed ours


def if_healthy(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """The function's result, unless it has anything to report. That is for the original to say."""
    try:
        with holding_warnings() as warnings, np.errstate(all="ignore"):
            result = function(*args, **kwargs)
    except np.linalg.LinAlgError:
        return NOT_FINITE
    parts = result if isinstance(result, tuple | list) else (result,)
    return NOT_FINITE if warnings or not all(np.isfinite(part).all() for part in parts) else result


def solve(a: Array, b: Array, out: Array | None = None, **options: Any) -> Any:
    return _perform(_solve_call, {"a": a, "b": b}, out, options)


def inv(a: Array, out: Array | None = None, **options: Any) -> Any:
    return _perform(_inv_call, {"a": a}, out, options)


def solve_banded(l_and_u: Any, ab: Array, b: Array, out: Array) -> Any:
    """Like the original, it objects to NaN and inf in the corners of ab."""
    if not np.isfinite(ab).all():
        raise np.linalg.LinAlgError
    options = {"band": band_of(l_and_u), "check": True, "check_finite": True, "errors": "raise"}
    return perform(_banded_call, {"ab": ab, "b": b}, "auto", None, (out,), **options)[0][0]


def _perform(prepare: Callable[..., Call], given: dict[str, Any], out: Any, options: dict[str, Any]) -> Any:
    names = "assume_a", "lower", "transposed", "warns"
    options = {name: options[name] for name in names if name in options}
    return perform(prepare, given, None, None, () if out is None else (out,), **options)[0][0]


def _without_rescue(prepare: Callable[..., Call], *args: Any, warns: bool = False, **options: Any) -> Call:
    """pivotsolve would rescue a badly scaled system in silence, where the original warns or raises.

    `warns` says that the original estimates the condition number too.
    """
    call = prepare(*args, **options)
    usual: Any = call.follow_up

    def follow_up(stream: Stream, result: Result, *views: View) -> Any:
        if result.status.singular or result.status.ill_conditioned or result.status.not_finite:
            raise np.linalg.LinAlgError
        if warns and not _is_regular_in_any_norm(call, stream, result, views[0]):
            raise np.linalg.LinAlgError
        return usual(stream, result, *views)

    call.follow_up = follow_up
    call.is_one_plan &= not warns  # or else a clear status would skip the follow-up
    return call


def _is_regular_in_any_norm(call: Call, stream: Stream, result: Result, a: View) -> bool:
    """SciPy takes the 1-norm or the infinity-norm of A, and either of its inverse, by version and options.

    The two are within a factor of n. Where that leaves doubt, solving with the transpose gives the other.
    """
    norm, distance = _norm_and_distance(stream, result)
    if _is_regular(norm * a.rows, distance / a.rows):
        return True
    strategy, options = cast(tuple[str, Solving], call.parameters)
    options = options._replace(transposed=not options.transposed)
    other = _norm_and_distance(stream, run_panels(stream, gesvx, (a, a.col_range(0, 1)), strategy, options))
    return _is_regular(np.maximum(norm, other[0]), np.minimum(distance, other[1]))


def _norm_and_distance(stream: Stream, result: Result) -> tuple[Array, Array]:
    """Each member's 1-norm, and its distance from the nearest singular matrix, which is 1 / ‖A⁻¹‖."""
    stats = download(stream, result["stats"])
    return stats[..., Stat.NORM], stats[..., Stat.NORM] * stats[..., Stat.RCOND]


def _is_regular(norm: Array, distance: Array) -> bool:
    """LAPACK also gives up where the inverse comes near to overflowing."""
    limits = np.finfo(norm.dtype)
    return bool((distance > np.maximum(ESTIMATES_APART * limits.eps * norm, limits.tiny / limits.eps)).all())


# Factors in single precision could not tell whether the original would warn.
_solve_call = functools.partial(_without_rescue, solve_call, precision="full")
_banded_call = functools.partial(_without_rescue, banded_call)
_inv_call = functools.partial(_without_rescue, inv_call)
