"""Put a user's `function(a, b)` through the rules of `pivotsolve check`."""

import contextlib
import os
import pkgutil
import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _gate as gate

Array = NDArray[Any]
Solver = Callable[[Array, Array], Any]

REFUSALS = (
    ValueError,
    ArithmeticError,
    RuntimeError,
)  # the LinAlgError of each array library is one of these


def load(name: str) -> Solver:
    """The function that `module:function` names. As with `python -m`, the module may be in this folder."""
    if ":" not in name:
        raise ValueError(f"--solver must have the form module:function, not {name!r}")
    sys.path.insert(0, os.getcwd())
    try:
        with contextlib.redirect_stdout(sys.stderr):  # standard output is for the report
            solver: Solver = pkgutil.resolve_name(name)
    except (Exception, SystemExit) as error:
        raise ValueError(f"--solver {name} cannot be imported: {_describe(error)}") from error
    if not callable(solver):
        raise ValueError(f"--solver {name} is a {type(solver).__name__}, not a function")
    return solver


def examine(reference: gate.Reference, solver: Solver) -> float:
    """As `gate.examine`. The solver gets one matrix at a time, and a vector where b has one column."""
    a, b = reference.a, reference.b
    assert b is not None
    x, remarks = np.full_like(b, np.nan), []
    silent, solved = np.zeros(a.shape[:-2], bool), np.zeros(a.shape[:-2], bool)
    for at in np.ndindex(a.shape[:-2]):
        rhs = b[at][:, 0] if b.shape[-1] == 1 else b[at]
        with warnings.catch_warnings(record=True) as caught, contextlib.redirect_stdout(sys.stderr):
            warnings.simplefilter("always")
            try:
                result = solver(a[at].copy(), rhs.copy())
            except REFUSALS as error:
                remarks.append(_describe(error))
                continue
            except (Exception, SystemExit) as error:
                raise AssertionError(f"the solver raised {_describe(error)}") from error
            said = [w.message for w in caught if issubclass(w.category, RuntimeWarning | UserWarning)]
            x[at] = _solution(result, rhs).reshape(b[at].shape)
        silent[at], solved[at] = not said, True
        remarks += map(_describe, said)
    return gate.judge(reference, gate.Answer(x, silent, solved, "; ".join(dict.fromkeys(remarks))))


def _solution(result: Any, b: Array) -> Array:
    """In b's dtype, so that it is held to that precision."""
    try:
        x = np.asarray(result)
    except (TypeError, *REFUSALS) as error:
        raise AssertionError(f"the solver must return x as an array on the host: {error}") from error
    if x.shape != b.shape or not np.can_cast(x.dtype, b.dtype, "same_kind"):
        raise AssertionError(
            f"the solver must return x, with shape {b.shape} and dtype {b.dtype}, but returned "
            f"{type(result).__name__}, with shape {x.shape} and dtype {x.dtype}"
        )
    return x.astype(b.dtype)


def _describe(trouble: object) -> str:
    return f"{type(trouble).__name__}: {trouble}"
