"""A call's results, and the arrays that a caller passes as `out` for them."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..algorithms.blas.lacpy import copy
from ..runtime.stream import Stream
from ..runtime.views import ALIGNMENT, INT, DType, Shape, View
from .layouts import Batch, download, packed, upload
from .operands import Operand
from .strided import Strided, merged


class Output(NamedTuple):
    shape: Shape
    dtype: DType
    if_empty: int = 0  # its entries for matrices that have none


def require_fit(results: Iterable[Output], out: Sequence[Any], operands: Sequence[Operand]) -> None:
    """`operands` end with the descriptions of `out`."""
    kinds = [x.adapter for x in operands[: -len(out)] if isinstance(x, Strided)]
    for (shape, dtype, _), given, x in zip(results, out, operands[-len(out) :], strict=True):
        if not (isinstance(x, Strided) and x.adapter is kinds[0] if kinds else isinstance(given, np.ndarray)):
            kind = "a device array of the operands' kind" if kinds else "a NumPy array"
            raise TypeError(f"out must be {kind}, as the result is, not {type(given).__name__}")
        if (x.shape, x.dtype) != (shape, dtype):
            raise ValueError(
                f"out is {x.dtype} of shape {x.shape}, but the result is {dtype} of shape {shape}"
            )
        if isinstance(x, Strided):
            was_copied = type(x.array) is type(given) and x.array is not given  # as a conjugated view is
            writable = x.adapter.is_writable(x.array) and not was_copied
            writable &= all(step % dtype.itemsize == 0 for step in (x.offset, *x.strides))
        else:
            writable = x.flags.writeable
        if not writable or (x.size and any(step == 0 for _, step in merged(x.shape, x.strides))):
            raise ValueError("out cannot be written to: it is read-only, broadcast, conjugated or misaligned")


def is_plain(x: Strided) -> bool:
    """Whether it is aligned and C-contiguous, so that kernels can write a result straight into it."""
    return x.offset % ALIGNMENT == 0 and merged(x.shape, x.strides) in ([], [(x.size, x.dtype.itemsize)])


def span(x: Strided) -> tuple[int, int]:
    """The offsets of its lowest byte, and of the one after its highest."""
    reaches = [(size - 1) * step for size, step in zip(x.shape, x.strides, strict=True)]
    low = x.offset + sum(min(reach, 0) for reach in reaches)
    return low, low + sum(map(abs, reaches)) + x.dtype.itemsize


def write(stream: Stream, batch: Batch, out: Operand) -> None:
    """Copy a result into an array with any strides."""
    if isinstance(out, np.ndarray):
        if isinstance(batch, View) and batch.shape[1:] == out.shape[-2:] and not out.flags.c_contiguous:
            batch, out = batch.transposed(), out.mT  # the device transposes far faster than the host
        if out.flags.c_contiguous:
            download(stream, batch, out.reshape(batch.shape))
        else:
            out[...] = download(stream, batch).reshape(out.shape)
        return
    source, size = packed(stream, upload(stream, batch, out.dtype)), out.dtype.itemsize
    if source.data is out.data and source.offset * size == out.offset:
        return
    dtype = np.dtype("f") if out.dtype == INT else out.dtype  # only the bits are copied
    axes = [(length, step // size) for length, step in merged(out.shape, out.strides)] + [(1, 0)] * 3
    (cols, across), (rows, down), (members, apart), *outer = axes
    for number, index in enumerate(np.ndindex(*(length for length, _ in outer[::-1]))):
        start = out.offset // size + sum(i * step for i, (_, step) in zip(index, outer[::-1], strict=True))
        shape = members, rows, cols
        part = View(
            source.data, source.offset + number * math.prod(shape), dtype, *shape, rows * cols, cols, 1
        )
        stream.run(copy, (View(out.data, start, dtype, *shape, apart, down, across), part))
