"""scipy.linalg's LU factorizations and determinants. docs/api.md describes the arguments they share."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..algorithms.factors import determinant, split
from ..arrays.layouts import download, matrices
from ..arrays.operands import Operand, as_operand, solve_type
from ..arrays.placement import Placement, place
from ..drivers.determinants import improved
from ..drivers.factoring import factor
from ..drivers.streaming import over_batch
from ..runtime.devices import DeviceLike
from ..runtime.stream import Result, Stream
from ..runtime.views import DType, View, real_type
from ..strategies import Strategy, resolve
from . import determinants, diagnostics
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
    a, dtype, placement, name = prepare(a, False, strategy, device)
    nan, wait = gives_nan(errors), waits(errors, check_finite, placement.on_host)
    piv_shape = (*a.shape[:-2], min(a.shape[-2:]))
    if a.size == 0:
        return placement.deliver_host(np.empty(a.shape, dtype)), placement.deliver_host(
            np.empty(piv_shape, np.int32)
        )
    overwrite = bool(overwrite_a) and not check_finite and may_overwrite(a)  # a refused matrix stays intact
    result = _factor(placement, a, dtype, name, check_finite and not nan, overwrite, wait)
    if result.status.singular and not nan:
        info = download(placement.stream, result["info"])
        warn_numerical(diagnostics.zero_pivot(info, a.shape[:-2]) + " Singular matrix.")
    return placement.deliver(result["lu"], a.shape), placement.deliver(result["piv"], piv_shape)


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

    def separate(stream: Stream, _: View, *factors: View) -> Result:
        return stream.run(split, factors, bool(permute_l), bool(p_indices))

    result = _factor(placement, a, dtype, name, check_finite, then=separate)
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
    a, dtype, placement, name = prepare(_without_loss(a), True, strategy, device)
    return _determinant(placement, a, dtype, name, check_finite, "value")[0]


def slogdet(a: Any, *, strategy: Strategy = None, device: DeviceLike = None) -> determinants.SlogdetResult:
    """The sign and the logarithm of the modulus of the determinant, as `numpy.linalg.slogdet`."""
    a = as_operand(a, "a")
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError(f"the last 2 dimensions of a must be square, but a has shape {a.shape}")
    dtype = solve_type(a.dtype, a.dtype)
    placement, name = place(device, dtype, a), resolve(strategy, a.shape, dtype)
    return determinants.SlogdetResult(*_determinant(placement, a, dtype, name, False, "sign", "log"))


def _factor(
    placement: Placement,
    a: Operand,
    dtype: DType,
    strategy: str,
    check: bool,
    overwrite: bool = False,
    wait: bool = True,
    then: Callable[[Stream, View, View, View], Result] | None = None,
) -> Result:
    """The factors; or what `then` makes of the matrices, lu and piv."""

    def operation(stream: Stream, view: View) -> Result:
        result = factor(stream, view, strategy, overwrite, bool(check), wait=wait)
        if result.status.not_finite:
            raise diagnostics.not_finite(a=a)
        result.arrays.pop("stats", None)
        return then(stream, view, result["lu"], result["piv"]) if then else result

    return over_batch(placement, operation, [matrices(placement.stream, a, dtype)], [dtype])


def _determinant(
    placement: Placement, a: Operand, dtype: DType, strategy: str, check: bool, *names: str
) -> list[Any]:
    def multiply(stream: Stream, view: View, *factors: View) -> Result:
        return improved(stream, view, stream.run(determinant, factors), strategy)

    result = _factor(placement, a, dtype, strategy, check, then=multiply) if a.size else None
    return determinants.deliver(placement, result, a.shape[:-2], dtype, *names)


def _without_loss(a: Any) -> Operand:
    """SciPy's `lu` and `det` refuse the long doubles that its other functions round."""
    operand = as_operand(a, "a")
    if operand.dtype.char in "gG":
        raise TypeError(f"The dtype {operand.dtype} cannot be cast to float64 or complex128 without loss")
    return operand
