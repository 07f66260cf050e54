"""Read delimited text, as people and spreadsheets write it. What could mean two things is an error."""

import csv
import re
from pathlib import Path

import numpy as np

from ._common import Array, Options, numbered_lines, quote
from ._labels import Row, has_row_labels, split_header
from ._numbers import FLAGS, REAL, VALUE_LIKE, to_number
from ._octave import require_one_table

GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 or 1.234
DECIMAL_COMMA = re.compile(r"[+-]?\d+,\d+(e[+-]?\d+)?", FLAGS)
COMMENT = re.compile(r"\s*(%|#(?!N/A|[A-Z/0]+[!?]))")  # but not a spreadsheet's #DIV/0!
PAIR = re.compile(rf"\( *({REAL}) *, *({REAL}) *\)", FLAGS)
QUOTED_FIRST = re.compile(r'\s*"[^",]+"[^"]+')  # a comma would be reason enough for the quotes


def read_text(path: Path, options: Options, rhs_rows: int | None) -> Array:
    """`rhs_rows` is given for b, which may well be one column: there a lone comma may be a decimal comma."""
    decimal = options.get("decimal")
    lines = _content(path) if decimal == "," else _with_pairs_joined(_content(path))
    delimiter = _delimiter(lines[-1][1], decimal)
    table = [row for number, line in lines if (row := _split(number, line, delimiter)).cells]
    names, rows = split_header(table, options.get("header"))
    if delimiter != " " and len(names) > (width := max(len(row.cells) for row in rows)):
        raise ValueError(
            f"line {rows[0].line}: the header names {len(names)} columns, but only {width} have values"
        )
    if len(table) == rhs_rows == len(rows) + 1 and len(names) == len(rows[0].cells) == 1:
        raise ValueError(
            f"line {table[0].line}: {quote(names[0])} is taken as a header, which leaves {len(rows)} "
            f"values, but b needs {rhs_rows} rows"
        )
    # Two columns of b may be one with decimal commas, or one with row labels.
    one_column = decimal is None and delimiter == "," and len(rows) == rhs_rows and _have_one_comma(rows)
    told = options.get("row_labels")
    if (not one_column or told or len(names) > 1) and has_row_labels(names, rows, told, rhs_rows is not None):
        rows = [row._replace(cells=["", *(row.cells[1:] or ["(nothing)"])]) for row in rows]
    elif one_column:
        raise ValueError(
            f"line {rows[0].line}: {quote(','.join(rows[0].cells))} may be two numbers, one with a decimal "
            "comma, or one after a row label; give '--decimal .', '--decimal ,' or --row-labels"
        )
    decimal = decimal or _decimal_mark(rows, delimiter)

    margin = min(next(i for i, cell in enumerate(row.cells) if cell) for row in rows)
    values = [_numbers(row, margin, decimal) for row in rows]
    for row in rows:
        if len(row.cells) != len(rows[0].cells):
            hint = "; if commas are decimal commas, give '--decimal ,'" if delimiter == "," else ""
            raise ValueError(
                f"line {row.line}: {len(row.cells) - margin} values, "
                f"but line {rows[0].line} has {len(rows[0].cells) - margin}{hint}"
            )
    return np.array(values)


def _content(path: Path) -> list[tuple[int, str]]:
    lines, comments = [], []
    for number, line in numbered_lines(path):
        if "%matrixmarket" in line[:80].lower():
            raise ValueError(f"line {number}: this is a Matrix Market file; give it the extension .mtx")
        if COMMENT.match(line):
            comments.append(line)
        elif line.strip(' \t,;|"\x1a'):
            lines.append((number, line.replace("\N{MINUS SIGN}", "-")))
    require_one_table(comments)
    if not lines:
        raise ValueError("the file holds no numbers")
    return lines


def _with_pairs_joined(lines: list[tuple[int, str]]) -> list[tuple[int, str]]:
    """C++, Fortran and Octave write 4+4i as (4,4). Among plain numbers, that may be an accountant's -4.4."""
    if any(VALUE_LIKE.fullmatch(line) and PAIR.sub("", line).strip(' \t,;|"') for _, line in lines):
        return lines
    return [(number, PAIR.sub(_joined, line)) for number, line in lines]


def _joined(pair: re.Match[str]) -> str:
    return f"{pair[1]}{'' if pair[2][0] in '+-' else '+'}{pair[2]}i"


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
    return Row(number, cells, named=len(cells) > 1 and bool(QUOTED_FIRST.fullmatch(line)))


def _have_one_comma(rows: list[Row]) -> bool:
    return all(DECIMAL_COMMA.fullmatch(",".join(row.cells)) for row in rows)


def _decimal_mark(rows: list[Row], delimiter: str) -> str:
    """The mark that goes with the delimiter, unless only the other occurs and cannot be grouping digits."""
    usual, other = (",", ".") if delimiter == ";" else (".", ",")
    if any(usual in cell for row in rows for cell in row.cells):
        return usual
    marked = [(row.line, cell) for row in rows for cell in row.cells if other in cell]
    if marked and all(GROUPED.fullmatch(cell) for _, cell in marked):
        line, cell = marked[0]
        raise ValueError(
            f"line {line}: the {other!r} in {cell!r} may mark decimals or thousands; give "
            f"'--decimal {other}', or save the file without thousands separators"
        )
    return other if marked else usual


def _numbers(row: Row, margin: int, decimal: str) -> Array:
    """The row's values, after `margin` columns that are empty throughout the file."""
    spelling = str.maketrans(",.", ".,") if decimal == "," else {}
    values = []
    for column, cell in enumerate(row.cells[margin:], margin + 1):
        try:
            if (value := to_number(cell.translate(spelling))) is None:
                raise ValueError(_why_no_number(cell, column, decimal))
        except ValueError as error:
            raise ValueError(f"line {row.line}, column {column}: {error}") from None
        values.append(value)
    return np.array(values)


def _why_no_number(cell: str, column: int, decimal: str) -> str:
    cause = f"{quote(cell)} is not a number" if cell else "the cell is empty"
    if column == 1 and not VALUE_LIKE.fullmatch(cell):
        return f"{cause}; to pass over labels, give --header or --row-labels"
    if ("." if decimal == "," else ",") in cell:
        return f"{cause} with {decimal!r} as decimal mark and no thousands separator"
    return cause
