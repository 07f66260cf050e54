"""A device array of any library, as plain geometry, and what an adapter for such a library provides."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..runtime.devices import DeviceLike
from ..runtime.stream import Stream, Wrap
from ..runtime.views import ALIGNMENT, Array, DType, Shape, View


class Adapter(Protocol):
    """A module of this package. If its library must be told of a write, it also has `mark_written(array,
    stream)`, where the stream is None before the write."""

    def describe(self, array: Any) -> "Strided | Array":
        """An array in the host's memory becomes NumPy's."""

    def is_writable(self, array: Any) -> bool: ...

    def place(self, arrays: Sequence[Any], device: DeviceLike, home: Stream | None) -> tuple[Stream, Wrap]:
        """Where to run, after whatever produces the arrays. `home` has factors that they are to meet."""


class Strided(NamedTuple):
    """`offset` and `strides` are in bytes. The methods are those of a NumPy array."""

    data: Any
    offset: int
    shape: Shape
    strides: Shape
    dtype: DType
    array: Any = None  # the caller's, and its adapter
    adapter: Any = None

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def reshape(self, shape: Shape) -> "Strided":
        """Only adds and removes axes of length 1."""
        steps = iter([stride for size, stride in zip(self.shape, self.strides, strict=True) if size != 1])
        return self._replace(shape=shape, strides=tuple([0 if size == 1 else next(steps) for size in shape]))

    def transpose(self, order: Shape) -> "Strided":
        shape, strides = (tuple(values[axis] for axis in order) for values in (self.shape, self.strides))
        return self._replace(shape=shape, strides=strides)


def mark_written(adapter: Any, array: Any, stream: Stream | None) -> None:
    if hasattr(adapter, "mark_written"):
        adapter.mark_written(array, stream)


def geometry_of(x: Array | Strided) -> tuple[Any, ...]:
    """The fields of a `Strided` after its data, as far as a prepared call depends on them."""
    if isinstance(x, Strided):
        return x.offset % ALIGNMENT, x.shape, x.strides, x.dtype, None, x.adapter
    return 0, x.shape, x.strides, x.dtype


def broadcast_to(x: Array | Strided, shape: Shape) -> Array | Strided:
    if isinstance(x, np.ndarray):
        return np.broadcast_to(x, shape)
    strides = [0 if size == 1 else stride for size, stride in zip(x.shape, x.strides, strict=True)]
    return x._replace(shape=shape, strides=(0,) * (len(shape) - len(strides)) + tuple(strides))


def merged(shape: Sequence[int], strides: Sequence[int]) -> list[tuple[int, int]]:
    """The fewest (length, stride) axes that walk the same addresses, the fastest first."""
    axes: list[tuple[int, int]] = []
    for size, stride in zip(reversed(shape), reversed(strides), strict=True):
        if axes and stride == axes[-1][0] * axes[-1][1]:
            axes[-1] = (axes[-1][0] * size, axes[-1][1])
        elif size != 1:
            axes.append((size, stride))
    return axes


def view_of(x: Strided, split: int) -> View | None:
    """Axis `split` is the rows; those before it are the members, those after it the columns. None if three
    strides in whole entries cannot describe that."""
    shape, strides, size = x.shape, x.strides, x.dtype.itemsize
    outer, inner = merged(shape[:split], strides[:split]), merged(shape[split + 1 :], strides[split + 1 :])
    (batch_count, apart), (cols, step) = outer[0] if outer else (1, 0), inner[0] if inner else (1, size)
    if len(outer) > 1 or len(inner) > 1 or (x.offset | apart | strides[split] | step) % size:
        return None
    steps = apart // size, strides[split] // size, step // size
    return View(x.data, x.offset // size, x.dtype, batch_count, shape[split], cols, *steps)
