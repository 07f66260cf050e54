"""Read delimited text, as people and spreadsheets write it. What could mean two things is an error."""

import re
from pathlib import Path

from ._cells import Row, decimal_mark, numbers
from ._common import Contents, Options, numbered_lines, open_text, quote
from ._labels import has_row_labels, split_header, split_headings
from ._numbers import FLAGS, REAL, VALUE_LIKE
from ._octave import require_one_table
from ._sized import read_sized

DECIMAL_COMMA = re.compile(r"[+-]?\d+,\d+(e[+-]?\d+)?", FLAGS)
COMMENT = re.compile(r"\s*(%|#(?!N/A|[A-Z/0]+[!?]))")  # but not a spreadsheet's #DIV/0!
PAIR = re.compile(rf"\( *({REAL}) *, *({REAL}) *\)", FLAGS)
BLANK = re.compile(r'[\s,;|"\x1a]*')


def read_text(path: Path, options: Options, rhs_rows: int | None, square: bool) -> Contents:
    """`rhs_rows` is given for b, which may well be one column: there a lone comma may be a decimal comma."""
    decimal = options.get("decimal")
    lines = _content(path) if decimal == "," else _with_pairs_joined(_content(path))
    delimiter = _delimiter(lines[-1][1], decimal)
    table = [Row.of(number, line, delimiter) for number, line in lines]
    headings, rows = split_headings(table)
    if sized := read_sized(rows, options, rhs_rows, square):
        return sized
    names, rows = split_header(headings, rows, options.get("header"), rhs_rows)
    if delimiter != " " and len(names) >= len(rows[0].cells):
        _require_values_under(names, rows)
    if len(rows) < (rhs_rows or 0) <= len(table) and len(rows[0].cells) == 1:
        last = table[-len(rows) - 1]
        raise ValueError(
            f"line {last.line}: {quote(last.text)} is taken as a header, which leaves {len(rows)} "
            f"values, but b needs {rhs_rows} rows"
        )
    # Two columns of b may be one with decimal commas, or one with row labels.
    one_column = decimal is None and delimiter == "," and len(rows) == rhs_rows and _have_one_comma(rows)
    told = options.get("row_labels")
    if (not one_column or told or len(names) > 1) and has_row_labels(names, rows, told, rhs_rows is not None):
        rows = [row.without_label() for row in rows]
    elif one_column:
        raise ValueError(
            f"line {rows[0].line}: {quote(','.join(rows[0].cells))} may be two numbers, one with a decimal "
            "comma, or one after a row label; give '--decimal .', '--decimal ,' or --row-labels"
        )
    return Contents(numbers(rows, decimal or decimal_mark(rows)))


def _content(path: Path) -> list[tuple[int, str]]:
    lines, comments = [], []
    with open_text(path) as file:
        for number, line in numbered_lines(file):
            if COMMENT.match(line):
                if "%matrixmarket" in line[:80].lower():
                    raise ValueError(
                        f"line {number}: this is a Matrix Market file; give it the extension .mtx"
                    )
                comments.append(line)
            elif not BLANK.fullmatch(line):
                lines.append((number, line.rstrip("\n").replace("\N{MINUS SIGN}", "-")))
    require_one_table(comments)
    if not lines:
        raise ValueError("the file holds no numbers")
    return lines


def _with_pairs_joined(lines: list[tuple[int, str]]) -> list[tuple[int, str]]:
    """C++, Fortran and Octave write 4+4i as (4,4). Among plain numbers, that may be an accountant's -4.4."""
    if any(VALUE_LIKE.fullmatch(line) and PAIR.sub("", line).strip(' \t,;|"') for _, line in lines):
        return lines
    return [(number, PAIR.sub(_joined, line) if "(" in line else line) for number, line in lines]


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


def _have_one_comma(rows: list[Row]) -> bool:
    return all(DECIMAL_COMMA.fullmatch(",".join(row.cells)) for row in rows)


def _require_values_under(names: list[str], rows: list[Row]) -> None:
    for column, name in enumerate(names):
        if name and not any(column < len(row.cells) and row.cells[column] for row in rows):
            raise ValueError(
                f"line {rows[0].line}: the header names {len(names)} columns, but {quote(name)} has no values"
            )
