"""The road of every public function: look up its prepared call, launch, and follow up if the status is set.

Operands that cannot be used as they lie are uploaded, converted or streamed, around the same call.
"""

import functools
import math
import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any, NamedTuple, cast

import numpy as np

from ..algorithms.blas.lacpy import clone
from ..arrays import opencl, outputs
from ..arrays.broadcast import Broadcast
from ..arrays.layouts import Batch, allocate_as, download, folded, matrices, unfolded, upload, upload_together
from ..arrays.operands import GLANCES, Operand, as_operand
from ..arrays.outputs import Output
from ..arrays.placement import Placement, place, place_results
from ..arrays.strided import Strided, geometry_of, mark_written, view_of
from ..runtime import transfer
from ..runtime.devices import DeviceLike
from ..runtime.plan import FIRST_INPUT, Plan
from ..runtime.programs import Builder, Cache, Recipe, overrides
from ..runtime.status import CLEAR, Status
from ..runtime.stream import Result, Shifts, Stream, Upload, in_slots
from ..runtime.views import ALIGNMENT, BYTE, Array, DType, View, contiguous
from ..strategies import Strategy, resolve
from ..tuning.settings import settings_for
from .factoring import again_by_relaunch
from .factors import Factors
from .streaming import over_batch, over_columns, require_room


