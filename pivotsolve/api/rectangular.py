"""Row echelon forms, and systems of any shape."""

import math
import numbers
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..algorithms import echelon as builders
from ..algorithms.checks import error_limit
from ..arrays.broadcast import pair
from ..arrays.layouts import download, has_non_finite, matrices, right_sides, unfolded, upload
from ..arrays.operands import Operand, as_operand, require_matrices, solve_type
from ..arrays.placement import place, to_host
from ..drivers.echelon import eliminate
from ..drivers.streaming import over_batch, require_room
from ..runtime.devices import DeviceLike
from ..runtime.stream import Result, Stream
from ..runtime.views import INT, Array, DType, Shape, View, real_type
from ..strategies import Strategy, resolve
from . import diagnostics
from .diagnostics import first_member, warn_numerical


@dataclass(frozen=True)
class Echelon:
    """The result of `echelon`. Its arrays are of the matrix's kind."""

    matrix: Any
    rank: Any
    pivot_columns: Any  # min(m, n) for each matrix, padded with -1
    _home: Stream | None = field(default=None, repr=False, compare=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.matrix, self.rank, self.pivot_columns)  # a stream is this process's

    def null_space(self) -> Any:
        """For one matrix, an n x (n - rank) basis. It need not be orthonormal."""
        matrix, pivot_columns = as_operand(self.matrix, "matrix"), as_operand(self.pivot_columns, "columns")
        if matrix.ndim > 2:
            raise ValueError("null_space is for one matrix, since ranks may differ. Call echelon on a member")
        stream, *_ = placement = place(None, matrix.dtype, matrix, home=self._home)
        n, columns = matrix.shape[1], to_host(pivot_columns)
        rows = np.full(n, -1)
        rows[columns[columns >= 0]] = np.flatnonzero(columns >= 0)
        free = np.flatnonzero(rows < 0)
        if len(free) in (0, n):
            return placement.deliver_host(np.eye(n, len(free), dtype=matrix.dtype))
        lists = [upload(stream, indices.reshape(1, -1, 1), INT) for indices in (columns, rows, free)]
        view = upload(stream, matrices(stream, matrix, matrix.dtype), matrix.dtype)
        basis = stream.compute(builders.null_space, (view, *lists))
        if has_non_finite(stream, basis):
            raise _overflow(matrix.dtype)
        return placement.deliver(basis, (n, len(free)))


def echelon(
    a: Any,
    *,
    reduced: bool = False,
    tol: float | None = None,
    strategy: Strategy = None,
    device: DeviceLike = None,
) -> Echelon:
    """The row echelon form of any m x n matrix or batch, with its rank and pivot columns.

    A column with no candidate above `tol`, by default max(m, n)·ε·‖a‖∞, has no pivot. A `LinAlgWarning` says
    if a candidate lay within a factor of 10 of that: then only an SVD can tell the rank.
    """
    a = as_operand(a, "a")
    require_matrices(a.shape, square=False)
    dtype, batch = solve_type(a.dtype, a.dtype), a.shape[:-2]
    placement, name = place(device, dtype, a), resolve(strategy, a.shape, dtype)
    tolerances = _tolerances(tol, batch, dtype)
    shapes = {"matrix": a.shape, "rank": batch, "pivot_columns": (*batch, min(a.shape[-2:]))}
    if a.size == 0:
        matrix, rank, columns = map(placement.deliver_host, map(np.zeros, shapes.values(), (dtype, INT, INT)))
        return Echelon(matrix, rank, columns, placement.stream)

    def operation(stream: Stream, view: View, tolerance: View | None = None) -> Result:
        result = _eliminated(stream, view, view.col_range(0, 0), name, tolerance, a=a)
        if (
            reduced
            and stream.run(
                builders.reduce_in_place, (result["matrix"], result["pivot_columns"])
            ).status.not_finite
        ):
            raise _overflow(dtype)
        return result

    require_room(placement, a.shape, dtype)
    batches = [matrices(placement.stream, a, dtype), *tolerances]
    result = over_batch(placement, operation, batches, (dtype, real_type(dtype))[: len(batches)])
    _warn_if_close(placement.stream, result, batch)
    matrix, rank, columns = (placement.deliver(result[name], shape) for name, shape in shapes.items())
    return Echelon(matrix, rank[()] if placement.on_host else rank, columns, placement.stream)


