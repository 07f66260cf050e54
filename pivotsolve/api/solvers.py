"""scipy.linalg's solvers. docs/api.md describes the arguments that they share."""

import functools
from typing import Any, NamedTuple, cast

import numpy as np

from ..algorithms import getrs
from ..algorithms.checks import Stat, error_limit
from ..arrays.broadcast import Broadcast, pair
from ..arrays.layouts import Batch, download, folded, matrices, right_sides, unfolded, upload_together
from ..arrays.operands import Operand, as_operand, lapack_type, require_matrices, solve_type
from ..arrays.placement import Placement, place, place_with
from ..arrays.strided import Strided, broadcast_to, layout_of
from ..drivers import solving
from ..drivers.solving import Options
from ..drivers.streaming import over_batch, over_columns, require_room
from ..runtime import environment
from ..runtime.bindings import Call
from ..runtime.devices import DeviceLike
from ..runtime.status import CLEAR
from ..runtime.stream import Result, Stream
from ..runtime.views import INT, DType, Shape, View
from ..strategies import Strategy, resolve
from . import diagnostics
from .diagnostics import Report, warn_numerical
from .options import gives_nan, is_mixed, may_overwrite, prepare, structure_of, trans_of, waits


class _System(NamedTuple):
    """What follows from the operands' geometry and the options."""

    broadcast: Broadcast
    dtype: DType
    options: Options
    call: Call | None  # if the operands can be used as they lie


def solve(
    a: Any,
    b: Any,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
    *,
    strategy: Strategy = None,
    device: DeviceLike = None,
    check: bool = True,
    precision: str | None = None,
    errors: str = "raise",
    equilibrate: bool = False,
) -> Any:
    """Solve a @ x = b, for one matrix or a batch, as `scipy.linalg.solve` does.

    With `check`, the condition number is estimated, the backward error is measured and refined away,
    and a `LinAlgWarning` names any trouble that remains. A pivot of zero raises `LinAlgError` either
    way, or with `errors="nan"` makes that member's x NaN. `precision="mixed"` factors in single precision
    and refines to double. `equilibrate` scales rows and columns first, and judges the scaled matrix.
    """
    a, b = as_operand(a, "a"), as_operand(b, "b")
    overwrite = bool(overwrite_a and may_overwrite(a))
    settings = (
        overwrite,
        bool(check),
        precision,
        errors,
        bool(equilibrate),
        assume_a,
        bool(lower),
        bool(transposed),
    )
    placement, result = _solve(a, b, _bind(a, b, strategy, *settings), device)
    if result.status is not CLEAR:
        _raise_for_status(placement.stream, result, check and check_finite, errors, a=a, b=b)
    return result.delivered


def solve_report(
    a: Any,
    b: Any,
    *,
    strategy: Strategy = None,
    device: DeviceLike = None,
    precision: str | None = None,
    equilibrate: bool = False,
) -> Report:
    """Solve with all checks, and return the findings instead of raising or warning about the numbers."""
    a, b = _at_least(as_operand(a, "a"), as_operand(b, "b"))
    broadcast, dtype, *_ = system = _bind(a, b, strategy, False, True, precision, "raise", bool(equilibrate))
    (stream, _), result = _solve(a, b, system, device)
    batch = broadcast.shape[: max(len(broadcast.shape) - min(b.ndim, 2), 0)]
    if not result.arrays:
        return diagnostics.empty_report(result.delivered, dtype, batch, broadcast.n)
    result.arrays.setdefault("refinements", np.zeros(result["errors"].shape, INT))
    stats = download(stream, result["stats"])
    info, rcond, growth = (
        np.broadcast_to(field.reshape(broadcast.own[: len(batch)]), batch).copy()
        for field in (download(stream, result["info"]), stats[..., Stat.RCOND], diagnostics.growth_of(stats))
    )
    errors, counts = (
        download(stream, unfolded(stream, result[name], broadcast)).reshape(*batch, -1).max(axis=-1)
        for name in ("errors", "refinements")
    )
    ok = (info == 0) & (rcond >= np.finfo(dtype).eps) & (errors < error_limit(dtype, broadcast.n))
    x, strategies = result.delivered, result.strategies
    return Report(x, ok[()], info[()], rcond[()], errors[()], growth[()], counts[()], strategies)


def inv(
    a: Any,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    assume_a: str | None = None,
    lower: bool = False,
    strategy: Strategy = None,
    device: DeviceLike = None,
    check: bool = True,
    errors: str = "raise",
    equilibrate: bool = False,
) -> Any:
    """The inverse, as `scipy.linalg.inv`. It is checked as the solution of a @ x = I."""
    a, dtype, placement, name = prepare(a, True, strategy, device)
    options = Options(
        name,
        bool(overwrite_a) and may_overwrite(a),
        bool(check),
        structure=structure_of(assume_a, lower, a.shape[-1]),
        nan_width=gives_nan(errors) * a.shape[-1],
        wait=waits(errors, check, placement.on_host),
        equilibrate=bool(equilibrate),
    )
    if a.size == 0:
        return placement.deliver_host(np.empty(a.shape, dtype))
    result = _invert(placement, a, dtype, options)
    _raise_for_status(placement.stream, result, check and check_finite, errors, a=a)
    return placement.deliver(result["x"], a.shape)


