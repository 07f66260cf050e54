"""Finding the pivots of any m x n matrix. See algorithms/rank.py."""

import numpy as np

from ..algorithms import echelon, geequ, rank
from ..algorithms.echelon import Form
from ..arrays.layouts import download, upload
from ..runtime.status import Status
from ..runtime.stream import Result, Stream
from ..runtime.views import View, real_type
from .factoring import run_panels

MOST_PASSES = 6  # of elimination, each of which puts right at least the first wrong decision
MOST_SWEEPS = 64  # of balancing

Units = dict[str, View]  # row_powers and col_powers


def find_form(stream: Stream, a: View, strategy: str, tol: float | None) -> Result:
    """A Form of the scaled matrix, and its Units. A rank that is low or in doubt is tried balanced too."""
    if tol is None and a.rows == a.cols > 1:
        a = stream.compute(rank.triangles_eliminated, [a])
    units = stream.run(rank.as_given, [a], tol is None).arrays
    form = _in_units(stream, a, units, strategy, tol)
    if tol is not None or not (form.status.singular or download(stream, form["doubt"]).any()):
        return form
    if form.status.not_finite or not (balanced := _balanced(stream, a, units)):
        return form
    other = _in_units(stream, a, balanced, strategy, tol)
    chosen = stream.run(rank.choose_units, [a, *(x[name] for x in (form, other) for name in rank.OUTCOME)])
    if chosen.status.inaccurate:  # `units` now holds the better ones for each member
        del form, other
        form = _in_units(stream, a, units, strategy, tol)
        form.arrays["by_units"] = chosen["x"]
    return form


def _balanced(stream: Stream, a: View, given: Units) -> Units | None:
    """The powers that balance a, or None if the given ones are about as good."""
    swept = first = stream.run(rank.sweep, (a, given["col_powers"]))
    for _ in range(MOST_SWEEPS):
        if not swept.status.inaccurate:
            break
        swept = stream.run(rank.sweep, (a, given["col_powers"], *swept.arrays.values()))
    return None if swept is first else stream.run(geequ.powers, (a, swept["powers"])).arrays


def _in_units(stream: Stream, a: View, units: Units, strategy: str, tol: float | None) -> Result:
    """The Form of a, scaled by `units`. Plain LU is tried first, and if it fails the status is `singular`."""
    tolerance, a = for_each(stream, a, tol or 0), stream.compute(geequ.scaled, (a, *units.values()))
    form = run_panels(stream, rank.by_lu, (a, tolerance), strategy, tol is None)
    if (form.status.singular or form.status.inaccurate) and not form.status.not_finite:
        for _ in range(MOST_PASSES):
            form.arrays = {"lifts": form["lifts"]}  # frees the rest
            form = _skipping(stream, a, form["lifts"], strategy, tol)
            if not form.status.inaccurate:
                break
    return Result(form.arrays | units, form.status)


def _skipping(stream: Stream, a: View, lifts: View, strategy: str, tol: float | None) -> Result:
    """Eliminates a block of columns at a time, and jumps over those in which no member has a candidate."""
    tolerance = for_each(stream, a, rank.ceiling(a) if tol is None else tol)
    form = Form(**stream.run(echelon.start, (a, lifts)).arrays)
    first, n, status = 0, a.cols, Status(singular=1)
    while first < n:
        count, inputs = min(echelon.block_width(a.rows), n - first), (a, tolerance, None if first else lifts)
        w, piv = run_panels(stream, echelon.eliminate, inputs, strategy, count).arrays.values()
        status = status.merged(stream.run(echelon.collect, (*form, w, piv, tolerance), first).status)
        if (first := first + count) < n:
            rest = w.block(count, None, count, None)
            live = stream.compute(echelon.survey, (rest, form.sizes.col_range(first), tolerance))
            first = n - int(download(stream, live).item())
            a = rest.col_range(rest.cols - (n - first))
    judged = stream.run(rank.judge, (*form, tolerance), tol is None, True)
    return Result(form._asdict(), status.merged(judged.status))


def fields_of(form: Result) -> list[View]:
    return [form[name] for name in Form._fields]


def for_each(stream: Stream, a: View, value: float) -> View:
    return upload(stream, np.broadcast_to(value, (a.batch_count, 1, 1)), real_type(a.dtype))
