"""Eliminating any m x n matrix. LU is tried first: it is faster, and right wherever it finds every pivot."""

from ..algorithms import echelon
from ..algorithms.echelon import Form
from ..arrays.layouts import download
from ..runtime.status import Status
from ..runtime.stream import Result, Stream
from ..runtime.views import View, round_up
from .factoring import run_panels


def eliminate(stream: Stream, a: View, b: View, strategy: str, tolerance: View | None) -> Result:
    """The fields of a Form for [a | b], with a's `norm` and the `tolerance`, unless a is not finite."""
    measured = stream.run(echelon.norm, [a])
    found = {"norm": measured["x"]}
    if measured.status.not_finite:
        return Result(found, measured.status)
    tolerance = tolerance or stream.compute(echelon.default_tolerance, [found["norm"]], max(a.rows, a.cols))
    lu = run_panels(stream, echelon.factor, (a, b), strategy)["x"]
    form = Form(**stream.run(echelon.start, [a], b.cols).arrays)
    status = stream.run(echelon.collect, (*form, lu, tolerance), 0, min(a.rows, a.cols)).status
    if status.singular:
        del lu, form
        form = Form(**stream.run(echelon.start, [a], b.cols).arrays)
        status = _skipping(stream, form, a, b, strategy, tolerance)
    return Result(found | form._asdict() | {"tolerance": tolerance}, status._replace(singular=0))


def _skipping(stream: Stream, form: Form, a: View, b: View, strategy: str, tolerance: View) -> Status:
    """Each column needs a spare row while it is eliminated, so they are taken a block at a time."""
    n, status = a.cols, Status()
    block = round_up(max(a.rows // 4, min(16 * a.rows, 256)), 32)
    for first in range(0, n, block):
        count = min(block, n - first)
        w = run_panels(stream, echelon.eliminate, (a, b, tolerance), strategy, count)["x"]
        status = status.merged(stream.run(echelon.collect, (*form, w, tolerance), first, count).status)
        a, b = w.block(count, None, count, None), b.col_range(0, 0)
        if first + count >= a.rows and download(stream, form.rank).min() == a.rows:
            break  # a wide matrix has no rows left
    return status
