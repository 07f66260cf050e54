"""Read delimited text, as people and spreadsheets write it. What could mean two things is an error."""

import csv
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ._common import REAL, UNSIGNED, Array, numbered_lines, quote

_FLAGS = re.ASCII | re.IGNORECASE
NUMBER = re.compile(rf"{REAL}|{REAL}[ij]|{REAL} ?[+-] ?{UNSIGNED}[ij]", _FLAGS)
# A value, however mangled or missing, as opposed to a label.
VALUE_LIKE = re.compile(r"\W*(\d.*|inf|infinity|nan\w?|n/?a|null|none)\W*|#.*[!?]|[-?]+", re.IGNORECASE)
GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 or 1.234
DECIMAL_COMMA = re.compile(r"[+-]?\d+,\d+(e[+-]?\d+)?", _FLAGS)
COMMENT = re.compile(r"\s*(%|#(?!N/A|[A-Z/0]+[!?]))")  # but not a spreadsheet's #DIV/0!


class Row(NamedTuple):
    line: int
    cells: list[str]


def read_text(path: Path, decimal: str | None, header: bool | None, rhs_rows: int | None) -> Array:
    """`rhs_rows` is given for b, which may well be one column: there a lone comma may be a decimal comma."""
    lines = _content(path)
    delimiter = _delimiter(lines[-1][1], decimal)
    rows = [row for number, line in lines if (row := _split(number, line, delimiter)).cells]
    first, count = rows[0], len(rows)
    rows = _without_labels(rows, header, delimiter)
    if count == rhs_rows == len(rows) + 1 and len(first.cells) == len(rows[0].cells) == 1:
        raise ValueError(
            f"line {first.line}: {quote(first.cells[0])} is taken as a header, which leaves {len(rows)} "
            f"values, but b needs {rhs_rows} rows"
        )
    if decimal is None and delimiter == "," and len(rows) == rhs_rows:
        _refuse_decimal_comma_column(rows)
    decimal = decimal or _decimal_mark(rows, delimiter)

    margin = min(next(i for i, cell in enumerate(row.cells) if cell) for row in rows)
    values = [_numbers(row, margin, decimal) for row in rows]
    for row in rows:
        if len(row.cells) != len(rows[0].cells):
            hint = "; if commas are decimal commas, set decimal to ','" if delimiter == "," else ""
            raise ValueError(
                f"line {row.line}: {len(row.cells) - margin} values, "
                f"but line {rows[0].line} has {len(rows[0].cells) - margin}{hint}"
            )
    return np.array(values)


def _content(path: Path) -> list[tuple[int, str]]:
    lines = []
    for number, line in numbered_lines(path):
        if "%matrixmarket" in line[:80].lower():
            raise ValueError(f"line {number}: this is a Matrix Market file; give it the extension .mtx")
        if not COMMENT.match(line) and line.strip(' \t,;|"\x1a'):
            lines.append((number, line.replace("\N{MINUS SIGN}", "-")))
    if not lines:
        raise ValueError("the file holds no numbers")
    return lines


def _delimiter(last_line: str, decimal: str | None) -> str:
    """Judged by the last line, which is data where the first may be a title."""
    unquoted = re.sub(r'"[^"]*"', '""', last_line).strip()
    for delimiter in ";\t|":
        if delimiter in unquoted:
            return delimiter
    if decimal == ",":
        return "," if re.search(r'",|,"', unquoted) else " "
    return "," if "," in unquoted and not re.search(r"\d,\d+ +[-+]?\d", unquoted) else " "


def _split(number: int, line: str, delimiter: str) -> Row:
    if delimiter == " ":
        line = line.replace("\t", " ").strip()
    try:
        cells = [
            cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        ]
    except csv.Error as error:
        raise ValueError(f"line {number}: {error}") from error
    while cells and not cells[-1]:
        cells.pop()
    return Row(number, cells)


