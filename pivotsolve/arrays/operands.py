"""What callers pass in: its kind, number type and shape. Nothing here touches a device."""

import functools
import sys
from typing import Any, TypeAlias

import numpy as np

from ..runtime.views import Array, DType, Shape
from . import opencl
from .strided import Strided

Operand: TypeAlias = Array | Strided


class NotNumbersError(TypeError, ValueError):
    """SciPy raises the one or the other, depending on the function."""


def as_operand(value: Any, name: str) -> Operand:
    if type(value) is np.ndarray or type(value) is Strided:
        operand: Operand = value
    else:
        operand = opencl.describe(value) if isinstance(value, opencl.Array) else _as_array(value, name)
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
        raise ValueError(
            f"{name} is not a rectangular array of numbers. If it lists matrices of different sizes, group "
            f"them by size, and make a call for each group. NumPy says: {error}"
        ) from error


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
