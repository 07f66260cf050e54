"""Tell a table's titles, header and row labels from its numbers."""

import itertools
import re

from ._cells import Row
from ._common import quote
from ._numbers import VALUE_LIKE

INDEX_NAME = re.compile(r"i|id|idx|index|row\w*|label|unnamed: 0", re.IGNORECASE)
UNIT = re.compile(r"\W*(1/\(?[^\W\d].*|-|1[])])\W*")  # such as 1/s, - or [1], which resemble values
TRIPLET_NAMES = re.compile(r"(i|row\w*) (j|col\w*) .*", re.IGNORECASE)


def split_headings(rows: list[Row]) -> tuple[list[Row], list[Row]]:
    """The lines of words at the top (titles, a header, units), and the rest."""
    width = len(rows[-1].cells)
    for start, row in enumerate(rows):
        if not _is_heading(row.cells, width, may_be_units=start > 0):
            return rows[:start], rows[start:]
    raise ValueError(f"line {rows[-1].line}: expected numbers, found {quote(rows[-1].text)}")


def split_header(
    headings: list[Row], rows: list[Row], header: bool | None, rhs_rows: int | None
) -> tuple[list[str], list[Row]]:
    """The header or title, and the data. One option serves all files, so it leaves a complete b whole."""
    width = len(rows[-1].cells)
    # A header names more of the columns than a title above it, or a row of units below it.
    last_two = [row.cells for row in reversed(headings[-2:])]
    names = max(last_two, key=lambda cells: sum(map(bool, cells)) * (len(cells) <= width), default=[])
    as_wide = len(names) == width
    if header is False and as_wide:
        return [], [headings[-1], *rows]  # then it is a row of the data, and a faulty one
    complete = len(rows) == 1 or (len(rows) == rhs_rows and (len(rows), width) != (2, 2))
    told = header and not (as_wide or complete or _lacks_corner(names, rows))
    if told or (header is None and _is_numbered_header(rows)):
        return rows[0].cells, rows[1:]
    return names, rows


def _is_heading(cells: list[str], width: int, may_be_units: bool) -> bool:
    """Only labels, or a title such as "Test 3". A row of data with a typing slip in it is neither."""
    values = [
        bool(VALUE_LIKE.fullmatch(cell))
        for cell in cells
        if cell and not (may_be_units and UNIT.fullmatch(cell))
    ]
    return not any(values) or (not values[0] and len(cells) != width and sum(values) < max(2, width - 1))


def _is_numbered_header(rows: list[Row]) -> bool:
    """Numbers can name columns. That is certain only beside R's quoted row names, or pandas' 0, 1, 2, ..."""
    names, body = rows[0].cells, rows[1:]
    if not body or len(names) < 2:
        return False
    if rows[0].text.endswith('"') and all(row.named for row in body):
        return not names[0] or _lacks_corner(names, body)
    if names == ["", *map(str, range(len(names) - 1))]:
        return all(row.first == str(i) for i, row in enumerate(body))
    if names == [*map(str, range(len(names)))] and (len(body) == len(names) or _no_integers(body)):
        raise ValueError(
            f"line {rows[0].line}: {quote(' '.join(names))} may be column numbers or a row of the matrix; "
            "give --header or --no-header"
        )
    return False


def _no_integers(rows: list[Row], margin: int = 0) -> bool:
    return not any(cell.lstrip("-").isdecimal() for row in rows for cell in row.cells[margin:])


def _lacks_corner(names: list[str], rows: list[Row]) -> bool:
    """R's `write.table` puts no name above the rows' names. A title may have as many words by chance."""
    return len(names) == len(rows[0].cells) - 1 and (names[:1] == ["V1"] or all(row.named for row in rows))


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
    words = all(row.first and not VALUE_LIKE.fullmatch(row.first) for row in rows)
    return words and len(rows) > 1 and len(rows[0].cells) - len(names) in (0, 1) and bool(names)


def _integers(rows: list[Row], column: int) -> list[int]:
    """A column of unsigned integers; nothing if it is not one."""
    cells = ("".join(row.cells[column : column + 1]) if column else row.first for row in rows)
    integers = list(map(int, itertools.takewhile(str.isdecimal, cells)))
    return integers if len(integers) == len(rows) else []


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
    if len(rows[0].cells) != 3 or not ((i := _integers(rows, 0)) and (j := _integers(rows, 1))):
        return False
    if len(names) == 3 and TRIPLET_NAMES.fullmatch(" ".join(names)):
        return True
    places = set(zip(i, j, strict=True))
    return len(places) == len(rows) > 3 and set(i) == set(j) and min(i) <= 1 and max(i) - min(i) < len(set(i))
