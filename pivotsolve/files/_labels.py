"""Tell a table's titles, header and row labels from its numbers."""

import itertools
import re
from typing import NamedTuple

from ._common import quote
from ._numbers import VALUE_LIKE

INDEX_NAME = re.compile(r"i|id|idx|index|row\w*|label|unnamed: 0", re.IGNORECASE)
TRIPLET_NAMES = re.compile(r"(i|row\w*) (j|col\w*) .*", re.IGNORECASE)


class Row(NamedTuple):
    line: int
    cells: list[str]
    named: bool  # the first cell alone is in quotes, as R writes a row's name


def split_header(rows: list[Row], header: bool | None) -> tuple[list[str], list[Row]]:
    """The last line above the data, which is a header or a title, and the data."""
    start = 0
    while start < len(rows) and _is_heading(rows[start].cells, len(rows[-1].cells)):
        start += 1
    as_wide = start > 0 and len(rows[start - 1].cells) == len(rows[-1].cells)
    if start < len(rows) and header is None:
        start += _is_numbered_header(rows[start:])
    elif start < len(rows) and header:
        start += not (as_wide or (start > 0 and _lacks_corner(rows[start - 1].cells, rows[start:])))
    elif header is False and as_wide:
        start -= 1  # then it is a row of the data, and a faulty one
    if start == len(rows):
        raise ValueError(f"line {rows[-1].line}: expected numbers, found {quote(' '.join(rows[-1].cells))}")
    return rows[start - 1].cells if start else [], rows[start:]


def _is_heading(cells: list[str], width: int) -> bool:
    """Only labels, or a title such as "Test 3". A row of data with a typing slip in it is neither."""
    values = [bool(VALUE_LIKE.fullmatch(cell)) for cell in cells if cell]
    return not any(values) or (not values[0] and len(cells) != width and sum(values) < max(2, width - 1))


def _is_numbered_header(rows: list[Row]) -> bool:
    """pandas labels columns 0, 1, 2, ... That is certain only beside row labels numbered likewise."""
    (line, names, _), *body = rows
    counting = [str(i) for i in range(max(len(names), len(body)))]
    if not body or len(names) < 2:
        return False
    if names == ["", *counting[: len(names) - 1]]:
        return [row.cells[0] for row in body] == counting[: len(body)]
    if names == counting[: len(names)] and (len(body) == len(names) or _no_integers(body)):
        raise ValueError(
            f"line {line}: {quote(' '.join(names))} may be column numbers or a row of the matrix; "
            "give --header or --no-header"
        )
    return False


def _no_integers(rows: list[Row], margin: int = 0) -> bool:
    return not any(cell.lstrip("-").isdecimal() for row in rows for cell in row.cells[margin:])


def _lacks_corner(names: list[str], rows: list[Row]) -> bool:
    """R's `write.table` puts no name above the rows' names. A title may have as many words by chance."""
    return len(names) == len(rows[0].cells) - 1 and (names[0] == "V1" or all(row.named for row in rows))


def has_row_labels(names: list[str], rows: list[Row], told: bool | None, is_rhs: bool) -> bool:
    """One option serves all files of a command, so it leaves alone a table that is complete as it stands."""
    width = len(rows[0].cells)
    if width == 1 or told is False:
        return False
    if _shows_row_labels(names, rows):
        return True
    if not is_rhs and _are_triplets(names, rows):
        raise ValueError(
            f"line {rows[0].line}: the lines look like triplets (row, column, value). Save a sparse matrix "
            "as .mtx, .mat or .npz; if this is a dense one, give --no-row-labels"
        )
    complete = len(rows) == (1 if is_rhs else width)
    if (
        not (complete or told)
        and len(names) == width - 1
        and _steps(rows, width - 1) == {1} != _steps(rows, 0)
    ):
        raise ValueError(
            f"line {rows[0].line}: the last column has no name and counts the rows. Remove it if it labels "
            "them, or else give --no-row-labels"
        )
    corner = names[0] if len(names) == width else ""
    if not (INDEX_NAME.fullmatch(corner) or (not complete and _looks_like_an_index(names, rows, is_rhs))):
        return bool(told) and not complete
    if told is None:
        start = quote(", ".join(row.cells[0] for row in rows[:3]))
        raise ValueError(
            f"line {rows[0].line}: the first column, which starts {start}, may be row labels or numbers; "
            "give --row-labels or --no-row-labels"
        )
    return True


def _shows_row_labels(names: list[str], rows: list[Row]) -> bool:
    """By an empty or missing corner above them, by their quotes, or by being words under a header."""
    if all(row.named for row in rows) or _lacks_corner(names, rows):
        return True
    if len(names) == len(rows[0].cells) and not names[0] and all(names[1:]):
        return True
    words = all(row.cells[0] and not VALUE_LIKE.fullmatch(row.cells[0]) for row in rows)
    return words and len(rows) > 1 and len(rows[0].cells) - len(names) in (0, 1) and bool(names)


def _integers(rows: list[Row], column: int) -> list[int]:
    """A column of unsigned integers; nothing if it is not one."""
    cells = [cell for row in rows for cell in row.cells[column : column + 1] if cell.isdecimal()]
    return list(map(int, cells)) if len(cells) == len(rows) else []


def _steps(rows: list[Row], column: int) -> set[int]:
    return {after - before for before, after in itertools.pairwise(_integers(rows, column))}


def _looks_like_an_index(names: list[str], rows: list[Row], is_rhs: bool) -> bool:
    """A first column that counts, with a second sign. A b of several columns is rare, so there gaps count."""
    steps = _steps(rows, 0)
    if not (steps == {1} or (is_rhs and min(steps, default=0) > 0)):
        return False
    stands_out = _no_integers(rows, margin=1) or (is_rhs and rows[0].cells[0] == "0")
    return bool(names) or (len(rows) > 2 and stands_out)


def _are_triplets(names: list[str], rows: list[Row]) -> bool:
    """By their header, or because two columns give distinct places in every row and column of a matrix."""
    i, j = _integers(rows, 0), _integers(rows, 1)
    if len(rows[0].cells) != 3 or not (i and j):
        return False
    if len(names) == 3 and TRIPLET_NAMES.fullmatch(" ".join(names)):
        return True
    places = set(zip(i, j, strict=True))
    return len(places) == len(rows) > 3 and set(i) == set(j) and min(i) <= 1 and max(i) - min(i) < len(set(i))
