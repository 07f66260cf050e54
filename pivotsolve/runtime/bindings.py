"""Plans, bound to a context's compiled kernels and kept for reuse."""

import threading
import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from .backend import Context, Executable
from .capabilities import BuildError
from .plan import FIRST_INPUT, STATUS, Plan
from .status import CLEAR
from .views import WORD, Layout, View, contiguous

if TYPE_CHECKING:
    from .targets import Target

PLANS_KEPT, LAUNCHES_KEPT = 256, 100_000

Builder: TypeAlias = Callable[..., Mapping[str, View] | View | None]  # a lone view is named "x"

# Settings changed for the current thread or task. Plans depend on them, so they are part of a plan's key.
overrides: ContextVar[tuple[tuple[str, Any], ...]] = ContextVar("overrides", default=())


class Binding(NamedTuple):
    clear: Executable | None  # of the status, if any kernel reports one
    may_time_out: bool
    parts: list[Executable]
    sizes: list[int]
    outputs: list[tuple[str, int, int, Layout]]  # name, slot, offset and layout
    strategies: tuple[str, ...]
    launches: int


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


def bind(
    target: "Target",
    context: Context,
    builder: Builder,
    inputs: Sequence[Layout],
    parameters: Sequence[Hashable],
) -> Binding:
    """Record and compile. Each of `inputs` is a View without its buffer."""
    plan, clearing = Plan(target, len(inputs)), Plan(target, 0)
    built = builder(plan, *[View(FIRST_INPUT + i, *view) for i, view in enumerate(inputs)], *parameters)
    outputs = plan.finish({"x": built} if isinstance(built, View) else built or {})
    launches = plan.launches
    if any(STATUS in launch.slots for launch in launches):
        clearing.fill(contiguous(STATUS, WORD, 1, 1, len(CLEAR)), 0)
    try:
        context.compile(launch.kernel for launch in launches + clearing.launches)
    except BuildError as error:
        target.give_up(error)
        return bind(target, context, builder, inputs, parameters)
    return Binding(
        context.instantiate(clearing.launches) if clearing.launches else None,
        plan.may_time_out,
        [context.instantiate(part) for part in plan.parts],
        plan.sizes,
        [(name, view.data, view.offset, view[2:]) for name, view in outputs.items() if view.data],
        tuple(plan.strategies),
        len(launches),
    )
