"""Arrays of any shape, strides and number type as stacks of matrices on a device, and back."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..algorithms import steps
from ..runtime import transfer
from ..runtime.opencl.programs import DType, kernel, no_float64
from ..runtime.plan import Plan
from ..runtime.stream import Stream
from ..runtime.transfer import Array
from ..runtime.views import View, contiguous
from .operands import Broadcast, Operand, Shape

# members x rows x columns, on the device or still on the host.
Batch: TypeAlias = View | Array

MAX_AXES = 24  # as in kernels/util/gather.cl
_INTEGERS = {1: "char", 2: "short", 4: "int", 8: "long"}


class Strided(NamedTuple):
    """The geometry of a device array, in bytes, under pyopencl's names."""

    base_data: Any
    offset: int
    shape: Shape
    strides: Shape
    dtype: DType


def c_strides(shape: Shape, itemsize: int) -> Shape:
    strides = []
    for size in reversed(shape):
        strides.append(itemsize)
        itemsize *= size or 1
    return tuple(reversed(strides))


def matrices(stream: Stream, a: Operand | Strided, dtype: DType) -> Batch:
    """The last two axes are the matrices. Host arrays are converted later, as they are uploaded."""
    if isinstance(a, np.ndarray):
        return a.reshape(math.prod(a.shape[:-2]), *a.shape[-2:])
    return _as_view(stream, a, dtype, len(a.shape) - 2)


def right_sides(stream: Stream, b: Operand | Strided, dtype: DType, pairing: Broadcast) -> Batch:
    """b, broadcast and folded."""
    b = with_unit_axes(b, pairing.b_shape)
    if pairing.b_shape[:-2] != pairing.batch:
        b = broadcast(b, pairing.full)
    if pairing.folds:
        b = _transposed(b, pairing.order)
    if isinstance(b, np.ndarray):
        return b.reshape(pairing.batch_count, pairing.n, pairing.columns)
    return _as_view(stream, b, dtype, pairing.split)


def unfolded(stream: Stream, x: Batch, pairing: Broadcast) -> Batch:
    """Undo the folding of `right_sides`, for a contiguous stack with any number of rows."""
    if not pairing.folds:
        return x
    rows, k = x.shape[1] if isinstance(x, np.ndarray) else x.rows, pairing.full[-1]
    shape = tuple((*pairing.batch, rows, k)[axis] for axis in pairing.order)
    back = tuple(np.argsort(pairing.order).tolist())
    if isinstance(x, np.ndarray):
        return np.ascontiguousarray(x.reshape(shape).transpose(back)).reshape(-1, rows, k)
    size = x.dtype.itemsize
    folded = Strided(x.data, x.offset * size, shape, c_strides(shape, size), x.dtype)
    return _gathered(stream, _transposed(folded, back), x.dtype, math.prod(pairing.batch), rows, k)


def converted(stream: Stream, view: View, dtype: DType) -> View:
    if view.dtype == dtype:
        return view
    size = view.dtype.itemsize
    strides = (view.batch_stride * size, view.row_stride * size, view.col_stride * size)
    return _gathered(
        stream, Strided(view.data, view.offset * size, view[2:5], strides, view.dtype), dtype, *view[2:5]
    )


def with_unit_axes(x: Any, shape: Shape) -> Any:
    """x with axes of length 1 inserted."""
    if isinstance(x, np.ndarray):
        return x.reshape(shape)
    if x.shape == shape:
        return x
    strides = iter([stride for size, stride in zip(x.shape, x.strides, strict=True) if size != 1])
    return Strided(
        x.base_data, x.offset, shape, tuple([0 if size == 1 else next(strides) for size in shape]), x.dtype
    )


def broadcast(x: Any, shape: Shape) -> Any:
    if isinstance(x, np.ndarray):
        return np.broadcast_to(x, shape)
    strides = [0 if size == 1 else stride for size, stride in zip(x.shape, x.strides, strict=True)]
    return Strided(x.base_data, x.offset, shape, (0,) * (len(shape) - len(strides)) + tuple(strides), x.dtype)


def _transposed(x: Any, order: Shape) -> Any:
    if isinstance(x, np.ndarray):
        return x.transpose(order)
    return Strided(
        x.base_data, x.offset, tuple(x.shape[i] for i in order), tuple(x.strides[i] for i in order), x.dtype
    )


def _merged(shape: Sequence[int], strides: Sequence[int]) -> list[tuple[int, int]]:
    """The fewest (length, stride) axes that walk the same addresses, the fastest first."""
    axes: list[tuple[int, int]] = []
    for size, stride in zip(reversed(shape), reversed(strides), strict=True):
        if axes and stride == axes[-1][0] * axes[-1][1]:
            axes[-1] = (axes[-1][0] * size, axes[-1][1])
        elif size != 1:
            axes.append((size, stride))
    return axes


def _as_view(stream: Stream, x: Any, dtype: DType, split: int) -> View:
    """Axis `split` is the rows; those before it are the members, those after it the columns."""
    shape = x.shape
    in_place = view_in_place(x, split) if x.dtype == dtype else None
    return in_place or _gathered(
        stream, x, dtype, math.prod(shape[:split]), shape[split], math.prod(shape[split + 1 :])
    )


