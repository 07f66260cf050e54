"""scipy.linalg's LU factorizations and determinants. docs/api.md describes the arguments they share."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from ..algorithms import gesv, steps
from ..arrays import layouts
from ..arrays.layouts import download
from ..arrays.operands import Operand, as_operand, solve_type
from ..arrays.placement import Placement, site_of
from ..drivers import solving
from ..drivers.streaming import Results, over_batch
from ..runtime.devices import DeviceLike
from ..runtime.opencl.programs import DType
from ..runtime.plan import Status
from ..runtime.stream import Outcome, Stream
from ..runtime.transfer import Array
from ..runtime.views import View
from ..strategies import Strategy, resolve
from . import determinants, diagnostics
from .options import may_overwrite, prepare

_Then: TypeAlias = Callable[[Stream, View, View, View], list[View]]


def lu_factor(
    a: Any,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    strategy: Strategy = None,
    device: DeviceLike = None,
) -> tuple[Any, Any]:
    """Factor any m x n matrix, as `scipy.linalg.lu_factor`. A zero pivot gives a `LinAlgWarning`."""
    a, dtype, site, name = prepare(a, False, strategy, device)
    piv_shape = (*a.shape[:-2], min(a.shape[-2:]))
    if a.size == 0:
        return site.deliver_host(np.empty(a.shape, dtype)), site.deliver_host(np.empty(piv_shape, np.int32))
    overwrite = bool(overwrite_a) and not check_finite and may_overwrite(a)  # a refused matrix stays intact
    results = _factor_then(
        site, a, dtype, name, overwrite, check_finite, lambda stream, lu, piv, info: [lu, piv, info]
    )
    lu, piv, info = results.stacks
    if results.status[Status.SINGULAR]:
        diagnostics.warn_numerical(
            diagnostics.zero_pivot(download(site.stream, info), a.shape[:-2]) + " Singular matrix."
        )
    return site.deliver(lu, a.shape), site.deliver(piv, piv_shape)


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
    a, dtype, site, name = prepare(_without_loss(a), False, strategy, device)
    *batch, m, n = a.shape
    k, real = min(m, n), steps.real_type(dtype)
    shapes = [(*batch, m, k), (*batch, k, n)]
    if a.size == 0:
        empty_p = np.empty((*batch, 0), np.int32) if p_indices else np.empty((*batch, 0, 0), real)
        empties = [np.empty(shape, dtype) for shape in shapes]
        return tuple(map(site.deliver_host, empties if permute_l else [empty_p, *empties]))

    def split(stream: Stream, lu: View, piv: View, info: View) -> list[View]:
        l, u, order = stream.run(gesv.split_factors, (lu, piv), bool(permute_l)).views
        if permute_l or p_indices:
            return [l, u, order]
        identity = layouts.identity(stream, real, lu.batch_count, m)
        return [l, u, *stream.run(gesv.unpermuted, (identity, order)).views]

    l, u, p = _factor_then(site, a, dtype, name, False, check_finite, split).stacks
    factors = site.deliver(l, shapes[0]), site.deliver(u, shapes[1])
    if permute_l:
        return factors
    if p_indices:
        indices = np.argsort(download(site.stream, p).reshape(*batch, m)).astype(np.int32)
        return site.deliver_host(indices), *factors
    return site.deliver(p, (*batch, m, m)), *factors


def det(
    a: Any,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    strategy: Strategy = None,
    device: DeviceLike = None,
) -> Any:
    """The determinant, as `scipy.linalg.det`. The product of the pivots cannot overflow on the way."""
    a, dtype, site, name = prepare(_without_loss(a), True, strategy, device)
    return site.deliver_host(determinants.value(*_determinant(site, a, dtype, name, check_finite)))


def slogdet(a: Any, *, strategy: Strategy = None, device: DeviceLike = None) -> determinants.SlogdetResult:
    """The sign and the logarithm of the modulus of the determinant, as `numpy.linalg.slogdet`."""
    a = as_operand(a, "a")
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError(f"the last 2 dimensions of a must be square, but a has shape {a.shape}")
    dtype = solve_type(a.dtype, a.dtype)
    site = site_of(device, dtype, a)
    parts = _determinant(site, a, dtype, resolve(strategy, a.shape, dtype), False)
    return determinants.SlogdetResult(*map(site.deliver_host, determinants.sign_and_log(*parts)))


def _factor_then(
    site: Placement, a: Operand, dtype: DType, strategy: str, overwrite: bool, check_finite: bool, then: _Then
) -> Results:
    """The stacks are those of `then(stream, lu, piv, info)`."""

    def operation(stream: Stream, view: View) -> Outcome:
        outcome = solving.factor(stream, view, strategy, overwrite=overwrite, norms=bool(check_finite))
        return outcome._replace(views=then(stream, *outcome.views[:3]))

    results = over_batch(site, operation, [layouts.matrices(site.stream, a, dtype)], [dtype])
    if results.status[Status.NOT_FINITE]:
        raise diagnostics.not_finite(a=a)
    return results


def _determinant(site: Placement, a: Operand, dtype: DType, strategy: str, check_finite: bool) -> list[Array]:
    batch = a.shape[:-2]
    if a.size == 0:
        return [np.ones(batch, dtype), np.zeros(batch, np.int64)]

    def multiply(stream: Stream, lu: View, piv: View, info: View) -> list[View]:
        return stream.run(gesv.determinant, (lu, piv)).views

    results = _factor_then(site, a, dtype, strategy, False, check_finite, multiply)
    return [download(site.stream, stack).reshape(batch) for stack in results.stacks]


def _without_loss(a: Any) -> Operand:
    """SciPy's `lu` and `det` refuse the long doubles that its other functions round."""
    operand = as_operand(a, "a")
    if operand.dtype.char in "gG":
        raise TypeError(f"The dtype {operand.dtype} cannot be cast to float64 or complex128 without loss")
    return operand
