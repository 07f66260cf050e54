"""Pick the reader and the array, and put the file's name on whatever goes wrong."""

import contextlib
import gzip
import math
import warnings
import zlib
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import NamedTuple, Unpack

from . import _matlab as matlab
from ._common import (
    HARWELL_BOEING,
    MARKET,
    Array,
    Contents,
    Options,
    PathLike,
    Variable,
    extension,
    require_memory,
)
from ._foreign import foreign_format
from ._harwell_boeing import read_harwell_boeing
from ._market import read_market
from ._numpy import npz_variables, read_npy
from ._text import read_text
from ._values import converted

WORKING_TYPES = {"e": "f", "f": "f", "F": "F", "D": "D", "G": "D"}  # by dtype.char; the rest become float64


class System(NamedTuple):
    a: Array
    b: Array | None  # as `read_rhs` returns it
    b_name: str | None = None  # in a .npz or .mat file


def read_matrix(
    path: PathLike, *, name: str | None = None, augmented: bool = False, **options: Unpack[Options]
) -> Array:
    """Read a dense floating-point matrix, or a batch of them from a binary format.

    `name` picks an array of a .npz or .mat file: by default the only one, or the one called "a" or "A".
    `augmented` says that [A | B] is expected.
    """
    return _read_matrix(Path(path), name, options, augmented=augmented).array


def read_system(
    path: PathLike,
    b_path: PathLike | None = None,
    *,
    name: str | None = None,
    rhs_name: str | None = None,
    square: bool = False,
    **options: Unpack[Options],
) -> System:
    """Read A, and b from `b_path`, or else from A's file if that holds one. `square` says that A must be."""
    path = Path(path)
    a, b, last_column_is_b = _read_matrix(path, name, options, square=square)
    if last_column_is_b:
        a, b = a[:, :-1], a[:, -1]
    m, n = a.shape[-2:]
    if square and m != n:
        return System(a, None)  # the caller has more to say about A than there is about b
    if b_path or (rhs_name := rhs_name or _rhs_beside(path, name, m)):
        return System(a, read_rhs(b_path or path, m, name=rhs_name, **options), rhs_name)
    return System(a, None if b is None else _as_rhs(b, m, path))


def read_rhs(path: PathLike, n: int, *, name: str | None = None, **options: Unpack[Options]) -> Array:
    """Read b for a matrix of n rows: shape (n,) from one row or one column, else (..., n, k).

    The default array is the only one, or the one called "b" or "B".
    """
    array, b, _ = _read(Path(path), name, options, n, lambda rows, _: rows == n)
    return _as_rhs(array if b is None else b, n, path)


def _read_matrix(
    path: Path, name: str | None, options: Options, *, augmented: bool = False, square: bool = False
) -> Contents:
    contents = _read(path, name, options, None, lambda m, n: m < n if augmented else m == n, square)
    if contents.array.ndim < 2:
        raise ValueError(f"{path}: expected a matrix, found an array of shape {contents.array.shape}")
    return contents


def _as_rhs(b: Array, n: int, path: PathLike) -> Array:
    if b.shape in ((n,), (n, 1), (1, n)) or (n == 1 and b.ndim == 0):
        return b.reshape(n)
    if b.ndim < 2 or b.shape[-2] != n:
        raise ValueError(f"{path}: b has shape {b.shape}, but needs {n} rows, or one row of {n} values")
    return b


def _rhs_beside(path: Path, name: str | None, n: int) -> str | None:
    """The name of the b that a file holds beside its matrix `name`, of n rows. Warns of other candidates."""
    with _naming(path):
        if not (others := _variables(path, name)):
            return None
        matrix = _choose(others, name, "a")
        del others[matrix]
        struct = matrix[: matrix.rfind(".") + 1]
        if usual := [other for other in others if other in (f"{struct}b", f"{struct}B")]:
            return _choose(usual, None, "b")
    if unused := [other for other, (shape, _) in others.items() if n in shape and math.prod(shape) < n * n]:
        message = f"{path} also holds {', '.join(unused)}. If that is the right-hand side, call it b"
        warnings.warn(f"{message}, or give `solve` the option --rhs-name", RuntimeWarning, stacklevel=2)
    return None


