"""Factors that stay on the device, to solve with many times."""

import dataclasses
import functools
from typing import TYPE_CHECKING, Any

import numpy as np

from ..algorithms.checks import Stat
from ..arrays import opencl
from ..arrays.broadcast import pair
from ..arrays.layouts import download, has_non_finite, matrices, upload
from ..arrays.operands import as_operand, lapack_type, require_matrices
from ..arrays.placement import Placement, place, place_results
from ..arrays.strided import Strided
from ..drivers.kept import Kept, keep, restore, substitute
from ..drivers.streaming import require_room
from ..drivers.tasks import Start, Task, geometry_of, perform, task_for
from ..runtime.devices import DeviceLike, refuse_after_fork
from ..runtime.stream import Result, Stream
from ..runtime.views import INT, DType, Layout, Shape, real_type
from ..strategies import Strategy
from . import determinants, diagnostics
from .determinants import SlogdetResult
from .diagnostics import warn_numerical
from .options import gives_nan, is_mixed, may_overwrite, prepare, trans_of, waits

if TYPE_CHECKING:
    from scipy.sparse.linalg import LinearOperator

# Users store pickles. They name this module and its class, and hold the state of `__getstate__`.
VERSION = 1


def factor(
    a: Any,
    overwrite_a: bool = False,
    check: bool = True,
    precision: str | None = None,
    *,
    strategy: Strategy = None,
    device: DeviceLike = None,
    errors: str = "raise",
    equilibrate: bool = False,
) -> "Factorization":
    """Factor a matrix or a batch, and keep the factors on the device.

    A singular matrix is recorded in `info` and raises only when solving. With `check`, NaN and inf are
    refused, and solving warns if the matrix is ill-conditioned or its pivots grew dangerously.
    `errors="nan"` holds for every later solve: such a member raises nothing, and its x is NaN.
    `equilibrate` scales rows and columns first; `lu`, `piv` and `rcond` are then the scaled matrix's.
    """
    a, dtype, placement, name = prepare(a, False, strategy, device)
    stream, _ = home = place_results(device, dtype) if placement.on_host else placement
    nan, mixed, kept = gives_nan(errors), is_mixed(precision, dtype), None
    if a.size:
        view = upload(stream, matrices(stream, a, dtype), dtype)
        overwrite, refuses = bool(overwrite_a) and may_overwrite(a), check and not nan
        # Factoring checks too, but by then a refused matrix would be overwritten.
        if refuses and overwrite and has_non_finite(stream, view):
            raise diagnostics.not_finite(a=a)
        kept = keep(
            stream,
            view,
            name,
            borrowed=isinstance(a, Strided),
            overwrite=overwrite,
            check=bool(check),
            is_mixed=mixed,
            equilibrate=bool(equilibrate),
            wait=waits(nan, check, placement.on_host),
        )
        if refuses and kept.factors.status.not_finite:
            raise diagnostics.not_finite(a=a)
        if placement.on_host:
            stream.queue.finish()  # callers cannot order their own streams after this one
    return Factorization(home, a.shape, dtype, kept, bool(check), nan)


