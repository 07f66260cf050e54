"""Factors that stay on the device, to solve with many times."""

from typing import Any, cast

import numpy as np

from ..algorithms.blas.lacpy import clone
from ..algorithms.checks import Stat, check_finite
from ..algorithms.factors import determinant
from ..algorithms.gecon import gecon
from ..algorithms.getrs import getrs
from ..arrays.broadcast import pair
from ..arrays.layouts import converted, download, matrices, right_sides, unfolded, upload
from ..arrays.operands import as_operand, lapack_type, require_matrices
from ..arrays.placement import Placement, place, place_results
from ..arrays.strided import Strided
from ..drivers import factoring, mixed
from ..drivers.refinement import order_of
from ..drivers.streaming import over_columns, require_room
from ..runtime.devices import DeviceLike, refuse_after_fork
from ..runtime.plan import Plan
from ..runtime.stream import Result, Stream
from ..runtime.views import INT, DType, Shape, View, real_type
from ..strategies import Strategy
from . import determinants, diagnostics
from .diagnostics import warn_numerical
from .options import gives_nan, is_mixed, may_overwrite, prepare, trans_of, waits


def factor(
    a: Any,
    overwrite_a: bool = False,
    check: bool = True,
    precision: str | None = None,
    *,
    strategy: Strategy = None,
    device: DeviceLike = None,
    errors: str = "raise",
) -> "Factorization":
    """Factor a matrix or a batch, and keep the factors on the device.

    A singular matrix is recorded in `info` and raises only when solving. With `check`, NaN and inf are
    refused, and solving warns if the matrix is ill-conditioned or its pivots grew dangerously.
    `errors="nan"` holds for every later solve: such a member raises nothing, and its x is NaN.
    """
    a, dtype, placement, name = prepare(a, False, strategy, device)
    stream, _ = home = place_results(device, dtype) if placement.on_host else placement
    nan, wait = gives_nan(errors), waits(errors, check, placement.on_host)
    result, refines = Factorization(home, a.shape, dtype, name, bool(check), nan), is_mixed(precision, dtype)
    if a.size:
        view = upload(stream, matrices(stream, a, dtype), dtype)
        overwrite, refuses = bool(overwrite_a) and may_overwrite(a), check and not nan
        # Factoring checks too, but by then a refused matrix would be overwritten.
        if refuses and overwrite and stream.run(check_finite, [view]).status.not_finite:
            raise diagnostics.not_finite(a=a)
        if refines and wait and view.rows == view.cols and (rough := mixed.factor(stream, view, name)):
            result._keep(rough, estimated=True)
            result._matrix = stream.compute(clone, [view]) if isinstance(a, Strided) else view
        elif result._factor(view, overwrite, wait).status.not_finite and refuses:
            raise diagnostics.not_finite(a=a)
        if placement.on_host:
            stream.queue.finish()  # callers cannot order their own streams after this one
    return result


