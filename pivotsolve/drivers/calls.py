"""Every public function's way: look up its prepared call, launch, and follow up if the status is set."""

import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from ..arrays import opencl, outputs
from ..arrays.layouts import download, upload_together
from ..arrays.operands import GLANCES, Operand, as_operand
from ..arrays.placement import Placement, place, place_results
from ..arrays.strided import Strided, geometry_of
from ..runtime.devices import DeviceLike
from ..runtime.programs import Cache
from ..runtime.status import CLEAR, Status
from ..runtime.stream import Result, Stream
from ..runtime.views import BYTE, Array
from ..strategies import Strategy, resolve
from .direct import Glanced, Report
from .factors import Factors
from .prepared import Call
from .wrapping import delivered, run_in_form


class Findings(NamedTuple):
    """What a call leaves beside its results."""

    stream: Stream
    result: Result

    @property
    def status(self) -> Status:
        return self.result.status

    def get(self, name: str) -> Array:
        return download(self.stream, self.result[name])


Outcome = tuple[tuple[Any, ...], Findings | None]  # the results, and findings unless all is well

# Both by the operands' geometry and the request.
_calls: Cache[Call] = Cache()
_glanced = Glanced()


def perform(
    prepare: Callable[..., Call],
    given: dict[str, Any],
    strategy: Strategy = None,
    device: DeviceLike = None,
    out: tuple[Any, ...] = (),
    kept: Factors | None = None,
    /,
    **options: Hashable,
) -> Outcome:
    """Perform the call that `prepare(*operands, strategy, **options)` gives for operands without data.

    The operands are `given` by name. `out` is empty, or has an array for each result. If the operands
    themselves are without data, nothing runs, and the one result is the call's `Recipe`, if it has one.
    """
    if strategy is not None and type(strategy) is not str:  # a function is asked anew for each call
        blank = _without_data(_described(given, ()))
        strategy = resolve(strategy, blank[0].shape, prepare(*blank, "auto", **options).dtypes[0])
    named = (os.environ.get("PIVOTSOLVE_STRATEGY") or None) if strategy is None else strategy
    request = prepare, named, *options, *options.values()

    # Device arrays like those of an earlier call need only a glance, unless the status is set.
    arrays, placement, report = (*given.values(), *out), None, None
    seen = glance(arrays) if (glance := GLANCES.get(type(arrays[0]))) else None
    if seen and (device is None or seen[1].is_on(device)) and (not kept or kept.stream is seen[1].stream):
        geometry, placement, buffers = seen
        is_writable = not out or all(map(placement.adapter.is_writable, out))
        try:
            direct = _glanced[geometry, request]
        except TypeError:
            raise _unhashable(options) from None
        if is_writable and direct:
            results, report = direct.launch(placement, buffers, {}, out, kept)
            if results:
                return results, None

    operands = _described(given, out)
    key = tuple(map(geometry_of, operands)), request
    try:
        call = _calls.get(key)
    except TypeError:
        raise _unhashable(options) from None
    if call is None:
        blank = _without_data(operands)
        call = prepare(*blank[: len(given)], resolve(strategy, (), BYTE), **options)
        call.bind(blank[: len(given)], blank[len(given) :], kept)
        _calls.add(key, call)
    if out:
        outputs.require_fit(call.results.values(), out, operands)
    if placement and call.direct:
        _glanced.remember((geometry, request), call.direct)

    if type(first := operands[0]) is Strided and first.data is first.array is None:
        return (call.direct and call.direct.recipe,), None
    placement = placement or place(device, call.dtypes[0], *operands, home=kept.stream if kept else None)
    if placement.on_host and not call.results:  # all stays on the device
        placement = place_results(device, call.dtypes[0])
    return _carry_out(call, placement, [*given], operands, out, kept, report)


def _carry_out(
    call: Call,
    placement: Placement,
    names: Sequence[str],
    operands: Sequence[Any],
    out: tuple[Any, ...],
    kept: Factors | None,
    report: Report | None,
) -> Outcome:
    """The whole call, or what follows on a `report`. The operands end with those of `out`."""
    stream, results, findings = placement.stream, None, None
    if call.direct and not report and not (out and placement.on_host):
        starts = upload_together(stream, operands) if placement.on_host else operands
        if starts:
            results, report = call.direct.launch(placement, *call.direct.slotted(starts), out, kept)
    if not results:
        if report:
            result = call.finish(kept, stream, *report)
        else:
            result = run_in_form(call, placement, operands[: len(names)], kept)
        findings = None if call.is_empty else Findings(stream, result)
        if call.judge and result.status is not CLEAR:  # first, so that an error leaves an `out` b intact
            call.judge(findings, **dict(zip(names, operands, strict=False)))
        results = delivered(call, placement, result, operands[len(names) :])

    if not call.wait:
        _hold(placement, [x for x in operands if type(x) is Strided], kept)
    return out or results, findings


def _hold(placement: Placement, operands: Sequence[Strided], kept: Factors | None) -> None:
    """Until the call has ended, keep what the pool of another queue might hand out again."""
    stream, buffers = placement.stream, [x.data for x in operands]
    of_opencl = [x.array for x in operands if x.adapter is opencl]
    if kept and kept.stream is not stream:
        stream.keep_alive(buffers, kept)
    elif any(kept or opencl.is_elsewhere(array, stream) for array in of_opencl):
        stream.keep_alive(buffers)


def _unhashable(options: Mapping[str, Any]) -> ValueError:
    given = [f"{name}={value!r}" for name, value in options.items() if not isinstance(value, Hashable)]
    return ValueError(f"an option takes a single value, not {', '.join(given) or 'a collection'}")


def _described(given: Mapping[str, Any], out: Sequence[Any]) -> tuple[Operand, ...]:
    return *map(as_operand, given.values(), given), *map(as_operand, out, ["out"] * len(out))


def _without_data(operands: Sequence[Operand]) -> list[Strided]:
    return [Strided(None, *geometry_of(x)) for x in operands]
