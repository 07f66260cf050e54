"""scipy.linalg's solvers. docs/api.md describes the arguments that they share."""

import functools
from typing import Any

import numpy as np
from pyopencl.array import Array as DeviceArray

from ..algorithms import gesv, steps
from ..algorithms.gecon import Stat
from ..arrays import layouts
from ..arrays.layouts import download
from ..arrays.operands import (
    Broadcast,
    Operand,
    Shape,
    as_operand,
    lapack_type,
    pair,
    require_matrices,
    solve_type,
)
from ..arrays.placement import Placement, site_of, to_host
from ..drivers import solving
from ..drivers.refinement import error_limit
from ..drivers.streaming import Operation, Results, over_batch, over_columns, require_room
from ..runtime.devices import DeviceLike
from ..runtime.opencl.programs import DType
from ..runtime.plan import Status
from ..runtime.stream import ALL_CLEAR, Outcome, Stream
from ..runtime.transfer import Array
from ..runtime.views import View
from ..strategies import Strategy, resolve
from . import diagnostics, shortcut
from .diagnostics import Report
from .options import is_mixed, may_overwrite, prepare, structure_of, trans_of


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
) -> Any:
    """Solve a @ x = b, for one matrix or a batch, as `scipy.linalg.solve` does.

    With `check`, the condition number is estimated, the backward error is measured and refined away,
    and a `LinAlgWarning` names any trouble that remains. A singular matrix raises `LinAlgError` either
    way. `precision="mixed"` factors in single precision and refines to double.
    """
    plain = assume_a is None and precision is None and not (transposed or overwrite_a)
    if plain and not check and type(a) is type(b) is DeviceArray and not callable(strategy):
        x = shortcut.solve_unchecked(a, b, resolve(strategy, a.shape, a.dtype), device)
        if x is not None:
            return x
    if plain and (ready := shortcut.prepare(a, b, device)):
        site, shape, a_view, b_view, _uploads = ready
        name = resolve(strategy, a.shape, a.dtype)
        outcome = solving.solve(site.stream, a_view, b_view, name, False, bool(check), False)
        if outcome.status is not ALL_CLEAR and any(outcome.status[: Status.TIMED_OUT]):
            _raise_for_status(site, Results(*outcome), a, b, check and check_finite)
        return site.deliver(outcome.views[0], shape)

    a, b, pairing, dtype = _system(a, b, transposed)
    site, name = site_of(device, dtype, a, b), resolve(strategy, a.shape, dtype)
    structure, mixed = structure_of(assume_a, lower, pairing.n), is_mixed(precision, dtype)
    if 0 in pairing.shape:
        return site.deliver_host(np.empty(pairing.shape, dtype))
    overwrite = bool(overwrite_a) and may_overwrite(a)
    operation = functools.partial(_solve, structure, transposed, name, overwrite, bool(check), mixed)
    results = _run_system(site, operation, a, b, pairing, dtype)
    if any(results.status[: Status.TIMED_OUT]):
        _raise_for_status(site, results, a, b, check and check_finite)
    return site.deliver(layouts.unfolded(site.stream, results.stacks[0], pairing), pairing.shape)


