"""What the formats share: options, file names, lines of text and the size limit."""

import gzip
import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TextIO, TypedDict

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
PathLike = str | os.PathLike[str]

MARKET = (".mtx", ".mm")
HARWELL_BOEING = (".hb", ".rb", *(f".{field}{symmetry}a" for field in "rcpi" for symmetry in "urszh"))
ARCHIVES = (".npz", ".mat")
BINARY = (".npy", *ARCHIVES)


class Options(TypedDict, total=False):
    """What settles a file that could mean two things. Without the option, such a file is a `ValueError`."""

    decimal: str | None  # "." or ","
    header: bool | None  # with False, a line of text as wide as the data is an error
    row_labels: bool | None
    pages: str | None  # "first" or "last": where the batch stands in an array of a .mat file


class Variable(NamedTuple):
    """A named array of a .npz or .mat file."""

    shape: tuple[int, ...]
    load: Callable[[], Array]


class Contents(NamedTuple):
    """What a reader found: an array, and a right-hand side if the file says that it holds one."""

    array: Array
    b: Array | None = None  # beside the array
    last_column_is_b: bool = False  # or in it


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def extension(path: Path) -> str:
    """The extension that names the format, in lower case and without .gz."""
    suffix = (Path(path.stem) if is_gzipped(path) else path).suffix.lower()
    if is_gzipped(path) and suffix in BINARY:
        raise ValueError(f"only Matrix Market and text files can be gzipped, not {suffix}: unpack it")
    return suffix


def open_text(path: Path) -> TextIO:
    """Only titles and comments can survive a replaced character."""
    return (gzip.open if is_gzipped(path) else open)(path, "rt", encoding="utf-8-sig", errors="replace")


def numbered_lines(lines: Iterable[str], first: int = 1) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, with their ends."""
    for number, line in enumerate(lines, first):
        if "\0" in line:
            raise ValueError(f"line {number}: this is binary or UTF-16; save it as UTF-8 text")
        if not line.isspace():
            yield number, line


def quote(text: str) -> str:
    """Part of a file, short enough for a message."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def dense(matrix: Any) -> Array:
    """An array as it is, or a sparse matrix written out."""
    if isinstance(matrix, np.ndarray):
        return matrix
    require_memory(matrix.shape, matrix.dtype.itemsize)
    if matrix.format in ("csr", "csc", "bsr"):
        matrix.check_format(full_check=True)  # toarray trusts the indices
    return np.asarray(matrix.toarray())


def require_memory(shape: Sequence[int], itemsize: int) -> None:
    """Refuse an array larger than physical memory, which a system that overcommits would hand out."""
    if not hasattr(os, "sysconf"):  # Windows does not overcommit: the allocation itself fails
        return
    needed = math.prod(int(size) for size in shape) * itemsize
    present = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if needed > present:
        raise MemoryError(
            f"the header declares a {' x '.join(map(str, shape))} array, which needs {needed >> 30:,} GiB "
            f"when dense; this machine has {present / 2**30:.1f} GiB"
        )
