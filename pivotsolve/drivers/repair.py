"""The one repair of a solution, for every function that has the matrix.

    refine with the factors at hand
    -> solve the members that are lower triangles by substitution instead
    -> if they are in single precision and that fails, factor in double and start again
    -> for what still fails, factor with the other scaling, and take the columns that come out better

Row swaps cost a lower triangle digits that no residual shows: see kernels/checks/triangle.h.

Pivots may have been chosen by the equations' units, or numbers may have underflowed, which equilibration
cures. It can also hide an equation that the matrix as given shows, so that step goes both ways.

Of a large batch, only the members that need it go through these steps.
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..algorithms import geequ, members
from ..algorithms.checks import Stat, error_limit, is_regular
from ..algorithms.gbsv import Band
from ..algorithms.gesvx import steps_for
from ..algorithms.trtrs import above_diagonal, trtrs
from ..arrays.layouts import download, upload
from ..runtime.plan import Plan
from ..runtime.status import Status
from ..runtime.stream import Result, Stream
from ..runtime.views import INT, Array, View
from .factors import Factors
from .members import Members, select
from .refinement import Solution, measure, refine, take_columns

Refine = Callable[[Stream, Factors, View, View | None, int, float], Solution]
PER_COLUMN = ("x", "errors", "refinements")  # the arrays of a result that have a column for each of b's


def repair(
    stream: Stream,
    system: Mapping[str, View],
    factors_of: Callable[[Members | None], Factors],
    band: Band | None,
    b: View,
    x: View,
    trans: int,
    nan: bool,
) -> Result:
    """`repair_all`, for the members that it would change or that have no solution.

    `system` has the arrays of `Factors`, but need not have the factors themselves.
    """
    found = {"x": x, "info": system["info"], "stats": system["stats"]}

    def flag() -> View:
        views = [system.get(name) for name in ("matrix", "stats", "info", "row_powers", "col_powers")]
        found.update(stream.run(_survey, (*views, b, x), trans, band).arrays)
        return found.pop("flags")

    width = sum(band.within(b.rows)) + 1 if band else b.rows
    if not (chosen := select(stream, b.batch_count, b.rows * (width + b.cols), flag)):
        return repair_all(stream, factors_of(None), b, x, trans, nan)
    sides = chosen.gather(stream, {"b": b, "x": x})
    result = repair_all(stream, factors_of(chosen), sides["b"], sides["x"], trans, nan)
    refinements = np.zeros(found["errors"].shape, INT)
    refinements[chosen.numbers] = result["refinements"]
    result.arrays = {**chosen.scatter(stream, found, result.arrays), "refinements": refinements}
    return result


def _survey(plan: Plan, *arguments: Any) -> dict[str, View]:
    """Returns the `errors` as `refined` would measure them, and the `flags` of the members to repair."""
    matrix, stats, info, row_powers, col_powers, b, x, trans, band = arguments
    if row_powers:
        of_equations, of_unknowns = geequ.roles(row_powers, col_powers, trans)
        b, b_powers = geequ.scale_right_sides(plan, b, of_equations).values()
        x = geequ.scale_solution(plan, x, of_unknowns, b_powers)
    measured = steps_for(band).measure(plan, matrix, stats, info, b, x, trans, bool(row_powers))
    above = None if band or b.rows == 1 else above_diagonal(plan, matrix)
    limits = _failing_score(b, bool(row_powers)), float(np.finfo(b.dtype).smallest_subnormal)
    return {
        "errors": measured["errors"],
        "flags": members.flag(plan, info, measured["scores"], above, *limits),
    }


def _failing_score(b: View, scaled: bool) -> float:
    """The score from which the first solve's checks count a column as failed."""
    return error_limit(b.dtype, b.rows) if scaled else 1


