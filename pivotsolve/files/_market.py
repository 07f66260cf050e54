"""Read Matrix Market files.

`scipy.io.mmread` ignores whatever follows the first thing on a line that looks like a number. So every line
is checked here, and SciPy is handed a clean copy. It sums the values of a repeated entry.
"""

import io
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import scipy.io

from ._common import Array, dense, numbered_lines, quote, require_memory
from ._numbers import FLAGS, REAL, to_real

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
    entry = re.compile(r"\s+".join(numbers), FLAGS)
    clean = io.BytesIO()
    kind = field if field in ("complex", "pattern") else "real"  # an integer may not fit in 64 bits
    sizes = f"{m} {n} {count}" if sparse else f"{m} {n}"
    clean.write(f"%%MatrixMarket matrix {layout} {kind} {symmetry}\n{sizes}\n".encode())

    seen: dict[tuple[int, int], int] = {}
    found = 0
    for found, (number, text) in enumerate(content, 1):
        if found > count:
            raise ValueError(f"line {number}: there are more entries than the {count} declared")
        if not entry.fullmatch(text):
            hint = "; Matrix Market uses spaces and decimal points, never commas" if "," in text else ""
            raise ValueError(f"line {number}: expected '{' '.join(parts)}', found {quote(text)}{hint}")
        words = text.split()
        place = words[:2] if sparse else []
        try:
            values = [to_real(word) for word in words[len(place) :]]
            if sparse:
                position = int(place[0]), int(place[1])
                _check_entry(position, values, (m, n), symmetry, seen)
                if symmetry != "general":
                    seen[position] = number
        except ValueError as error:
            raise ValueError(f"line {number}: {error}") from None
        clean.write(" ".join([*place, *map(repr, values)]).encode() + b"\n")
    if found < count:
        raise ValueError(f"the file is truncated: it declares {count} entries but holds {found}")
    if count == 0:
        return np.zeros((m, n), complex if field == "complex" else float)

    clean.seek(0)
    return dense(scipy.io.mmread(clean, spmatrix=False))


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


def _check_entry(
    position: tuple[int, int],
    values: list[float],
    shape: tuple[int, int],
    symmetry: str,
    seen: dict[tuple[int, int], int],
) -> None:
    """`seen` has the line of each earlier entry that stands for its mirror image too."""
    (i, j), (m, n) = position, shape
    if not (1 <= i <= m and 1 <= j <= n):
        raise ValueError(f"entry ({i}, {j}) is outside a {m} x {n} matrix; indices start at 1")
    if i == j and symmetry == "skew-symmetric" and any(values):
        raise ValueError("a skew-symmetric matrix must have a zero diagonal")
    if i != j and (j, i) in seen:
        raise ValueError(
            f"entry ({i}, {j}) was already given on line {seen[j, i]}; "
            f"a {symmetry} file stores only one triangle"
        )
