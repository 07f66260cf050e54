"""Row echelon forms, and systems of any shape."""

from __future__ import annotations

import functools
import numbers
from dataclasses import dataclass, field
from typing import Any, Generic, cast, overload

import numpy as np

from ..algorithms import echelon as builders
from ..algorithms.checks import Stat
from ..algorithms.rank import MARGIN
from ..arrays.broadcast import pair
from ..arrays.kinds import DeviceT, Host, ResultT
from ..arrays.layouts import matrices, upload
from ..arrays.operands import Operand, as_operand, require_matrices, solve_type
from ..arrays.outputs import Output
from ..arrays.placement import place, to_host
from ..arrays.strided import Strided
from ..drivers import rectangular as driver
from ..drivers.calls import Findings, perform
from ..drivers.prepared import Call
from ..drivers.streaming import require_room
from ..runtime.devices import DeviceLike
from ..runtime.stream import Stream
from ..runtime.views import INT, Array, DType
from ..strategies import Strategy
from . import diagnostics
from .determinants import scalar_if_lone
from .diagnostics import first_member, warn_numerical


@dataclass(frozen=True)
class Echelon(Generic[ResultT]):
    """The result of `echelon`. Its arrays are of the matrix's kind.

    Attributes
    ----------
    matrix : (..., m, n) array
        The row echelon form.
    rank : int or array of ints
        It has the batch's shape.
    pivot_columns : (..., min(m, n)) array of ints
        Counted from 0, and padded with -1.

    Examples
    --------
    >>> import pivotsolve as ps
    >>> form = ps.echelon([[1, 2], [2, 4]])
    >>> print(form.rank, form.pivot_columns)
    1 [ 0 -1]
    """

    matrix: ResultT
    rank: Any
    pivot_columns: ResultT
    _home: Stream | None = field(default=None, repr=False, compare=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.matrix, self.rank, self.pivot_columns)  # a stream is this process's

    def null_space(self) -> ResultT:
        """A basis of one matrix's null space, as an n x (n - rank) array. It need not be orthonormal.

        Examples
        --------
        >>> import pivotsolve as ps
        >>> ps.echelon([[1, 2], [2, 4]]).null_space()
        array([[-2.],
               [ 1.]])
        """
        matrix, pivot_columns = as_operand(self.matrix, "matrix"), as_operand(self.pivot_columns, "columns")
        if matrix.ndim > 2:
            raise ValueError("null_space is for one matrix, since ranks may differ. Call echelon on a member")
        placement = place(None, matrix.dtype, matrix, home=self._home)
        stream, n, columns = placement.stream, matrix.shape[1], to_host(pivot_columns)
        rows = np.full(n, -1)
        rows[columns[columns >= 0]] = np.flatnonzero(columns >= 0)
        free = np.flatnonzero(rows < 0)
        require_room(placement, (n, len(free)), matrix.dtype)
        if len(free) in (0, n):
            return cast(ResultT, placement.deliver_host(np.eye(n, len(free), dtype=matrix.dtype)))
        lists = [upload(stream, indices.reshape(1, 1, -1), INT) for indices in (columns, rows, free)]
        view = upload(stream, matrices(stream, matrix, matrix.dtype), matrix.dtype)
        if (basis := stream.run(builders.null_space, (view, *lists))).status.not_finite:
            raise _overflow(matrix.dtype)
        return cast(ResultT, placement.deliver(basis["x"], (n, len(free))))


