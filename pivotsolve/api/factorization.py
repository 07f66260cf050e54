"""Factors that stay on the device, to solve with many times."""

from typing import Any, NamedTuple

import numpy as np
from pyopencl.array import Array as DeviceArray

from ..algorithms import gecon, gesv
from ..algorithms.gecon import Stat
from ..algorithms.getrs import substitute
from ..arrays import layouts
from ..arrays.layouts import Batch, converted, download, upload
from ..arrays.operands import Shape, as_operand, lapack_type, pair, require_matrices
from ..arrays.placement import Placement, follow, site_on
from ..drivers import solving
from ..drivers.streaming import Results, over_columns, require_room
from ..runtime.devices import DeviceLike, refuse_after_fork
from ..runtime.opencl.programs import DType
from ..runtime.plan import Status
from ..runtime.stream import ALL_CLEAR, Stream
from ..runtime.transfer import Array
from ..runtime.views import View
from ..strategies import Strategy
from . import determinants, diagnostics
from .options import is_mixed, may_overwrite, prepare, trans_of


class _Factors(NamedTuple):
    lu: View
    piv: View
    info: View
    stats: View
    order: View
    status: list[int]
    strategies: tuple[str, ...]
    warning: str  # what `solve` warns about


def factor(
    a: Any,
    overwrite_a: bool = False,
    check: bool = True,
    precision: str | None = None,
    *,
    strategy: Strategy = None,
    device: DeviceLike = None,
) -> "Factorization":
    """Factor a matrix or a batch, and keep the factors on the device.

    A singular matrix is recorded in `info` and raises only when solving. With `check`, NaN and inf are
    refused, and solving warns if the matrix is ill-conditioned or its pivots grew dangerously.
    """
    a, dtype, site, name = prepare(a, False, strategy, device)
    stream, mixed = site.stream, is_mixed(precision, dtype)
    result = Factorization(site if site.queue else site_on(stream, device), a.shape, dtype, name, bool(check))
    if a.size:
        view = upload(stream, layouts.matrices(stream, a, dtype), dtype)
        overwrite = bool(overwrite_a) and may_overwrite(a)
        # Factoring scans too, but by then a refused matrix would be overwritten, or rounded to inf.
        if (
            check
            and (overwrite or mixed)
            and stream.run(gesv.check_finite, (view,)).status[Status.NOT_FINITE]
        ):
            raise diagnostics.not_finite(a=a)
        if mixed and view.rows == view.cols:
            result._start_mixed(layouts.copied(stream, view) if isinstance(a, DeviceArray) else view)
        else:
            result._factors = result._factor(view, dtype, overwrite)
            if check and result._factors.status[Status.NOT_FINITE]:
                raise diagnostics.not_finite(a=a)
    return result


