"""The route that "auto" takes, with its reason and its cost."""

import functools
from collections.abc import Hashable
from dataclasses import dataclass
from typing import cast

from ..runtime.plan import Plan
from ..runtime.targets import Target
from ..runtime.views import View
from ..strategies import Name
from ..strategies.selftest import objection
from ..tuning.settings import settings_of
from .blas.lacpy import compact
from .gesv import gesv
from .getrf import getrf
from .precision import is_mixed_by_default
from .routing import Route, route


@dataclass(frozen=True)
class Choice:
    strategy: Name  # the one that starts; short panels at the end may go to "workgroup"
    reason: str
    route: Route
    launches: int  # of a checked solve for one column, in full precision; of `lu_factor` if a is not square
    precision: str  # that such a solve tries by default: "full" or "mixed"


def choice_for(target: Target, a: View) -> Choice:
    plan = Plan(target, 1)
    way, settings = route(plan, a, a.col_range(0, min(a.cols, 1)), "auto", False, True), settings_of(plan, a)
    launches = _launches(target, a, (settings, way)) if a.size else 0
    cost = f"{'a checked solve' if a.rows == a.cols else 'factoring'} takes {launches} launch"
    source = f"{a.dtype} on {plan.device.name}; from {settings.origin}"
    reason = f"{_explain(plan, a, way)}; {cost}{'es' * (launches != 1)}"
    if mixed := a.rows == a.cols and is_mixed_by_default(settings, a.dtype, a.rows, 1):
        reason += (
            f" in full precision, but tries mixed first: float64 is {settings.slow_float64} times slower"
        )
    return Choice(
        cast(Name, way.strategy), f"{reason} ({source})", way, launches, "mixed" if mixed else "full"
    )


@functools.lru_cache(maxsize=256)  # `strategy=choose` asks on every call
def _launches(target: Target, a: View, depends_on: Hashable) -> int:
    plan = Plan(target, 1)
    if a.rows == a.cols:
        gesv(plan, a, plan.allocate(a.dtype, a.batch_count, a.rows, 1), "auto", overwrite=False, check=True)
    else:
        compact(plan, getrf(plan, a, "auto", a.dtype, overwrite=False, check=True, estimate=False)["lu"])
    return len(plan.launches)


def _explain(plan: Plan, a: View, way: Route) -> str:
    """Why "auto" takes this route."""
    settings, (batch_count, rows, cols) = settings_of(plan, a), a.shape
    if way.factoring == "small":
        return f"a matrix of {rows} x {cols} fits on chip"
    if way.factoring == "medium":
        return f"one work-group takes a {rows} x {cols} matrix from start to finish"
    if way.strategy == "workgroup" and rows <= settings.solo_rows:
        return f"one work-group is fastest for a panel of {rows} rows"
    if way.strategy == "workgroup":
        return f"{batch_count} matrices keep the device busy with one work-group each"
    reason = f"panels of more than {settings.solo_rows} rows need several work-groups"
    if way.barrier:
        return f"{reason}, which meet at the {way.barrier} barrier"
    if settings.team_strategy == "persistent":
        return f"{reason}, and persistent is not safe here: {objection(plan.target, settings)}"
    return reason
