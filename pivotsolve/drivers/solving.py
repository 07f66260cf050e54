"""Factoring and solving stacks that are on the device, with the retries that depend on the data."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from ..algorithms import gesv, steps
from ..arrays.layouts import converted, upload
from ..errors import FallbackWarning, warn
from ..runtime.opencl.programs import DType
from ..runtime.plan import Status
from ..runtime.stream import ALL_CLEAR, Outcome, Stream, forget_plans
from ..runtime.views import View, contiguous
from ..strategies.selftest import timed_out
from ..tuning.settings import settings_for
from . import refinement

PER_COLUMN = (0, 3, 4)  # the views of `solve` that have a column for each of b's


def _run_factoring(
    stream: Stream,
    builder: Callable[..., list[View]],
    inputs: Sequence[View],
    strategy: str,
    *parameters: Hashable,
) -> Outcome:
    outcome = stream.run(builder, inputs, strategy, *parameters)
    if not outcome.status[Status.TIMED_OUT]:
        return outcome
    barrier = strategy.partition(":")[2] or settings_for(stream.device, outcome.views[0].dtype).barrier
    del outcome  # its buffers serve the second attempt
    if (stream.device, barrier) not in timed_out:
        timed_out.add((stream.device, barrier))
        forget_plans()
    warn(
        f"work-groups on {stream.device.name} waited too long for each other, so the matrix was factored "
        'again by relaunch. The device is overloaded or unfair to groups, so "auto" now uses relaunch in '
        "this process",
        FallbackWarning,
    )
    return stream.run(builder, inputs, "relaunch", *parameters)


def factor(
    stream: Stream,
    a: View,
    strategy: str,
    dtype: DType | None = None,
    overwrite: bool = False,
    norms: bool = False,
    estimate: bool = False,
) -> Outcome:
    """The views are lu, piv, info and statistics; see `gesv.factor`."""
    return _run_factoring(stream, gesv.factor, (a,), strategy, dtype or a.dtype, overwrite, norms, estimate)


def row_order(stream: Stream, piv: View) -> View:
    return stream.run(gesv.row_order, (piv,), piv.rows).views[0]


def single_type(dtype: DType) -> DType:
    return np.dtype("F" if dtype.kind == "c" else "f")


def solve(
    stream: Stream,
    a: View,
    b: View,
    strategy: str,
    overwrite: bool,
    check: bool,
    mixed: bool,
    inverting: bool = False,
) -> Outcome:
    """The views are x and info; with `check` also figures, backward errors and counts of refinements."""
    if mixed and (outcome := _solve_mixed(stream, a, b, strategy, check)):
        return outcome
    views, status, strategies = _run_factoring(
        stream, gesv.solve, (a, b), strategy, overwrite, check, inverting
    )
    if not check:
        return Outcome(views[:2], status, strategies)
    x, info, stats, errors, lu, piv = views
    if not status[Status.INACCURATE]:
        return Outcome(
            [x, info, stats, errors, contiguous(None, steps.INT, *errors[2:5])], status, strategies
        )
    if lu.data is None:
        lu, piv, *_ = factor(stream, a, strategy).views
    refined = refinement.refine(stream, refinement.System(a, b, stats, info, lu, row_order(stream, piv)), x)
    return Outcome([x, info, stats, *_uploaded(stream, refined)], status, strategies)


def _uploaded(stream: Stream, refined: refinement.Refined) -> list[View]:
    return [upload(stream, array, array.dtype) for array in refined]


class Mixed(NamedTuple):
    x: View
    refined: refinement.Refined


def serves_mixed(status: list[int]) -> bool:
    """Whether single-precision factors with this status are worth refining with."""
    return not (status[Status.SINGULAR] or status[Status.NOT_FINITE] or status[Status.ILL_CONDITIONED])


def refine_from_zero(
    stream: Stream, a: View, b: View, lu: View, order: View, info: View, trans: int = 0
) -> Mixed | None:
    """Solve a x = b with rough factors of a, or for `trans` of its transpose. None unless it converges."""
    (x, stats), status, _ = stream.run(refinement.start_from_zero, (a, b))
    if status[Status.NOT_FINITE]:
        return None
    refined = refinement.refine(stream, refinement.System(a, b, stats, info, lu, order), x, trans)
    if not (refined.errors < refinement.error_limit(x.dtype, x.rows)).all():
        return None
    return Mixed(x, refined._replace(steps=np.maximum(refined.steps - 1, 0)))  # the first step is the solve


def _solve_mixed(stream: Stream, a: View, b: View, strategy: str, check: bool) -> Outcome | None:
    # rcond is needed even unchecked: rounding to single precision can hide that a matrix is singular.
    (lu, piv, info, stats), status, strategies = factor(
        stream, a, strategy, single_type(a.dtype), norms=True, estimate=True
    )
    mixed = refine_from_zero(stream, a, b, lu, row_order(stream, piv), info) if serves_mixed(status) else None
    if mixed is None:
        return None
    checks = (
        [converted(stream, stats, steps.real_type(a.dtype)), *_uploaded(stream, mixed.refined)]
        if check
        else []
    )
    return Outcome([mixed.x, info, *checks], ALL_CLEAR, strategies)
