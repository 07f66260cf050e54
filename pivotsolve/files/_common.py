"""What the formats share: file names, lines of text, the spelling of numbers and the size limit."""

import gzip
import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
PathLike = str | os.PathLike[str]

MARKET = (".mtx", ".mm")
BINARY = (".npy", ".npz", ".mat")

# Match with re.ASCII | re.IGNORECASE. A Fortran double writes its exponent with D.
UNSIGNED = r"(?:(?:\d+(?:\.\d*)?|\.\d+)(?:[ed][+-]?\d+)?|inf(?:inity)?|nan)"
REAL = rf"[+-]?{UNSIGNED}"


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def extension(path: Path) -> str:
    """The extension that names the format, in lower case and without .gz."""
    suffix = (Path(path.stem) if is_gzipped(path) else path).suffix.lower()
    if is_gzipped(path) and suffix in BINARY:
        raise ValueError(f"only Matrix Market and text files can be gzipped, not {suffix}")
    return suffix


def numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    """The lines that are not blank. Only titles and comments can survive a replaced character."""
    with (gzip.open if is_gzipped(path) else open)(
        path, "rt", encoding="utf-8-sig", errors="replace"
    ) as file:
        for number, line in enumerate(file, 1):
            if "\0" in line:
                raise ValueError(f"line {number}: this is binary or UTF-16; save it as UTF-8 text")
            if not line.isspace():
                yield number, line.rstrip("\n")


def quote(text: str) -> str:
    """Part of a file, short enough for a message."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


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