@dataclass(eq=False)
class Call:
    """What a function does with operands of one geometry, under one set of options.

    It runs `builder(plan, *views, *parameters)`; kept factors put their views before the operands'. Unless
    the status is clear, `follow_up(stream, result, *views)` then returns the final result, and
    `judge(findings, **operands)` raises or warns.
    """

    builder: Builder | None  # None if the follow-up does all the work
    parameters: tuple[Hashable, ...]  # the strategy comes first, if there is one
    dtypes: tuple[DType, ...]  # that the operands must have; the first is the working dtype
    results: dict[str, Output]
    follow_up: Callable[..., Result] | None = None
    judge: Callable[..., None] | None = None
    wait: bool = True
    broadcast: Broadcast | None = None  # if the last operand holds right-hand sides, and "x" their solutions
    arrange: Callable[..., Sequence[Operand]] | None = None  # gives the operands the axes of matrices
    is_empty: bool = False  # there is nothing to compute
    is_one_plan: bool = True  # with a clear status, the builder's results are final, and new arrays
    recipe: Recipe | None = field(default=None, init=False)  # if the operands can be used as they lie
    spans: Sequence[tuple[int, int]] = field(default=(), init=False)  # of those operands and `out`, in bytes
    is_resizable: bool = field(default=False, init=False)  # `resized` has been seen to be right
    is_resized: bool = field(default=False, init=False)

    def resized(self, old: int, new: int) -> "Call":
        """For operands whose first axis has a new length. It is enough to launch, but not to follow up."""
        results = {name: Output((new, *x.shape[1:]), *x[1:]) for name, x in self.results.items()}
        call, recipe = Call(None, (), self.dtypes, results), cast(Recipe, self.recipe)
        views = tuple([view and view.of_batch(view.batch_count // old * new) for view in recipe.inputs])
        call.recipe, call.is_resized = Recipe(recipe.builder, views, *recipe[2:]), True
        return call

    def forms(self, operands: Sequence[Operand]) -> list[tuple[Operand, DType, int]]:
        """The arguments of `matrices` for each operand."""
        operands = self.arrange(*operands) if self.arrange else operands
        forms = [(x, dtype, x.ndim - 2) for x, dtype in zip(operands, self.dtypes, strict=True)]
        if self.broadcast:
            forms[-1] = folded(operands[-1], self.broadcast), self.dtypes[-1], self.broadcast.split
        return forms

    def run(self, kept: Factors | None, stream: Stream, *views: View, upload: Upload | None = None) -> Result:
        """For operands that have been brought into form."""
        result, inputs = Result({}), (*kept.views, *views) if kept else views
        if self.builder:
            result = stream.run(self.builder, inputs, *self.parameters, wait=self.wait, upload=upload)
        return self.finish(kept, stream, result, views)

    def finish(self, kept: Factors | None, stream: Stream, result: Result, views: Sequence[View]) -> Result:
        if self.builder and result.status.timed_out:
            result = again_by_relaunch(stream, result, self.builder, views, *self.parameters)
        return self.follow_up(*[kept] if kept else [], stream, result, *views) if self.follow_up else result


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
_calls: Cache[Call] = Cache()
_alike: Cache[tuple[int, Call]] = Cache()  # by key less the first axis' length: one such length, and its call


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
    glance = GLANCES.get(type(arrays[0]))
    seen = glance(arrays) if glance and device is None else None
    operands = () if seen else _described(given, out)
    geometry = seen[0] if seen else tuple(map(geometry_of, operands))
    named = os.environ.get("PIVOTSOLVE_STRATEGY") if strategy is None else strategy
    key = (prepare, geometry, named, *options, *options.values())
    if (call := _calls.get(key)) is None:
        exact = functools.partial(_prepared, prepare, given, out, strategy, options, kept)
        call = _calls.add(key, _like_another(key, exact) if seen and not (out or kept) else exact())

    if seen and call.recipe and (not kept or kept.stream.context is seen[1].stream.context):
        _, placement, buffers = seen
        shifts: Shifts = {}
    else:
        operands = operands or _described(given, out)
        if type(first := operands[0]) is Strided and first.data is first.array is None:
            return (call.recipe,), None
        placement, buffers, shifts = _placed(call, operands, out, device, kept)
    if kept and placement.stream is not kept.stream:  # only under CUDA
        cast(Any, placement.stream.queue).visit(kept.stream.queue)
    if buffers and not (out and _overlap(call, placement.stream, buffers, shifts, len(out))):
        results, result, views = _launch(call, placement, buffers, shifts, kept)
        if result:
            if call.is_resized:
                call = _calls.add(key, _prepared(prepare, given, out, strategy, options, kept))
            result = call.finish(kept, placement.stream, result, views)
    else:
        operands = operands or _described(given, out)
        results, result = [], _run_in_form(call, placement, operands[: len(given)], kept)
    findings = Findings(placement.stream, result) if result and not call.is_empty else None
    if result:
        operands = operands or _described(given, out)
        if findings and call.judge:  # first, so that an error leaves an `out` that is an operand intact
            call.judge(findings, **dict(zip(given, operands, strict=False)))
        results = _delivered(call, placement, result, operands[len(given) :])
    for array in out:
        mark_written(placement.adapter, array, placement.stream)
    if (
        kept
        and not call.wait
        and ((visits := placement.stream is not kept.stream) or placement.adapter is opencl)
    ):
        placement.stream.keep_alive(arrays, visits and kept)  # lest another queue's pool reuse them too soon
    return out or tuple(results), findings


def _described(given: Mapping[str, Any], out: Sequence[Any]) -> tuple[Operand, ...]:
    return (*map(as_operand, given.values(), given), *[as_operand(array, "out") for array in out])


def _without_data(operands: Sequence[Operand]) -> list[Strided]:
    return [Strided(None, *geometry_of(x)) for x in operands]


def _like_another(key: tuple[Any, ...], exact: Callable[[], Call]) -> Call:
    """Once two calls have differed only in the length of their operands' first axis, others are resized."""
    prepare, geometry, *options = key
    lengths = {shape[0] if shape else 0 for shape, *_ in geometry}
    if (new := lengths.pop()) < 2 or lengths:
        return exact()
    family = prepare, *[(x[0][1:], x[1:]) for x in geometry], *options
    old, like = _alike.get(family) or (0, None)
    if like and like.is_resizable:
        return like.resized(old, new)
    if (call := exact()).recipe:
        if like and old != new:
            guess = like.resized(old, new)
            call.is_resizable = guess.recipe == call.recipe and guess.results == call.results
        _alike.add(family, (new, call))
    return call


def _prepared(
    prepare: Callable[..., Call],
    given: Mapping[str, Any],
    out: Sequence[Any],
    strategy: Strategy,
    options: Mapping[str, Any],
    kept: Factors | None,
) -> Call:
    described = _without_data(operands := _described(given, out))
    inputs, given_out = described[: len(described) - len(out)], described[len(described) - len(out) :]
    call = prepare(*inputs, resolve(strategy, (), BYTE), **options)
    if out:
        outputs.require_fit(call.results.values(), out, operands)
    if call.is_empty or not call.is_one_plan or (call.broadcast and call.broadcast.folds):
        return call
    views = [
        view_of(cast(Strided, x), split) if x.dtype == dtype else None
        for x, dtype, split in call.forms(inputs)
    ]
    if all(views) and len({x.adapter for x in described}) == 1 and all(map(outputs.is_plain, given_out)):
        slotted, names = in_slots([*(kept.views if kept else ()), *views])[0], tuple(call.results)
        call.recipe = Recipe(
            _with_whole_results, slotted, (call.builder, call.parameters, names), call.wait, names
        )
        call.spans = [outputs.span(x) for x in described] if out else ()
    return call


def _with_whole_results(plan: Plan, *arguments: Any) -> dict[str, View]:
    """A builder, and then a copy of each result that is only a part of a buffer."""
    *views, builder, parameters, names = arguments
    built = builder(plan, *views, *parameters)
    found = {"x": built} if isinstance(built, View) else built
    return found | {name: clone(plan, found[name]) for name in names if not plan.is_whole(found[name])}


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


def _overlap(call: Call, stream: Stream, buffers: Sequence[Any], shifts: Shifts, count: int) -> bool:
    """Whether one of the last `count` arrays shares memory with an earlier one, which a repair may read."""
    starts = [stream.context.address(buffer) + shifts.get(i, 0) for i, buffer in enumerate(buffers)]
    spans = [(start + low, start + high) for start, (low, high) in zip(starts, call.spans, strict=True)]
    return any(low < spans[i][1] and spans[i][0] < high for i in range(-count, 0) for low, high in spans[:i])


def _launch(
    call: Call, placement: Placement, buffers: list[Any], shifts: Shifts, kept: Factors | None
) -> tuple[list[Any], Result | None, list[View]]:
    """With a clear status, the results that were not given as `out`; or else the arguments of `finish`."""
    stream, recipe = placement.stream, cast(Recipe, call.recipe)
    if (program := stream.programs.get(key := (call, overrides.get()))) is None:
        program = stream.programs.add(key, stream.program(recipe))
    slots, moved = ([*kept.buffers], {**kept.shifts}) if kept else ([None, None], {})
    for index, shift in shifts.items():
        moved[len(slots) + index] = shift
    first, first_result = len(slots), FIRST_INPUT + len(recipe.inputs)
    slots += buffers
    has_out = len(slots) > first_result
    results = placement.empty(call.results.values(), slots) if placement.empty and not has_out else []
    status = stream.launch(program, slots, moved)
    if status is not CLEAR:
        views = [
            program.bound(cast(View, view), slots, moved) for view in recipe.inputs[first - FIRST_INPUT :]
        ]
        return [], Result(program.views(slots, moved), status, program.strategies), views
    if not (results or has_out):
        for buffer, (shape, dtype, _) in zip(slots[first_result:], call.results.values(), strict=False):
            results.append(placement.deliver(contiguous(buffer, dtype, 1, 1, math.prod(shape)), shape))
    return results, None, []


def _run_in_form(call: Call, placement: Placement, operands: Sequence[Any], kept: Factors | None) -> Result:
    stream, dtypes = placement.stream, call.dtypes
    for shape, dtype, _ in call.results.values():
        require_room(placement, shape, dtype)
    if call.is_empty:
        blanks = {
            name: np.full((1, 1, math.prod(x.shape)), x.if_empty, x.dtype) for name, x in call.results.items()
        }
        return Result(blanks)
    first, *others = batches = [matrices(stream, *form) for form in call.forms(operands)]
    if call.recipe and placement.on_host and not kept and _is_long_upload(stream, *operands):
        views = [
            allocate_as(stream, cast(Array, first), dtypes[0]),
            *map(upload, repeat(stream), others, dtypes[1:]),
        ]
        with transfer.by_columns(stream, views[0].data, operands[0]) as arriving:
            return call.run(None, stream, *views, upload=arriving)

    def run(last: Batch) -> Result:
        if kept:
            return call.run(kept, stream, upload(stream, last, dtypes[0]))
        return over_batch(placement, functools.partial(call.run, None), (*batches[:-1], last), dtypes)

    return over_columns(placement, run, batches[-1]) if call.broadcast else run(batches[-1])


def _is_long_upload(stream: Stream, a: Array, *others: Array) -> bool:
    """Of one square matrix that goes up as it lies, and little else. Work on it starts while it arrives."""
    if a.nbytes < transfer.ARRIVING_FROM or a.shape != (len(a),) * 2 or not a.flags.forc:
        return False
    able = stream.context.has_own_memory and settings_for(stream.target, a.dtype).concurrent
    return able and all(x.size <= a.size / 8 for x in others)


def _delivered(call: Call, placement: Placement, result: Result, out: Sequence[Operand]) -> list[Any]:
    """The results as the caller's kind of array, unless they go to `out`."""
    batches = {name: result[name] for name in call.results}
    if call.broadcast and not call.is_empty:
        batches["x"] = unfolded(placement.stream, batches["x"], call.broadcast)
    for batch, array in zip(batches.values(), out, strict=False):
        if array.size:
            outputs.write(placement.stream, batch, array)
    return [] if out else [placement.deliver(batches[name], x.shape) for name, x in call.results.items()]
