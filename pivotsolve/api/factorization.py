"""Factors that stay on the device, to solve with many times."""

from __future__ import annotations

import dataclasses
import functools
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from ..algorithms import gesvx
from ..algorithms.checks import Stat
from ..algorithms.determinant import determinant, of_factors
from ..algorithms.gesvx import Keeping
from ..arrays.broadcast import pair
from ..arrays.kinds import DeviceArray, DeviceT, Host
from ..arrays.layouts import download
from ..arrays.operands import Operand, as_operand, lapack_type, require_matrices
from ..arrays.outputs import Output
from ..arrays.placement import Placement, place, place_results
from ..arrays.strided import Strided
from ..drivers import mixed
from ..drivers.calls import Findings, perform
from ..drivers.factoring import run_panels
from ..drivers.factors import Factors
from ..drivers.prepared import Call
from ..drivers.solving import after_substituting
from ..runtime.devices import DeviceLike, refuse_after_fork
from ..runtime.views import INT, Array, DType, Shape, View, is_double, real_type
from ..strategies import Strategy, resolve
from . import determinants, diagnostics, storage
from .determinants import SlogdetResult
from .diagnostics import warn_numerical
from .options import Errors, Precision, Trans, gives_nan, is_mixed, may_overwrite, trans_of, waits

if TYPE_CHECKING:
    from scipy.sparse.linalg import LinearOperator


def factor(
    a: DeviceArray | Host,
    overwrite_a: bool = False,
    check: bool = True,
    precision: Precision = None,
    *,
    strategy: Strategy = None,
    device: DeviceLike = None,
    errors: Errors = "raise",
    equilibrate: bool = False,
) -> Factorization:
    """Factor a matrix or a batch, and keep the factors on the device to solve with many times.

    Parameters
    ----------
    a : (..., m, n) array
        Only a square one can be solved with. A singular one is recorded in `info`, and raises when solving.
    overwrite_a : bool
        Permit the use of a device array's memory for the factors or the kept matrix. Do not write to it
        afterwards, not even as the `out` of a solve.
    check : bool
        Refuse NaN and inf, keep the matrix too, and check and repair every solve as `solve` does. If False,
        the factors take half the memory, and a solve with a device b does not wait.
    precision : {None, "full", "mixed"}
        "mixed" keeps factors in single precision, with the matrix, and refines every x to double.
    errors : {"raise", "nan"}
        As for `solve`. It holds for every later solve.
    equilibrate : bool
        As for `solve`. `lu`, `piv` and `rcond` are then the scaled matrix's.
    strategy, device
        As for `solve`.

    Returns
    -------
    Factorization

    Examples
    --------
    >>> import pivotsolve as ps
    >>> factors = ps.factor([[2, 1], [4, 4]])
    >>> factors.solve([4, 12]), factors.solve([7, 16])
    (array([1., 2.]), array([3., 1.]))
    """
    a, nan = as_operand(a, "a"), gives_nan(errors)
    require_matrices(a.shape, square=False)
    dtype, square, wait = lapack_type(a.dtype), a.shape[-1] == a.shape[-2], waits(nan, check, a)
    name, in_single = resolve(strategy, a.shape, dtype), bool(is_mixed(precision, dtype)) and square and wait
    given_up, measures = bool(overwrite_a) and may_overwrite(a), (bool(check) and square) or in_single
    options = Keeping(
        mixed=in_single,
        equilibrate=bool(equilibrate),
        matrix=measures,
        borrowed=isinstance(a, Strided) and not given_up,
        overwrite=given_up and not check,  # a refused matrix stays intact
        estimate=measures,
        wait=wait,
    )
    _, findings = perform(_factor_call, {"a": a}, name, device, options=options)
    home = place(device, dtype, a) if isinstance(a, Strided) else place_results(device, dtype)
    if not findings:
        return Factorization(home, a.shape, dtype, None, bool(check), nan)
    factors = Factors.of(home.stream, name, findings.result, options.estimate)
    if in_single and not mixed.is_worth_keeping(factors, findings.status):
        factors = factors.in_full_precision()
    if check and not nan and findings.status.not_finite:
        diagnostics.require_finite(a=a)
    return Factorization(home, a.shape, dtype, factors, bool(check), nan)


