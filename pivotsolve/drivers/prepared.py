"""The prepared call: all that follows from a function, its operands' geometry and its options."""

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
from ..runtime.stream import Result, Stream, Upload, in_slots
from ..runtime.views import DType, View, c_strides
from .direct import Direct
from .factoring import again_by_relaunch
from .factors import Factors
from .repair import PER_COLUMN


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
    is_one_plan: bool = True  # with a clear status, the builder's results are final, and new arrays
    needs_host: Callable[..., bool] | None = None  # (target, *views): whether one plan is not enough
    per_column: tuple[str, ...] = PER_COLUMN  # the arrays of a result that have a column for each of b's
    is_empty: bool = False  # there is nothing to compute. This and the next are set by `bind`
    direct: Direct | None = None  # if kernels can use the operands and `out` as they lie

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
        broadcast = self.broadcast
        self.is_empty = any(0 in x.shape for x in (*operands, broadcast) if x)
        if self.is_empty or not self.is_one_plan or (broadcast and broadcast.folds):
            return
        views = [
            view_of(cast(Strided, x), split) if x.dtype == dtype else None
            for x, dtype, split in self.forms(operands)
        ]
        if not all(views) or len({x.adapter for x in operands}) > 1 or not all(map(outputs.is_plain, out)):
            return
        inputs, names = in_slots([*(kept.views if kept else ()), *views])[0], tuple(self.results)
        recipe = Recipe(_with_whole_results, inputs, (self.builder, self.parameters, names), self.wait, names)
        slotted = cast(Sequence[View], inputs[-len(views) :])
        layouts = [(x.shape, c_strides(x.shape, 1), x.dtype) for x in self.results.values()]
        self.direct = Direct(recipe, slotted, layouts, needs_host=self.needs_host)
        if out:
            self.direct.spans = [outputs.span(x) for x in (*operands, *out)]
        elif not kept and all(map(_first_axis_can_grow, operands, slotted)):
            self.direct.family = recipe.without_batch()[1]


def _first_axis_can_grow(x: Strided, view: View) -> bool:
    """Whether the view, with more members, would describe x with a longer first axis. Not if x is broadcast,
    nor if that axis has length 1, since the view then ignores its stride."""
    return view.batch_count > 1 and view.batch_stride != 0 and x.ndim > 0 and x.shape[0] > 1


def _with_whole_results(plan: Plan, *arguments: Any) -> dict[str, View]:
    """A builder, and then a copy of each result that is only a part of a buffer."""
    *views, builder, parameters, names = arguments
    built = builder(plan, *views, *parameters)
    found = {"x": built} if isinstance(built, View) else built
    return found | {name: clone(plan, found[name]) for name in names if not plan.is_whole(found[name])}