def solve_report(
    a: Any, b: Any, *, strategy: Strategy = None, device: DeviceLike = None, precision: str | None = None
) -> Report:
    """Solve with all checks, and return the findings instead of raising or warning about the numbers."""
    a, b, pairing, dtype = _system(a, b, False)
    site, name = site_of(device, dtype, a, b), resolve(strategy, a.shape, dtype)
    operation = functools.partial(_solve, None, False, name, False, True, is_mixed(precision, dtype))
    batch = pairing.shape[: max(len(pairing.shape) - min(b.ndim, 2), 0)]
    if 0 in pairing.shape:
        return diagnostics.empty_report(site.deliver_host(np.empty(pairing.shape, dtype)), batch, pairing.n)
    stream, (stacks, _, strategies) = site.stream, _run_system(site, operation, a, b, pairing, dtype)
    x = site.deliver(layouts.unfolded(stream, stacks[0], pairing), pairing.shape)
    infos, stats, *columns = (download(stream, stack) for stack in stacks[1:])
    info, rcond, growth = (
        np.broadcast_to(field.reshape(pairing.own[: len(batch)]), batch).copy()
        for field in (infos, stats[..., Stat.RCOND], diagnostics.growth_of(stats))
    )
    errors, counts = (
        download(stream, layouts.unfolded(stream, field, pairing)).reshape(*batch, -1).max(axis=-1)
        for field in columns
    )
    ok = (info == 0) & (rcond >= np.finfo(dtype).eps) & (errors < error_limit(dtype, pairing.n))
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
) -> Any:
    """The inverse, as `scipy.linalg.inv`. It is checked as the solution of a @ x = I."""
    a, dtype, site, name = prepare(a, True, strategy, device)
    structure = structure_of(assume_a, lower, a.shape[-1])
    if a.size == 0:
        return site.deliver_host(np.empty(a.shape, dtype))
    overwrite = bool(overwrite_a) and may_overwrite(a)

    def operation(stream: Stream, view: View) -> Outcome:
        identity = layouts.identity(stream, dtype, view.batch_count, view.rows)
        return _solve(structure, False, name, overwrite, bool(check), False, stream, view, identity, True)

    results = over_batch(site, operation, [layouts.matrices(site.stream, a, dtype)], [dtype])
    if any(results.status[: Status.TIMED_OUT]):
        _raise_for_status(site, results, a, None, check and check_finite)
    return site.deliver(results.stacks[0], a.shape)


def lu_solve(
    lu_and_piv: tuple[Any, Any],
    b: Any,
    trans: int = 0,
    overwrite_b: bool = False,
    check_finite: bool = True,
    *,
    strategy: Strategy = None,
    device: DeviceLike = None,
) -> Any:
    """Solve with the result of `lu_factor`, ours or SciPy's. `trans` 1 is the transpose, 2 its conjugate.

    No pivot is searched for, so every strategy does the same.
    """
    try:
        lu, piv = lu_and_piv
    except (TypeError, ValueError):
        raise TypeError("lu_and_piv must be the pair (lu, piv) that lu_factor returns") from None
    lu, piv, b = as_operand(lu, "lu"), as_operand(piv, "piv"), as_operand(b, "b")
    pairing, dtype, trans = pair(lu.shape, b.shape), lapack_type(lu.dtype, b.dtype), trans_of(trans)
    site, n = site_of(device, dtype, lu, piv, b), pairing.n
    resolve(strategy, lu.shape, dtype)
    if b.shape[-min(b.ndim, 2)] != n:
        raise ValueError(f"Shapes of lu {lu.shape} and b {b.shape} are incompatible")
    if 0 in pairing.shape:
        return site.deliver_host(np.empty(pairing.shape, dtype))
    require_room(site, pairing.shape, dtype)
    stream = site.stream
    factors = layouts.matrices(stream, lu, dtype), _pivots(stream, piv, lu.shape)

    def operation(stream: Stream, *views: View) -> Outcome:
        return stream.run(gesv.lu_solve, views, trans, bool(check_finite))

    results = over_columns(
        site,
        lambda columns: over_batch(site, operation, (*factors, columns), (dtype, steps.INT, dtype)),
        layouts.right_sides(stream, b, dtype, pairing),
    )
    if results.status[Status.BAD_PIVOT]:
        raise diagnostics.bad_pivots(n)
    if results.status[Status.NOT_FINITE]:
        raise diagnostics.not_finite(b=b)
    if results.status[Status.SINGULAR]:
        raise diagnostics.singular(_zeros_on_diagonal(stream, factors[0]), lu.shape[:-2])
    return site.deliver(layouts.unfolded(stream, results.stacks[0], pairing), pairing.shape)


def _system(a: Any, b: Any, transposed: bool) -> tuple[Operand, Operand, Broadcast, DType]:
    a, b = as_operand(a, "a"), as_operand(b, "b")
    if len(a.shape) < 2:
        require_matrices((1, a.size), square=True)
        a = a.reshape((1, 1))
    if not b.shape:
        b = b.reshape((1,))
    dtype = solve_type(a.dtype, b.dtype)
    if transposed and dtype.kind == "c":
        raise NotImplementedError(
            "transposed=True could mean a^T or a^H for a complex matrix, and scipy.linalg.solve can "
            "currently not take it either. Pass the matrix you mean, or use "
            "factor(a).solve(b, trans=1 or 2)"
        )
    return a, b, pair(a.shape, b.shape), dtype


