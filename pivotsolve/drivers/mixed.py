"""Mixed precision: factors in single, refined to double. Where that fails, the caller works in double."""

import numpy as np

from ..algorithms.blas.lacpy import adjoint
from ..algorithms.checks import allocate_stats, check_finite, error_limit, norms
from ..algorithms.getrf import getrf
from ..arrays.layouts import converted
from ..runtime.plan import Plan
from ..runtime.status import CLEAR
from ..runtime.stream import Result, Stream
from ..runtime.views import DType, View
from .factoring import run_panels
from .refinement import order_of, refine


def factor(stream: Stream, a: View, strategy: str) -> Result | None:
    """None unless the factors are worth refining. That takes rcond: rounding can hide a singular matrix."""
    factors = run_panels(stream, getrf, [a], strategy, _single_type(a.dtype), False, True, True)
    status = factors.status
    return None if status.singular or status.not_finite or status.ill_conditioned else factors


def solve(stream: Stream, a: View, b: View, factors: Result, trans: int = 0) -> Result | None:
    """None unless refinement converges."""
    a, order = operator(stream, a, b.dtype, trans), order_of(stream, factors)
    start = stream.run(_start_from_zero, (a, b))
    if start.status.not_finite:
        return None
    rough = Result(
        factors.arrays | {"lu": converted(stream, factors["lu"], _single_type(b.dtype)), "order": order}
    )
    refined = refine(stream, a, b, start["x"], start["stats"], rough, trans)
    if not (refined["errors"] < error_limit(b.dtype, b.rows)).all():
        return None
    refined.arrays["refinements"] = np.maximum(refined["refinements"] - 1, 0)  # the first step is the solve
    return Result({"x": start["x"], "info": factors["info"]} | refined.arrays, CLEAR, factors.strategies)


def operator(stream: Stream, a: View, dtype: DType, trans: int) -> View:
    """The matrix of the system that `trans` stands for."""
    a = converted(stream, a, dtype)
    return stream.compute(adjoint, [a]) if trans == 2 else a.transposed() if trans else a


def _start_from_zero(plan: Plan, a: View, b: View) -> dict[str, View]:
    plan.fill(x := plan.allocate_like(b), 0)
    check_finite(plan, b)
    return {"x": x, "stats": norms(plan, a, allocate_stats(plan, a))}


def _single_type(dtype: DType) -> DType:
    return np.dtype("F" if dtype.kind == "c" else "f")
