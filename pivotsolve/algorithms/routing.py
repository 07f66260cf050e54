"""Which kernels take a problem. `gesv` and `getrf` follow the route, and `choose` prints it."""

from typing import Literal, NamedTuple, TypeAlias

from ..runtime.plan import Plan
from ..runtime.views import View
from ..strategies import for_panel
from ..strategies.persistent import barrier_for
from ..tuning.settings import Settings, settings_of
from .fused import medium, small, substitution

Factoring: TypeAlias = Literal["small", "medium", "blocked", "in place"]  # the first two take one launch


class Route(NamedTuple):
    factoring: Factoring
    # In the factoring's launch; by `getrs`, with finished factors; or by `trsm` with U alone, after the
    # factoring has taken B along as further columns. A large inverse comes from `getri`.
    substitution: Literal["fused", "getrs", "trsm", "getri"]
    # In the factoring's launch; the same but for the residual; or all in launches of their own. For
    # `getri`, the residual is only sketched.
    check: Literal["none", "fused", "residual apart", "apart", "sketched"]
    strategy: str  # of the first panel,
    barrier: str = ""  # and where its groups meet, if they do so inside a launch


def route(
    plan: Plan, a: View, b: View, strategy: str, overwrite: bool, check: bool = False, inverting: bool = False
) -> Route:
    """For factoring a, and solving for the columns of b, which may be null; if `inverting`, b is I."""
    settings, (batch_count, rows, cols) = settings_of(plan, a), a.shape
    first = for_panel(strategy, plan.target, settings, batch_count, rows)
    family, _, variant = first.partition(":")
    distinct = (
        a.col_stride == 1
        and a.row_stride >= cols
        and (batch_count == 1 or a.batch_stride >= rows * a.row_stride)
    )
    # A persistent launch that times out must find its input intact.
    in_place = overwrite and distinct and family != "persistent"
    on_chip = substitution.suits(settings, a, b.cols)
    columns = 0 if on_chip else b.cols  # that the factoring must take along

    factoring: Factoring
    if rows == cols and first == "workgroup" and not in_place and _is_medium(settings, a, b, columns):
        factoring, most = "medium", settings.few_columns
    elif rows == cols and strategy in ("auto", "workgroup") and _is_small(settings, a, columns):
        factoring, most = "small", small.COLUMNS
    else:
        factoring = "in place" if in_place else "blocked"
        barrier = barrier_for(plan.target, settings, rows, variant) if family == "persistent" else ""
        if inverting and rows >= max(settings.getri_from, 2 * settings.buckets):
            return Route(factoring, "getri", "sketched" if check else "none", first, barrier)
        return Route(factoring, "getrs" if in_place else "trsm", "apart" if check else "none", first, barrier)
    if b.cols <= most:
        return Route(factoring, "fused", "fused" if check else "none", "workgroup")
    if on_chip:
        return Route(factoring, "getrs", "residual apart" if check else "none", "workgroup")
    return Route(factoring, "trsm", "apart" if check else "none", "workgroup")


def _is_small(settings: Settings, a: View, columns: int) -> bool:
    return columns <= small.COLUMNS and small.suits(settings, a)


def _is_medium(settings: Settings, a: View, b: View, columns: int) -> bool:
    """Whether the medium kernels beat both the small ones and the blocked driver."""
    n, batch_count = a.rows, a.batch_count
    if n >= settings.medium.stop or columns > n:
        return False
    if max(abs(a.row_stride), abs(b.row_stride)) * a.dtype.itemsize >= 2**31:  # they keep 32 bits of these
        return False
    if n > settings.small:  # the blocked driver can use the compute units that a short batch leaves idle
        if any(batch_count <= few and n > most for few, most in settings.medium_limits):
            return False
        if columns > settings.few_columns and batch_count == 1:
            return False
    # The small kernels take few columns, and a device may have no room for their larger classes.
    least = settings.medium_instead[batch_count >= settings.crowd]
    faster = n in settings.medium or (n >= least and not _is_small(settings, a, columns))
    return faster and medium.group_for(settings, a.dtype, n, batch_count) is not None
