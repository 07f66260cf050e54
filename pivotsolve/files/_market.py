"""Read Matrix Market files.

`scipy.io.mmread` ignores whatever follows the first thing on a line that looks like a number, and sums
repeated entries. So every line is checked here, and SciPy is handed a clean copy.
"""

import io
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import scipy.io

from ._common import REAL, Array, numbered_lines, quote, require_memory

VALUES = {  # field: the numbers that make up one entry's value
    "real": ["value"],
    "double": ["value"],
    "integer": ["value"],
    "unsigned-integer": ["value"],
    "complex": ["real", "imaginary"],
    "pattern": [],
}
SYMMETRIES = ("general", "symmetric", "skew-symmetric", "hermitian")


def read_market(path: Path) -> Array:
    lines = numbered_lines(path)
    layout, field, symmetry = _banner(*next(lines, (1, "")))
    content = ((number, text) for number, line in lines if (text := line.partition("%")[0].strip()))
    m, n, count = _sizes(content, layout, symmetry)
    require_memory((m, n), 16 if field == "complex" else 8)

    sparse = layout == "coordinate"
    parts = (["row", "column"] if sparse else []) + VALUES[field]
    numbers = (r"\d{1,18}" if part in ("row", "column") else REAL for part in parts)
    entry = re.compile(r"\s+".join(numbers), re.ASCII | re.IGNORECASE)
    clean = io.BytesIO()
    kind = field if field in ("complex", "pattern") else "real"  # an integer may not fit in 64 bits
    sizes = f"{m} {n} {count}" if sparse else f"{m} {n}"
    clean.write(f"%%MatrixMarket matrix {layout} {kind} {symmetry}\n{sizes}\n".encode())

    seen: dict[int, int] = {}
    found = 0
    for found, (number, text) in enumerate(content, 1):
        if found > count:
            raise ValueError(f"line {number}: there are more entries than the {count} declared")
        if not entry.fullmatch(text):
            hint = "; Matrix Market uses spaces and decimal points, never commas" if "," in text else ""
            raise ValueError(f"line {number}: expected '{' '.join(parts)}', found {quote(text)}{hint}")
        words = text.lower().replace("d", "e").replace("+", "").split()
        if sparse:
            _check_position(number, words, (m, n), symmetry, seen)
        clean.write(" ".join(words).encode() + b"\n")
    if found < count:
        raise ValueError(f"the file is truncated: it declares {count} entries but holds {found}")
    if count == 0:
        return np.zeros((m, n), complex if field == "complex" else float)

    clean.seek(0)
    matrix = scipy.io.mmread(clean, spmatrix=False)
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def _banner(number: int, line: str) -> tuple[str, str, str]:
    match line.lower().split():
        case [
            "%%matrixmarket" | "%matrixmarket",
            "matrix",
            "coordinate" | "array" as layout,
            field,
            symmetry,
        ]:
            if field not in VALUES or (layout, field) == ("array", "pattern"):
                raise ValueError(f"line {number}: {quote(field)} is not a field of the {layout} format")
            if symmetry not in SYMMETRIES:
                raise ValueError(f"line {number}: {quote(symmetry)} is not one of {', '.join(SYMMETRIES)}")
            return layout, field, symmetry
    raise ValueError(
        f"line {number}: expected a banner like '%%MatrixMarket matrix coordinate real general', "
        f"found {quote(line)}"
    )


def _sizes(content: Iterator[tuple[int, str]], layout: str, symmetry: str) -> tuple[int, int, int]:
    """Rows, columns and the number of entries stored."""
    number, text = next(content, (0, ""))
    if not text:
        raise ValueError("the file is truncated: it ends before the line of sizes")
    expected = "rows columns entries" if layout == "coordinate" else "rows columns"
    words = text.split()
    if len(words) != len(expected.split()) or not all(word.isdecimal() for word in words):
        raise ValueError(f"line {number}: expected '{expected}', found {quote(text)}")
    m, n, *count = map(int, words)
    if symmetry == "general":
        return m, n, count[0] if count else m * n
    if m != n:
        raise ValueError(f"line {number}: a {symmetry} matrix must be square, not {m} x {n}")
    triangle = n * (n - 1) // 2 + (0 if symmetry == "skew-symmetric" else n)
    return m, n, count[0] if count else triangle


def _check_position(
    number: int, words: list[str], shape: tuple[int, int], symmetry: str, seen: dict[int, int]
) -> None:
    """Check one entry's row and column, and note its line in `seen`."""
    m, n = shape
    i, j = int(words[0]), int(words[1])
    if not (1 <= i <= m and 1 <= j <= n):
        raise ValueError(f"line {number}: entry ({i}, {j}) is outside a {m} x {n} matrix; indices start at 1")
    if i == j and symmetry == "skew-symmetric" and any(map(float, words[2:])):
        raise ValueError(f"line {number}: a skew-symmetric matrix must have a zero diagonal")
    mirrored = symmetry != "general"
    earlier = seen.setdefault(j * n + i if mirrored and i < j else i * n + j, number)
    if earlier != number:
        hint = f"; a {symmetry} file stores only one triangle" if mirrored and i != j else ""
        raise ValueError(f"line {number}: entry ({i}, {j}) was already given on line {earlier}{hint}")
