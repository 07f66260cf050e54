"""What callers pass in: its kind, number type and shape. Nothing here touches a device."""

import functools
import math
import sys
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from pyopencl.array import Array as DeviceArray

from ..runtime.opencl.programs import DType
from ..runtime.transfer import Array

Operand: TypeAlias = Array | DeviceArray
Shape: TypeAlias = tuple[int, ...]


class NotNumbersError(TypeError, ValueError):
    """SciPy raises the one or the other, depending on the function."""


def as_operand(value: Any, name: str) -> Operand:
    operand = value if type(value) is np.ndarray or isinstance(value, DeviceArray) else _as_array(value, name)
    if operand.dtype.kind not in "biufc":
        raise NotNumbersError(
            f"{name} has dtype {operand.dtype}, which cannot be cast to float(32, 64) or "
            "complex(64, 128): strings and object arrays are not supported"
        )
    return operand


def _as_array(value: Any, name: str) -> Array:
    if "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(value):
        raise ValueError(
            f"Sparse arrays/matrices are not supported by this function: pass {name}.toarray(), or use "
            "scipy.sparse.linalg"
        )
    if getattr(value, "is_cuda", False) or hasattr(value, "__cuda_array_interface__"):
        raise TypeError(
            f"{name} is in CUDA memory, which OpenCL cannot read. Pass {name}.cpu() for a torch tensor or "
            f"{name}.get() for a CuPy array; pivotsolve.to_device keeps data on the GPU between calls"
        )
    if hasattr(value, "mask") and np.ma.isMaskedArray(value):
        raise ValueError(f"masked arrays are not supported: pass {name}.filled(value)")
    try:
        return np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array of numbers: {error}") from error


def _working_type(is_complex: bool, single: bool) -> DType:
    return np.dtype("dfDF"[2 * is_complex + single])


@functools.cache
def solve_type(a: DType, b: DType) -> DType:
    """As scipy.linalg.solve promotes: integers alone become float64."""
    common = np.result_type(a, b)
    return _working_type(common.kind == "c", common.char in "efF")


@functools.cache
def lapack_type(*dtypes: DType) -> DType:
    """As SciPy's other functions promote: integers of up to 16 bits become float32."""
    single = all(dtype.char in "?bBhHefF" for dtype in dtypes)
    return _working_type(any(dtype.kind == "c" for dtype in dtypes), single)


def require_matrices(shape: Shape, square: bool) -> None:
    if len(shape) < 2:
        raise ValueError(f"a must be at least two-dimensional (ndim=2), but has shape {shape}")
    if square and shape[-1] != shape[-2]:
        raise ValueError(
            f"Expected square matrix, but a has shape {shape}. Last 2 dimensions must be equal. "
            "For an augmented m x n system [A | B], call solve(ab[:, :m], ab[:, m:]); to factor any shape, "
            "lu_factor; for least squares, scipy.linalg.lstsq"
        )


class Broadcast(NamedTuple):
    """How a stack of matrices meets its right-hand sides.

    Where one matrix serves many right-hand sides along a batch axis, that axis is *folded* into the
    columns, so that the matrix is factored once.
    """

    batch_count: int
    n: int
    columns: int  # after folding
    shape: Shape  # of the result
    own: Shape  # the matrices' batch shape, with as many axes as `batch`
    batch: Shape
    b_shape: Shape  # b's, as a stack of matrices
    order: Shape  # the axes of batch + (n, k), as (matrices..., n, folded..., k)
    split: int  # where n stands in `order`

    @property
    def folds(self) -> bool:
        return self.own != self.batch

    @property
    def full(self) -> Shape:
        return self.batch + self.b_shape[-2:]


@functools.lru_cache(maxsize=512)
def pair(a: Shape, b: Shape) -> Broadcast:
    """b is a vector only when it is 1-D. As in SciPy, a single 1 x 1 matrix divides a b of any shape."""
    require_matrices(a, square=True)
    n, own, b_shape, tail = a[-1], a[:-2], (*b, 1) if len(b) == 1 else b, b[-2:]
    mismatch = f"incompatible shapes: a is {a} and b is {b}"
    if not b:
        raise ValueError(f"{mismatch}; b needs at least one dimension")
    if b_shape[-2] != n and math.prod(a) != 1:
        hint = ". For a stack of vectors, pass b[..., None]" if len(b) > 1 and b[-1] == n else ""
        raise ValueError(f"{mismatch}, so b has {b_shape[-2]} rows where {n} are needed{hint}")
    try:
        batch = np.broadcast_shapes(own, b_shape[:-2])
    except ValueError:
        raise ValueError(f"{mismatch}; their batch dimensions do not broadcast") from None
    shape = batch + tail
    if b_shape[-2] != n:
        batch, b_shape = (*batch, b_shape[-2]), (*b_shape[:-1], 1, b_shape[-1])
    own = (1,) * (len(batch) - len(own)) + own
    kept = [axis for axis, size in enumerate(batch) if own[axis] == size]
    folded = [axis for axis, size in enumerate(batch) if own[axis] != size]
    columns = math.prod(batch[axis] for axis in folded) * b_shape[-1]
    order = (*kept, len(batch), *folded, len(batch) + 1)
    return Broadcast(math.prod(own), n, columns, shape, own, batch, b_shape, order, len(kept))