class Factorization:
    """The result of `factor`. `shape` and `dtype` are the matrix's."""

    def __init__(self, site: Placement, shape: Shape, dtype: DType, strategy: str, check: bool) -> None:
        self.shape, self.dtype = shape, dtype
        self._site, self._strategy, self._check = site, strategy, check
        self._factors: _Factors | None = None  # None for an empty matrix
        self._matrix: View | None = None  # kept for mixed precision
        self._estimated = False  # whether the factors' figures hold rcond

    def __repr__(self) -> str:
        return f"<Factorization of {self.shape} {self.dtype} on {self._site.stream.device.name}>"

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
        return self._on_device("piv", (*self.shape[:-2], min(self.shape[-2:])), np.dtype(np.int32))

    @property
    def info(self) -> Any:
        """For each matrix 0, or the first column with a zero pivot, counted from 1."""
        factors, batch = self._factors, self.shape[:-2]
        return (
            download(self._stream, factors.info).reshape(batch) if factors else np.zeros(batch, np.int32)
        )[()]

    def solve(self, b: Any, trans: int = 0) -> Any:
        """Solve with the matrix, its transpose (`trans` 1) or its conjugate transpose (2).

        The result is b's kind of array. With a device b, and not in mixed precision, nothing waits.
        """
        b, trans, stream = as_operand(b, "b"), trans_of(trans), self._stream
        pairing, dtype = pair(self.shape, b.shape), lapack_type(self.dtype, b.dtype)
        site = Placement(stream, None)
        if isinstance(b, DeviceArray):
            follow(stream, b)
            site = Placement(stream, b.queue or stream.queue)
        require_room(site, pairing.shape, dtype)
        if site.queue is None and self._check and not np.isfinite(b).all():
            raise diagnostics.not_finite(b=b)
        if self._factors is None or 0 in pairing.shape:
            return site.deliver_host(np.empty(pairing.shape, dtype))

        def run(columns: Batch) -> Results:
            view = upload(stream, columns, dtype)
            return Results(
                [self._solve_mixed(view, trans) or self._solve_directly(view, trans)], ALL_CLEAR, ()
            )

        (stack,) = over_columns(site, run, layouts.right_sides(stream, b, dtype, pairing)).stacks
        if isinstance(b, DeviceArray):
            stream.keep_alive(b.base_data)
        x = site.deliver(layouts.unfolded(stream, stack, pairing), pairing.shape)
        if (
            self._factors.warning and self._factors.lu.dtype == self.dtype
        ):  # refined solutions are above doubt
            diagnostics.warn_numerical(self._factors.warning)
        elif self._check and site.queue is None and not np.isfinite(x).all():
            diagnostics.warn_numerical("The solution overflowed: scale the system.")
        return x

    def rcond(self) -> Any:
        """An estimate of each matrix's reciprocal condition number in the 1-norm; 0 if it is singular."""
        require_matrices(self.shape, square=True)
        factors, stream = self._factors, self._stream
        if factors is None:
            return np.ones(self.shape[:-2], np.finfo(self.dtype).dtype)[()]
        if not self._estimated:
            stream.run(gecon.condition, (factors.lu, factors.info, factors.stats))
            self._estimated = True
        rcond = download(stream, factors.stats)[..., Stat.RCOND]
        return rcond.reshape(self.shape[:-2]).astype(np.finfo(self.dtype).dtype)[()]

    def slogdet(self) -> determinants.SlogdetResult:
        """As `numpy.linalg.slogdet`, on the host. In mixed precision this factors in double first."""
        require_matrices(self.shape, square=True)
        batch, stream = self.shape[:-2], self._stream
        parts: list[Array] = [np.ones(batch, self.dtype), np.zeros(batch, np.int64)]
        if self._factors:
            views = stream.run(gesv.determinant, self._exact()[:2]).views
            parts = [download(stream, view).reshape(batch) for view in views]
        return determinants.SlogdetResult(*(part[()] for part in determinants.sign_and_log(*parts)))

    @property
    def _stream(self) -> Stream:
        refuse_after_fork()
        return self._site.stream

    def _on_device(self, field: str, shape: Shape, dtype: DType) -> Any:
        refuse_after_fork()
        if self._factors is None:
            return self._site.deliver_host(np.empty(shape, dtype))
        return self._site.deliver(getattr(self._factors, field), shape)

    def _factor(self, a: View, dtype: DType, overwrite: bool = False) -> _Factors:
        stream, square = self._stream, a.rows == a.cols
        estimate = square and (self._check or self._matrix is not None)
        (lu, piv, info, stats), status, ran = solving.factor(
            stream, a, self._strategy, dtype, overwrite, True, estimate
        )
        self._estimated, warning = estimate, ""
        if square and self._check and not status[Status.SINGULAR]:
            rows = download(stream, stats)
            warning = diagnostics.ill_conditioned(rows, self.shape[:-2]) or diagnostics.unstable(
                rows, self.shape[:-2], a.rows
            )
        return _Factors(
            lu, piv, info, stats, solving.row_order(stream, piv) if square else piv, status, ran, warning
        )

    def _start_mixed(self, a: View) -> None:
        self._matrix = a
        self._factors = self._factor(a, solving.single_type(a.dtype))
        if not solving.serves_mixed(self._factors.status):
            self._exact()

    def _exact(self) -> _Factors:
        """The factors in the matrix's own precision; from here on, those are the ones used."""
        assert self._factors is not None
        if self._matrix is not None and self._factors.lu.dtype != self.dtype:
            self._factors = self._factor(self._matrix, self.dtype)
        return self._factors

    def _solve_mixed(self, b: View, trans: int) -> View | None:
        factors, stream = self._factors, self._stream
        if self._matrix is None or factors is None or factors.lu.dtype == self.dtype:
            return None
        a, lu = (
            converted(stream, self._matrix, b.dtype),
            converted(stream, factors.lu, solving.single_type(b.dtype)),
        )
        if trans:
            a = stream.run(gesv.conjugated, (a,)).views[0] if trans == 2 else a.transposed()
        mixed = solving.refine_from_zero(stream, a, b, lu, factors.order, factors.info, trans)
        return mixed.x if mixed else None

    def _solve_directly(self, b: View, trans: int) -> View:
        factors, stream = self._exact(), self._stream
        if factors.status[Status.SINGULAR]:
            raise diagnostics.singular(download(stream, factors.info), self.shape[:-2])
        x = stream.run(substitute, (converted(stream, factors.lu, b.dtype), factors.order, b), trans).views[0]
        stream.queue.flush()
        return x