def lu_solve(
    lu_and_piv: tuple[Any, Any],
    b: Any,
    trans: int = 0,
    overwrite_b: bool = False,
    check_finite: bool = True,
    *,
    strategy: Strategy = None,
    device: DeviceLike = None,
    errors: str = "raise",
) -> Any:
    """Solve with the result of `lu_factor`, ours or SciPy's. `trans` 1 is the transpose, 2 its conjugate.

    No pivot is searched for, so every strategy does the same.
    """
    try:
        lu, piv = lu_and_piv
    except (TypeError, ValueError):
        raise TypeError("lu_and_piv must be the pair (lu, piv) that lu_factor returns") from None
    lu, piv, b = as_operand(lu, "lu"), as_operand(piv, "piv"), as_operand(b, "b")
    broadcast, dtype, trans = pair(lu.shape, b.shape), lapack_type(lu.dtype, b.dtype), trans_of(trans)
    stream, _ = placement = place(device, dtype, lu, piv, b)
    resolve(strategy, lu.shape, dtype)
    nan, wait = gives_nan(errors), waits(errors, check_finite, placement.on_host)
    if b.shape[-min(b.ndim, 2)] != broadcast.n:
        raise ValueError(f"Shapes of lu {lu.shape} and b {b.shape} are incompatible")
    if 0 in broadcast.shape:
        return placement.deliver_host(np.empty(broadcast.shape, dtype))
    require_room(placement, broadcast.shape, dtype)
    factors = matrices(stream, lu, dtype), _pivots(stream, piv, lu.shape)

    def operation(stream: Stream, *views: View) -> Result:
        return stream.run(
            getrs.lu_solve, views, trans, bool(check_finite) and not nan, nan * broadcast.width, wait=wait
        )

    result = over_columns(
        placement,
        lambda columns: over_batch(placement, operation, (*factors, columns), (dtype, INT, dtype)),
        right_sides(stream, b, dtype, broadcast),
        broadcast.width,
    )
    if result.status.bad_pivot:
        raise diagnostics.bad_pivots(broadcast.n)
    if result.status.not_finite:
        raise diagnostics.not_finite(b=b)
    if result.status.singular and not nan:
        raise diagnostics.singular(download(stream, result["info"]), lu.shape[:-2])
    return placement.deliver(unfolded(stream, result["x"], broadcast), broadcast.shape)


def _at_least(a: Operand, b: Operand) -> tuple[Operand, Operand]:
    """As in SciPy, a lone number is a matrix, or a vector."""
    if len(a.shape) < 2:
        require_matrices((1, a.size), square=True)
        a = a.reshape((1, 1))
    return a, b if b.shape else b.reshape((1,))


def _bind(a: Operand, b: Operand, strategy: Strategy, *settings: Any) -> _System:
    if strategy is not None or environment.strategy():
        strategy = resolve(strategy, a.shape, solve_type(a.dtype, b.dtype))
    return _system(
        (a.shape, a.strides, a.dtype, getattr(a, "adapter", None)),
        (b.shape, b.strides, b.dtype, getattr(b, "adapter", None)),
        strategy or "auto",
        *settings,
    )


@functools.lru_cache(maxsize=512)
def _system(
    a_kind: tuple[Any, ...],
    b_kind: tuple[Any, ...],
    strategy: str,
    overwrite: bool,
    check: bool,
    precision: str | None,
    errors: str,
    equilibrate: bool = False,
    assume_a: str | None = None,
    lower: bool = False,
    transposed: bool = False,
    keep_factors: bool = False,
) -> _System:
    a, b = _at_least(Strided(None, 0, *a_kind[:3]), Strided(None, 0, *b_kind[:3]))
    adapters = {a_kind[3], b_kind[3]}
    dtype = solve_type(a.dtype, b.dtype)
    if transposed and dtype.kind == "c":
        raise NotImplementedError(
            "transposed=True could mean a^T or a^H for a complex matrix, and scipy.linalg.solve can "
            "currently not take it either. Pass the matrix you mean, or use "
            "factor(a).solve(b, trans=1 or 2)"
        )
    broadcast = pair(a.shape, b.shape)
    structure = structure_of(assume_a, lower, broadcast.n)
    nan_width, wait = gives_nan(errors) * broadcast.width, waits(errors, check, adapters == {None})
    options = Options(
        strategy,
        overwrite,
        check,
        is_mixed(precision, dtype),
        structure,
        transposed,
        nan_width,
        wait,
        keep_factors,
        equilibrate,
    )
    call = None
    if len(adapters) == 1 and a.dtype == b.dtype == dtype and a.size and b.size and not broadcast.folds:
        left = layout_of(cast(Strided, a), a.ndim - 2)
        right = layout_of(cast(Strided, folded(b, broadcast)), broadcast.split)
        call = left and right and options.first_call(left, right)
    return _System(broadcast, dtype, options, call or None)