@overload
def echelon(
    a: Host, *, reduced: bool = False, tol: float | None = None, strategy: Strategy = None,
    device: DeviceLike = None,
) -> Echelon[Array]: ...  # fmt: skip
@overload
def echelon(
    a: DeviceT, *, reduced: bool = False, tol: float | None = None, strategy: Strategy = None,
    device: DeviceLike = None,
) -> Echelon[DeviceT]: ...  # fmt: skip
def echelon(
    a: Any,
    *,
    reduced: bool = False,
    tol: float | None = None,
    strategy: Strategy = None,
    device: DeviceLike = None,
) -> Echelon:
    """The row echelon form of a matrix or a batch, with its rank and pivot columns.

    For measured or noisy data, use an SVD instead.

    Parameters
    ----------
    a : (..., m, n) array
        It need not be square.
    reduced : bool
        Make the pivots 1, with zeros over them.
    tol : float, optional
        A column with no candidate above it has no pivot. By default each column has its own tolerance:
        what rounding could have left of it.
    strategy, device
        As for `solve`.

    Returns
    -------
    Echelon
        With `matrix`, `rank`, `pivot_columns` and `null_space()`.

    Warns
    -----
    scipy.linalg.LinAlgWarning
        If the rank is in doubt, or depends on the units.

    Examples
    --------
    >>> import pivotsolve as ps
    >>> form = ps.echelon([[1, 2, 1], [2, 4, 0]], reduced=True)
    >>> form.matrix
    array([[1., 2., 0.],
           [0., 0., 1.]])
    >>> print(form.rank, form.pivot_columns)
    2 [0 2]
    """
    (matrix, rank, columns), findings = perform(
        _echelon_call, {"a": a}, strategy, device, tol=_tolerance(tol), reduced=bool(reduced)
    )
    return Echelon(matrix, scalar_if_lone(rank), columns, findings.stream if findings else None)


@overload
def solve_rectangular(
    a: Host, b: Host, *, tol: float | None = None, strategy: Strategy = None, device: DeviceLike = None
) -> Array: ...
@overload
def solve_rectangular(
    a: DeviceT | Host, b: DeviceT | Host, *, tol: float | None = None, strategy: Strategy = None,
    device: DeviceLike = None,
) -> DeviceT: ...  # fmt: skip
def solve_rectangular(
    a: Any,
    b: Any,
    *,
    tol: float | None = None,
    strategy: Strategy = None,
    device: DeviceLike = None,
) -> Any:
    """Find one solution of a @ x = b for a matrix of any shape and rank, or a batch.

    It is the solution whose free variables are zero, which need not be the shortest. It is checked and
    repaired as by `solve`, and the warnings about the rank are those of `echelon`.

    Parameters
    ----------
    a : (..., m, n) array
        It need not be square.
    b : (m,) or (..., m, k) array
        It broadcasts as for `solve`.
    tol : float, optional
        As for `echelon`.
    strategy, device
        As for `solve`.

    Returns
    -------
    x : (..., n) or (..., n, k) array
        Of the same kind as from `solve`.

    Raises
    ------
    numpy.linalg.LinAlgError
        If there is no solution. `scipy.linalg.lstsq` then gives a least-squares one.

    Examples
    --------
    >>> import pivotsolve as ps
    >>> ps.solve_rectangular([[1, 2, 1], [2, 4, 0]], [4, 6])
    array([3., 0., 1.])
    """
    (x,), findings = perform(_solve_call, {"a": a, "b": b}, strategy, device, tol=_tolerance(tol))
    if not findings and 0 not in as_operand(a, "a").shape[:-1] and to_host(as_operand(b, "b")).any():
        raise np.linalg.LinAlgError("The system is inconsistent: it has no unknowns, and b is not zero.")
    return x


def _tolerance(tol: float | None) -> float | None:
    if tol is not None and not (isinstance(tol, numbers.Real) and 0 <= tol < np.inf):
        raise ValueError(f"tol must be a finite number that is not negative, not {tol!r}")
    return None if tol is None else abs(float(tol))


