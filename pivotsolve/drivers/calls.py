"""Every public function's way: look up its prepared call, launch, and follow up if the status is set."""

import functools
import math
import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple, cast

from ..arrays import opencl, outputs
from ..arrays.layouts import download, upload_together
from ..arrays.operands import GLANCES, Operand, as_operand
from ..arrays.placement import Placement, place, place_results
from ..arrays.strided import Strided, geometry_of, mark_written
from ..runtime.devices import DeviceLike
from ..runtime.plan import FIRST_INPUT
from ..runtime.programs import Cache, overrides
from ..runtime.status import CLEAR, Status
from ..runtime.stream import Result, Shifts, Stream
from ..runtime.views import ALIGNMENT, BYTE, Array, View
from ..strategies import Strategy, resolve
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
Report = tuple[Result, list[View]]  # a plan's outputs with its status, and its operands
_calls: Cache[Call] = Cache()
_families: Cache[tuple[int, Call, bool]] = Cache()  # see `_of_family`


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
    arrays = (*given.values(), *out)
    glance = GLANCES.get(type(arrays[0])) if device is None else None
    seen = glance(arrays, kept.stream if kept else None) if glance else None
    operands = () if seen else _described(given, out)
    geometry = seen[0] if seen else tuple(map(geometry_of, operands))
    named = os.environ.get("PIVOTSOLVE_STRATEGY") if strategy is None else strategy
    if (call := _calls.get(key := (geometry, prepare, named, *options, *options.values()))) is None:
        exact = functools.partial(_prepared, prepare, given, out, strategy, options, kept)
        call = _calls.add(key, _of_family(key, exact) if seen and not (out or kept) else exact())

    if seen and call.recipe and (not out or all(map(seen[1].adapter.is_writable, out))):
        _, placement, buffers = seen
        shifts: Shifts = {}
    else:
        operands = operands or _described(given, out)
        if type(first := operands[0]) is Strided and first.data is first.array is None:
            return (call.recipe,), None
        placement, buffers, shifts = _placed(call, operands, out, device, kept)
    stream, findings = placement.stream, None
    if kept and stream is not kept.stream:  # only under CUDA
        cast(Any, stream.queue).visit(kept.stream.queue)

    results, report = None, None
    if buffers and not (out and call.overlaps(stream, buffers, shifts)):
        results, report = _launch(call, placement, buffers, shifts, kept)
    if results is None:
        if call.recipe and not call.builder:  # it was only resized
            call = _calls.add(key, _prepared(prepare, given, out, strategy, options, kept))
        results, findings = _conclude(
            call, placement, report, [*given], operands or _described(given, out), kept
        )

    for array in out:
        mark_written(placement.adapter, array, stream)
    if kept and not call.wait and (stream is not kept.stream or placement.adapter is opencl):
        stream.keep_alive(arrays, stream is not kept.stream and kept)  # lest another queue's pool reuse them
    return out or results, findings


def _launch(
    call: Call, placement: Placement, buffers: list[Any], shifts: Shifts, kept: Factors | None
) -> tuple[tuple[Any, ...], None] | tuple[None, Report | None]:
    """With a clear status, the results that were not given as `out`; or else what the plan reported, if
    one plan serves on this device."""
    stream, recipe = placement.stream, call.recipe
    assert recipe
    if (program := stream.programs.get(key := (call, overrides.get()))) is None:
        if call.needs_host and call.needs_host(stream.target, *recipe.inputs):
            return None, None
        program = stream.programs.add(key, stream.program(recipe))
    slots = kept.buffers + buffers if kept else [None, None, *buffers]
    first = len(slots) - len(buffers)
    if shifts or kept:
        shifts = {first + index: shift for index, shift in shifts.items()} | (kept.shifts if kept else {})
    results = placement.empty(call.layouts, slots) if placement.empty and not call.spans else ()
    status = stream.launch(program, slots, shifts)
    if status is not CLEAR:
        views = [program.bound(view, slots, shifts) for view in recipe.inputs[first - FIRST_INPUT :] if view]
        return None, (Result(program.views(slots, shifts), status, program.strategies), views)
    if not (results or call.spans):
        for buffer, (shape, _, dtype) in zip(slots[first + len(buffers) :], call.layouts, strict=False):
            results += (
                placement.deliver_whole(View(buffer, 0, dtype, 1, 1, math.prod(shape), 0, 0, 1), shape),
            )
    return results, None


def _conclude(
    call: Call,
    placement: Placement,
    report: Report | None,
    names: Sequence[str],
    operands: Sequence[Operand],
    kept: Factors | None,
) -> Outcome:
    """Follow up on a report, or without one do the whole call. The operands end with those of `out`."""
    if report:
        result = call.finish(kept, placement.stream, *report)
    else:
        result = run_in_form(call, placement, operands[: len(names)], kept)
    findings = None if call.is_empty else Findings(placement.stream, result)
    if call.judge and result.status is not CLEAR:  # first, so that an error leaves b intact if it is `out`
        call.judge(findings, **dict(zip(names, operands, strict=False)))
    return tuple(delivered(call, placement, result, operands[len(names) :])), findings


def _described(given: Mapping[str, Any], out: Sequence[Any]) -> tuple[Operand, ...]:
    return (*map(as_operand, given.values(), given), *[as_operand(array, "out") for array in out])


def _without_data(operands: Sequence[Operand]) -> list[Strided]:
    return [Strided(None, *geometry_of(x)) for x in operands]


def _prepared(
    prepare: Callable[..., Call],
    given: Mapping[str, Any],
    out: Sequence[Any],
    strategy: Strategy,
    options: Mapping[str, Any],
    kept: Factors | None,
) -> Call:
    blank = _without_data(operands := _described(given, out))
    call = prepare(*blank[: len(given)], resolve(strategy, (), BYTE), **options)
    if out:
        outputs.require_fit(call.results.values(), out, operands)
    call.bind(blank[: len(given)], blank[len(given) :], kept)
    return call


def _of_family(key: tuple[Any, ...], exact: Callable[[], Call]) -> Call:
    """The calls of a family differ only in the length of their operands' first axis. That need not be a
    batch, so the family's calls are resized only after that has once given the exact one."""
    lengths = {x[0][0] if x[0] else 0 for x in key[0]}
    if (new := lengths.pop()) < 2 or lengths:
        return exact()
    family = *[(x[0][1:], x[1:]) for x in key[0]], *key[1:]
    old, like, is_batch = _families.get(family) or (0, None, False)
    if like and is_batch:
        return like.resized(old, new)
    if (call := exact()).recipe:
        guess = like.resized(old, new) if like and old != new else None
        is_batch = guess is not None and (guess.recipe, guess.layouts) == (call.recipe, call.layouts)
        _families.add(family, (new, call, is_batch))
    return call


def _placed(
    call: Call, operands: Sequence[Any], out: Sequence[Any], device: DeviceLike, kept: Factors | None
) -> tuple[Placement, list[Any], Shifts]:
    """Where to run; and if the call's recipe serves, the operands' buffers and their shifts."""
    if out:
        outputs.require_fit(call.results.values(), out, operands)
    placement = place(device, call.dtypes[0], *operands, home=kept.stream if kept else None)
    if placement.on_host and not call.results:  # all stays on the device
        placement = place_results(device, call.dtypes[0])
    if not call.recipe or (out and placement.on_host):
        return placement, [], {}
    starts = upload_together(placement.stream, operands) if placement.on_host else operands
    shifts = {i: x[1] - x[1] % ALIGNMENT for i, x in enumerate(starts) if not 0 <= x[1] < ALIGNMENT}
    return placement, [x[0] for x in starts], shifts