def _solve(a: Any, b: Any, system: _System, device: DeviceLike) -> tuple[Placement, Result]:
    """Every solve comes through here. The result is delivered, but its status is left to the caller."""
    broadcast, dtype, options, call = system
    if call and type(a) is Strided:  # b is of its kind
        stream, wrap = placement = place_with(a.adapter, (a.array, b.array), device)
    else:
        stream, wrap = placement = place(device, dtype, a, b)
    inputs = call and ((a, b) if wrap else upload_together(stream, a, b))
    if call and inputs and not (inputs[0][1] | inputs[1][1]) % dtype.itemsize:
        result = stream.launch(call, inputs, wrap or placement.deliver, broadcast.shape)
        if result.status is not CLEAR:
            left, right = (
                View(x[0], x[1] // dtype.itemsize, *y) for x, y in zip(inputs, call.layouts, strict=True)
            )
            result = solving.solve(options, stream, left, right, first=result)
    elif 0 in broadcast.shape:
        return placement, Result({}, delivered=placement.deliver_host(np.empty(broadcast.shape, dtype)))
    else:
        require_room(placement, broadcast.shape, dtype)
        a, b = _at_least(a, b)
        batch, operation = matrices(stream, a, dtype), functools.partial(solving.solve, options)
        result = over_columns(
            placement,
            lambda columns: over_batch(placement, operation, (batch, columns), (dtype, dtype)),
            right_sides(stream, b, dtype, broadcast),
            broadcast.width,
        )
    if result.delivered is None:
        result.delivered = placement.deliver(unfolded(stream, result["x"], broadcast), broadcast.shape)
    return placement, result


def _invert(placement: Placement, a: Operand, dtype: DType, options: Options) -> Result:
    operation = functools.partial(solving.solve, options)
    return over_batch(placement, operation, [matrices(placement.stream, a, dtype)], [dtype])


def _raise_for_status(
    stream: Stream, result: Result, check_finite: bool, errors: str, **operands: Operand
) -> None:
    """Raise or warn about what a solve has reported."""
    status, (*batch, _, n) = result.status, (1, 1)[operands["a"].ndim :] + operands["a"].shape
    if gives_nan(errors):
        if status.ill_conditioned or status.inaccurate:
            info, stats, worst = (download(stream, result[name]) for name in ("info", "stats", "errors"))
            warn_numerical(diagnostics.doubts(*diagnostics.of_solved(info, stats, worst), tuple(batch), n))
        return
    if status.not_finite and check_finite:
        raise diagnostics.not_finite(**operands)
    if status.singular:
        raise diagnostics.singular(download(stream, result["info"]), tuple(batch))
    if status.ill_conditioned and not status.inaccurate and isinstance(stats := result["stats"], View):
        member = status.first_ill_conditioned ^ 0xFFFFFFFF  # a large batch is spared the download
        row = download(
            stream, stats._replace(batch_count=1, offset=stats.offset + member * stats.batch_stride)
        )
        warn_numerical(
            diagnostics.ill_conditioned_member(row[0, 0], member, status.ill_conditioned, tuple(batch))
        )
    elif status.ill_conditioned or status.inaccurate or status.not_finite:
        stats, worst = download(stream, result["stats"]), download(stream, result["errors"])
        warn_numerical(diagnostics.doubts(stats, worst.max(axis=-1), tuple(batch), n))


def _pivots(stream: Stream, piv: Operand, lu_shape: Shape) -> Batch:
    n, batch = lu_shape[-1], lu_shape[:-2]
    if piv.dtype.kind not in "iu":
        raise ValueError(f"piv must hold integers, but has dtype {piv.dtype}")
    sizes = zip(piv.shape[-2::-1], batch[::-1], strict=False)
    if piv.shape[-1:] != (n,) or piv.ndim > len(batch) + 1 or any(p not in (1, q) for p, q in sizes):
        raise ValueError(f"piv has shape {piv.shape}, but lu of shape {lu_shape} needs {(*batch, n)}")
    if isinstance(piv, np.ndarray) and (piv.min() < 0 or piv.max() >= n):
        raise diagnostics.bad_pivots(n)
    return matrices(stream, broadcast_to(piv.reshape((*piv.shape, 1)), (*batch, n, 1)), INT)