class Factorization:
    """The result of `factor`. `shape` and `dtype` are the matrix's."""

    def __init__(
        self, placement: Placement, shape: Shape, dtype: DType, strategy: str, check: bool, nan: bool = False
    ) -> None:
        self.shape, self.dtype = shape, dtype
        self._placement, self._strategy, self._check, self._nan = placement, strategy, check, nan
        self._factors: Result | None = None  # None for an empty matrix
        self._matrix: View | None = None  # kept for as long as the factors are in single precision
        self._estimated = False  # whether the factors' statistics hold rcond
        self._warning = ""

    def __repr__(self) -> str:
        return f"<Factorization of {self.shape} {self.dtype} on {self._placement.stream.device.name}>"

    @property
    def strategy(self) -> tuple[str, ...]:
        """The names of the strategies that ran."""
        return self._factors.strategies if self._factors else ()

    @property
    def lu(self) -> Any:
        """L and U in one device array, as `lu_factor` gives them; in mixed precision, in single."""
        return self._on_device("lu", self.shape, self.dtype)

    @property
    def piv(self) -> Any:
        """The row swaps, as a device array."""
        return self._on_device("piv", (*self.shape[:-2], min(self.shape[-2:])), INT)

    @property
    def info(self) -> Any:
        """For each matrix 0, or the first column with a zero pivot, counted from 1."""
        factors, batch = self._factors, self.shape[:-2]
        info = download(self._stream, factors["info"]).reshape(batch) if factors else np.zeros(batch, INT)
        return info[()]

    def solve(self, b: Any, trans: int = 0) -> Any:
        """Solve with the matrix, its transpose (`trans` 1) or its conjugate transpose (2).

        The result is b's kind of array. With a device b, and not in mixed precision, nothing waits.
        """
        b, trans = as_operand(b, "b"), trans_of(trans)
        broadcast, dtype = pair(self.shape, b.shape), lapack_type(self.dtype, b.dtype)
        stream, _ = placement = place(None, dtype, b, home=self._stream)
        require_room(placement, broadcast.shape, dtype)
        refuses, nan_width = self._check and not self._nan, self._nan * broadcast.width
        if refuses and isinstance(b, np.ndarray) and not np.isfinite(b).all():
            raise diagnostics.not_finite(b=b)
        if self._factors is None or 0 in broadcast.shape:
            return placement.deliver_host(np.empty(broadcast.shape, dtype))
        result = over_columns(
            placement,
            lambda columns: self._solve(stream, upload(stream, columns, dtype), trans, nan_width),
            right_sides(stream, b, dtype, broadcast),
            broadcast.width,
        )
        if isinstance(b, Strided):
            stream.keep_alive(b.data, self._factors)  # lest another queue's pool reuse them
        x = placement.deliver(unfolded(stream, result["x"], broadcast), broadcast.shape)
        overflowed = refuses and placement.on_host and not np.isfinite(x).all()
        warn_numerical(self._warning or ("The solution overflowed: scale the system." if overflowed else ""))
        return x

    def rcond(self) -> Any:
        """An estimate of each matrix's reciprocal condition number in the 1-norm; 0 if it is singular."""
        require_matrices(self.shape, square=True)
        factors, batch, real = self._factors, self.shape[:-2], real_type(self.dtype)
        if factors is None:
            return np.ones(batch, real)[()]
        if not self._estimated:
            self._stream.run(gecon, (factors["lu"], factors["info"], factors["stats"]))
            self._estimated = True
        return download(self._stream, factors["stats"])[..., Stat.RCOND].reshape(batch).astype(real)[()]

    def slogdet(self) -> determinants.SlogdetResult:
        """As `numpy.linalg.slogdet`, on the host. In mixed precision this factors in double first."""
        require_matrices(self.shape, square=True)
        factors = self._factor(self._matrix) if self._matrix else self._factors
        result = self._stream.run(determinant, (factors["lu"], factors["piv"])) if factors else None
        on_host = Placement(self._stream, None)
        parts = determinants.deliver(on_host, result, self.shape[:-2], self.dtype, "sign", "log")
        return determinants.SlogdetResult(*parts)

    @property
    def _stream(self) -> Stream:
        refuse_after_fork()
        return self._placement.stream

    def _on_device(self, name: str, shape: Shape, dtype: DType) -> Any:
        refuse_after_fork()
        return self._placement.deliver(
            self._factors[name] if self._factors else np.empty(shape, dtype), shape
        )

    def _factor(self, a: View, overwrite: bool = False, wait: bool = True) -> Result:
        """In the matrix's own precision; from here on, those are the factors that are used."""
        estimate, batch = self._check and a.rows == a.cols, self.shape[:-2]
        factors = factoring.factor(self._stream, a, self._strategy, overwrite, True, estimate, wait)
        if estimate and (self._nan or not factors.status.singular):
            stats = download(self._stream, factors["stats"])
            if self._nan:
                stats = diagnostics.without_void(download(self._stream, factors["info"]), stats)
            self._warning = diagnostics.ill_conditioned(stats, batch) or diagnostics.unstable(
                stats, batch, a.rows
            )
        self._keep(factors, estimate)
        self._matrix = None
        return factors

    def _keep(self, factors: Result, estimated: bool) -> None:
        if self.shape[-1] == self.shape[-2]:
            order_of(self._stream, factors)
        self._factors, self._estimated = factors, estimated

    def _solve(self, stream: Stream, b: View, trans: int, nan_width: int) -> Result:
        factors, a = cast(Result, self._factors), self._matrix
        if a and factors["lu"].dtype != self.dtype:
            if refined := mixed.solve(stream, a, b, factors, trans):
                return refined
            if stream.run(check_finite, [b]).status.not_finite:  # no fault of the factors, so they stay
                factors = factoring.factor(stream, a, self._strategy)
            else:
                factors = self._factor(a)
        if factors.status.singular and not nan_width:
            raise diagnostics.singular(download(stream, factors["info"]), self.shape[:-2])
        lu = converted(stream, factors["lu"], b.dtype)
        return stream.run(_getrs, (lu, order_of(stream, factors), b, factors["info"]), trans, nan_width)


def _getrs(plan: Plan, lu: View, order: View, b: View, info: View, trans: int, nan_width: int) -> View:
    return getrs(plan, lu, order, b, trans, info, nan_width)
