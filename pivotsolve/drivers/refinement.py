"""Iterative refinement: the host decides, column by column, and the device does the arithmetic."""

from typing import Any

import numpy as np

from ..algorithms.blas.lacpy import clone, scale
from ..algorithms.checks import ERROR_LIMIT, Stat, backward_errors, error_limit
from ..algorithms.getrs import getrs, row_order
from ..arrays.layouts import download, upload
from ..runtime.plan import Plan
from ..runtime.stream import Result, Stream
from ..runtime.views import INT, Array, View

MOST_STEPS = 30
SKIP = -(2**31)  # as in kernels/util/copy.cl


def progress(errors: Array, new: Array, active: Array, n: int) -> tuple[Array, Array]:
    """The columns whose correction helped, and those to correct again: as long as their error halves,
    down to what a good solve of this order leaves."""
    better = active & (new < errors)
    return better, better & (new < errors / 2) & (new > error_limit(errors.dtype, n) / ERROR_LIMIT)


def shifts(norm: Array, residual_norms: Array) -> Array:
    """Powers of two that bring residuals to about sqrt(norm), which keeps the corrections in range too."""
    return np.asarray(np.frexp(norm)[1] // 2 - np.frexp(residual_norms)[1])


def refine(
    stream: Stream,
    a: View,
    b: View,
    x: View,
    stats: View,
    factors: Result,
    trans: int = 0,
    always: bool = False,
    from_zero: Result | None = None,
) -> Result:
    """Correct the columns of x whose backward error is too large, or `always` all of them. Returns `errors`
    and `refinements`.

    The factors are those of a, or for `trans` of its transpose, perhaps in single precision.
    For an x of zeros, `from_zero` has b as the `residual`, and its `norms`.
    """
    system = (a, b, stats, factors["info"], factors["lu"], factors["piv"], order_of(stream, factors))
    if measured := from_zero:
        norms = download(stream, measured["norms"])
        worst = errors = np.full_like(norms, np.inf)
    else:
        measured = stream.run(backward_errors, (a, b, x, stats, factors["info"]))
        errors, worst, norms = download(stream, measured["measures"])[:, :, None]
    norm = download(stream, stats)[..., Stat.NORM, None]
    active = worst > 0 if always else worst >= error_limit(x.dtype, x.rows)
    counts, better, trial = np.zeros(errors.shape, INT), np.zeros_like(active), x
    for _ in range(MOST_STEPS):
        if not active.any():
            break
        shift = shifts(norm, norms)
        powers = upload(stream, np.concatenate([np.where(better, 0, SKIP), shift, -shift], axis=1), INT)
        measured = stream.run(_correct, (*system, x, trial, measured["residual"], powers), trans)
        trial = measured["x"]
        new_errors, new_worst, norms = download(stream, measured["measures"])[:, :, None]
        better, active = progress(worst, new_worst, active, x.rows)
        worst, errors = np.where(better, new_worst, worst), np.where(better, new_errors, errors)
        counts += better
    take_columns(stream, x, trial, better)
    return Result({"errors": errors, "refinements": counts})


def take_columns(stream: Stream, x: View, source: View, wanted: Array) -> None:
    if wanted.any():
        stream.run(scale, (x, source, upload(stream, np.where(wanted, 0, SKIP), INT)))


def order_of(stream: Stream, factors: Result) -> View:
    """The row order of square factors, made when it is first needed."""
    if "order" not in factors.arrays:
        factors.arrays["order"] = stream.compute(row_order, [factors["piv"]], factors["piv"].rows)
    order: View = factors["order"]
    return order


def _correct(plan: Plan, *arguments: Any) -> dict[str, View]:
    """Take the columns of the last trial that were better, and make the next."""
    a, b, stats, info, lu, piv, order, x, last, residual, powers, trans = arguments
    taken, down, up = (powers.row_range(i, i + 1) for i in range(3))
    scale(plan, x, last, taken)
    scaled = scale(plan, plan.allocate(lu.dtype, *x.shape), residual, down)
    correction = getrs(plan, lu, piv, scaled, trans, order, rough=lu.dtype != x.dtype)
    trial = scale(plan, clone(plan, x), correction, up, add=True)
    return {"x": trial, **backward_errors(plan, a, b, trial, stats, info)}
