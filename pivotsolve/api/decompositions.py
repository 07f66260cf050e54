"""scipy.linalg's LU factorizations and determinants. docs/api.md describes the arguments they share."""

from typing import Any

import numpy as np

from ..algorithms.determinant import determinant
from ..algorithms.factors import split
from ..algorithms.getrf import getrf
from ..arrays.layouts import download, matrices
from ..arrays.operands import Operand, as_operand, lapack_type, require_matrices, solve_type
from ..arrays.strided import Strided
from ..drivers.factoring import factor, run_panels
from ..drivers.streaming import over_batch
from ..drivers.tasks import Start, Task, on_host, run
from ..runtime.devices import DeviceLike
from ..runtime.stream import Result, Stream
from ..runtime.views import DType, View, real_type
from ..strategies import Strategy
from . import diagnostics
from .determinants import SlogdetResult, scalar_if_lone, warn_if_lost
from .diagnostics import warn_numerical
from .options import gives_nan, may_overwrite, prepare, waits


def lu_factor(
    a: Any,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    strategy: Strategy = None,
    device: DeviceLike = None,
    errors: str = "raise",
) -> tuple[Any, Any]:
    """Factor any m x n matrix, as `scipy.linalg.lu_factor`. A zero pivot gives a `LinAlgWarning`.

    With `errors="nan"` nothing is raised or warned of, and `lu_solve` finds the trouble in the factors.
    """
    a, nan = as_operand(a, "a"), gives_nan(errors)
    overwrite = bool(overwrite_a) and not check_finite and may_overwrite(a)  # a refused matrix stays intact
    stream, result = run(
        lu_factor_task, (a,), strategy, device, overwrite=overwrite, check=bool(check_finite), nan=nan
    )
    if result.status.not_finite:
        raise diagnostics.not_finite(a=a)
    if result.status.singular and not nan:
        info = download(stream, result["info"])
        warn_numerical(diagnostics.zero_pivot(info, a.shape[:-2]) + " Singular matrix.")
    lu, piv = result.delivered
    return lu, piv


def lu(
    a: Any,
    permute_l: bool = False,
    overwrite_a: bool = False,
    check_finite: bool = True,
    p_indices: bool = False,
    *,
    strategy: Strategy = None,
    device: DeviceLike = None,
) -> tuple[Any, ...]:
    """P, L and U with a = P @ L @ U, as `scipy.linalg.lu`; or with `permute_l`, P @ L and U."""
    a, dtype, placement, name = prepare(_without_loss(a), False, strategy, device)
    *batch, m, n = a.shape
    k, real = min(m, n), real_type(dtype)
    shapes = [(*batch, m, k), (*batch, k, n)]
    if a.size == 0:
        empty_p = np.empty((*batch, 0), np.int32) if p_indices else np.empty((*batch, 0, 0), real)
        empties = [np.empty(shape, dtype) for shape in shapes]
        return tuple(map(placement.deliver_host, empties if permute_l else [empty_p, *empties]))

    def operation(stream: Stream, view: View) -> Result:
        result = factor(stream, view, name, check=bool(check_finite))
        if result.status.not_finite:
            raise diagnostics.not_finite(a=a)
        return stream.run(split, (result["lu"], result["piv"]), bool(permute_l), bool(p_indices))

    result = over_batch(placement, operation, [matrices(placement.stream, a, dtype)], [dtype])
    factors = placement.deliver(result["l"], shapes[0]), placement.deliver(result["u"], shapes[1])
    if permute_l:
        return factors
    return placement.deliver(result["p"], (*batch, m) if p_indices else (*batch, m, m)), *factors


def det(
    a: Any,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    strategy: Strategy = None,
    device: DeviceLike = None,
) -> Any:
    """The determinant, as `scipy.linalg.det`. The product of the pivots cannot overflow on the way."""
    a = _without_loss(a)
    stream, result = run(_det_task, (a,), strategy, device)
    if result.status.not_finite and check_finite and diagnostics.holds_non_finite(a):
        raise diagnostics.not_finite(a=a)
    warn_if_lost(stream, result, a.shape[:-2])
    return scalar_if_lone(result.delivered[0])


def slogdet(a: Any, *, strategy: Strategy = None, device: DeviceLike = None) -> SlogdetResult:
    """The sign and the logarithm of the modulus of the determinant, as `numpy.linalg.slogdet`."""
    a = as_operand(a, "a")
    stream, result = run(_slogdet_task, (a,), strategy, device)
    warn_if_lost(stream, result, a.shape[:-2])
    return SlogdetResult(*map(scalar_if_lone, result.delivered))


def lu_factor_task(
    a: Strided, strategy: str, *, check: bool, nan: bool, overwrite: bool = False, with_info: bool = False
) -> Task:
    require_matrices(a.shape, square=False)
    batch, dtype, wait = a.shape[:-2], lapack_type(a.dtype), waits(nan, check, on_host(a))
    parameters = dtype, overwrite, check and not nan, False, wait

    def driver(stream: Stream, view: View, first: Result | None = None) -> Result:
        result = run_panels(stream, getrf, [view], strategy, *parameters, wait=wait, first=first)
        result.arrays.pop("stats", None)
        return result

    results = {"lu": a.shape, "piv": (*batch, min(a.shape[-2:]))} | ({"info": batch} if with_info else {})
    return Task((dtype,), results, driver, Start(getrf, (strategy, *parameters), wait), is_empty=a.size == 0)


def _det_task(a: Strided, strategy: str) -> Task:
    require_matrices(a.shape, square=True)
    return _parts_task(a, lapack_type(a.dtype), strategy, "value")


def _slogdet_task(a: Strided, strategy: str) -> Task:
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError(f"the last 2 dimensions of a must be square, but a has shape {a.shape}")
    return _parts_task(a, solve_type(a.dtype, a.dtype), strategy, "sign", "log")


def _parts_task(a: Strided, dtype: DType, strategy: str, *names: str) -> Task:
    def driver(stream: Stream, view: View, first: Result | None = None) -> Result:
        return run_panels(stream, determinant, [view], strategy, first=first)

    start = Start(determinant, (strategy,))
    return Task((dtype,), dict.fromkeys(names, a.shape[:-2]), driver, start, is_empty=a.size == 0)


def _without_loss(a: Any) -> Operand:
    """SciPy's `lu` and `det` refuse the long doubles that its other functions round."""
    operand = as_operand(a, "a")
    if operand.dtype.char in "gG":
        raise TypeError(f"The dtype {operand.dtype} cannot be cast to float64 or complex128 without loss")
    return operand
