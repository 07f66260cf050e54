"""Plans, bound to a context's compiled kernels and kept for reuse."""

import functools
import threading
import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias, cast

from .backend import Context, Executable
from .capabilities import BuildError
from .plan import FIRST_INPUT, STATUS, Launch, Plan
from .status import CLEAR
from .views import ALIGNMENT, WORD, DType, Layout, Shape, View, c_strides, contiguous

if TYPE_CHECKING:
    from .targets import Target

PLANS_KEPT, LAUNCHES_KEPT = 256, 100_000
SMALL_PLAN = 2**25  # bytes up to which allocating takes a noticeable part of a call's time
LARGEST_SCRATCH = 2**21  # bytes of workspace that a call which waits borrows from its stream
FEW_REPORTERS, FEW_COUNTERS = 2**21, 2**16  # work-items that may store to a status on the host, or add to it

Builder: TypeAlias = Callable[..., Mapping[str, View] | View | None]  # a lone view is named "x"
Shapes: TypeAlias = tuple[tuple[str, Shape], ...]  # outputs by name, each with the shape of its array

# Settings changed for the current thread or task. Plans depend on them, so they are part of a plan's key.
overrides: ContextVar[tuple[tuple[str, Any], ...]] = ContextVar("overrides", default=())


@dataclass(frozen=True, eq=False)
class Call:
    """All that a plan depends on, but for its target, the settings and its inputs' alignment."""

    builder: Builder
    layouts: tuple[Layout, ...]
    parameters: tuple[Hashable, ...]
    wait: bool = True  # for the status, if a kernel reports one
    results: Shapes = ()  # the outputs to wrap, which must be contiguous. Only news needs the others
    arriving: bool = False  # see Plan


call_of = functools.lru_cache(maxsize=4 * PLANS_KEPT)(Call)  # so that a call can be looked up by identity


class ArrayBytes(int):
    """The size of a buffer that is one whole result. A pool may allocate it as that array."""

    shape: Shape
    strides: Shape  # in entries
    dtype: DType


@dataclass(frozen=True, slots=True)
class Binding:
    clear: Executable | None  # of the status, if any kernel reports one
    may_time_out: bool
    reports_little: bool  # so few work-items touch the status that it may lie on the host
    parts: list[Executable]
    sizes: list[int]
    whole: list[int]  # the results' slots, if each is a buffer of `ArrayBytes`
    borrowed: int  # bytes of the stream's scratch, which then is the last buffer
    outputs: dict[str, tuple[int, int, Layout]]  # slot, offset and layout
    strategies: tuple[str, ...]
    launches: int
    awaited: dict[int, int]


Bindings: TypeAlias = dict[Hashable, Binding]

_lock = threading.Lock()
_kept: weakref.WeakKeyDictionary[Context, Bindings] = weakref.WeakKeyDictionary()


def bindings_of(context: Context) -> Bindings:
    """Shared by the context's streams."""
    with _lock:
        return _kept.setdefault(context, {})


def forget_plans() -> None:
    """Call when anything that builders read has changed."""
    with _lock:
        for bindings in _kept.values():
            bindings.clear()


def keep(bindings: Bindings, key: Hashable, binding: Binding) -> Binding:
    with _lock:
        bindings[key] = binding
        launches = sum(kept.launches for kept in bindings.values())
        while len(bindings) > PLANS_KEPT or (launches > LAUNCHES_KEPT and len(bindings) > 1):
            launches -= bindings.pop(next(iter(bindings))).launches
    return binding


def bind(target: "Target", context: Context, call: Call, offsets: Sequence[int]) -> Binding:
    """Record and compile, for inputs that start so many bytes into their buffers."""
    inputs = [
        View(FIRST_INPUT + i, offset // layout[0].itemsize, *layout)
        for i, (offset, layout) in enumerate(zip(offsets, call.layouts, strict=True))
    ]
    plan, clearing = Plan(target, len(offsets), inputs[0] if call.arriving else None), Plan(target, 0)
    built = call.builder(plan, *inputs, *call.parameters)
    outputs = _finish(plan, {"x": built} if isinstance(built, View) else built or {}, call.results)
    launches = plan.launches
    if reporting := [launch for launch in launches if STATUS in launch.slots]:
        clearing.fill(contiguous(STATUS, WORD, 1, 1, len(CLEAR)), 0)
    try:
        context.compile(launch.kernel for launch in launches + clearing.launches)
    except BuildError as error:
        target.give_up(error)
        return bind(target, context, call, offsets)
    borrows = bool(call.wait and reporting and call.results) and plan.workspace <= LARGEST_SCRATCH
    workspace = [plan.workspace] if plan.workspace and not borrows else []
    sizes, whole = _sizes(plan, FIRST_INPUT + len(inputs), outputs, call.results)
    reporters = sum(launch.groups * launch.kernel.threads for launch in reporting)
    return Binding(
        context.instantiate(clearing.launches) if clearing.launches else None,
        plan.may_time_out,
        not plan.may_time_out and reporters <= (FEW_COUNTERS if plan.counts else FEW_REPORTERS),
        [context.instantiate(part) for part in plan.parts],
        sizes + workspace,
        whole,
        plan.workspace * borrows,
        {name: (view.data, view.offset, view[2:]) for name, view in outputs.items() if view.data},
        tuple(plan.strategies),
        len(launches),
        plan.awaited,
    )


def _finish(plan: Plan, outputs: Mapping[str, View], results: Shapes) -> dict[str, View]:
    """`plan.finish`; but in a small plan with results, the other outputs lie in the workspace."""
    if not results or sum(plan.sizes) > SMALL_PLAN:
        return plan.finish(outputs)
    # A launch that never runs has them packed like temporaries, and shows where they went.
    views = tuple(outputs.values())
    plan.parts.append([Launch(cast(Any, None), 0, tuple(view.data for view in views), views)])
    plan.finish({name: outputs[name] for name, _ in results})
    return dict(zip(outputs, cast(tuple[View, ...], plan.parts.pop()[0].job), strict=True))


def _sizes(
    plan: Plan, first_slot: int, outputs: Mapping[str, View], results: Shapes
) -> tuple[list[int], list[int]]:
    """A binding's `sizes`, less the workspace, and `whole`."""
    sizes, whole = list(plan.sizes), []
    for name, shape in results:
        view = outputs[name]
        index, size = view.data - first_slot, max(view.size * view.dtype.itemsize, ALIGNMENT)
        if not (0 <= index < len(sizes) and sizes[index] == size) or view.offset or view.data in whole:
            return plan.sizes, []
        sizes[index] = array = ArrayBytes(size)
        array.shape, array.strides, array.dtype = shape, c_strides(shape, 1), view.dtype
        whole.append(view.data)
    return sizes, whole
