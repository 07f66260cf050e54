"""Check an array's entries, and change its type without losing one unseen."""

import warnings

import numpy as np
from numpy.typing import DTypeLike

from ._common import Array, PathLike


def require_finite(array: Array, path: PathLike) -> None:
    """The readers let NaN and inf through; this refuses them, naming the first."""
    if not (finite := np.isfinite(array)).all():
        raise ValueError(f"{path}: {_first(array, ~finite)}; every entry must be finite")


def converted(array: Array, dtype: DTypeLike, path: PathLike) -> Array:
    """Refuses overflow. An entry that becomes 0 is refused too, unless it is negligible in its row and in
    its column, which gives a warning."""
    with np.errstate(over="ignore", under="ignore"):
        result = array.astype(dtype, copy=False)
    if np.can_cast(array.dtype, dtype):
        return result
    if (np.isinf(result) & np.isfinite(array)).any():
        raise ValueError(f"{path}: its largest entries do not fit in {result.dtype}")
    lost = ((result.real == 0) & (array.real != 0)) | ((result.imag == 0) & (array.imag != 0))
    if not lost.any():
        return result
    size = np.abs(array).reshape(-1, 1) if array.ndim < 2 else np.abs(array)
    peers = np.minimum(size.max(axis=-1, keepdims=True), size.max(axis=-2, keepdims=True))
    missed = (result == 0) & (size > np.finfo(result.dtype).eps * peers).reshape(array.shape)
    cause = f"{path}: its smallest entries do not fit in {result.dtype}"
    if missed.any():
        raise ValueError(f"{cause}: {_first(array, missed)}, and would become 0. Scale the system")
    warnings.warn(f"{cause} and become 0: {_first(array, lost)}", RuntimeWarning, stacklevel=2)
    return result


def _first(array: Array, marked: Array) -> str:
    at = np.unravel_index(marked.argmax(), array.shape)
    return f"entry ({', '.join(str(i + 1) for i in at)}), counted from 1, is {array[at]!s}"
