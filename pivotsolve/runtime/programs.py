"""Programs: plans that have been compiled for a context, and the cache that keeps them."""

import contextlib
import threading
import time
import weakref
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeVar

from .backend import Context
from .capabilities import BuildError
from .plan import FIRST_INPUT, STATUS, Patch, Plan
from .status import CLEAR
from .views import WORD, View, contiguous

if TYPE_CHECKING:
    from .targets import Target

LAUNCHES_KEPT, ENTRY_WEIGHT = 100_000, 25  # an entry of a cache counts as so many launches, beside its own
LARGEST_SCRATCH = 2**21  # bytes of workspace that a call which waits borrows from its stream
# Under CUDA a status in pinned host memory saves the launch that would fetch it, but atomics are slow there.
FEW_REPORTERS, FEW_COUNTERS = 2**21, 2**16  # work-items that may store to a status on the host, or add to it

Builder: TypeAlias = Callable[..., Mapping[str, View] | View | None]  # a lone view is named "x"
T = TypeVar("T")

# Settings changed for the current thread or task. Plans depend on them, so they are part of a plan's key.
overrides: ContextVar[tuple[tuple[str, Any], ...]] = ContextVar("overrides", default=())


class Stopwatch:
    seconds = 0.0

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds += time.perf_counter() - start


building = Stopwatch()  # for compiling kernels and loading them, which `accelerate` reports


class Recipe(NamedTuple):
    """All that a plan depends on, but for its target and the settings."""

    builder: Builder
    inputs: tuple[View | None, ...]  # each in its slot, and less than ALIGNMENT bytes from the start
    parameters: tuple[Hashable, ...]
    wait: bool = True  # for the status, if a kernel reports one
    results: tuple[str, ...] = ()  # outputs that are whole buffers, which the caller may bring
    arriving: bool = False  # the first input is still being uploaded

    def record(self, target: "Target") -> tuple[Plan, dict[str, View]]:
        """The finished plan and its outputs. The results take the slots after the inputs."""
        plan = Plan(target, len(self.inputs), self.inputs[0] if self.arriving else None)
        built = self.builder(plan, *self.inputs, *self.parameters)
        outputs = {"x": built} if isinstance(built, View) else built or {}
        plan.finish(outputs := {name: view for name, view in outputs.items() if view.data}, self.results)
        return plan, outputs

    def without_batch(self) -> tuple[int, Hashable]:
        """The inputs' batch size, or 0 unless they have one in common; and all the rest."""
        counts = {view.batch_count for view in self.inputs if view}
        layouts = [view and view[:3] + view[4:] for view in self.inputs]
        return counts.pop() if len(counts) == 1 else 0, (self.builder, self[2:], *layouts)


class Program:
    """A recipe's launches, ready to enqueue. Where its status and its workspace lie is decided here, once."""

    counts = range(0)  # the batch sizes that it can be resized to
    patch: Patch | None = None  # these two are set by `resized`
    _batch_count = 0

    def __init__(self, recipe: Recipe, target: "Target", context: Context) -> None:
        plan, self._outputs = recipe.record(target)
        launches, clearing = plan.launches, Plan(target, 0)
        reporters = sum([each.groups * each.kernel.threads for each in launches if STATUS in each.slots])
        self.waits = recipe.arriving or (recipe.wait and reporters > 0)
        self.may_time_out = plan.may_time_out
        if self.waits or self.may_time_out:
            clearing.fill(contiguous(STATUS, WORD, 1, 1, len(CLEAR)), 0)
        with building.running():
            context.compile([launch.kernel for launch in launches + clearing.launches])

        self.clear = context.instantiate(clearing.launches)
        self.parts = [context.instantiate(part) for part in plan.parts]
        self._recipe, self._homes = recipe, plan.homes
        self._few = FEW_COUNTERS if plan.counts else FEW_REPORTERS
        if plan.spread and 1 < plan.spread.batch_count == recipe.without_batch()[0]:
            self.counts, self._plan = plan.spread.counts, plan
        self.strategies, self.launches, self.awaited = tuple(plan.strategies), len(launches), plan.awaited
        self._place(reporters, plan.sizes, plan.workspace)

    def _place(self, reporters: int, sizes: list[int], workspace: int) -> None:
        self.status_on_host = not self.may_time_out and reporters <= self._few
        borrows = self.waits and bool(self._recipe.results) and workspace <= LARGEST_SCRATCH
        self.scratch = workspace * borrows  # bytes of the stream's, which then is the last buffer
        own = [*sizes, workspace] if workspace and not borrows else sizes
        self.sizes = [0] * (FIRST_INPUT + len(self._recipe.inputs)) + own  # by slot

    def resized(self, count: int) -> "Program":
        """For another of its `counts`. The same executable runs, with a patch."""
        launch, sizes, workspace = self._plan.resized(count)
        program = object.__new__(Program)  # `copy.copy` would take a tenth of such a call's time
        vars(program).update(vars(self))
        program.patch, program._homes, program._batch_count = (launch, launch.packed({})), launch.homes, count
        program._place(launch.groups * launch.kernel.threads, sizes, workspace)
        return program

    def views(self, buffers: Sequence[Any], shifts: Mapping[int, int]) -> dict[str, View]:
        """The outputs of a launch with these buffers."""
        return {name: self.bound(view, buffers, shifts) for name, view in self._outputs.items()}

    def bound(self, view: View, buffers: Sequence[Any], shifts: Mapping[int, int]) -> View:
        """A view of a slot, as a view of the buffer that is in it."""
        slot, start = self._homes.get(view.data) or (view.data, 0)
        offset = view.offset + (start + shifts.get(slot, 0)) // view.dtype.itemsize
        return View(buffers[slot], offset, view.dtype, self._batch_count or view.batch_count, *view[4:])


def compiled(recipe: Recipe, target: "Target", context: Context) -> Program:
    """With plainer kernels, if the driver refuses some."""
    while True:
        try:
            return Program(recipe, target, context)
        except BuildError as error:
            target.give_up(error)


class Cache(dict[Hashable, T]):
    """It is emptied when it is full, so that a look-up has no order of use to keep up."""

    def __init__(self) -> None:
        self._weight = 0
        with _lock:
            _caches[id(self)] = self

    def add(self, key: Hashable, value: T, launches: int = 0) -> T:
        self._weight = (self._weight if self else 0) + launches + ENTRY_WEIGHT
        if self._weight > LAUNCHES_KEPT:
            self.clear()
            self._weight = launches + ENTRY_WEIGHT
        self[key] = value
        return value


_lock = threading.RLock()
_caches: weakref.WeakValueDictionary[int, Cache[Any]] = weakref.WeakValueDictionary()


def forget_plans() -> None:
    """Call when anything that builders read has changed."""
    with _lock:
        for cache in _caches.values():
            cache.clear()