def view_in_place(x: Any, split: int) -> View | None:
    """None if three strides cannot describe x."""
    shape, strides, size = x.shape, x.strides, x.dtype.itemsize
    outer, inner = _merged(shape[:split], strides[:split]), _merged(shape[split + 1 :], strides[split + 1 :])
    (batch_count, batch), (cols, col) = outer[0] if outer else (1, 0), inner[0] if inner else (1, size)
    if len(outer) > 1 or len(inner) > 1 or (x.offset | batch | strides[split] | col) % size:
        return None
    in_elements = (step // size for step in (x.offset, batch, strides[split], col))
    return View(x.base_data, x.dtype, batch_count, shape[split], cols, *in_elements)


def _gathered(stream: Stream, x: Any, dtype: DType, batch_count: int, rows: int, cols: int) -> View:
    axes = tuple(_merged(x.shape, x.strides))
    if x.dtype.char in "egG" or not x.dtype.isnative:
        raise TypeError(f"device arrays of dtype {x.dtype} are not supported: convert to float32 or float64")
    _require_support(stream, x.dtype)
    _require_support(stream, dtype)
    if len(axes) > MAX_AXES:
        raise ValueError(f"a device array may have at most {MAX_AXES} axes that are not contiguous")
    source = contiguous(x.base_data, x.dtype, 0, 0, 0)
    return stream.run(_gather, (source,), int(x.offset), axes, dtype, batch_count, rows, cols).views[0]


def _gather(
    plan: Plan, source: View, offset: int, axes: Sequence[tuple[int, int]], dtype: DType, *shape: int
) -> list[View]:
    out = plan.allocate(dtype, *shape)
    macros: dict[str, int | str] = {}
    for role, of in (("SOURCE", source.dtype), ("TARGET", dtype)):
        macros[role] = _component_type(of)
        macros[f"{role}_PARTS"] = 2 if of.kind == "c" else 1
    padded = [*axes, *[(1, 0)] * (MAX_AXES - len(axes))]
    job = (out.size, offset, len(axes), [size for size, _ in padded], [stride for _, stride in padded])
    function = kernel("util/gather", np.dtype(np.float32), 64, **macros)
    plan.launch(function, steps.ceil_div(out.size, 64), (out, source), job, work=64 * 4 * steps.MEMORY_COST)
    return [out]


def _component_type(dtype: DType) -> str:
    if dtype.kind in "fc":
        return "float" if dtype.char in "fF" else "double"
    return ("" if dtype.kind == "i" else "u") + _INTEGERS[dtype.itemsize]


def _require_support(stream: Stream, dtype: DType) -> None:
    if not stream.device.float64 and dtype.char in "dD":
        raise no_float64(stream.device)


def upload(stream: Stream, stack: Batch, dtype: DType) -> View:
    """Column-major matrices go up as they lie, and one matrix repeated through a batch goes up once."""
    if isinstance(stack, View):
        return stack
    _require_support(stream, dtype)
    batch_count, rows, cols = stack.shape
    repeated = batch_count > 1 and stack.strides[0] == 0
    if repeated:
        stack = stack[:1]
    by_columns = not stack.flags.c_contiguous and stack.swapaxes(1, 2).flags.c_contiguous
    buffer = stream.allocate(stack.size * dtype.itemsize)  # refuses what is too big before the host copies it
    transfer.write(stream, buffer, np.ascontiguousarray(stack.swapaxes(1, 2) if by_columns else stack, dtype))
    row, col = (1, rows) if by_columns else (cols, 1)
    return View(buffer, dtype, batch_count, rows, cols, 0, 0 if repeated else rows * cols, row, col)


def packed(stream: Stream, view: View) -> View:
    """`view` if it is contiguous, or else a copy that is."""
    return view if view.is_contiguous else copied(stream, view)


def copied(stream: Stream, view: View) -> View:
    return stream.run(_copy, (view,)).views[0]


def _copy(plan: Plan, view: View) -> list[View]:
    return [steps.copy(plan, plan.allocate_like(view), view)]


def download(stream: Stream, stack: Batch, out: Array | None = None) -> Array:
    """A stack as a C-contiguous host array. A view without a buffer stands for zeros."""
    if not isinstance(stack, View):
        return stack
    if out is None:
        out = np.empty(stack[2:5], stack.dtype)
    if stack.data is None or not out.size:
        out.fill(0)
    else:
        view = packed(stream, stack)
        transfer.read(stream, out, view.data, view.offset * view.dtype.itemsize)
    return out


def identity(stream: Stream, dtype: DType, batch_count: int, n: int) -> View:
    """Every row of the identity is a window on one vector with a single 1."""
    line = np.zeros((1, 1, 2 * n - 1), dtype)
    line[0, 0, n - 1] = 1
    return View(upload(stream, line, dtype).data, dtype, batch_count, n, n, n - 1, 0, -1, 1)


def flattened(stream: Stream, x: Any) -> View:
    """A device array's entries in C order, as one row."""
    return _gathered(stream, x, x.dtype, 1, 1, math.prod(x.shape))
