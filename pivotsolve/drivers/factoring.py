"""Factoring on the device, with a second attempt after a time-out."""

from collections.abc import Hashable, Sequence
from typing import Any

from ..algorithms.getrf import getrf
from ..errors import FallbackWarning, warn
from ..runtime.programs import Builder, forget_plans
from ..runtime.stream import Result, Stream
from ..runtime.views import View
from ..strategies.selftest import timed_out
from ..tuning.settings import settings_for


def run_panels(
    stream: Stream, builder: Builder, inputs: Sequence[View | None], *parameters: Hashable
) -> Result:
    """`stream.run`, for a builder whose first parameter is the strategy."""
    result = stream.run(builder, inputs, *parameters)
    if result.status.timed_out:
        return again_by_relaunch(stream, result, builder, inputs, *parameters)
    return result


def again_by_relaunch(
    stream: Stream, result: Result, builder: Builder, inputs: Sequence[View | None], *parameters: Any
) -> Result:
    """After a `result` that timed out."""
    strategy, *others = parameters
    dtype = next(iter(result.arrays.values())).dtype
    result.arrays.clear()  # its buffers serve the second attempt
    timed_out.add((stream.target, strategy.partition(":")[2] or settings_for(stream.target, dtype).barrier))
    forget_plans()
    warn(
        f"work-groups on {stream.device.name} waited too long for each other, so the matrix was factored "
        'again by relaunch. The device is overloaded or unfair to groups, so "auto" now uses relaunch in '
        "this process",
        FallbackWarning,
    )
    return stream.run(builder, inputs, "relaunch", *others)


def factor(stream: Stream, a: View, strategy: str) -> Result:
    """`getrf` of a copy, without checks."""
    return run_panels(stream, getrf, [a], strategy, a.dtype, False, False, False)
