"""The cases of `pivotsolve check`: the user's files as cases, and running one."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import DeviceError, files
from . import _gate as gate

Examiner = Callable[[gate.Reference], float]


class Limits(NamedTuple):
    cond: float | None = None
    backward_error: float | None = None

    def breach(self, cond: float, error: float, dtype: str) -> str:
        """Why these figures fail; empty if they pass, or if there is no limit."""
        if self == Limits():
            return ""
        if cond == math.inf:
            return "the matrix is singular"
        if self.cond is None and cond * float(np.finfo(dtype).eps) > 1:
            return f"the matrix is singular to working precision (cond {cond:.3g}); --max-cond can allow that"
        if self.cond is not None and cond > self.cond:
            return f"cond {cond:.3g} is over --max-cond {self.cond:g}"
        if self.backward_error is not None and not error <= self.backward_error:
            return f"backward error {error:.3g} is over --max-backward-error {self.backward_error:g}"
        return ""


class Case(NamedTuple):
    label: str
    dtype: str
    a: NDArray[Any]
    b: NDArray[Any] | None = None
    limits: Limits = Limits()


class Result(NamedTuple):
    case: str
    dtype: str
    strategy: str
    status: Literal["passed", "failed", "skipped"]
    message: str = ""
    seconds: float = 0
    cond: float = math.nan
    backward_error: float = math.nan


def cases_of(
    path: Path, name: str | None, reading: files.Options, dtypes: Sequence[str], limits: Limits
) -> list[Case]:
    """A case for each dtype that suits the file. The first, in its own precision if that is among them,
    stands for the file and bears the limits."""
    a, b, _ = files.read_system(path, name=name, **reading)
    files.require_finite(a, path)
    if a.size == 0:
        raise ValueError(f"{path}: the matrix is empty")
    if a.shape[-2] != a.shape[-1]:
        b = None
    if b is not None:
        files.require_finite(b, path)
        b = b[:, None] if b.ndim == 1 else b
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        a, b = (np.broadcast_to(each, batch + each.shape[-2:]) for each in (a, b))

    # A file is checked as what it is, real or complex; a real one as complex if no real type is wanted.
    own = a.dtype if b is None else np.result_type(a, b)
    as_complex = own.kind == "c" or all("complex" in each for each in dtypes)
    suitable = [each for each in dtypes if as_complex == ("complex" in each)]
    if not suitable:
        raise ValueError(f"{path}: the matrix is complex, so --dtype must name a complex type")
    first, *others = sorted(suitable, key=lambda each: np.finfo(each).eps != np.finfo(own).eps)
    return [Case(str(path), first, a, b, limits), *(Case(str(path), each, a, b) for each in others)]


def run(
    case: Case, examiners: Mapping[str, Examiner], excuses: Mapping[str, str], needs_square: bool
) -> Iterator[Result]:
    """A result for each examiner. `excuses` says why a dtype or a strategy cannot run."""
    label, dtype, a, b, limits = case
    limited = limits != Limits()
    unfit = excuses.get(dtype)
    if a.shape[-2] != a.shape[-1] and (needs_square or limited):
        unfit = f"{label} is not square"
    try:
        if not unfit:
            a, b = files.converted(a, dtype, label), b if b is None else files.converted(b, dtype, label)
    except ValueError as error:
        unfit = str(error)
    reference = None if unfit else gate.reference_for(a, b)
    for name, examine in examiners.items():
        if unfit and limited:
            yield Result(label, dtype, name, "failed", f"the limits cannot be tested: {unfit}")
        elif reference is None or name in excuses:
            yield Result(label, dtype, name, "skipped", unfit or excuses[name])
        else:
            start, backward_error = time.perf_counter(), math.nan
            try:
                backward_error = examine(reference)
                fault = limits.breach(reference.cond, backward_error, dtype)
            except (AssertionError, ValueError, DeviceError) as error:  # the input is known to be good
                fault = str(error) or type(error).__name__
            figures = time.perf_counter() - start, reference.cond, backward_error
            yield Result(label, dtype, name, "failed" if fault else "passed", fault, *figures)
