"""The rows of delimited text, and their numbers. NumPy converts them in bulk where it can."""

import contextlib
import csv
import functools
import re
from dataclasses import dataclass

import numpy as np

from ._common import Array, quote
from ._numbers import VALUE_LIKE, may_underflow, to_number

GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 or 1.234
QUOTED_FIRST = re.compile(r'\s*"[^",]+"[^"]+')  # a comma would be reason enough for the quotes
FIRST_CELL = {delimiter: re.compile(rf' *("([^"]|"")*")?[^{delimiter}]*') for delimiter in ",;\t| "}


@dataclass
class Row:
    """A line, which is split only if someone asks for its cells: most lines of a large file never are."""

    line: int
    text: str
    delimiter: str

    @classmethod
    def of(cls, line: int, text: str, delimiter: str) -> "Row":
        text = text.replace("\t", " ").strip() if delimiter == " " else text
        return cls(line, text.rstrip(delimiter + " "), delimiter)

    @functools.cached_property
    def cells(self) -> list[str]:
        """Without the empty ones at the end."""
        try:
            cells = next(csv.reader([self.text], delimiter=self.delimiter, skipinitialspace=True))
        except csv.Error as error:
            raise ValueError(f"line {self.line}: {error}") from error
        cells = [cell.strip() for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        return cells

    @property
    def first(self) -> str:
        return self.text[: self._end_of_first].strip().strip('"').strip()

    @property
    def named(self) -> bool:
        """Whether the first cell alone is in quotes, as R writes a row's name."""
        return bool(QUOTED_FIRST.fullmatch(self.text))

    def without_label(self) -> "Row":
        rest = self.text[self._end_of_first :] or f"{self.delimiter}(nothing)"
        return Row(self.line, '""' + rest, self.delimiter)

    @property
    def _end_of_first(self) -> int:
        match = FIRST_CELL[self.delimiter].match(self.text)
        return match.end() if match else 0


def decimal_mark(rows: list[Row]) -> str:
    """The mark that goes with the delimiter, unless only the other occurs and cannot be grouping digits."""
    delimiter = rows[0].delimiter
    usual, other = (",", ".") if delimiter == ";" else (".", ",")
    if any(usual in row.text for row in rows):
        return usual
    suspects = [
        row
        for row in rows
        if other in row.text and (other != delimiter or '"' in row.text.removeprefix('""'))
    ]
    marked = ((row.line, cell) for row in suspects for cell in row.cells if other in cell)
    line, cell = next(marked, (0, ""))
    if GROUPED.fullmatch(cell) and all(GROUPED.fullmatch(later) for _, later in marked):
        raise ValueError(
            f"line {line}: the {other!r} in {cell!r} may mark decimals or thousands; give "
            f"'--decimal {other}', or save the file without thousands separators"
        )
    return other if cell else usual


def numbers(rows: list[Row], decimal: str) -> Array:
    """The table of values. Columns that are empty throughout are left out."""
    table = _in_bulk(rows, decimal)
    return _by_cells(rows, decimal) if table is None else table


def _in_bulk(rows: list[Row], decimal: str) -> Array | None:
    """None if NumPy cannot read the rows, or might misread them."""
    cells, delimiter = rows[0].cells, rows[0].delimiter
    if decimal == delimiter:
        return None
    spelling = str.maketrans("dDi", "eej") | (str.maketrans(",.", ".,") if decimal == "," else {})
    text = "\n".join(row.text for row in rows).translate(spelling)
    if "(" in text and text.count("(") != text.count("j)"):  # NumPy reads an accountant's (5) as 5
        return None
    with contextlib.suppress(ValueError):
        table = np.loadtxt(
            text.split("\n"),
            dtype=complex if "j" in text else float,
            delimiter=None if delimiter == " " else delimiter,
            converters={column: _require_empty for column, cell in enumerate(cells) if not cell},
            comments=None,
            quotechar='"',
            ndmin=2,
        )
        has_zeros = not table.view(float).all()
        if table.shape == (len(rows), len(cells)) and not (has_zeros and may_underflow(text)):
            return table if all(cells) else table[:, [bool(cell) for cell in cells]]
    return None


def _require_empty(cell: str) -> float:
    if cell.strip():
        raise ValueError("the column is not empty")
    return 0.0


def _by_cells(rows: list[Row], decimal: str) -> Array:
    """Knows the rarer spellings, and names the place and cause of a fault."""
    filled = {column for row in rows for column, cell in enumerate(row.cells) if cell}
    values = [[_number(row, i, decimal) for i in range(len(row.cells)) if i in filled] for row in rows]
    for row, found in zip(rows, values, strict=True):
        if len(found) != len(values[0]):
            hint = "; if commas are decimal commas, give '--decimal ,'" if row.delimiter == "," else ""
            if len(values[0]) <= 2 < len(found) and all(cell.isdecimal() for cell in rows[0].cells):
                hint = f"; if that is the size, it does not fit the {len(rows) - 1} lines below it{hint}"
            raise ValueError(
                f"line {row.line}: {len(found)} values, but line {rows[0].line} has {len(values[0])}{hint}"
            )
    return np.array(values)


def _number(row: Row, column: int, decimal: str) -> float | complex:
    cell = row.cells[column]
    try:
        value = to_number(cell.translate(str.maketrans(",.", ".,")) if decimal == "," else cell)
        if value is None:
            raise ValueError(_why_no_number(cell, column, decimal, row.delimiter))
    except ValueError as error:
        raise ValueError(f"line {row.line}, column {column + 1}: {error}") from None
    return value


def _why_no_number(cell: str, column: int, decimal: str, delimiter: str) -> str:
    cause = f"{quote(cell)} is not a number" if cell else "the cell is empty"
    if len(words := cell.split()) > 1 and all(to_number(word) is not None for word in words):
        return f"{cause}; here only {delimiter!r} separates numbers, and they cannot hold spaces"
    if column == 0 and not VALUE_LIKE.fullmatch(cell):
        return f"{cause}; to pass over labels, give --header or --row-labels"
    if ("." if decimal == "," else ",") in cell:
        return f"{cause} with {decimal!r} as decimal mark and no thousands separator"
    return cause
