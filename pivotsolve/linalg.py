"""scipy.linalg's LU functions. docs/api.md describes the arguments that they share."""

import functools
from typing import Any

import numpy as np

from . import determinants, layouts, recipes, solver, steps, verdicts
from .accuracy import error_limit
from .batches import Results, over_batch
from .estimates import Figure
from .layouts import download
from .operands import (
    Operand,
    Pairing,
    as_operand,
    lapack_type,
    pair,
    require_matrices,
    solve_type,
)
from .options import is_mixed, may_overwrite, structure_of, trans_of
from .placement import Site, site_of
from .runtime.devices import DeviceLike
from .runtime.plan import Word
from .runtime.programs import DType
from .runtime.stream import Outcome, Stream
from .runtime.transfer import Array
from .runtime.views import View
from .strategies import Strategy, resolve
from .verdicts import Report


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
    a, b, pairing, dtype = _system(a, b, transposed)
    site, name = site_of(device, a, b), resolve(strategy, a.shape, dtype)
    structure, mixed = structure_of(assume_a, lower, pairing.n), is_mixed(precision, dtype)
    if 0 in pairing.shape:
        return site.deliver_host(np.empty(pairing.shape, dtype))
    overwrite = bool(overwrite_a) and may_overwrite(a)
    operation = functools.partial(_solve, structure, transposed, name, overwrite, bool(check), mixed)
    results = _run_system(site, operation, a, b, pairing, dtype)
    if any(results.status[: Word.TIMED_OUT]):
        _complain(site, results, a, b, check and check_finite)
    return site.deliver(layouts.unfolded(site.stream, results.stacks[0], pairing), pairing.shape)