def solve_rectangular(
    a: Any, b: Any, *, tol: float | None = None, strategy: Strategy = None, device: DeviceLike = None
) -> Any:
    """One solution of a @ x = b for any m x n matrix or batch: that whose free variables are zero.

    A system with no solution raises `LinAlgError`. `tol` and the warning are `echelon`'s.
    """
    a, b = as_operand(a, "a"), as_operand(b, "b")
    require_matrices(a.shape, square=False)
    (*batch, m, n), dtype = a.shape, solve_type(a.dtype, b.dtype)
    if b.shape[-min(b.ndim, 2) :][:1] != (m,):
        raise ValueError(f"incompatible shapes: a is {a.shape} and b is {b.shape}, but b needs {m} rows")
    broadcast = pair((*batch, m, m), b.shape)
    shape = (*broadcast.batch, n, *b.shape[1:][-1:])
    stream, *_ = placement = place(device, dtype, a, b)
    name, tolerances = resolve(strategy, a.shape, dtype), _tolerances(tol, tuple(batch), dtype)
    if a.size == 0 or 0 in broadcast.shape:
        if 0 not in broadcast.shape and to_host(b).any():
            raise np.linalg.LinAlgError("The system is inconsistent: it has no unknowns, and b is not zero.")
        return placement.deliver_host(np.zeros(shape, dtype))

    def operation(stream: Stream, left: View, right: View, tolerance: View | None = None) -> Result:
        if has_non_finite(stream, right):
            raise diagnostics.not_finite(b=b)
        result = _eliminated(stream, left, right, name, tolerance, a=a)
        form = [result.arrays.pop(name) for name in ("matrix", "pivot_columns", "pivot_rows")]
        result.arrays |= stream.run(builders.solve, (left, right, *form)).arrays
        return result

    require_room(placement, shape, dtype)
    batches = [matrices(stream, a, dtype), right_sides(stream, b, dtype, broadcast), *tolerances]
    result = over_batch(placement, operation, batches, (dtype, dtype, real_type(dtype))[: len(batches)])
    _warn_if_close(stream, result, tuple(batch))
    _judge_residuals(stream, result, a.shape)
    return placement.deliver(unfolded(stream, result["x"], broadcast), shape)


def _tolerances(tol: float | None, batch: Shape, dtype: DType) -> list[Array]:
    """One for each member, or none for the default."""
    if tol is None:
        return []
    if not isinstance(tol, numbers.Real) or not 0 <= tol <= float(np.finfo(dtype).max):
        raise ValueError(f"tol must be a finite number that is not negative, not {tol!r}")
    return [np.full((math.prod(batch), 1, 1), abs(tol), real_type(dtype))]


def _eliminated(
    stream: Stream, left: View, right: View, strategy: str, tolerance: View | None, a: Operand
) -> Result:
    result = eliminate(stream, left, right, strategy, tolerance)
    if result.status.not_finite:
        raise diagnostics.not_finite(a=a) if has_non_finite(stream, left) else _overflow(left.dtype)
    return result


def _overflow(dtype: DType) -> Exception:
    return np.linalg.LinAlgError(
        f"The elimination overflows {dtype}. Scale the system, or use double precision."
    )


def _warn_if_close(stream: Stream, result: Result, batch: Shape) -> None:
    if result.status.ill_conditioned:
        close, tolerance = (download(stream, result[name]).ravel() for name in ("close", "tolerance"))
        member, name, others = first_member(close >= 0, batch)
        warn_numerical(
            f"The rank of {name} is in doubt: the pivot for column {close[member]} lay within a factor of "
            f"{builders.MARGIN} of the tolerance, {tolerance[member]:.3g}. Use an SVD, such as "
            f"numpy.linalg.matrix_rank or scipy.linalg.lstsq, or pass another tol.{others}"
        )


def _judge_residuals(stream: Stream, result: Result, shape: Shape) -> None:
    """A residual that the tolerance explains is no inconsistency, but one above rounding gets a warning."""
    peaks, norm, tolerance, rank = (
        download(stream, result[name]) for name in ("peaks", "norm", "tolerance", "rank")
    )
    if not np.isfinite(peaks).all():
        raise _overflow(peaks.dtype)
    (*batch, m, n), (x, b, residual) = shape, peaks.astype(np.longdouble).transpose(1, 0, 2)
    eps, spare_rows = np.finfo(peaks.dtype).eps, rank[:, 0] < m  # without them, every b has a solution
    rounding = error_limit(peaks.dtype, min(m, n)) * (norm[:, 0] * x + b)
    allowed = rounding + tolerance[:, 0] * x + max(m, n) * eps * b

    def found(flags: Any) -> str:
        member, name, others = first_member(flags.any(axis=1), tuple(batch))
        return f"for {name}, b - a @ x has an entry of {residual[member].max():.3g}.{others}"

    advice = "scipy.linalg.lstsq gives a least-squares solution."
    if (flags := spare_rows & (residual > allowed)).any():
        raise np.linalg.LinAlgError(f"The system is inconsistent: {found(flags)} {advice}")
    # A large x explains any residual, so b's own size is a limit too.
    if (flags := spare_rows & (residual > np.minimum(rounding, np.sqrt(eps) * b))).any():
        warn_numerical(f"The system is consistent only to within the tolerance: {found(flags)} {advice}")
    elif (flags := residual > rounding).any():
        warn_numerical(f"The solution is inaccurate, from pivot growth or underflow: {found(flags)} {advice}")
