"""Mixed precision: factors in single, refined to double. Where that fails, the caller works in double."""

import functools

import numpy as np

from ..algorithms.blas.lacpy import adjoint, copy
from ..algorithms.blas.lange import column_norms
from ..algorithms.checks import Stat, allocate_stats, error_limit, norms
from ..algorithms.getrf import getrf
from ..arrays.layouts import converted, download, packed, upload
from ..runtime.plan import Plan
from ..runtime.status import CLEAR
from ..runtime.stream import Result, Stream
from ..runtime.views import Array, DType, View, real_type
from ..tuning.settings import settings_for
from .factoring import run_panels
from .refinement import order_of, refine

PROBE_SEED = 0x9D3F_61C8_A7B2_45E0_B81C_73D9_0E56_F2A4  # of no matrix that a user draws
PROBE_RESIDUAL = 1e-4  # a singular matrix leaves at least the modulus of one standard normal number


def factor(stream: Stream, a: View, strategy: str) -> Result | None:
    """Factors to keep, with rcond. None unless they are worth refining."""
    factors = _rough(stream, a, strategy, check=True)
    if factors and factors.status.ill_conditioned:
        if not _solve_probed(stream, a, _probe(stream, a), factors):
            return None
        factors.status = CLEAR
    return factors


def factor_and_solve(stream: Stream, a: View, b: View, strategy: str, check: bool) -> Result | None:
    """None if double would be as fast, or if refinement does not converge. `check` adds `stats`."""
    least = settings_for(stream.target, a.dtype).mixed_from
    many_columns = 64 * b.cols > a.rows  # refining them takes longer than factoring
    if a.rows < least or (least and many_columns) or not (factors := _rough(stream, a, strategy, check)):
        return None
    joined = stream.compute(_joined, (b, _probe(stream, a)))
    if not (result := _solve_probed(stream, a, joined, factors)):
        return None
    arrays = result.arrays
    arrays["x"] = packed(stream, arrays["x"].col_range(0, b.cols))
    arrays |= {name: arrays[name][..., :-1] for name in ("errors", "refinements")}
    if check:
        arrays["stats"] = factors["stats"]
    return result


def solve(stream: Stream, a: View, b: View, factors: Result, trans: int = 0) -> Result | None:
    """None unless refinement converges."""
    a, order = operator(stream, a, b.dtype, trans), order_of(stream, factors)
    start = stream.run(_start_from_zero, (a, b))
    if start.status.not_finite:
        return None
    rough = Result(
        factors.arrays | {"lu": converted(stream, factors["lu"], _single_type(b.dtype)), "order": order}
    )
    refined = refine(stream, a, b, start["x"], start["stats"], rough, trans, from_zero=start)
    if not (refined["errors"] < error_limit(b.dtype, b.rows)).all():
        return None
    refined.arrays["refinements"] = np.maximum(refined["refinements"] - 1, 0)  # the first step is the solve
    arrays = {"x": start["x"], "info": factors["info"], "stats": start["stats"]} | refined.arrays
    return Result(arrays, CLEAR, factors.strategies)


def _solve_probed(stream: Stream, a: View, b: View, factors: Result) -> Result | None:
    """The same, where the last column of b is from `_probe`. A huge x has a small backward error too,
    so that column's residual counts, with its rounding."""
    if not (result := solve(stream, a, b, factors)):
        return None
    norm = download(stream, result.arrays.pop("stats"))[..., Stat.NORM]
    size = abs(download(stream, result["x"].col_range(b.cols - 1))).sum(axis=-2)
    error = result["errors"][..., -1] + np.finfo(b.dtype).eps
    return result if (norm * size * error < PROBE_RESIDUAL).all() else None


def operator(stream: Stream, a: View, dtype: DType, trans: int) -> View:
    """The matrix of the system that `trans` stands for."""
    a = converted(stream, a, dtype)
    return stream.compute(adjoint, [a]) if trans == 2 else a.transposed() if trans else a


def _rough(stream: Stream, a: View, strategy: str, check: bool) -> Result | None:
    """None if double precision has to decide on an error or a warning. The statistics are in double."""
    factors = run_panels(stream, getrf, [a], strategy, _single_type(a.dtype), False, check, check)
    if factors.status.singular or factors.status.not_finite:
        return None
    if check:
        stats = factors.arrays["stats"] = converted(stream, factors["stats"], real_type(a.dtype))
        eps = np.finfo(a.dtype).eps
        if factors.status.ill_conditioned and (download(stream, stats)[..., Stat.RCOND] < eps).any():
            return None
    return factors


def _probe(stream: Stream, a: View) -> View:
    """Rounding to single can hide that a matrix is singular, and b may happen to lie in its range. A random
    right-hand side does not, so its residual vanishes only for a regular matrix."""
    return upload(stream, np.broadcast_to(_normal_column(a.rows), (a.batch_count, a.rows, 1)), a.dtype)


@functools.lru_cache(maxsize=4)
def _normal_column(n: int) -> Array:
    return np.random.default_rng(PROBE_SEED).standard_normal((n, 1))


def _joined(plan: Plan, left: View, right: View) -> View:
    return copy(
        plan, plan.allocate(left.dtype, left.batch_count, left.rows, left.cols + right.cols), left, right
    )


def _start_from_zero(plan: Plan, a: View, b: View) -> dict[str, View]:
    plan.fill(x := plan.allocate_like(b), 0)
    stats = norms(plan, a, allocate_stats(plan, a))
    sizes = plan.allocate(stats.dtype, b.batch_count, 1, b.cols)
    column_norms(plan, sizes, plan.null(stats.dtype), b, check_finite=True)
    return {"x": x, "stats": stats, "residual": b, "norms": sizes}


def _single_type(dtype: DType) -> DType:
    return np.dtype("F" if dtype.kind == "c" else "f")