def solve_report(
    a: Any, b: Any, *, strategy: Strategy = None, device: DeviceLike = None, precision: str | None = None
) -> Report:
    """Solve with all checks, and return the findings instead of raising or warning about the numbers."""
    a, b, pairing, dtype = _system(a, b, False)
    site, name = site_of(device, a, b), resolve(strategy, a.shape, dtype)
    stream, real = site.stream, steps.real_type(dtype)
    operation = functools.partial(_solve, None, False, name, False, True, is_mixed(precision, dtype))
    batch = pairing.shape[: max(len(pairing.shape) - min(b.ndim, 2), 0)]
    if 0 in pairing.shape:
        x, strategies = site.deliver_host(np.empty(pairing.shape, dtype)), tuple[str, ...]()
        info, counts, errors = np.zeros(batch, np.int32), np.zeros(batch, np.int32), np.zeros(batch, real)
        rcond, growth = np.ones(batch, real), np.ones(batch, real)
    else:
        stacks, _, strategies = _run_system(site, operation, a, b, pairing, dtype)
        x = site.deliver(layouts.unfolded(stream, stacks[0], pairing), pairing.shape)
        infos, figures, *columns = (download(stream, stack) for stack in stacks[1:])
        info, rcond, growth = (
            np.broadcast_to(field.reshape(pairing.own[: len(batch)]), batch).copy()
            for field in (infos, figures[..., Figure.RCOND], verdicts.growth_of(figures))
        )
        errors, counts = (
            np.reshape(layouts.unfolded(stream, c, pairing), (*batch, -1)).max(axis=-1) for c in columns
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
    a, dtype, site, name = _matrices(a, True, strategy, device)
    structure = structure_of(assume_a, lower, a.shape[-1])
    if a.size == 0:
        return site.deliver_host(np.empty(a.shape, dtype))
    overwrite = bool(overwrite_a) and may_overwrite(a)

    def operation(stream: Stream, view: View) -> Outcome:
        identity = layouts.identity(stream, dtype, view.members, view.rows)
        return _solve(structure, False, name, overwrite, bool(check), False, stream, view, identity)

    results = over_batch(site, operation, [layouts.matrices(site.stream, a, dtype)], [dtype])
    if any(results.status[: Word.TIMED_OUT]):
        _complain(site, results, a, None, check and check_finite)
    return site.deliver(results.stacks[0], a.shape)


def lu_factor(
    a: Any,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    strategy: Strategy = None,
    device: DeviceLike = None,
) -> tuple[Any, Any]:
    """Factor any m x n matrix, as `scipy.linalg.lu_factor`. A zero pivot gives a `LinAlgWarning`."""
    a, dtype, site, name = _matrices(a, False, strategy, device)
    piv_shape = (*a.shape[:-2], min(a.shape[-2:]))
    if a.size == 0:
        return site.deliver_host(np.empty(a.shape, dtype)), site.deliver_host(np.empty(piv_shape, np.int32))
    overwrite = bool(overwrite_a) and not check_finite and may_overwrite(a)  # a refused matrix stays intact
    results = _factor_then(
        site, a, dtype, name, overwrite, check_finite, lambda stream, *factors: list(factors)
    )
    lu, piv, info = results.stacks
    if results.status[Word.SINGULAR]:
        verdicts.warn_numerical(
            verdicts.zero_pivot(download(site.stream, info), a.shape[:-2]) + " Singular matrix."
        )
    return site.deliver(lu, a.shape), site.deliver(piv, piv_shape)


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
    lu, piv = lu_and_piv
    lu, piv, b = as_operand(lu, "lu"), as_operand(piv, "piv"), as_operand(b, "b")
    pairing, dtype, trans = pair(lu.shape, b.shape), lapack_type(lu.dtype, b.dtype), trans_of(trans)
    site, n = site_of(device, lu, piv, b), pairing.n
    resolve(strategy, lu.shape, dtype)
    if b.shape[-min(b.ndim, 2)] != n:
        raise ValueError(f"Shapes of lu {lu.shape} and b {b.shape} are incompatible")
    if 0 in pairing.shape:
        return site.deliver_host(np.empty(pairing.shape, dtype))
    stream = site.stream
    stacks = [
        layouts.matrices(stream, lu, dtype),
        _pivots(stream, piv, lu.shape),
        layouts.right_sides(stream, b, dtype, pairing),
    ]
    results = over_batch(
        site,
        lambda stream, *views: stream.run(recipes.lu_solve, views, trans, bool(check_finite)),
        stacks,
        [dtype, steps.INT, dtype],
    )
    if results.status[Word.BAD_PIVOT]:
        raise _bad_pivots(n)
    if results.status[Word.NOT_FINITE]:
        raise verdicts.not_finite(b=b)
    if results.status[Word.SINGULAR]:
        raise verdicts.singular(_zeros_on_diagonal(stream, stacks[0]), lu.shape[:-2])
    return site.deliver(layouts.unfolded(stream, results.stacks[0], pairing), pairing.shape)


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
    a, dtype, site, name = _matrices(a, False, strategy, device, long_double=False)
    *batch, m, n = a.shape
    k, real = min(m, n), steps.real_type(dtype)
    shapes = [(*batch, m, k), (*batch, k, n)]
    if a.size == 0:
        empty_p = np.empty((*batch, 0), np.int32) if p_indices else np.empty((*batch, 0, 0), real)
        return tuple(
            map(site.deliver_host, [empty_p] * (not permute_l) + [np.empty(shape, dtype) for shape in shapes])
        )

    def split(stream: Stream, lu: View, piv: View, info: View) -> list[View]:
        l, u, order = stream.run(recipes.split_factors, (lu, piv), bool(permute_l)).views
        if permute_l or p_indices:
            return [l, u, order]
        return [
            l,
            u,
            *stream.run(recipes.unpermuted, (layouts.identity(stream, real, lu.members, m), order)).views,
        ]

    l, u, p = _factor_then(site, a, dtype, name, False, check_finite, split).stacks
    factors = site.deliver(l, shapes[0]), site.deliver(u, shapes[1])
    if permute_l:
        return factors
    if p_indices:
        return site.deliver_host(
            np.argsort(download(site.stream, p).reshape(*batch, m)).astype(np.int32)
        ), *factors
    return site.deliver(p, (*batch, m, m)), *factors


def det(
    a: Any,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    strategy: Strategy = None,
    device: DeviceLike = None,
) -> Any:
    """The determinant, as `scipy.linalg.det`. It overflows only if the result itself does."""
    a, dtype, site, name = _matrices(a, True, strategy, device, long_double=False)
    return site.deliver_host(determinants.value(*_determinant(site, a, dtype, name, check_finite)))


def slogdet(a: Any, *, strategy: Strategy = None, device: DeviceLike = None) -> determinants.SlogdetResult:
    """The sign and the logarithm of the modulus of the determinant, as `numpy.linalg.slogdet`."""
    a = as_operand(a, "a")
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError(f"the last 2 dimensions of a must be square, but a has shape {a.shape}")
    dtype = solve_type(a.dtype, a.dtype)
    site = site_of(device, a)
    parts = _determinant(site, a, dtype, resolve(strategy, a.shape, dtype), False)
    return determinants.SlogdetResult(*map(site.deliver_host, determinants.sign_and_log(*parts)))


def _system(a: Any, b: Any, transposed: bool) -> tuple[Operand, Operand, Pairing, DType]:
    a, b = as_operand(a, "a"), as_operand(b, "b")
    if len(a.shape) < 2:
        a = a.reshape((1, a.size))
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


def _matrices(
    a: Any, square: bool, strategy: Strategy, device: DeviceLike, long_double: bool = True
) -> tuple[Operand, DType, Site, str]:
    a = as_operand(a, "a")
    require_matrices(a.shape, square)
    if a.dtype.char in "gG" and not long_double:
        raise TypeError(f"The dtype {a.dtype} cannot be cast to float64 or complex128 without loss")
    dtype = lapack_type(a.dtype)
    return a, dtype, site_of(device, a), resolve(strategy, a.shape, dtype)


def _run_system(
    site: Site, operation: Any, a: Operand, b: Operand, pairing: Pairing, dtype: DType
) -> Results:
    stacks = layouts.matrices(site.stream, a, dtype), layouts.right_sides(site.stream, b, dtype, pairing)
    return over_batch(site, operation, stacks, (dtype, dtype))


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
) -> Outcome:
    if structure is None:
        return solver.solve(stream, a.transposed() if transposed else a, b, strategy, overwrite, check, mixed)
    (a,), scanned, _ = stream.run(recipes.structured, (a,), *structure, check)
    outcome = _solve(None, transposed, strategy, True, check, mixed, stream, a, b)
    return outcome._replace(status=list(map(max, scanned, outcome.status)))


