"""Read Matrix Market files.

`scipy.io.mmread` is fast, but ignores whatever follows the first thing on a line that looks like a number,
and does not count a symmetric array's entries. So the text is checked first, in bulk: but for their digits,
millions of lines have only a few distinct patterns. If one of those is not plain, the file is read by lines,
to name the fault or to give SciPy a tidy copy.
"""

import contextlib
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np
import scipy.io

from ._common import Array, numbered_lines, open_text, quote, require_memory
from ._numbers import FLAGS, REAL, may_underflow, to_real
from ._symmetry import SYMMETRIES, from_entries, is_one_triangle

VALUES = {  # field: the numbers that make up one entry's value
    "real": ["value"],
    "double": ["value"],
    "integer": ["value"],
    "unsigned-integer": ["value"],
    "complex": ["real", "imaginary"],
    "pattern": [],
}
INDICES = ["row", "column"]
PIECE = 1 << 17  # characters handled at once: few enough to stay in the cache
PLAIN_NUMBER = r"-?(\d{1,99}(\.\d{0,99})?|\.\d{1,99})(e[+-]?\d{1,9})?"


class Header(NamedTuple):
    layout: str
    field: str
    symmetry: str
    shape: tuple[int, int]
    stored: int  # the number of entries
    last_line: int

    @property
    def sparse(self) -> bool:
        return self.layout == "coordinate"

    @property
    def parts(self) -> list[str]:
        """What the numbers on an entry's line are."""
        return (INDICES if self.sparse else []) + VALUES[self.field]

    @property
    def for_scipy(self) -> str:
        """A header that SciPy reads. Coordinates are not mirrored yet, since their places must be checked."""
        field = self.field if self.field in ("complex", "pattern") else "real"  # integers may exceed 64 bits
        symmetry, count = ("general", self.stored) if self.sparse else (self.symmetry, "")
        m, n = self.shape
        return f"%%MatrixMarket matrix {self.layout} {field} {symmetry}\n{m} {n} {count}\n"

    def entry_pattern(self, number: str) -> str:
        return r"[ \t]+".join(r"\d{1,18}" if part in INDICES else number for part in self.parts)


def read_market(path: Path) -> Array:
    with open_text(path) as file:
        lines = numbered_lines(file)
        layout, field, symmetry = _banner(*next(lines, (1, "")))
        last_line, sizes = next(_without_comments(lines), (0, ""))
        m, n, stored = _sizes(last_line, sizes, layout, symmetry)
        require_memory((m, n), 16 if field == "complex" else 8)
        header = Header(layout, field, symmetry, (m, n), stored, last_line)
        copy, patterns, words = _copy_entries(file, header)

    if 0 < words == stored * len(header.parts) and _is_plain(copy, patterns, header):
        with contextlib.suppress(ValueError, OverflowError):  # a wrong index, explained below
            entries = _parse(copy)
            if not header.sparse or is_one_triangle(entries, symmetry):
                return _matrix(entries, header)
    body = copy.decode().removeprefix(header.for_scipy)
    tidy = header.for_scipy + "".join(f"{line}\n" for line in _checked_lines(body, header))
    if stored == 0:
        return np.zeros((m, n), complex if field == "complex" else float)
    return _matrix(_parse(tidy.encode()), header)


def _copy_entries(file: TextIO, header: Header) -> tuple[bytes, set[str], int]:
    """The rest of the file under the header for SciPy, its distinct patterns, and its count of words."""
    copy = io.BytesIO()
    groups: set[bytes] = set()
    words = 0
    copy.write(header.for_scipy.encode())
    while piece := (file.read(PIECE) + file.readline()).encode():
        copy.write(piece)
        text = np.frombuffer(piece + b"\n", np.uint8)
        ink = text > ord(" ")
        words += int(np.count_nonzero(ink[:-1] > ink[1:]))
        groups.update(_patterns(text, joined=len(header.parts) == 1))
    copy.write(b"\n")
    return copy.getvalue(), {line for group in groups for line in group.decode().split("\r")}, words


def _patterns(text: Array, joined: bool) -> Iterator[bytes]:
    """The lines, with every digit 0. Short ones are joined in pairs by CR, to make fewer Python objects."""
    digits = text - ord("0")
    patterns = text - digits * (digits < 10)
    if joined:
        patterns[np.flatnonzero(text == ord("\n"))[::2]] = ord("\r")
    return io.BytesIO(patterns.data)


def _is_plain(copy: bytes, patterns: set[str], header: Header) -> bool:
    """Whether every line is blank, or an entry that SciPy reads as it is meant."""
    plain = re.compile(rf"[ \t]*({header.entry_pattern(PLAIN_NUMBER)}[ \t]*)?\n?", FLAGS)
    long_exponents = any("e-000" in pattern.lower() for pattern in patterns)
    return all(map(plain.fullmatch, patterns)) and not (long_exponents and may_underflow(copy.decode()))


def _parse(text: bytes) -> Any:
    return scipy.io.mmread(io.BytesIO(text), spmatrix=False)


def _matrix(entries: Any, header: Header) -> Array:
    return from_entries(entries, header.symmetry) if header.sparse else np.asarray(entries)


def _without_comments(lines: Iterator[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    return ((number, text) for number, line in lines if (text := line.partition("%")[0].strip()))


def _checked_lines(body: str, header: Header) -> Iterator[str]:
    """Each entry in plain form. A fault is an error that names its line."""
    entry = re.compile(header.entry_pattern(REAL), FLAGS)
    lines = _without_comments(numbered_lines(body.split("\n"), header.last_line + 1))
    seen: dict[tuple[int, int], int] = {}
    found = 0
    for found, (number, text) in enumerate(lines, 1):
        if found > header.stored:
            raise ValueError(f"line {number}: there are more entries than the {header.stored} declared")
        if not entry.fullmatch(text):
            hint = "; Matrix Market uses spaces and decimal points, never commas" if "," in text else ""
            raise ValueError(f"line {number}: expected '{' '.join(header.parts)}', found {quote(text)}{hint}")
        words = text.split()
        place = words[:2] if header.sparse else []
        try:
            values = [to_real(word) for word in words[len(place) :]]
            if header.sparse:
                position = int(place[0]), int(place[1])
                _check_entry(position, values, header.shape, header.symmetry, seen)
                if header.symmetry != "general":
                    seen[position] = number
        except ValueError as error:
            raise ValueError(f"line {number}: {error}") from None
        yield " ".join([*place, *map(repr, values)])
    if found < header.stored:
        raise ValueError(f"the file is truncated: it declares {header.stored} entries but holds {found}")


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
        f"found {quote(line.strip())}"
    )


def _sizes(number: int, text: str, layout: str, symmetry: str) -> tuple[int, int, int]:
    """Rows, columns and the number of entries stored."""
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
