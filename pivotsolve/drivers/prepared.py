"""The prepared call: all that follows from a function, its operands' geometry and its options."""

import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, cast

from ..algorithms.blas.lacpy import clone
from ..arrays import outputs
from ..arrays.broadcast import Broadcast
from ..arrays.layouts import folded
from ..arrays.operands import Operand
from ..arrays.outputs import Output
from ..arrays.strided import Strided, view_of
from ..runtime.plan import Plan
from ..runtime.programs import Builder, Recipe
from ..runtime.stream import Result, Shifts, Stream, Upload, in_slots
from ..runtime.views import DType, Shape, View, c_strides
from .factoring import again_by_relaunch
from .factors import Factors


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
    needs_host: Callable[..., bool] | None = None  # for a target and the views: it is not one plan there
    recipe: Recipe | None = None  # these two are set by `bind`
    spans: Sequence[tuple[int, int]] = ()  # the bytes that each operand and each `out` covers

    @functools.cached_property
    def layouts(self) -> list[tuple[Shape, Shape, DType]]:
        """Of the results, with strides in entries."""
        return [(x.shape, c_strides(x.shape, 1), x.dtype) for x in self.results.values()]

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

    def bind(self, operands: Sequence[Strided], out: Sequence[Strided], kept: Factors | None) -> None:
        """Give it a `recipe`, if kernels can use the operands and `out` as they lie."""
        if self.is_empty or not self.is_one_plan or (self.broadcast and self.broadcast.folds):
            return
        views = [
            view_of(cast(Strided, x), split) if x.dtype == dtype else None
            for x, dtype, split in self.forms(operands)
        ]
        if all(views) and len({x.adapter for x in operands}) == 1 and all(map(outputs.is_plain, out)):
            slotted, names = in_slots([*(kept.views if kept else ()), *views])[0], tuple(self.results)
            self.recipe = Recipe(
                _with_whole_results, slotted, (self.builder, self.parameters, names), self.wait, names
            )
            self.spans = [outputs.span(x) for x in (*operands, *out)] if out else []

    def resized(self, old: int, new: int) -> "Call":
        """For operands whose first axis has a new length. Without a builder, it can only launch."""
        call, recipe = Call(None, (), self.dtypes, {}, wait=self.wait), cast(Recipe, self.recipe)
        call.needs_host = self.needs_host
        call.layouts = [((new, *shape[1:]), strides, dtype) for shape, strides, dtype in self.layouts]
        views = tuple([view and view.of_batch(view.batch_count // old * new) for view in recipe.inputs])
        call.recipe = Recipe(recipe.builder, views, *recipe[2:])
        return call

    def overlaps(self, stream: Stream, buffers: Sequence[Any], shifts: Shifts) -> bool:
        """Whether an `out`, at the end of the buffers, shares memory with an earlier one."""
        earlier: list[tuple[int, int]] = []
        for index, (low, high) in enumerate(self.spans):
            start = stream.context.address(buffers[index]) + shifts.get(index, 0)
            for other_low, other_high in earlier if index >= len(self.dtypes) else ():
                if other_low < start + high and start + low < other_high:
                    return True
            earlier.append((start + low, start + high))
        return False


def _with_whole_results(plan: Plan, *arguments: Any) -> dict[str, View]:
    """A builder, and then a copy of each result that is only a part of a buffer."""
    *views, builder, parameters, names = arguments
    built = builder(plan, *views, *parameters)
    found = {"x": built} if isinstance(built, View) else built
    return found | {name: clone(plan, found[name]) for name in names if not plan.is_whole(found[name])}