def _complain(site: Site, results: Results, a: Operand, b: Operand | None, check_finite: bool) -> None:
    """Raise or warn about what a solve has flagged."""
    batch = a.shape[:-2]
    if results.status[Word.NOT_FINITE] and check_finite:
        raise verdicts.not_finite(a=a) if b is None else verdicts.not_finite(a=a, b=b)
    if results.status[Word.SINGULAR]:
        raise verdicts.singular(download(site.stream, results.stacks[1]), batch)
    figures, errors = (download(site.stream, stack) for stack in results.stacks[2:4])
    worst = errors.max(axis=-1)
    messages = (
        verdicts.ill_conditioned(figures, batch),
        verdicts.inaccurate(worst, figures, batch, errors.dtype, a.shape[-1]),
    )
    if any(messages):
        verdicts.warn_numerical(" ".join(filter(None, messages)))


def _factor_then(
    site: Site, a: Operand, dtype: DType, strategy: str, overwrite: bool, check_finite: bool, then: Any
) -> Results:
    """The stacks are those of `then(stream, lu, piv, info)`."""

    def operation(stream: Stream, view: View) -> Outcome:
        outcome = solver.factor(stream, view, strategy, overwrite=overwrite, survey=bool(check_finite))
        return outcome._replace(views=then(stream, *outcome.views[:3]))

    results = over_batch(site, operation, [layouts.matrices(site.stream, a, dtype)], [dtype])
    if results.status[Word.NOT_FINITE]:
        raise verdicts.not_finite(a=a)
    return results


def _determinant(site: Site, a: Operand, dtype: DType, strategy: str, check_finite: bool) -> list[Array]:
    batch = a.shape[:-2]
    if a.size == 0:
        return [np.ones(batch, dtype), np.zeros(batch, np.int64)]
    results = _factor_then(
        site,
        a,
        dtype,
        strategy,
        False,
        check_finite,
        lambda stream, lu, piv, _: stream.run(recipes.determinant, (lu, piv)).views,
    )
    return [download(site.stream, stack).reshape(batch) for stack in results.stacks]


def _pivots(stream: Stream, piv: Operand, lu_shape: tuple[int, ...]) -> layouts.Stack:
    n, batch = lu_shape[-1], lu_shape[:-2]
    if piv.dtype.kind not in "iu":
        raise ValueError(f"piv must hold integers, but has dtype {piv.dtype}")
    fits = piv.ndim <= len(batch) + 1 and all(
        p in (1, q) for p, q in zip(piv.shape[-2::-1], batch[::-1], strict=False)
    )
    if piv.shape[-1:] != (n,) or not fits:
        raise ValueError(f"piv has shape {piv.shape}, but lu of shape {lu_shape} needs {(*batch, n)}")
    if isinstance(piv, np.ndarray) and (piv.min() < 0 or piv.max() >= n):
        raise _bad_pivots(n)
    column = layouts.with_unit_axes(piv, (*piv.shape, 1))
    return layouts.matrices(stream, layouts.broadcast(column, (*batch, n, 1)), steps.INT)


def _bad_pivots(n: int) -> ValueError:
    return ValueError(
        f"piv must lie between 0 and {n - 1}. If these are LAPACK's 1-based pivots, pass piv - 1"
    )


def _zeros_on_diagonal(stream: Stream, lu: layouts.Stack) -> Array:
    """`info`, recovered from the factors."""
    if isinstance(lu, View):
        zero = download(stream, lu._replace(row=lu.row + lu.col, cols=1))[..., 0] == 0
    else:
        zero = lu.diagonal(axis1=1, axis2=2) == 0
    return np.where(zero.any(axis=1), zero.argmax(axis=1) + 1, 0)