def repair_all(stream: Stream, factors: Factors, b: View, x: View | None, trans: int, nan: bool) -> Result:
    """Improve x, or without one find it. No column comes out worse than it went in.

    Returns the arrays `PER_COLUMN`, and `info` and `stats` of the factors that served each member. The status
    is always `inaccurate`, which asks the caller to judge them.
    """
    info, stats = download(stream, factors.info), factors.statistics()
    finite = download(stream, stream.compute(geequ.column_powers, [b])) != geequ.VOID_POWER
    finite &= np.isfinite(stats[..., Stat.LARGEST_IN_A, None])
    least = _failing_score(b, bool(factors.row_powers)) if x else 0  # a column that passed is left alone
    solution = refined(stream, factors, b, x, trans, least)
    passed = solution.passed(least)
    if triangles := factors.triangles:
        # A substitution is measured but not refined: only overflow and underflow can spoil it.
        lower, own = triangles.members, dataclasses.replace(factors, info=upload(stream, triangles.info, INT))
        again = refined(stream, own, b, None, trans, np.inf, _substitute)
        passed = np.where(lower, again.converged | solution.converged, passed)
        _take(stream, solution, again, lower & (again.converged | ~solution.converged))
        info, stats = np.where(lower, triangles.info, info), np.where(lower, triangles.stats, stats)
    cut_short = False
    if (failed := finite & ~passed).any():
        if factors.is_mixed:
            return repair_all(stream, factors.in_full_precision(), b, None, trans, nan)
        try:
            other = factors.otherwise_scaled
            regular = (info != 0) & is_regular(other_stats := other.statistics(), b.rows)
            if (failed := failed & ((info == 0) | regular)).any():
                again = refined(stream, other, b, None, trans, 0)
                better = is_better(again, solution, equilibrated=bool(other.row_powers))
                _take(stream, solution, again, failed & (regular | better))
                _, of_unknowns = geequ.roles(other.row_powers, other.col_powers, trans)
                if of_unknowns:
                    other_stats = in_given_units(other_stats, download(stream, of_unknowns))
                info, stats = np.where(regular, 0, info), np.where(regular, other_stats, stats)
        except MemoryError:  # the caller tries a smaller part, or else warns of what there is
            cut_short = True
    if nan:
        _set_to_nan(stream, solution.x, (info != 0) | np.isnan(solution.errors))
    arrays = {name: getattr(solution, name) for name in PER_COLUMN} | {"info": info, "stats": stats}
    status = Status(int(info.any()), int(not finite.all()), inaccurate=1)
    return Result(arrays, status, factors.ran, cut_short)


def refined(
    stream: Stream,
    factors: Factors,
    b: View,
    x: View | None,
    trans: int,
    least: float,
    refine: Refine = refine,
) -> Solution:
    """`refine`, for a b and an x in the caller's units. The errors are those of the scaled system."""
    if not factors.row_powers:
        return refine(stream, factors, b, x, trans, least)
    of_equations, of_unknowns = geequ.roles(factors.row_powers, factors.col_powers, trans)
    b, b_powers = stream.run(geequ.scale_right_sides, (b, of_equations)).arrays.values()
    y = x and stream.compute(geequ.scale_solution, (x, of_unknowns, b_powers))
    solution = refine(stream, factors, b, y, trans, least)
    unscaled = stream.run(geequ.unscale_solution, (solution.x, of_unknowns, b_powers), True)
    solution.x = unscaled["x"]
    if unscaled.status.inaccurate:  # x does not fit in its type: judge what is left of it
        y = stream.compute(geequ.scale_solution, (solution.x, of_unknowns, b_powers))
        measures = download(stream, measure(stream, factors, b, y, trans)["measures"])
        solution.errors, solution.scores, _ = measures[:, :, None]
    return solution


def _substitute(
    stream: Stream, factors: Factors, b: View, _: View | None, trans: int, least: float
) -> Solution:
    """A `Refine` that solves anew, by substitution with the matrix's lower triangle."""
    x = stream.run(trtrs, (factors.matrix, b), True, trans, False)["x"]
    return refine(stream, factors, b, x, trans, least)


def is_better(again: Solution, first: Solution, equilibrated: bool) -> Array:
    """The columns in which `again` replaces `first`: those that converged, since scores under two scalings
    cannot be compared. If `again` is `equilibrated`, a smaller error than a failed one suffices too. The
    error of an unscaled system does not, since its norms may overlook an equation."""
    errors = np.where(np.isnan(first.errors), np.inf, first.errors)
    smaller = (errors >= error_limit(again.x.dtype, again.x.shape[-2])) & (again.errors < errors)
    return again.converged | smaller if equilibrated else again.converged


def in_given_units(stats: Array, powers: Array) -> Array:
    """A scaled matrix's rcond bounds the error of the scaled unknowns. That of x can be larger by as much as
    their `powers` differ, so this lowers rcond by that."""
    return np.asarray(
        np.ldexp(stats, -np.ptp(powers, -1, keepdims=True) * (np.arange(len(Stat)) == Stat.RCOND))
    )


def _set_to_nan(stream: Stream, x: View, columns: Array) -> None:
    nan = upload(stream, np.full((x.batch_count, 1, x.cols), np.nan), x.dtype)
    take_columns(stream, x, nan._replace(rows=x.rows, row_stride=0), columns)


def _take(stream: Stream, solution: Solution, again: Solution, wanted: Array) -> None:
    take_columns(stream, solution.x, again.x, wanted)
    solution.errors = np.where(wanted, again.errors, solution.errors)
    solution.refinements += wanted * (1 + again.refinements)
