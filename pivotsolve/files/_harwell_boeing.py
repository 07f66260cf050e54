"""Read assembled matrices, and their right-hand sides, from Harwell-Boeing and Rutherford-Boeing files.

Four lines of header give a title, the numbers of lines, the type and sizes, and Fortran formats; a fifth
describes the right-hand sides, if there are any. Then come the column pointers, the row indices, the values
and the right-hand sides. Each starts on a new line, and has fields of a fixed width, so numbers may touch.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import coo_array

from ._common import Array, Contents, dense, numbered_lines, open_text, quote, require_memory
from ._numbers import FLAGS, REAL, to_real
from ._symmetry import from_entries, is_one_triangle

SYMMETRIES = {"U": "general", "R": "general", "S": "symmetric", "Z": "skew-symmetric", "H": "hermitian"}
SCALE = re.compile(r"([+-]?\d+)P,?")
REPEATED_FIELD = re.compile(r"\(([1-9]\d*)?\(?(?:I|ES?|D|F|G)([1-9]\d*)(?:\.(\d+))?(?:E\d)?\)+")
NUMBER = re.compile(REAL, FLAGS)


class Format(NamedTuple):
    text: str
    per_line: int
    width: int
    decimals: int
    scale: int


def read_harwell_boeing(path: Path) -> Contents:
    with open_text(path) as file:
        file.readline()  # the title, which may be blank
        lines = numbered_lines(file, 2)
        counts = _header_line(lines, r"(?:\d+\s+){3}\d+(?:\s+(\d+))?", "four or five numbers of lines")
        field, kind, storage, *sizes = _header_line(
            lines, r"([RCPI])([URSZH])([AE])\s+(\d+)\s+(\d+)\s+(\d+).*", "a type such as RUA, and three sizes"
        )
        if storage == "E":
            raise ValueError("it holds unassembled finite elements. Assemble them, and save the matrix")
        (m, n, stored), symmetry = map(int, sizes), SYMMETRIES[kind]
        if symmetry != "general" and m != n:
            raise ValueError(f"a {symmetry} matrix must be square, not {m} x {n}")
        require_memory((m, n), 16 if field == "C" else 8)

        has_rhs = int(counts[0] or 0) > 0
        formats = _formats(lines, 4 if has_rhs else 2 if field == "P" else 3)
        if has_rhs:
            rhs = _header_line(
                lines, r"([FM])\D{0,2}\s+(\d+)\s*(\d*)", "F or M, and the number of b's columns"
            )
        entries = _columns(lines, (m, n), stored, field, *formats[:3])
        if not is_one_triangle(entries, symmetry):
            raise ValueError(f"its type says {symmetry}, but it does not store just one triangle")
        a = from_entries(entries, symmetry)
        if not has_rhs:
            return Contents(a)
        k = int(rhs[1])
        if rhs[0] == "F":
            return Contents(a, _values(lines, m * k, field, formats[3]).reshape(k, m).T)
        return Contents(a, dense(_columns(lines, (m, k), int(rhs[2] or 0), field, *formats[:2], formats[3])))


def _next_line(lines: Iterator[tuple[int, str]], wanted: str) -> tuple[int, str]:
    try:
        return next(lines)
    except StopIteration:
        raise ValueError(f"the file is truncated: it ends where it should have {wanted}") from None


def _header_line(lines: Iterator[tuple[int, str]], pattern: str, wanted: str) -> tuple[str, ...]:
    number, line = _next_line(lines, wanted)
    if not (match := re.fullmatch(pattern, line.strip().upper())):
        raise ValueError(f"line {number}: Harwell-Boeing has {wanted} here, not {quote(line.strip())}")
    return match.groups("")


def _formats(lines: Iterator[tuple[int, str]], needed: int) -> list[Format]:
    number, line = _next_line(lines, "Fortran formats")
    formats = []
    for text in re.findall(r"\([^)]*\)+", "".join(line.upper().split()))[:needed]:
        if not (match := REPEATED_FIELD.fullmatch(SCALE.sub("", text))):
            raise ValueError(f"line {number}: {quote(text)} is not one repeated field, such as (4E20.12)")
        scale = SCALE.search(text)
        formats.append(
            Format(text, int(match[1] or 1), int(match[2]), int(match[3] or 0), int(scale[1]) if scale else 0)
        )
    if len(formats) < needed:
        raise ValueError(f"line {number}: expected {needed} Fortran formats, found {quote(line.strip())}")
    return formats


def _columns(
    lines: Iterator[tuple[int, str]], shape: tuple[int, int], stored: int, field: str, *formats: Format
) -> Any:
    """A COO array from the pointers, indices and values that follow."""
    m, n = shape
    pointers = _indices(lines, n + 1, stored + 1, formats[0], "column pointer")
    if pointers[0] != 0 or pointers[-1] != stored or (np.diff(pointers) < 0).any():
        raise ValueError(f"the column pointers must rise from 1 to {stored + 1}, for {stored} entries")
    rows = _indices(lines, stored, m, formats[1], "row index")
    values = np.ones(stored) if field == "P" else _values(lines, stored, field, formats[2])
    return coo_array((values, (rows, np.repeat(np.arange(n), np.diff(pointers)))), shape=shape)


def _indices(lines: Iterator[tuple[int, str]], count: int, largest: int, form: Format, name: str) -> Array:
    """Counted from 0, where the file counts from 1."""
    indices = []
    for number, text in _fields(lines, count, form, f"a {name}"):
        if not (text.isdecimal() and 1 <= int(text) <= largest):
            raise ValueError(f"line {number}: expected a {name} from 1 to {largest}, found {quote(text)}")
        indices.append(int(text) - 1)
    return np.array(indices, dtype=np.int64)


def _values(lines: Iterator[tuple[int, str]], count: int, field: str, form: Format) -> Array:
    values = []
    for number, text in _fields(lines, 2 * count if field == "C" else count, form, "a value"):
        try:
            values.append(_value(text, form))
        except ValueError as error:
            raise ValueError(f"line {number}: {error}") from None
    return np.array(values, dtype=float).view(complex if field == "C" else float)


def _value(text: str, form: Format) -> float:
    if not NUMBER.fullmatch(text):
        raise ValueError(f"{quote(text)} is not a number in the format {form.text}")
    value = to_real(text)
    # Fortran supplies a missing point, and scales a number that has no exponent. Other writers mean neither.
    shifted = (form.decimals and "." not in text) or (form.scale and re.fullmatch(r"[+-]?[\d.]+", text))
    if shifted and value != 0 and np.isfinite(value):
        raise ValueError(
            f"under the format {form.text}, Fortran would move the decimal point of {quote(text)}. "
            "Write the number with a point and an exponent"
        )
    return value


def _fields(
    lines: Iterator[tuple[int, str]], count: int, form: Format, wanted: str
) -> Iterator[tuple[int, str]]:
    """The next `count` fields, each with the number of its line."""
    for start in range(0, count, form.per_line):
        number, line = _next_line(lines, wanted)
        due = min(form.per_line, count - start)
        if not line.endswith("\n") and len(line) < due * form.width:
            raise ValueError(f"the file is truncated: line {number} stops short, and has no end")
        fields = line.split()  # SciPy writes fields narrower than it declares, but never lets them touch
        if len(fields) != due:
            fields = ["".join(line[i * form.width : (i + 1) * form.width].split()) for i in range(due)]
        yield from ((number, field) for field in fields)
