"""Factors that stay on the device, and all that a later solve needs beside them."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..algorithms import geequ
from ..algorithms.blas.lacpy import clone
from ..algorithms.checks import allocate_stats, check_finite, norms
from ..algorithms.determinant import determinant, of_factors
from ..algorithms.gecon import assess
from ..algorithms.getrs import getrs
from ..arrays.layouts import converted, download, upload
from ..runtime.plan import Plan
from ..runtime.status import Status
from ..runtime.stream import Result, Stream
from ..runtime.views import Array, View
from . import factoring, mixed
from .refinement import order_of, refine
from .solving import rescue

POWERS = ("row_powers", "col_powers")
EXTRAS = ("matrix", *POWERS)


@dataclass
class Kept:
    """`factors` has `lu`, `piv`, `info` and `stats`. After equilibration they are the scaled matrix's, and
    come with its `POWERS`. If every solve is refined, they come with the `matrix` that was factored."""

    stream: Stream
    strategy: str
    factors: Result
    estimated: bool  # whether the statistics hold rcond

    def __post_init__(self) -> None:
        """If `substitute` is a whole solve, `inputs` and `layouts` describe what it takes before b."""
        views: Sequence[View] = ()
        if (lu := self.factors["lu"]).rows == lu.cols:
            order = order_of(self.stream, self.factors)
            views = (
                () if self.refines or self.powers else (lu, self.factors["piv"], order, self.factors["info"])
            )
        self.inputs = [(view.data, view.offset * view.dtype.itemsize) for view in views]
        self.layouts = tuple([view[2:] for view in views])

    @property
    def refines(self) -> bool:
        return "matrix" in self.factors.arrays

    @property
    def powers(self) -> list[View]:
        return [self.factors[name] for name in POWERS if name in self.factors.arrays]

    def to_host(self) -> dict[str, Array]:
        """What `restore` takes."""
        arrays = self.factors.arrays
        return {name: download(self.stream, view) for name, view in arrays.items() if name != "order"}

    def stats(self) -> Array:
        """With rcond, which is estimated when it is first needed."""
        factors = self.factors
        if not self.estimated:
            self.stream.run(assess, (factors["lu"], factors["info"], factors["stats"]))
            self.estimated = True
        return download(self.stream, factors["stats"])

    def determinant(self) -> Result:
        """See `algorithms.determinant`."""
        factors = self._in_full_precision()
        if self.refines and not self.powers:
            return factoring.run_panels(self.stream, determinant, [factors["matrix"]], self.strategy)
        return self.stream.run(of_factors, (factors["lu"], factors["piv"], *self.powers))

    def solve(
        self, stream: Stream, b: View, trans: int, nan_width: int, first: Result | None = None
    ) -> Result:
        """On b's stream. Returns `x`, and `errors` if it was refined. `first` came from `substitute`."""
        if first:
            return first
        solve = self._refined if self.refines else self._substituted
        if not self.powers:
            return solve(stream, b, trans, nan_width)
        of_equations, of_unknowns = self.powers[:: -1 if trans else 1]
        scaled = stream.run(geequ.scale_right_sides, (b, of_equations))
        result = solve(stream, scaled["b"], trans, nan_width)
        result.arrays["x"] = stream.compute(
            geequ.unscale_solution, (result["x"], of_unknowns, scaled["b_powers"])
        )
        return result

    def _substituted(
        self, stream: Stream, b: View, trans: int, nan_width: int, factors: Result | None = None
    ) -> Result:
        factors = factors or self.factors
        lu = converted(stream, factors["lu"], b.dtype)
        return stream.run(
            substitute, (lu, factors["piv"], order_of(stream, factors), factors["info"], b), trans, nan_width
        )

    def _refined(self, stream: Stream, b: View, trans: int, nan_width: int) -> Result:
        factors, a = self.factors, self.factors["matrix"]
        rough = factors["lu"].dtype != a.dtype
        if rough and (refined := mixed.solve(stream, a, b, factors, trans)):
            return refined
        status = stream.run(check_finite, [b]).status
        if rough and status.not_finite:  # no fault of the factors, so they stay
            factors = factoring.factor(stream, a, self.strategy)
        else:
            factors = self._in_full_precision()
        result, a = (
            self._substituted(stream, b, trans, nan_width, factors),
            mixed.operator(stream, a, b.dtype, trans),
        )
        factors = Result(factors.arrays | {"lu": converted(stream, factors["lu"], b.dtype)})
        result.arrays |= {"stats": stream.compute(_norms, [a]), "info": factors["info"]}
        result.arrays |= refine(stream, a, b, result["x"], result["stats"], factors, trans).arrays
        result.status = status
        rescue(stream, a, b, result, self.strategy, nan_width)
        return result

    def _in_full_precision(self) -> Result:
        """From here on, those are the factors that are used."""
        old = self.factors
        if self.refines and old["lu"].dtype != old["matrix"].dtype:
            new = factoring.factor(self.stream, old["matrix"], self.strategy, check=True, estimate=True)
            new.arrays |= {name: old[name] for name in EXTRAS if name in old.arrays}
            order_of(self.stream, new)
            self.stream.queue.finish()  # another stream may use them next
            self.factors = new
        return self.factors


def keep(
    stream: Stream,
    a: View,
    strategy: str,
    *,
    borrowed: bool,
    overwrite: bool,
    check: bool,
    is_mixed: bool,
    equilibrate: bool,
    wait: bool,
) -> Kept:
    """Factor a. If it is `borrowed` from the caller, it may change later."""
    extras, square = {}, a.rows == a.cols
    if equilibrate:
        extras = stream.run(geequ.scale_matrix, [a]).arrays
        a, borrowed, overwrite = extras.pop("a"), False, True
    if is_mixed and wait and square:
        estimate = True
        factors = mixed.factor(stream, a, strategy) or factoring.factor(
            stream, a, strategy, False, True, True
        )
        extras["matrix"] = stream.compute(clone, [a]) if borrowed else a
    else:
        estimate = check and square
        factors = factoring.factor(stream, a, strategy, overwrite, True, estimate, wait)
    factors.arrays |= extras
    return Kept(stream, strategy, factors, estimate)


def restore(
    stream: Stream, arrays: dict[str, Array], strategy: str, ran: tuple[str, ...], estimated: bool
) -> Kept:
    views = {name: upload(stream, array, array.dtype) for name, array in arrays.items()}
    return Kept(stream, strategy, Result(views, Status(singular=int(arrays["info"].any())), ran), estimated)


def substitute(
    plan: Plan, lu: View, piv: View, order: View, info: View, b: View, trans: int, nan_width: int
) -> View:
    return getrs(plan, lu, piv, b, trans, order, info, nan_width)


def _norms(plan: Plan, a: View) -> View:
    return norms(plan, a, allocate_stats(plan, a))
