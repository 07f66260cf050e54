"""Eliminating any m x n matrix, and solving with it. See algorithms/rectangular.py.

The results carry `rank`, `doubt` and perhaps `by_units`. Their status is always `inaccurate`, which asks the
caller to judge those. It is `not_finite` after an overflow, or if the input is.
"""

from ..algorithms import echelon, rectangular
from ..algorithms.gesvx import Solving, gesvx
from ..arrays.layouts import download
from ..runtime.status import Status
from ..runtime.stream import Result, Stream
from ..runtime.views import View
from .echelon import fields_of, find_form, for_each
from .factoring import run_panels
from .solving import after_gesvx


def eliminate(strategy: str, tol: float | None, reduced: bool, stream: Stream, _: Result, a: View) -> Result:
    """Returns the echelon `matrix` and its `pivot_columns`."""
    form = find_form(stream, a, strategy, tol)
    finished = stream.run(echelon.finish, (*fields_of(form), form["row_powers"], form["col_powers"]), reduced)
    return _with_findings(form, {name: form[name] for name in ("matrix", "pivot_columns")}, finished.status)


def solve(strategy: str, tol: float | None, stream: Stream, _: Result, a: View, b: View) -> Result:
    """Returns `x`, the `errors` and `stats` of its square system, and the `misses` of any other equations."""
    form = find_form(stream, a, strategy, tol)
    core = stream.run(rectangular.core, (a, b, *fields_of(form)))
    square = core["matrix"], core["b"]
    solved = run_panels(stream, gesvx, square, strategy, Solving())
    solved = after_gesvx(strategy, Solving(), stream, solved, *square)
    whole = stream.run(rectangular.solution, (solved["x"], form["row_of"]))
    arrays = {"x": whole["x"], "errors": solved["errors"], "stats": solved["stats"]}
    if download(stream, form["rank"]).min() < a.rows:
        pivots = form["rank"], core["rows"], form["pivot_columns"], form["col_powers"]
        inputs = a, b, whole["x"], *pivots, for_each(stream, a, tol or 0)
        arrays["misses"] = run_panels(stream, rectangular.misses, inputs, strategy)["x"]
    return _with_findings(form, arrays, core.status.merged(whole.status))


def _with_findings(form: Result, arrays: dict[str, View], status: Status) -> Result:
    findings = {name: form[name] for name in ("rank", "doubt", "by_units") if name in form.arrays}
    return Result(
        arrays | findings, Status(not_finite=form.status.not_finite | status.not_finite, inaccurate=1)
    )
