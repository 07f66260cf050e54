"""Eliminating any m x n matrix, and solving with it. See algorithms/rank.py and rectangular.py."""

import numpy as np

from ..algorithms import echelon, rank, rectangular
from ..algorithms.echelon import Form
from ..algorithms.gesvx import Solving, gesvx
from ..arrays.layouts import download, upload
from ..runtime.status import Status
from ..runtime.stream import Result, Stream
from ..runtime.views import View, real_type
from .factoring import run_panels
from .solving import after_gesvx

MOST_PASSES = 6  # of elimination, each of which puts right at least the first wrong decision
MOST_SWEEPS = 64  # of balancing


def eliminate(stream: Stream, a: View, strategy: str, tol: float | None) -> Result:
    """Returns a Form of the scaled matrix, the powers that scaled it, `doubt`, and perhaps `by_units`.
    Reports NaN and inf in a, or an overflow."""
    if tol is None and a.rows == a.cols > 1:
        a = stream.compute(rank.triangles_eliminated, [a])
    if (units := stream.run(rank.as_given, [a], tol is None)).status.not_finite:
        return units
    given = _in_units(stream, a, units.arrays, strategy, tol)
    if tol is not None or not (given.status.singular or download(stream, given["doubt"]).any()):
        return given
    swept = stream.run(rank.sweep, (a, units["col_powers"]))
    if not swept.status.inaccurate:
        return given
    for _ in range(MOST_SWEEPS):
        swept = stream.run(rank.sweep, (a, units["col_powers"], *swept.arrays.values()))
        if not swept.status.inaccurate:
            break
    other = _in_units(stream, a, stream.run(rank.balanced, (a, swept["powers"])).arrays, strategy, tol)
    outcomes = [each[name] for each in (given, other) for name in rank.OUTCOME]
    chosen = stream.run(rank.choose_units, (a, *outcomes))
    if chosen.status.inaccurate:
        del given, other
        given = _in_units(stream, a, units.arrays, strategy, tol)
        given.arrays["by_units"] = chosen["x"]
    return given


def solve(stream: Stream, a: View, b: View, form: Result, strategy: str, tol: float | None) -> Result:
    """Returns `x`, the `errors` and `stats` of its square system, and perhaps the `misses` of the other
    equations. Reports NaN and inf in b, or an overflow."""
    core = stream.run(rectangular.core, (a, b, *fields_of(form)))
    square, options = (core["matrix"], core["b"]), Solving()
    solved = run_panels(stream, gesvx, square, strategy, options)
    solved = after_gesvx(strategy, options, stream, solved, *square)
    result = stream.run(rectangular.solution, (solved["x"], form["row_of"]))
    result.arrays |= {"errors": solved["errors"], "stats": solved["stats"]}
    result.status = result.status.merged(core.status)
    if download(stream, form["rank"]).min() < a.rows:
        pivots = form["rank"], core["rows"], form["pivot_columns"], form["col_powers"]
        inputs = a, b, result["x"], *pivots, _for_each(stream, a, tol or 0)
        result.arrays["misses"] = run_panels(stream, rectangular.misses, inputs, strategy)["x"]
    return result


def fields_of(form: Result) -> list[View]:
    return [form[name] for name in Form._fields]


def _in_units(stream: Stream, a: View, units: dict[str, View], strategy: str, tol: float | None) -> Result:
    """LU is tried first, and is right if it finds every pivot. If not, that is reported as singular."""
    a, tolerance = stream.compute(rank.scaled, (a, *units.values())), _for_each(stream, a, tol or 0)
    form = run_panels(stream, echelon.factor, (a, tolerance), strategy)
    tolerance = _for_each(stream, a, rank.ceiling(a)) if tol is None else tolerance
    for passes in range(MOST_PASSES + 1):
        if tol is None:
            judged = stream.run(rank.judge, (*fields_of(form), form["lifts"]), passes > 0)
        else:
            judged = stream.run(rank.find_close, (form["sizes"], tolerance))
        form.arrays |= judged.arrays
        if passes == MOST_PASSES or not (judged.status.inaccurate or (form.status.singular and not passes)):
            break
        form.arrays = {"lifts": form["lifts"]} | stream.run(echelon.start, [a]).arrays
        form.status = _skipping(stream, form, a, tolerance, strategy)
    return Result(form.arrays | units, form.status._replace(singular=int(passes > 0)))


def _skipping(stream: Stream, form: Result, a: View, tolerance: View, strategy: str) -> Status:
    """Eliminates a block of columns at a time, and jumps over those in which no member has a candidate."""
    first, n, status, lifts = 0, a.cols, Status(), form["lifts"]
    while first < n:
        count = min(echelon.block_width(a.rows), n - first)
        w, piv = run_panels(stream, echelon.eliminate, (a, tolerance, lifts), strategy, count).arrays.values()
        found = stream.run(echelon.collect, (*fields_of(form), w, piv, tolerance, form["lifts"]), first)
        status, first, lifts = status.merged(found.status), first + count, None
        if first < n:
            rest = w.block(count, None, count, None)
            live = stream.compute(echelon.survey, (rest, form["sizes"].col_range(first), tolerance))
            first = n - int(download(stream, live).item())
            a = rest.col_range(rest.cols - (n - first))
    return status


def _for_each(stream: Stream, a: View, value: float) -> View:
    return upload(stream, np.broadcast_to(value, (a.batch_count, 1, 1)), real_type(a.dtype))
