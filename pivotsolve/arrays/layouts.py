"""Arrays of any shape, strides and number type as batches of matrices on a device, and back."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias, cast

import numpy as np

from ..algorithms.blas.lacpy import MAX_AXES, clone, gather
from ..runtime import transfer
from ..runtime.device import no_float64
from ..runtime.stream import Stream
from ..runtime.views import ALIGNMENT, BYTE, Array, DType, Shape, View, c_strides, is_double
from .broadcast import Broadcast
from .operands import Operand
from .strided import Strided, broadcast_to, merged, view_of

Batch: TypeAlias = View | Array  # batch_count x rows x columns, on the device or still on the host


def matrices(stream: Stream, a: Operand, dtype: DType, split: int | None = None) -> Batch:
    """Axis `split` is the rows, by default the last but one. Host arrays are converted on upload."""
    split = a.ndim - 2 if split is None else split
    shape = math.prod(a.shape[:split]), a.shape[split], math.prod(a.shape[split + 1 :])
    if isinstance(a, np.ndarray):
        return a.reshape(shape)
    return (a.dtype == dtype and view_of(a, split)) or gathered(stream, a, dtype, shape)


def folded(b: Operand, broadcast: Broadcast) -> Operand:
    b = b.reshape(broadcast.b_shape)
    if broadcast.b_shape[:-2] != broadcast.batch:
        b = broadcast_to(b, broadcast.full)
    return b.transpose(broadcast.order) if broadcast.folds else b


def unfolded(stream: Stream, x: Batch, broadcast: Broadcast) -> Batch:
    """Undo the folding, for a contiguous batch with any number of rows."""
    if not broadcast.folds:
        return x
    result = math.prod(broadcast.batch), x.shape[1], broadcast.full[-1]
    shape = tuple((*broadcast.batch, *result[1:])[axis] for axis in broadcast.order)
    back = tuple(np.argsort(broadcast.order).tolist())
    if isinstance(x, np.ndarray):
        return np.ascontiguousarray(x.reshape(shape).transpose(back)).reshape(result)
    size = x.dtype.itemsize
    whole = Strided(x.data, x.offset * size, shape, c_strides(shape, size), x.dtype)
    return gathered(stream, whole.transpose(back), x.dtype, result)


def gathered(stream: Stream, x: Strided, dtype: DType, shape: Shape) -> View:
    """A contiguous batch of x's entries, in C order."""
    axes = tuple(merged(x.shape, x.strides))
    if x.dtype.char in "egG" or not x.dtype.isnative:
        raise TypeError(f"device arrays of dtype {x.dtype} are not supported: convert to float32 or float64")
    _require_support(stream, x.dtype, dtype)
    if len(axes) > MAX_AXES:
        raise ValueError(f"a device array may have at most {MAX_AXES} axes that are not contiguous")
    return stream.compute(
        gather, [View(x.data, x.offset, BYTE, 0, 0, 0, 0, 0, 1)], axes, x.dtype, dtype, shape
    )


def _require_support(stream: Stream, *dtypes: DType) -> None:
    if not stream.device.float64 and any(map(is_double, dtypes)):
        raise no_float64(stream.device)


def upload(stream: Stream, batch: Batch, dtype: DType) -> View:
    if isinstance(batch, View):
        return batch
    view = allocate_as(stream, batch, dtype)  # refuses what is too big before the host copies it
    distinct = batch if view.batch_stride else batch[:1]
    lines = distinct if view.col_stride == 1 else distinct.swapaxes(1, 2)
    transfer.write(stream, view.data, np.ascontiguousarray(lines, dtype))
    return view


def allocate_as(stream: Stream, batch: Array, dtype: DType) -> View:
    """Column-major matrices go up as they lie, and one matrix repeated through a batch goes up once."""
    _require_support(stream, dtype)
    batch_count, rows, cols = batch.shape
    repeated = batch_count > 1 and batch.strides[0] == 0
    if repeated:
        batch = batch[:1]
    by_columns = not batch.flags.c_contiguous and batch.swapaxes(1, 2).flags.c_contiguous
    buffer, strides = stream.allocate(batch.size * dtype.itemsize), (1, rows) if by_columns else (cols, 1)
    return View(buffer, 0, dtype, batch_count, rows, cols, 0 if repeated else rows * cols, *strides)


def upload_together(stream: Stream, arrays: Sequence[Array]) -> list[tuple[Any, int]]:
    """Upload small contiguous arrays in one transfer, and return each one's buffer and offset in bytes.
    For any others, nothing is uploaded and the list is empty."""
    if arrays[0].ndim > 2 and stream.memory.limit() < stream.device.memory:
        return []  # a batch may have to be split
    starts, joined = [], b""
    for array in arrays:
        if array.nbytes > transfer.SMALL // 2 or not array.flags.forc:
            return []
        joined += bytes(-len(joined) % ALIGNMENT)
        starts.append(len(joined))
        joined += array.tobytes("A")
    _require_support(stream, arrays[0].dtype)
    transfer.write(stream, buffer := stream.allocate(len(joined)), np.frombuffer(joined, BYTE))
    return [(buffer, start) for start in starts]


def packed(stream: Stream, view: View) -> View:
    return view if view.is_contiguous else stream.compute(clone, [view])


def download(stream: Stream, batch: Batch, out: Array | None = None) -> Array:
    """A batch as a C-contiguous host array."""
    if isinstance(batch, View):
        view, out = packed(stream, batch), np.empty(batch.shape, batch.dtype) if out is None else out
        transfer.read(stream, out, view.data, view.offset * view.dtype.itemsize)
    elif out is not None:
        out[...] = batch
    return cast(Array, batch if out is None else out)


def download_whole(stream: Stream, x: Strided) -> Array:
    if x.size == 0:
        return np.empty(x.shape, x.dtype)
    return download(stream, gathered(stream, x, x.dtype, (1, 1, x.size))).reshape(x.shape)
