"""Pick the reader, and put the file's name on whatever goes wrong."""

import gzip
import zlib
from pathlib import Path

import numpy as np

from ._binary import read_mat, read_npy, read_npz
from ._common import BINARY, MARKET, Array, PathLike, extension, require_memory
from ._market import read_market
from ._text import read_text


def read_matrix(
    path: PathLike, *, name: str | None = None, decimal: str | None = None, header: bool | None = None
) -> Array:
    """Read a dense floating-point matrix, or a batch of them from a binary format.

    The options settle what a file leaves open; without them, an ambiguous file is a `ValueError`.

    - `name`: which array of a .npz or .mat file. By default the only one, or the one called "a" or "A".
    - `decimal`: "." or ",", the decimal mark of a text file.
    - `header`: whether a text file starts with a header, which matters when that is made of numbers.
      With False, a line of text as wide as the data is an error.
    """
    a = _read(Path(path), name, decimal, header, rhs_rows=None)
    if a.ndim < 2:
        raise ValueError(f"{path}: expected a matrix, found an array of shape {a.shape}")
    return a


def read_rhs(
    path: PathLike, n: int, *, name: str | None = None, decimal: str | None = None, header: bool | None = None
) -> Array:
    """Read b for a matrix of n rows: shape (n,) from one row or one column, else (..., n, k).

    The options are `read_matrix`'s, except that the default array is the one called "b" or "B".
    """
    b = _read(Path(path), name, decimal, header, rhs_rows=n)
    if b.shape in ((n,), (n, 1), (1, n)) or (n == 1 and b.ndim == 0):
        return b.reshape(n)
    if b.ndim < 2 or b.shape[-2] != n:
        raise ValueError(f"{path}: b has shape {b.shape}, but needs {n} rows, or one row of {n} values")
    return b


def require_finite(array: Array, path: PathLike) -> None:
    """The readers let NaN and inf through; this refuses them, naming the first."""
    if not (finite := np.isfinite(array)).all():
        at = np.unravel_index(finite.argmin(), array.shape)
        place = ", ".join(str(i + 1) for i in at)
        raise ValueError(
            f"{path}: entry ({place}), counted from 1, is {array[at]}; every entry must be finite"
        )


def _read(
    path: Path, name: str | None, decimal: str | None, header: bool | None, rhs_rows: int | None
) -> Array:
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}")
    try:
        suffix = extension(path)
        if name is not None and suffix not in (".npz", ".mat"):
            raise ValueError(f"only .npz and .mat files hold named arrays, so {name!r} cannot be chosen")
        if suffix in MARKET:
            return read_market(path)
        if suffix in BINARY:
            return _floating(_read_binary(path, suffix, name, "a" if rhs_rows is None else "b"))
        return read_text(path, decimal, header, rhs_rows)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{path}: the gzip data is truncated or damaged ({error})") from error
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    except MemoryError as error:
        raise MemoryError(f"{path}: {str(error) or 'out of memory'}") from error


def _read_binary(path: Path, suffix: str, name: str | None, usual_name: str) -> Array:
    with path.open("rb") as file:
        try:
            if suffix == ".npy":
                return read_npy(file)
            return (read_npz if suffix == ".npz" else read_mat)(file, name, usual_name)
        except (ValueError, MemoryError):
            raise
        except Exception as error:  # NumPy and SciPy meet damage with a dozen kinds of exception
            raise ValueError(f"it is truncated, damaged or not a {suffix} file ({error})") from error


def _floating(array: Array) -> Array:
    if array.dtype.kind in "fc":
        return array.astype(array.dtype.newbyteorder("="), copy=False)
    if array.dtype.kind not in "biu":
        raise ValueError(f"expected numbers, found an array of dtype {array.dtype}")
    require_memory(array.shape, 8)
    return array.astype(np.float64)