def array_names(path: Path) -> set[str]:
    with _naming(path):
        return set(_variables(path, None) or ())


def stored_shape(path: Path) -> tuple[int, ...]:
    """The shape of a file's one array, read as `write_matrix` writes it: with no header and no labels."""
    bare = Options(decimal=".", header=False, row_labels=False)
    return _read(path, None, bare, None, lambda *_: True).array.shape


def _read(
    path: Path,
    name: str | None,
    options: Options,
    rhs_rows: int | None,
    fits: Callable[[int, int], bool],
    square: bool = False,
) -> Contents:
    if (decimal := options.get("decimal")) not in (None, ".", ","):
        raise ValueError(f"--decimal must be '.' or ',', not {decimal!r}")
    b, last_column_is_b = None, False
    with _naming(path):
        suffix = extension(path)
        if (variables := _variables(path, name)) is not None:
            with _blaming_damage(suffix):
                array = variables[_choose(variables, name, "a" if rhs_rows is None else "b")].load()
            if suffix == ".mat":
                array = matlab.batch_first(array, options.get("pages"), fits)
        elif name is not None:
            raise ValueError(
                f"only .npz and binary .mat files name their arrays, so {name!r} cannot be chosen"
            )
        elif suffix == ".npy":
            with path.open("rb") as file, _blaming_damage(suffix):
                array = read_npy(file)
        elif suffix in MARKET:
            array = read_market(path)
        elif suffix in HARWELL_BOEING:
            array, b, _ = read_harwell_boeing(path)
        else:
            array, _, last_column_is_b = read_text(path, options, rhs_rows, square)
        if array.dtype.kind not in "biufc":
            raise ValueError(f"expected numbers, found an array of dtype {array.dtype}")
        if array.dtype.kind in "biu":
            require_memory(array.shape, 8)
    return Contents(converted(array, WORKING_TYPES.get(array.dtype.char, "d"), path), b, last_column_is_b)


def _variables(path: Path, name: str | None) -> dict[str, Variable] | None:
    """The named arrays of a file; None if its format has no names."""
    suffix = extension(path)
    if suffix != ".npz" and (suffix != ".mat" or matlab.is_text(path)):
        return None
    with _blaming_damage(suffix):
        return (npz_variables if suffix == ".npz" else matlab.mat_variables)(path, name)


def _choose(names: Collection[str], name: str | None, usual_name: str) -> str:
    """The array asked for, else the only one, else the one with the usual name in either case."""
    if not names:
        raise ValueError("it holds no numeric array (cells and nested structs are not searched)")
    if name is not None:
        if name not in names:
            raise ValueError(f"it has no numeric array named {name!r}, only {', '.join(names)}")
        return name
    candidates = [n for n in names if len(names) == 1 or n.rpartition(".")[2].lower() == usual_name]
    if len(candidates) != 1:
        flag = "--name" if usual_name == "a" else "--rhs-name"
        raise ValueError(f"it holds several arrays ({', '.join(names)}); choose one with {flag}")
    return candidates[0]


@contextlib.contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{path}: the gzip data is truncated or damaged ({error})") from error
    except ValueError as error:
        raise ValueError(f"{path}: {foreign_format(path) or error}") from error
    except MemoryError as error:
        raise MemoryError(f"{path}: {str(error) or 'out of memory'}") from error


@contextlib.contextmanager
def _blaming_damage(suffix: str) -> Iterator[None]:
    """NumPy and SciPy meet damage with a dozen kinds of exception."""
    try:
        yield
    except Exception as error:
        if isinstance(error, ValueError | MemoryError) or getattr(error, "filename", None):
            raise
        raise ValueError(f"it is truncated, damaged or not a {suffix} file ({error})") from error
