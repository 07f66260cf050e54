"""A matrix with its factors and its scaling: all that solving and repairing need."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..algorithms import gesvx, members, trtrs
from ..algorithms.blas.lacpy import converted
from ..algorithms.checks import Stat, is_regular
from ..algorithms.gbsv import Band
from ..algorithms.gecon import assess
from ..algorithms.gesvx import Keeping
from ..algorithms.getrs import row_order
from ..arrays.layouts import download
from ..runtime.stream import Result, Stream, in_slots
from ..runtime.views import Array, DType, View, is_double, real_type
from .factoring import run_panels
from .members import Members, select

ARRAYS = ("lu", "piv", "info", "stats", "order", "matrix", "row_powers", "col_powers", "given")


class Triangles(NamedTuple):
    """The `members` of a batch that are lower triangular, and the findings that hold for those."""

    members: Array
    info: Array
    stats: Array


@dataclass
class Factors:
    """The views are the outputs of `gesvx.factor`. Without a matrix, solves cannot be checked."""

    stream: Stream  # whose memory they lie in
    strategy: str  # for factoring again
    ran: tuple[str, ...]
    singular: bool  # some member is
    estimated: bool  # the statistics hold rcond
    lu: View
    piv: View
    info: View
    stats: View
    order: View | None = None
    matrix: View | None = None
    row_powers: View | None = None
    col_powers: View | None = None
    given: View | None = None
    band: Band | None = None  # if the matrix is one
    may_be_lower: bool = False  # some member may be a lower triangle whose rows were swapped
    successor: "Factors | None" = None  # the factors in full precision, once these have not sufficed

    def __post_init__(self) -> None:
        self.order = self.order or self.stream.compute(row_order, [self.piv], self.lu.rows)
        self._promoted: dict[DType, Factors] = {}
        self._last_part: tuple[Members, Factors] | None = None
        self.steps = gesvx.steps_for(self.band)
        scaling = self.row_powers, self.col_powers
        self.views = self.lu, self.piv, self.order, self.info, self.stats, self.matrix, *scaling
        self.layouts, self.buffers, self.shifts = in_slots(self.views)  # as `gesvx.substitute` takes them

    @classmethod
    def of(
        cls, stream: Stream, strategy: str, result: Result, estimated: bool = True, band: Band | None = None
    ) -> "Factors":
        singular = bool(result.status.singular)
        factors = cls(stream, strategy, result.strategies, singular, estimated, **result.arrays, band=band)
        factors.may_be_lower = bool(result.status.inaccurate)
        return factors

    @property
    def arrays(self) -> dict[str, View]:
        return {name: view for name in ARRAYS if (view := getattr(self, name))}

    def part(self, chosen: Members | None) -> "Factors":
        """The factors of the chosen members, or all. The last part is cached, with what repairs add to it."""
        if not chosen:
            return self
        if not (last := self._last_part) or not np.array_equal(last[0].numbers, chosen.numbers):
            views: dict[str, Any] = chosen.gather(self.stream, self.arrays, self.band)
            self.stream.queue.finish()  # a solve may use them on another stream
            self._last_part = last = chosen, replace(self, **views)
        return last[1]

    def need_repair(self, nan: bool) -> bool:
        """Whether every solve is repaired, whatever its residual. With `nan`, solves go on beside singular
        members, which must not slow them down."""
        if self.matrix is None:
            return False
        has_doubtful_pivot = self.singular and (not nan or self._may_be_regular)
        return has_doubtful_pivot or (self.may_be_lower and bool(self.triangles))

    @cached_property
    def _may_be_regular(self) -> bool:
        """Whether some member's zero pivot may be due to its units."""
        stream, (count, n, _) = self.stream, self.lu.shape
        try:
            chosen = select(stream, count, n * n, lambda: stream.compute(members.flag, [self.info]))
            part = self.part(chosen)
            regular = is_regular(part._scaled_otherwise().statistics(), n)
        except MemoryError:
            return True
        return bool((regular & (download(stream, part.info) != 0)).any())

    @property
    def is_mixed(self) -> bool:
        """Whether the factors have less precision than the matrix."""
        return self.matrix is not None and self.matrix.dtype != self.lu.dtype

    def statistics(self) -> Array:
        return download(self.stream, self.assessed())

    def assessed(self) -> View:
        """A row of `Stat` for each member. rcond is estimated when it is first needed."""
        if not self.estimated:
            self.stream.run(assess, (self.lu, self.info, self.stats))
            self.estimated = True
        return self.stats

    def promoted(self, dtype: DType) -> "Factors":
        """The factors for a b of a wider dtype. Single-precision ones are used in mixed precision, unless
        their rcond is below ε: then the matrix is factored again."""
        assert self.matrix
        if dtype == self.matrix.dtype:
            return self
        if dtype not in self._promoted:
            of_lu = dtype if is_double(self.lu.dtype) else gesvx.single_type(dtype)
            wanted = {"lu": of_lu, "stats": real_type(dtype), "matrix": dtype, "given": dtype}
            views: dict[str, Any] = {name: getattr(self, name) for name in wanted}
            views = {
                name: x and self.stream.compute(converted, [x], wanted[name]) for name, x in views.items()
            }
            wider, rcond = replace(self, successor=None, **views), self.statistics()[..., Stat.RCOND]
            if wider.is_mixed and (rcond < np.finfo(rcond.dtype).eps).any():
                wider.in_full_precision()
            self._promoted[dtype] = wider
        return self._promoted[dtype].successor or self._promoted[dtype]

    def in_full_precision(self) -> "Factors":
        assert self.matrix
        full = factor(self.stream, self.matrix, self.strategy, Keeping())
        self.successor = replace(
            full, row_powers=self.row_powers, col_powers=self.col_powers, given=self.given
        )
        return self.successor

    def as_given(self) -> View:
        """The matrix without its scaling."""
        assert self.matrix
        return self.given or self.matrix

    @cached_property
    def triangles(self) -> Triangles | None:
        stream, a = self.stream, self.matrix
        assert a
        if self.band or a.rows == 1:
            return None
        if not (members := download(stream, stream.compute(trtrs.above_diagonal, [a])) == 0).any():
            return None
        found = stream.run(trtrs.assess_lower, [a])
        return Triangles(members, download(stream, found["info"]), download(stream, found["stats"]))

    @cached_property
    def otherwise_scaled(self) -> "Factors":
        """The factors of the equilibrated matrix; or if these are, of the matrix as it was given."""
        return self._scaled_otherwise()

    def _scaled_otherwise(self) -> "Factors":
        options = Keeping(equilibrate=not self.row_powers, band=self.band)
        return factor(self.stream, self.as_given(), self.strategy, options)


def factor(stream: Stream, a: View, strategy: str, options: Keeping) -> Factors:
    result = run_panels(stream, gesvx.factor, [a], strategy, options)
    return Factors.of(stream, strategy, result, options.estimate, options.band)
