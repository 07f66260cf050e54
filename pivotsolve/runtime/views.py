"""A batch of matrices inside a device buffer, and the arithmetic of sizes and dtypes."""

import functools
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import numpy.typing as npt

DType: TypeAlias = np.dtype[Any]
Array: TypeAlias = npt.NDArray[Any]
Shape: TypeAlias = tuple[int, ...]

INT, WORD, BYTE = np.dtype(np.int32), np.dtype(np.uint32), np.dtype(np.uint8)
ALIGNMENT = 16  # bytes; the widest load. Every buffer starts on a multiple of it.


class View(NamedTuple):
    """Entry (member, i, j) is element `offset + member*batch_stride + i*row_stride + j*col_stride` of `data`.

    `data` is a buffer, or while a plan is being recorded, the number of the slot that will hold one.
    """

    data: Any
    offset: int
    dtype: DType
    batch_count: int
    rows: int
    cols: int
    batch_stride: int
    row_stride: int
    col_stride: int

    def row_range(self, start: int, stop: int | None = None) -> "View":
        return self.block(start, stop, 0, None)

    def col_range(self, start: int, stop: int | None = None) -> "View":
        return self.block(0, None, start, stop)

    def block(self, top: int, bottom: int | None, left: int, right: int | None) -> "View":
        data, offset, dtype, batch_count, rows, cols, batch_stride, row_stride, col_stride = self
        rows, cols = (rows if bottom is None else bottom) - top, (cols if right is None else right) - left
        offset += top * row_stride + left * col_stride
        return View(data, offset, dtype, batch_count, rows, cols, batch_stride, row_stride, col_stride)

    def of_batch(self, batch_count: int) -> "View":
        data, offset, dtype, _, rows, cols, batch_stride, row_stride, col_stride = self
        return View(data, offset, dtype, batch_count, rows, cols, batch_stride, row_stride, col_stride)

    def transposed(self) -> "View":
        return View(*self[:4], self.cols, self.rows, self.batch_stride, self.col_stride, self.row_stride)

    def upside_down(self) -> "View":
        return self._replace(
            offset=self.offset + (self.rows - 1) * self.row_stride, row_stride=-self.row_stride
        )

    def half_turned(self) -> "View":
        """Rows and columns both reversed, which makes an upper triangle a lower one."""
        return self.upside_down().transposed().upside_down().transposed()

    def as_reals(self) -> "View":
        """Contiguous rows, with a complex entry as two columns."""
        data, offset, dtype, batch_count, rows, cols, batch_stride, row_stride, _ = self
        parts = 1 + (dtype.kind == "c")
        strides = parts * batch_stride, parts * row_stride, 1
        return View(data, parts * offset, real_type(dtype), batch_count, rows, parts * cols, *strides)

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.batch_count, self.rows, self.cols

    @property
    def size(self) -> int:
        return self.batch_count * self.rows * self.cols

    @property
    def is_contiguous(self) -> bool:
        return (
            (self.col_stride == 1 or self.cols == 1)
            and (self.row_stride == self.cols or self.rows == 1)
            and (self.batch_stride == self.rows * self.cols or self.batch_count == 1)
        )

    @property
    def rows_are_dense(self) -> bool:
        """Whether the entries of a row lie at least as close together as those of a column."""
        return abs(self.col_stride) <= abs(self.row_stride)

    @property
    def is_aligned(self) -> bool:
        """Whether every row is contiguous and starts on a multiple of ALIGNMENT."""
        starts = self.offset | self.row_stride | (self.batch_stride if self.batch_count > 1 else 0)
        return self.col_stride == 1 and starts * self.dtype.itemsize % ALIGNMENT == 0


@functools.lru_cache(maxsize=512)
def c_strides(shape: Shape, itemsize: int) -> Shape:
    strides = []
    for size in reversed(shape):
        strides.append(itemsize)
        itemsize *= size or 1
    return tuple(strides[::-1])


def contiguous(data: Any, dtype: DType, batch_count: int, rows: int, cols: int) -> View:
    return View(data, 0, dtype, batch_count, rows, cols, rows * cols, cols, 1)


def real_type(dtype: DType) -> DType:
    return np.dtype(dtype.char.lower())


def is_double(dtype: DType) -> bool:
    return dtype.char in "dD"


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(a: int, step: int) -> int:
    return ceil_div(a, step) * step


def power_of_two(at_least: int) -> int:
    return 1 << max(at_least - 1, 0).bit_length()
