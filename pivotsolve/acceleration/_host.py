"""What NumPy's and SciPy's servers share."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..api.banded import band_of, banded_call
from ..api.solvers import inv_call, solve_call
from ..drivers.calls import perform
from ..drivers.prepared import Call
from ..errors import holding_warnings
from ..runtime.stream import Result, Stream
from ..runtime.views import Array, View
from .rules import NOT_FINITE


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
    options = {name: options[name] for name in ("assume_a", "lower", "transposed") if name in options}
    return perform(prepare, given, None, None, () if out is None else (out,), **options)[0][0]


def _without_rescue(prepare: Callable[..., Call], *args: Any, **options: Any) -> Call:
    """pivotsolve would rescue a badly scaled system in silence, where the original warns or raises."""
    call = prepare(*args, **options)
    usual: Any = call.follow_up

    def follow_up(stream: Stream, result: Result, *views: View) -> Any:
        if result.status.singular or result.status.ill_conditioned or result.status.not_finite:
            raise np.linalg.LinAlgError
        return usual(stream, result, *views)

    call.follow_up = follow_up
    return call


# Factors in single precision could not tell whether the original would warn.
_solve_call = functools.partial(_without_rescue, solve_call, precision="full")
_banded_call = functools.partial(_without_rescue, banded_call)
_inv_call = functools.partial(_without_rescue, inv_call)
