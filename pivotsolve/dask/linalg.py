"""The public functions. They check shapes and options at once, and leave everything else to `compute`."""

from __future__ import annotations

# mypy: allow-untyped-calls
import math
import numbers
from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np

from ..api.options import Trans, trans_of
from ..arrays.broadcast import pair
from ..arrays.operands import as_operand, lapack_type, require_matrices, solve_type
from ..runtime.device import Device
from ..runtime.views import DType, Shape
from ..strategies import Strategy, resolve
from . import estimates, factoring, repair, stacks, substitution
from .graph import Graph, Input, Key, cut, origins
from .places import finite_b
from .workers import DeviceName, widest_panel


def solve(
    a: Any,
    b: Any,
    *,
    strategy: Strategy = None,
    device: Device | DeviceName = None,
    check: bool = True,
    panel_width: int | None = None,
) -> da.Array:
    """Solve a @ x = b lazily, for one large matrix or for a stack that is chunked along the batch.

    The errors and warnings about the numbers are those of `pivotsolve.solve`, and come at `compute`.

    Parameters
    ----------
    a, b : Dask or NumPy arrays
        In any chunking, with the shapes that `pivotsolve.solve` takes.
    device : Device, int or str, optional
        Each worker looks it up on its own host.
    panel_width : int, optional
        The number of columns in a task. By default, as many as fit and leave work for every worker.
    strategy, check
        As for `pivotsolve.solve`.

    Returns
    -------
    x : Dask array

    Examples
    --------
    >>> import dask.array as da
    >>> import pivotsolve as ps
    >>> a = da.asarray([[2.0, 1], [4, 4]])
    >>> ps.dask.solve(a, [4, 12]).compute()
    array([1., 2.])
    """
    a, b = _operand(a, "a"), _operand(b, "b")
    shape, dtype, device = _result_shape(a, b), solve_type(a.dtype, b.dtype), _device_name(device)
    graph, name = Graph(device, dtype), resolve(strategy, a.shape, dtype)
    if 0 in shape:
        return _empty(shape, dtype)
    if a.ndim > 2:
        return stacks.solve(graph, a, b, shape, name, bool(check))
    n, width = a.shape[0], _width(panel_width, a.shape, dtype, device)
    panels = graph.panels(a, width)

    def solved(columns: list[Key]) -> list[Key]:
        if check:
            return repair.solve(graph, panels, columns, name)
        lu, piv, _ = factoring.factor(graph, panels, n, name)
        order = graph.on_host(substitution.order_of, piv)
        return [substitution.substitute(graph, lu, order, key) for key in columns]

    return _by_columns(graph, "solve", b, width, bool(check), solved)


def lu_factor(
    a: Any,
    *,
    check_finite: bool = True,
    strategy: Strategy = None,
    device: Device | DeviceName = None,
    panel_width: int | None = None,
) -> tuple[da.Array, da.Array]:
    """Factor one matrix lazily, as `pivotsolve.lu_factor` does.

    Parameters
    ----------
    a : (m, n) Dask or NumPy array
    check_finite : bool
        Raise `ValueError` at `compute` for NaN or inf in a.
    strategy, device, panel_width
        As for `pivotsolve.dask.solve`.

    Returns
    -------
    lu, piv : Dask arrays
        `lu` is chunked in column panels. `dask.persist` keeps them for many solves.

    Examples
    --------
    >>> import dask.array as da
    >>> import pivotsolve as ps
    >>> a = da.asarray([[2.0, 1], [4, 4]])
    >>> lu, piv = ps.dask.lu_factor(a)
    >>> lu.compute()
    array([[ 4. ,  4. ],
           [ 0.5, -1. ]])
    """
    a = _one_matrix(a, "a")
    dtype, device = lapack_type(a.dtype), _device_name(device)
    graph, name, (m, n) = Graph(device, dtype), resolve(strategy, a.shape, dtype), a.shape
    if 0 in a.shape:
        return _empty(a.shape, dtype), _empty((0,), np.dtype(np.int32))
    width = _width(panel_width, a.shape, dtype, device)
    panels = graph.panels(a, width)
    scanned = estimates.scanned(graph, panels).panels if check_finite else panels
    lu, piv, _ = factoring.factor(graph, scanned, m, name, warn=True)
    return (
        graph.array("lu", [panel.key for panel in lu], ((m,), cut(n, width)), dtype),
        graph.array("piv", [piv], ((min(m, n),),), np.dtype(np.int32)),
    )