class Factorization:
    """The result of `factor`: factors that stay on the device. It can be pickled and copied.

    Attributes
    ----------
    shape, dtype
        The matrix's shape, and the working dtype.
    lu, piv : device arrays
        As from `lu_factor`. They may share the factorization's memory, so do not write to them.
    info : int or array of ints
        For each matrix 0, or the first column with a zero pivot, counted from 1.
    strategy : tuple of str
        The names of the strategies that ran.

    Examples
    --------
    >>> import pickle
    >>> import pivotsolve as ps
    >>> stored = pickle.dumps(ps.factor([[2, 1], [4, 4]]))
    >>> pickle.loads(stored).solve([4, 12])
    array([1., 2.])
    """

    # Users' pickles name this module and this class.

    def __init__(
        self,
        placement: Placement,
        shape: Shape,
        dtype: DType,
        factors: Factors | None,
        check: bool,
        nan: bool,
    ) -> None:
        self.shape, self.dtype = shape, dtype
        self._placement, self._check, self._nan = placement, check, nan
        self._use(factors)

    def __repr__(self) -> str:
        return f"<Factorization of {self.shape} {self.dtype} on {self._placement.stream.device.name}>"

    @property
    def strategy(self) -> tuple[str, ...]:
        """The names of the strategies that ran."""
        return factors.ran if (factors := self._in_use[0]) else ()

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
        info = download(factors.stream, factors.info) if factors else np.zeros(batch, INT)
        return info.reshape(batch)[()]

    @overload
    def solve(self, b: Host, trans: Trans = 0, *, out: Array | None = None) -> Array: ...
    @overload
    def solve(self, b: DeviceT, trans: Trans = 0, *, out: DeviceT | None = None) -> DeviceT: ...
    def solve(self, b: Any, trans: Trans = 0, *, out: Any = None) -> Any:
        """Solve with the factors.

        Parameters
        ----------
        trans : {0, 1, 2}
            Solve with the matrix, its transpose or its conjugate transpose.
        b, out
            As for `pivotsolve.solve`.

        Returns
        -------
        x : array
            As b's kind of array.

        Raises
        ------
        numpy.linalg.LinAlgError
            If a matrix is singular, unless `factor` was given ``errors="nan"``.

        Examples
        --------
        >>> import pivotsolve as ps
        >>> ps.factor([[2, 1], [4, 4]]).solve([10, 9], trans=1)
        array([1., 2.])
        """
        refuse_after_fork()
        factors, kind = self._in_use
        if factors and factors.singular and not (factors.matrix or self._nan):
            require_matrices(self.shape, square=True)
            raise diagnostics.singular(np.asarray(self.info), self.shape[:-2])
        given, into = {"b": b}, () if out is None else (out,)
        (x,), findings = perform(
            _solve_call, given, "auto", None, into, factors, trans=trans_of(trans), kind=kind
        )
        if factors and factors.successor:
            self._use(factors.successor)
        if self._warning and not (findings and findings.status.inaccurate):  # else `_judge` has warned
            warn_numerical(self._warning)
        return x

    def inverse_operator(self) -> LinearOperator[Any]:
        """The inverse of one matrix as a SciPy `LinearOperator`, such as a preconditioner `M` for `gmres`.

        Examples
        --------
        >>> import pivotsolve as ps
        >>> ps.factor([[2, 1], [4, 4]]).inverse_operator() @ [4, 12]
        array([1., 2.])
        """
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
        """Estimate each matrix's reciprocal condition number in the 1-norm. It is 0 after a zero pivot.

        Examples
        --------
        >>> import pivotsolve as ps
        >>> print(ps.factor([[1, 0], [0, 4]]).rcond())
        0.25
        """
        require_matrices(self.shape, square=True)
        factors, batch, real = self._factors, self.shape[:-2], real_type(self.dtype)
        return (factors.statistics()[..., Stat.RCOND].reshape(batch) if factors else np.ones(batch, real))[()]

    def slogdet(self) -> SlogdetResult:
        """The sign and the logarithm of the determinant, as from `pivotsolve.slogdet`, but on the host.

        If the matrix is kept, it is factored again. Otherwise the pivots are multiplied.

        Examples
        --------
        >>> import pivotsolve as ps
        >>> sign, logabsdet = ps.factor([[2, 1], [4, 4]]).slogdet()
        >>> print(sign, round(logabsdet, 4))
        1.0 1.3863
        """
        require_matrices(self.shape, square=True)
        factors, stream, batch = self._factors, self._placement.stream, self.shape[:-2]
        if factors is None:
            return SlogdetResult(np.ones(batch, self.dtype)[()], np.zeros(batch, real_type(self.dtype))[()])
        if factors.matrix:
            result = run_panels(stream, determinant, [factors.as_given()], factors.strategy)
        else:
            powers = [factors.row_powers, factors.col_powers] if factors.row_powers else []
            result = stream.run(of_factors, (factors.lu, factors.piv, *powers))
        determinants.warn_if_lost(stream, result, batch)
        return SlogdetResult(*[download(stream, result[name]).reshape(batch)[()] for name in ("sign", "log")])

    def __getstate__(self) -> dict[str, Any]:
        """Nothing but built-in types and NumPy arrays."""
        state = {"version": storage.VERSION, "shape": self.shape, "dtype": self.dtype.name}
        state |= {"check": self._check, "nan": self._nan}
        return state | storage.stored(self._factors) if self._factors else state

    def __setstate__(self, state: dict[str, Any], placement: Placement | None = None) -> None:
        storage.require_sound(state)
        self.shape, self.dtype = state["shape"], np.dtype(state["dtype"])
        self._placement = placement or place_results(None, self.dtype)
        self._check, self._nan = state["check"], state["nan"]
        self._use(storage.restored(self._placement.stream, state) if "arrays" in state else None)

    def __copy__(self) -> Factorization:
        """Shares the device memory, which no solve changes."""
        factors = self._factors and dataclasses.replace(self._factors)
        return type(self)(self._placement, self.shape, self.dtype, factors, self._check, self._nan)

    def __deepcopy__(self, memo: dict[int, Any]) -> Factorization:
        (duplicate := object.__new__(type(self))).__setstate__(self.__getstate__(), self._placement)
        return duplicate

    def _use(self, factors: Factors | None) -> None:
        """`factors` is None for an empty matrix."""
        (*batch, m, n), layouts = self.shape, factors.layouts if factors else (None,) * 6
        need_repair, warning = bool(factors and factors.need_repair(self._nan)), ""
        if factors and self._check and m == n:
            numbers, figures = diagnostics.doubtful(factors.stream, n, factors.info, factors.assessed())
            warning = diagnostics.ill_conditioned(diagnostics.without_failed(*figures), tuple(batch), numbers)
            if not (factors.matrix or warning):
                stats = diagnostics.without_failed(
                    download(factors.stream, factors.info), factors.statistics()
                )
                warning = diagnostics.unstable(stats, tuple(batch), n)
        self._warning = warning
        # One attribute, so that no other thread pairs old factors with the call prepared for new ones.
        self._in_use = factors, _kind(self.shape, self.dtype, self._check, self._nan, need_repair, layouts)

    @property
    def _factors(self) -> Factors | None:
        refuse_after_fork()
        return self._in_use[0]

    def _on_device(self, name: str, shape: Shape, dtype: DType) -> Any:
        return self._placement.deliver(getattr(self._factors, name, np.empty(0, dtype)), shape)


