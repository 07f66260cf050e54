"""Array helpers shared by the assertions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

TOLERANCE = 30.0  # rounding errors allowed, in units of ε: LAPACK's own test threshold
BLOCK_ENTRIES = 1 << 21  # entries handled at once, which bounds the temporaries


def _downloaded(value: Any) -> Any:
    """The arrays of torch, pyopencl and CuPy need a call to reach the host. NumPy fetches JAX's itself."""
    if hasattr(value, "requires_grad"):
        return value.numpy(force=True)
    return value.get() if hasattr(value, "get") else value


def to_host(value: object, name: str) -> Array:
    """A NumPy array from an array-like or a device array."""
    array = np.asarray(_downloaded(value))
    if array.dtype.kind not in "biufc":
        raise TypeError(f"{name} must be an array of numbers, not of dtype {array.dtype}")
    return array


def to_floating(value: object, name: str) -> Array:
    """Like `to_host`, with integers as float64."""
    array = to_host(value, name)
    return array if array.dtype.kind in "fc" else array.astype(np.float64)


def in_precision_of(a: Array, answer: Array) -> Array:
    """The answer, widened to a's precision (at most double) if it is coarser, so that it is held to that."""
    precision = min(a.real.dtype, np.dtype(np.float64), key=lambda dtype: dtype.itemsize)
    return answer.astype(np.result_type(answer, precision), copy=False)


def exponent(array: Array, axis: int | tuple[int, ...]) -> Array:
    """An e for which array·2⁻ᵉ is of moderate size along `axis`, and 2⁻ᵉ is a normal double."""
    parts = (array.real, array.imag) if array.dtype.kind == "c" else (array,)
    largest = np.array(np.finfo(np.float64).tiny)
    for part in parts:
        largest = np.maximum(largest, part.max(axis, keepdims=True, initial=0))
        largest = np.maximum(largest, -part.min(axis, keepdims=True, initial=0))
    return np.asarray(np.clip(np.frexp(largest)[1], -1021, 1021))


def ldexp(array: Array, power: Array) -> Array:
    """array·2**power, for complex arrays too."""
    result = np.asarray(np.ldexp(array.real, power), dtype=array.dtype)
    if array.dtype.kind == "c":
        result.imag = np.ldexp(array.imag, power)
    return result


def first(mask: Array) -> tuple[int, ...]:
    """The index of the first true entry."""
    return tuple(int(i) for i in np.unravel_index(mask.argmax(), mask.shape))


def member(index: tuple[int, ...]) -> str:
    """How a message names one matrix of a batch; nothing for a lone matrix."""
    return f"member {index[0] if len(index) == 1 else index}, " if index else ""


def require_finite(array: Array, name: str) -> None:
    """Fail, naming the entry, unless this stack of matrices is finite."""
    if not np.isfinite(array).all():
        at = first(~np.isfinite(array))
        raise AssertionError(f"{member(at[:-2])}column {at[-1]}: {name} is {array[at]} in row {at[-2]}")