def lu_solve(
    lu_and_piv: tuple[Any, Any],
    b: Any,
    trans: Trans = 0,
    *,
    check_finite: bool = True,
    strategy: Strategy = None,
    device: Device | DeviceName = None,
    panel_width: int | None = None,
) -> da.Array:
    """Solve lazily with one matrix's factors, as `pivotsolve.lu_solve` does.

    Parameters
    ----------
    lu_and_piv : pair of Dask or NumPy arrays
        From our `lu_factor` or SciPy's.
    trans, check_finite
        As for `pivotsolve.lu_solve`.
    b, strategy, device, panel_width
        As for `pivotsolve.dask.solve`.

    Returns
    -------
    x : Dask array

    Examples
    --------
    >>> import dask.array as da
    >>> import pivotsolve as ps
    >>> a = da.asarray([[2.0, 1], [4, 4]])
    >>> ps.dask.lu_solve(ps.dask.lu_factor(a), [4, 12]).compute()
    array([1., 2.])
    """
    lu, piv = lu_and_piv
    lu, piv, b = _one_matrix(lu, "lu"), _operand(piv, "piv"), _operand(b, "b")
    shape, dtype, device = _result_shape(lu, b), lapack_type(lu.dtype, b.dtype), _device_name(device)
    graph, mode, n = Graph(device, dtype), trans_of(trans), lu.shape[0]
    resolve(strategy, lu.shape, dtype)
    if 0 in shape:
        return _empty(shape, dtype)
    if piv.dtype.kind not in "iu" or piv.shape != (n,):
        raise ValueError(f"piv must hold {n} integers, but has dtype {piv.dtype} and shape {piv.shape}")
    width = _width(panel_width, lu.shape, dtype, device)
    panels, order = graph.panels(lu, width), graph.on_host(substitution.order_of, *graph.blocks(piv, ((n,),)))

    def solved(columns: list[Key]) -> list[Key]:
        return [substitution.substitute(graph, panels, order, key, mode) for key in columns]

    return _by_columns(graph, "lu_solve", b, width, bool(check_finite), solved)


def _by_columns(
    graph: Graph,
    label: str,
    b: Input,
    width: int,
    check_finite: bool,
    solved: Callable[[list[Key]], list[Key]],
) -> da.Array:
    """x in b's shape. Any batch is folded into the columns, which go half a panel at a time."""
    rows = max(b.ndim - 2, 0)
    n, block = b.shape[rows], max(width // 2, 1)
    if check_finite:
        scanning = Graph(None, b.dtype)
        chunks = (
            b.chunks if isinstance(b, da.Array) else da.core.normalize_chunks("auto", b.shape, dtype=b.dtype)
        )
        blocks = zip(scanning.blocks(b, chunks), origins(chunks), strict=True)
        b = scanning.array(
            "b", [scanning.on_host(finite_b, key, origin=at) for key, at in blocks], chunks, b.dtype
        )
    moved = da.moveaxis(b, rows, 0)
    columns = math.prod(moved.shape[1:])
    keys = solved([panel.key for panel in graph.panels(moved.reshape(n, columns), block)])
    x = graph.array(label, keys, ((n,), cut(columns, block)), graph.dtype)
    unfolded: da.Array = da.moveaxis(x.reshape(moved.shape), 0, rows)
    return unfolded


def _operand(value: Any, name: str) -> Input:
    if isinstance(value, da.Array):
        as_operand(value._meta, name)  # refuses the kinds of block that one device refuses
        if math.isnan(value.size):
            raise ValueError(f"{name} has chunks of unknown size: call {name}.compute_chunk_sizes() first")
        return value
    operand = as_operand(value, name)
    if not isinstance(operand, np.ndarray):
        raise TypeError(
            f"{name} is on a device, which Dask's tasks cannot share: pass {name}.get() or {name}.cpu()"
        )
    return operand


def _one_matrix(value: Any, name: str) -> Input:
    matrix = _operand(value, name)
    require_matrices(matrix.shape, square=False)
    if matrix.ndim > 2:
        raise ValueError(
            f"{name} must be one matrix, but has shape {matrix.shape}. pivotsolve.dask.solve takes a stack"
        )
    return matrix


def _result_shape(a: Input, b: Input) -> Shape:
    return pair(a.shape, b.shape, strict=True).shape


def _device_name(device: Device | DeviceName) -> DeviceName:
    if isinstance(device, Device):
        return device.index
    if device is None or isinstance(device, str | numbers.Integral):
        return device
    raise TypeError(
        f"each worker looks its device up, so device must be an index or a name, not {type(device).__name__}"
    )


def _width(wanted: int | None, shape: Shape, dtype: DType, device: DeviceName) -> int:
    if wanted is None:
        return widest_panel(shape, dtype, device)
    if not isinstance(wanted, numbers.Integral) or wanted < 1:
        raise ValueError(f"panel_width must be a positive number of columns, not {wanted!r}")
    return int(wanted)


def _empty(shape: Shape, dtype: DType) -> da.Array:
    empty: da.Array = da.from_array(np.empty(shape, dtype), chunks=-1)
    return empty