def _echelon_call(a: Strided, strategy: str, *, tol: float | None, reduced: bool) -> Call:
    dtype, batch = _working_type(a, a, tol), a.shape[:-2]
    results = {"matrix": Output(a.shape, dtype), "rank": Output(batch, INT)}
    results["pivot_columns"] = Output((*batch, min(a.shape[-2:])), INT)
    eliminate = functools.partial(driver.eliminate, strategy, tol, reduced)
    judge = functools.partial(_judge_rank, dtype, tol)
    return Call(None, (), (dtype,), results, eliminate, judge, is_one_plan=False)


def _solve_call(a: Strided, b: Strided, strategy: str, *, tol: float | None) -> Call:
    dtype, (*batch, m, n) = _working_type(a, b, tol), a.shape
    if b.shape[-min(b.ndim, 2) :][:1] != (m,):
        raise ValueError(f"incompatible shapes: a is {a.shape} and b is {b.shape}, but b needs {m} rows")
    broadcast = pair((*batch, m, m), b.shape)
    return Call(
        None,
        (),
        (dtype, dtype),
        {"x": Output((*broadcast.batch, n, *b.shape[1:][-1:]), dtype)},
        functools.partial(driver.solve, strategy, tol),
        functools.partial(_judge_solution, dtype, tol),
        broadcast=broadcast,
        is_one_plan=False,
        per_column=("x", "errors", "misses"),
    )


def _working_type(a: Strided, b: Strided, tol: float | None) -> DType:
    require_matrices(a.shape, square=False)
    dtype = solve_type(a.dtype, b.dtype)
    if tol and tol > float(np.finfo(dtype).max):
        raise ValueError(f"tol must be a finite number in {dtype}, not {tol!r}")
    return dtype


def _overflow(dtype: DType) -> np.linalg.LinAlgError:
    return np.linalg.LinAlgError(
        f"The elimination overflows {dtype}, or underflows. Scale the system, or use double precision."
    )


def _judge_rank(dtype: DType, tol: float | None, findings: Findings, **operands: Operand) -> None:
    if findings.status.not_finite:
        diagnostics.require_finite(**operands)
        raise _overflow(dtype)
    batch = operands["a"].shape[:-2]
    if (doubt := findings.get("doubt")).any():
        member, name, others = first_member(doubt, batch)
        near = "close to its rounding error" if tol is None else f"within a factor of {MARGIN} of tol"
        warn_numerical(
            f"The rank of {name} is in doubt: the pivot for column {doubt.flat[member] - 1} lay {near}. "
            f"Use an SVD, such as numpy.linalg.matrix_rank or scipy.linalg.lstsq, or choose a tol.{others}"
        )
    if "by_units" in findings.result.arrays and (by_units := findings.get("by_units")).any():
        _, name, others = first_member(by_units, batch)
        warn_numerical(
            f"The rank of {name} depends on the units: some pivots come from entries that are tiny beside "
            "the largest. They are taken as exact. If they are rounding errors, pass a tol above them."
            + others
        )


def _judge_solution(dtype: DType, tol: float | None, findings: Findings, a: Operand, b: Operand) -> None:
    _judge_rank(dtype, tol, findings, a=a, b=b)
    batch, order = a.shape[:-2], min(a.shape[-2:])

    def found(misses: Array) -> str:
        member, name, others = first_member(misses, batch)
        return (
            f"for {name}, b - a @ x has an entry of {misses[member]:.3g}.{others} "
            "scipy.linalg.lstsq gives a least-squares solution."
        )

    if "misses" in findings.result.arrays:
        inconsistent, in_doubt = findings.get("misses").max(axis=2).T
        if inconsistent.any():
            raise np.linalg.LinAlgError(f"The system is inconsistent: {found(inconsistent)}")
        if in_doubt.any():
            warn_numerical(f"The system is consistent only to within the tolerance: {found(in_doubt)}")
    errors, stats, rank = map(findings.get, ("errors", "stats", "rank"))
    stats[rank[..., 0] < order, Stat.RCOND] = 1  # it is that of a padded matrix
    warn_numerical(diagnostics.doubts(stats, errors.max(axis=2), batch, order))