class Factorization:
    """The result of `factor`. `shape` and `dtype` are the matrix's. It can be pickled and copied."""

    def __init__(
        self, placement: Placement, shape: Shape, dtype: DType, kept: Kept | None, check: bool, nan: bool
    ) -> None:
        self.shape, self.dtype = shape, dtype
        self._placement, self._check, self._nan = placement, check, nan
        self._kept = kept  # None for an empty matrix
        self._twin: Factorization | None = None
        self._warning = self._doubts()

    def __repr__(self) -> str:
        return f"<Factorization of {self.shape} {self.dtype} on {self._placement.stream.device.name}>"

    @property
    def strategy(self) -> tuple[str, ...]:
        """The names of the strategies that ran."""
        return self._kept.factors.strategies if self._kept else ()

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
        kept, batch = self._kept, self.shape[:-2]
        info = download(self._stream, kept.factors["info"]).reshape(batch) if kept else np.zeros(batch, INT)
        return info[()]

    def solve(self, b: Any, trans: int = 0) -> Any:
        """Solve with the matrix, its transpose (`trans` 1) or its conjugate transpose (2).

        The result is b's kind of array. With a device b, and not in mixed precision, nothing waits.
        """
        b, trans, kept = as_operand(b, "b"), trans_of(trans), self._kept
        if isinstance(b, Strided) and b.adapter is not opencl and self._stream.context.compiler == "OpenCL":
            return self._twin_beside(b).solve(b, trans)
        factors = self.shape, self.dtype, kept.layouts if kept else ()
        task = task_for(_solve_task, geometry_of((b,)), "auto", factors=factors, trans=trans, nan=self._nan)
        stream, _ = placement = place(None, task.dtypes[0], b, home=self._stream)
        if isinstance(b, np.ndarray):
            require_room(placement, task.results["x"], task.dtypes[0])
            if self._check and not self._nan and not np.isfinite(b).all():
                raise diagnostics.not_finite(b=b)
        if kept is None or task.is_empty:
            return perform(task, placement, (b,)).delivered[0]
        self._refuse_singular(kept)
        if stream is not kept.stream and not kept.stream.queue.pool_is_ordered:
            kept.stream.queue.finish()  # the one that serves JAX, which the caller cannot wait for
        result = perform(task, placement, (b,), kept)
        self._refuse_singular(kept)  # the factors may be new
        if stream is not kept.stream:  # lest another queue's pool reuse what the solve has yet to read
            stream.keep_alive(b.data, kept.factors)
        elif isinstance(b, Strided) and b.adapter is opencl:
            stream.keep_alive(b.data)
        x = result.delivered[0]
        if self._check:
            warn_numerical(self._warning or self._doubts_about(kept, result, x, b))
        return x

    def inverse_operator(self) -> "LinearOperator[Any]":
        """The inverse of one matrix as a SciPy `LinearOperator`, such as a preconditioner `M` for `gmres`."""
        from scipy.sparse.linalg import LinearOperator  # a slow import

        require_matrices(self.shape, square=True)
        if len(self.shape) > 2:
            raise ValueError(
                f"a LinearOperator is one matrix, but these factors are a batch of shape {self.shape}"
            )
        solve, adjoint = self.solve, functools.partial(self.solve, trans=2)
        return LinearOperator(
            self.shape, matvec=solve, rmatvec=adjoint, matmat=solve, rmatmat=adjoint, dtype=self.dtype
        )

    def rcond(self) -> Any:
        """An estimate of each matrix's reciprocal condition number in the 1-norm; 0 if it is singular."""
        require_matrices(self.shape, square=True)
        refuse_after_fork()
        kept, batch, real = self._kept, self.shape[:-2], real_type(self.dtype)
        return (kept.stats()[..., Stat.RCOND].reshape(batch).astype(real) if kept else np.ones(batch, real))[
            ()
        ]

    def slogdet(self) -> SlogdetResult:
        """As `numpy.linalg.slogdet`, on the host. In mixed precision this factors in double first."""
        require_matrices(self.shape, square=True)
        stream, batch = self._stream, self.shape[:-2]
        if self._kept is None:
            return SlogdetResult(np.ones(batch, self.dtype)[()], np.zeros(batch, real_type(self.dtype))[()])
        result = self._kept.determinant()
        determinants.warn_if_lost(stream, result, batch)
        return SlogdetResult(*[download(stream, result[name]).reshape(batch)[()] for name in ("sign", "log")])

    def __getstate__(self) -> dict[str, Any]:
        """Nothing but built-in types and NumPy arrays."""
        refuse_after_fork()
        state = {"version": VERSION, "shape": self.shape, "dtype": self.dtype.name}
        state |= {"check": self._check, "nan": self._nan}
        if kept := self._kept:
            state |= {"arrays": kept.to_host(), "estimated": kept.estimated}
            state |= {"strategy": kept.strategy, "ran": self.strategy}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["version"] > VERSION:
            raise ValueError(
                f"these factors were stored in format version {state['version']}, and this pivotsolve reads "
                f"up to version {VERSION}. Upgrade pivotsolve, or factor the matrix again"
            )
        self.__dict__ = self._from_state(state, place_results(None, np.dtype(state["dtype"]))).__dict__

    @classmethod
    def _from_state(cls, state: dict[str, Any], placement: Placement) -> "Factorization":
        """From the result of `__getstate__`, on any device or backend. `placement` is not the host."""
        stream, kept = placement.stream, None
        if "arrays" in state:
            kept = restore(stream, state["arrays"], state["strategy"], state["ran"], state["estimated"])
            stream.queue.finish()  # as in `factor`
        return cls(placement, state["shape"], np.dtype(state["dtype"]), kept, state["check"], state["nan"])

    def __copy__(self) -> "Factorization":
        """Shares the device memory, which no solve changes."""
        kept = dataclasses.replace(self._kept) if self._kept else None
        return type(self)(self._placement, self.shape, self.dtype, kept, self._check, self._nan)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Factorization":
        return self._from_state(self.__getstate__(), self._placement)

    @property
    def _stream(self) -> Stream:
        refuse_after_fork()
        return self._placement.stream

    def _twin_beside(self, b: Strided) -> "Factorization":
        """A host matrix's factors are OpenCL's, and cross the host once to meet CUDA arrays."""
        if self._twin is None:
            self._twin = self._from_state(self.__getstate__(), place(None, self.dtype, b))
        return self._twin

    def _on_device(self, name: str, shape: Shape, dtype: DType) -> Any:
        refuse_after_fork()
        return self._placement.deliver(
            self._kept.factors[name] if self._kept else np.empty(shape, dtype), shape
        )

    def _refuse_singular(self, kept: Kept) -> None:
        if kept.factors.status.singular and not self._nan:
            raise diagnostics.singular(download(self._stream, kept.factors["info"]), self.shape[:-2])

    def _stats(self, kept: Kept) -> Any:
        stats = kept.stats()
        return (
            diagnostics.without_void(download(self._stream, kept.factors["info"]), stats)
            if self._nan
            else stats
        )

    def _doubts(self) -> str:
        """What is to be said against every solution, where none is measured."""
        kept, (*batch, m, n) = self._kept, self.shape
        if not (kept and self._check and m == n) or kept.refines:
            return ""
        stats = self._stats(kept)
        return (
            diagnostics.ill_conditioned(stats, tuple(batch))
            or diagnostics.unstable(stats, tuple(batch), n)
            or diagnostics.too_small(stats, tuple(batch))
        )

    def _doubts_about(self, kept: Kept, result: Result, x: Any, b: Any) -> str:
        """What is to be said against one solution, as far as that is known without a further wait."""
        if kept.refines:
            expects_nan = self._nan or bool(result.status.not_finite)
            errors = np.where(np.isnan(result["errors"]) & expects_nan, 0, result["errors"]).max(axis=-1)
            message = diagnostics.doubts(self._stats(kept), errors, self.shape[:-2], self.shape[-1])
            if message or not kept.powers:
                return message
        if isinstance(b, np.ndarray):
            return diagnostics.out_of_range(x, b, bool(kept.powers), self._nan)
        return ""


def _solve_task(
    b: Strided, _: str, *, factors: tuple[Shape, DType, tuple[Layout, ...]], trans: int, nan: bool
) -> Task:
    shape, own_dtype, layouts = factors
    broadcast, dtype = pair(shape, b.shape), lapack_type(own_dtype, b.dtype)
    nan_width = nan * broadcast.width
    return Task(
        (dtype,),
        {"x": broadcast.shape},
        functools.partial(Kept.solve, trans=trans, nan_width=nan_width),
        Start(substitute, (trans, nan_width), kept=layouts) if layouts and dtype == own_dtype else None,
        broadcast,
        is_empty=0 in broadcast.shape,
    )
