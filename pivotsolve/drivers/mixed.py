"""Mixed precision: whether factors in single precision may stand in for those in double."""

import dataclasses
import functools

import numpy as np

from ..algorithms.blas.lacpy import copy
from ..algorithms.checks import Stat
from ..arrays.layouts import download, packed, upload
from ..runtime.plan import Plan
from ..runtime.status import Status
from ..runtime.stream import Stream
from ..runtime.views import Array, View
from .factors import Factors
from .refinement import Solution, refine
from .repair import refined

# Unusual, so that the probe is no column of a user's matrix.
PROBE_SEED = 0x9D3F_61C8_A7B2_45E0_B81C_73D9_0E56_F2A4
PROBE_RESIDUAL = 1e-4  # a singular matrix leaves at least the modulus of one standard normal number


def is_worth_keeping(factors: Factors, status: Status) -> bool:
    """Whether these single-precision factors can serve later solves. `status` is that of the factoring."""
    if not (usable := _is_usable(factors, status)) or not status.ill_conditioned:
        return usable
    probe = _probe(factors.stream, factors)
    return _shows_regular(factors, refine(factors.stream, factors, probe, None, 0, 0))


def solve(stream: Stream, factors: Factors, status: Status, b: View) -> Solution | None:
    """The refined solution, or None unless every component is as good as double precision would make it."""
    if not _is_usable(factors, status):
        return None
    solution = refined(stream, factors, b, None, 0, 0, _refine_with_probe)
    return solution if solution.converged.all() else None


def _is_usable(factors: Factors, status: Status) -> bool:
    """False if there may be an error or a warning, which only factors in double precision can decide."""
    if status.singular or status.not_finite:
        return False
    eps = np.finfo(factors.stats.dtype).eps
    return not (status.ill_conditioned and (factors.statistics()[..., Stat.RCOND] < eps).any())


def _refine_with_probe(
    stream: Stream, factors: Factors, b: View, x: View | None, trans: int, least: float
) -> Solution:
    """`refine`, with the probe as one more column. If it fails, no column counts as converged."""
    both = refine(stream, factors, stream.compute(_joined, (b, _probe(stream, factors))), x, trans, least)
    scores = both.scores[..., :-1] + (0 if _shows_regular(factors, both) else np.inf)
    x = packed(stream, both.x.col_range(0, b.cols))
    return dataclasses.replace(
        both, x=x, errors=both.errors[..., :-1], scores=scores, refinements=both.refinements[..., :-1]
    )


def _shows_regular(factors: Factors, solution: Solution) -> bool:
    """Whether the probe, the solution's last column, has a small residual. Its backward error would not
    tell, since that is small for any huge x."""
    x, norm = solution.x, download(factors.stream, factors.stats)[..., Stat.NORM]
    size = abs(download(factors.stream, x.col_range(x.cols - 1))).sum(axis=-2)
    error = solution.errors[..., -1] + np.finfo(x.dtype).eps
    return bool(solution.converged[..., -1].all() and (norm * size * error < PROBE_RESIDUAL).all())


def _probe(stream: Stream, factors: Factors) -> View:
    """Rounding to single can hide that a matrix is singular, and b may happen to lie in its range. A random
    right-hand side does not, so its residual vanishes only for a regular matrix."""
    a = factors.matrix
    assert a
    return upload(stream, np.broadcast_to(_normal_column(a.rows), (a.batch_count, a.rows, 1)), a.dtype)


@functools.lru_cache(maxsize=4)
def _normal_column(n: int) -> Array:
    return np.random.default_rng(PROBE_SEED).standard_normal((n, 1))


def _joined(plan: Plan, left: View, right: View) -> View:
    both = plan.allocate(left.dtype, left.batch_count, left.rows, left.cols + right.cols)
    return copy(plan, both, left, right)