def _without_labels(rows: list[Row], header: bool | None, delimiter: str) -> list[Row]:
    """Drop titles, the header, and the row labels that an empty corner above them announces."""
    start = 0
    while start < len(rows) and _is_heading(rows[start].cells, len(rows[-1].cells)):
        start += 1
    if start < len(rows) and header is None:
        start += _is_numbered_header(rows[start:])
    elif start < len(rows) and header:
        start += start == 0 or len(rows[start - 1].cells) != len(rows[-1].cells)  # unless just passed
    elif start and header is False and len(rows[start - 1].cells) == len(rows[-1].cells):
        start -= 1  # then it is a row of the data, and a faulty one
    if start == len(rows):
        raise ValueError(f"line {rows[-1].line}: expected numbers, found {quote(' '.join(rows[-1].cells))}")

    names, rows = rows[start - 1].cells if start else [], rows[start:]
    if delimiter != " " and len(names) > (width := max(len(row.cells) for row in rows)):
        raise ValueError(
            f"line {rows[0].line}: the header names {len(names)} columns, but only {width} have values"
        )
    if len(names) == len(rows[0].cells) > 1 and not names[0] and all(names[1:]):
        return [Row(row.line, row.cells[1:] or ["(nothing)"]) for row in rows]
    return rows


def _is_heading(cells: list[str], width: int) -> bool:
    """Only labels, or a title such as "Test 3". A row of data with a typing slip in it is neither."""
    values = [bool(VALUE_LIKE.fullmatch(cell)) for cell in cells if cell]
    return not any(values) or (not values[0] and len(cells) != width and sum(values) < max(2, width - 1))


def _is_numbered_header(rows: list[Row]) -> bool:
    """pandas labels columns 0, 1, 2, ... That is certain only beside row labels numbered likewise."""
    (line, names), *body = rows
    counting = [str(i) for i in range(max(len(names), len(body)))]
    if not body or len(names) < 2:
        return False
    if names == ["", *counting[: len(names) - 1]]:
        return [row.cells[0] for row in body] == counting[: len(body)]
    if names == counting[: len(names)] and (
        len(body) == len(names) or not any(cell.lstrip("-").isdecimal() for row in body for cell in row.cells)
    ):
        raise ValueError(
            f"line {line}: {quote(' '.join(names))} may be column numbers or a row of the matrix; "
            "say whether the file has a header"
        )
    return False


def _refuse_decimal_comma_column(rows: list[Row]) -> None:
    if all(DECIMAL_COMMA.fullmatch(",".join(row.cells)) for row in rows):
        raise ValueError(
            f"line {rows[0].line}: {quote(','.join(rows[0].cells))} may be two numbers or one with a decimal "
            "comma; set decimal to '.' or ','"
        )


def _decimal_mark(rows: list[Row], delimiter: str) -> str:
    """The mark that goes with the delimiter, unless only the other occurs and cannot be grouping digits."""
    usual, other = (",", ".") if delimiter == ";" else (".", ",")
    if any(usual in cell for row in rows for cell in row.cells):
        return usual
    marked = [(row.line, cell) for row in rows for cell in row.cells if other in cell]
    if marked and all(GROUPED.fullmatch(cell) for _, cell in marked):
        line, cell = marked[0]
        raise ValueError(
            f"line {line}: the {other!r} in {cell!r} may mark decimals or thousands; set decimal to "
            f"{other!r}, or save the file without thousands separators"
        )
    return other if marked else usual


def _numbers(row: Row, margin: int, decimal: str) -> Array:
    """The row's values, after `margin` columns that are empty throughout the file."""
    spelling = str.maketrans(",.dD", ".,ee") if decimal == "," else str.maketrans("dD", "ee")
    values: list[complex] = []
    for column, cell in enumerate(row.cells[margin:], margin + 1):
        text = cell.translate(spelling)
        if text.endswith("j)") and text.startswith("("):
            text = text[1:-1].replace("+-", "-")
        if not NUMBER.fullmatch(text):
            cause = f"{quote(cell)} is not a number" if cell else "the cell is empty"
            hint = f" with {decimal!r} as decimal mark and no thousands separator" if "," in text else ""
            raise ValueError(f"line {row.line}, column {column}: {cause}{hint}")
        values.append(complex(text[:-1].replace(" ", "") + "j") if text[-1] in "ijIJ" else float(text))
    return np.array(values)
