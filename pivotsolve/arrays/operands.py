"""What callers pass in: its kind, number type and shape. Nothing here touches a device."""

import functools
import importlib
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, cast

import numpy as np

from ..runtime.views import Array, DType, Shape
from .strided import Adapter, Strided

Operand: TypeAlias = Array | Strided

_ADAPTERS = {
    ("pyopencl", "Array"): "opencl",
    ("pivotsolve", "CudaArray"): "cuda",
    ("torch", "Tensor"): "torch",
    ("cupy", "ndarray"): "cupy",
    ("jaxlib", "ArrayImpl"): "jax",
    ("jax", "Tracer"): "jax",
}

# By the class of a call's first array: its adapter's `glance(arrays)`, which spares a repeated call
# `describe`. It gives the arrays' geometry, each a tuple with the shape first, their placement and their
# buffers; or None if any needs a closer look.
Glance: TypeAlias = tuple[tuple[Any, ...], Any, list[Any]] | None
GLANCES: dict[type, Callable[[Sequence[Any]], Glance]] = {}


class NotNumbersError(TypeError, ValueError):
    """SciPy raises the one or the other, depending on the function."""


def as_operand(value: Any, name: str) -> Operand:
    adapter = _adapter_for(value.__class__)
    operand = adapter.describe(value) if adapter else _as_array(value, name)
    if operand.dtype.kind not in "biufc":
        raise NotNumbersError(
            f"{name} has dtype {operand.dtype}, which cannot be cast to float(32, 64) or "
            "complex(64, 128): strings and object arrays are not supported"
        )
    return operand


@functools.cache
def _adapter_for(kind: type) -> Adapter | None:
    """No library is imported here: one whose array has come has been imported by the caller."""
    for base in kind.__mro__:
        if name := _ADAPTERS.get((base.__module__.partition(".")[0], base.__name__)):
            return importlib.import_module(f".{name}", __package__)
    return None


def _as_array(value: Any, name: str) -> Operand:
    if type(value) is np.ndarray or type(value) is Strided:
        return value
    if "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(value):
        raise ValueError(
            f"Sparse arrays/matrices are not supported by this function: pass {name}.toarray(), or use "
            "scipy.sparse.linalg"
        )
    if hasattr(value, "__cuda_array_interface__"):
        return cast(Strided, importlib.import_module(".cuda", __package__).describe(value))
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