def _run_system(
    site: Placement, operation: Operation, a: Operand, b: Operand, pairing: Broadcast, dtype: DType
) -> Results:
    require_room(site, pairing.shape, dtype)
    matrices = layouts.matrices(site.stream, a, dtype)
    return over_columns(
        site,
        lambda columns: over_batch(site, operation, (matrices, columns), (dtype, dtype)),
        layouts.right_sides(site.stream, b, dtype, pairing),
        solving.PER_COLUMN,
    )


def _solve(
    structure: tuple[int, int, steps.Rest] | None,
    transposed: bool,
    strategy: str,
    overwrite: bool,
    check: bool,
    mixed: bool,
    stream: Stream,
    a: View,
    b: View,
    inverting: bool = False,
) -> Outcome:
    if structure is None:
        a = a.transposed() if transposed else a
        return solving.solve(stream, a, b, strategy, overwrite, check, mixed, inverting)
    (a,), scanned, _ = stream.run(gesv.structured, (a,), *structure, check)
    outcome = _solve(None, transposed, strategy, True, check, mixed, stream, a, b, inverting)
    return outcome._replace(status=list(map(max, scanned, outcome.status)))


def _raise_for_status(
    site: Placement, results: Results, a: Operand, b: Operand | None, check_finite: bool
) -> None:
    """Raise or warn about what a solve has flagged."""
    batch = a.shape[:-2]
    if results.status[Status.NOT_FINITE] and check_finite:
        raise diagnostics.not_finite(a=a) if b is None else diagnostics.not_finite(a=a, b=b)
    if results.status[Status.SINGULAR]:
        raise diagnostics.singular(download(site.stream, results.stacks[1]), batch)
    status, on_device = results.status, results.stacks[2]
    if isinstance(on_device, View) and status[Status.ILL_CONDITIONED] and not status[Status.INACCURATE]:
        member, count = status[Status.FIRST_ILL_CONDITIONED] ^ 0xFFFFFFFF, status[Status.ILL_CONDITIONED]
        row = download(site.stream, on_device._replace(batch_count=1, offset=member * on_device.batch_stride))
        diagnostics.warn_numerical(diagnostics.ill_conditioned_member(row[0, 0], member, count, batch))
        return
    stats, errors = (download(site.stream, stack) for stack in results.stacks[2:4])
    worst = errors.max(axis=-1)
    messages = (
        diagnostics.ill_conditioned(stats, batch),
        diagnostics.inaccurate(worst, stats, batch, errors.dtype, a.shape[-1]),
    )
    if any(messages):
        diagnostics.warn_numerical(" ".join(filter(None, messages)))


def _pivots(stream: Stream, piv: Operand, lu_shape: Shape) -> layouts.Batch:
    n, batch = lu_shape[-1], lu_shape[:-2]
    if piv.dtype.kind not in "iu":
        raise ValueError(f"piv must hold integers, but has dtype {piv.dtype}")
    sizes = zip(piv.shape[-2::-1], batch[::-1], strict=False)
    if piv.shape[-1:] != (n,) or piv.ndim > len(batch) + 1 or any(p not in (1, q) for p, q in sizes):
        raise ValueError(f"piv has shape {piv.shape}, but lu of shape {lu_shape} needs {(*batch, n)}")
    if piv.dtype.itemsize > 4:  # the device would check the range only after narrowing
        piv = to_host(piv)
    if isinstance(piv, np.ndarray) and (piv.min() < 0 or piv.max() >= n):
        raise diagnostics.bad_pivots(n)
    column = layouts.with_unit_axes(piv, (*piv.shape, 1))
    return layouts.matrices(stream, layouts.broadcast(column, (*batch, n, 1)), steps.INT)


def _zeros_on_diagonal(stream: Stream, lu: layouts.Batch) -> Array:
    """`info`, recovered from the factors."""
    if isinstance(lu, View):
        zero = download(stream, lu._replace(row_stride=lu.row_stride + lu.col_stride, cols=1))[..., 0] == 0
    else:
        zero = lu.diagonal(axis1=1, axis2=2) == 0
    return np.where(zero.any(axis=1), zero.argmax(axis=1) + 1, 0)