@dataclasses.dataclass(frozen=True, eq=False)
class _Kind:
    """All that a solve's prepared call needs to know of the factors. `_kind` makes equal ones
    one object, so that looking the call up compares only identities."""

    shape: Shape
    dtype: DType
    check: bool
    nan: bool
    need_repair: bool
    layouts: tuple[View | None, ...]


_kind = functools.lru_cache(maxsize=1024)(_Kind)


def _factor_call(a: Strided, strategy: str, *, options: Keeping) -> Call:
    dtypes = (lapack_type(a.dtype),)
    return Call(gesvx.factor, (strategy, options), dtypes, {}, wait=options.wait, is_one_plan=False)


def _judge(kind: _Kind, findings: Findings, b: Operand) -> None:
    message = diagnostics.complaint(kind.shape, kind.nan, kind.check, findings, b=b)
    warn_numerical(message if kind.check else "")


def _solve_call(b: Strided, _: str, *, trans: int, kind: _Kind) -> Call:
    broadcast, dtype = pair(kind.shape, b.shape), lapack_type(kind.dtype, b.dtype)
    lu, matrix, nan = kind.layouts[0], kind.layouts[5], kind.nan
    in_single = bool(lu and matrix and is_double(dtype) and not is_double(lu.dtype))
    return Call(
        None if in_single else gesvx.substitute,
        (trans, nan),
        (dtype,),
        {"x": Output(broadcast.shape, dtype)},
        functools.partial(after_substituting, trans, nan) if matrix else None,
        functools.partial(_judge, kind),
        wait=matrix is not None,
        broadcast=broadcast,
        is_one_plan=not (in_single or kind.need_repair),
    )
