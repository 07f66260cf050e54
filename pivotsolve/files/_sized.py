"""Text that states its size on the first line, as courses and programming exercises write it.

2          2 2        2
2 1 4      2 1        2 1
1 3 7      1 3        1 3
                      4 7
"""

import re

import numpy as np

from ._cells import Row, decimal_mark, numbers
from ._common import Contents, Options, quote

SIZE = re.compile(r"\s*([1-9]\d{0,8})(?:[\s,;]+([1-9]\d{0,8}))?")


def read_sized(rows: list[Row], options: Options, rhs_rows: int | None, square: bool) -> Contents | None:
    """None unless the first row is a size, and what follows has that size.

    `rhs_rows` is given for a b, and `square` says that a square matrix is needed. Either rules out that the
    size is a row of the data.
    """
    if len(rows) < 2 or options.get("header") is False or not (size := SIZE.fullmatch(rows[0].text)):
        return None
    first, *body = rows
    m, n = int(size[1]), int(size[2] or size[1])
    if rhs_rows not in (None, m) or len(body) not in (1, m, m + 1, 2 * m):
        return None
    widths = [len(row.cells) for row in body]
    if rhs_rows is None:
        with_b = m == n and widths in ([n + 1] * m, [n] * (m + 1), [n] * m + [1] * m)
        fits = with_b or widths == [n] * m
    else:
        with_b, fits = False, widths in ([m], [int(size[2] or 1)] * m)
    if not fits:
        return None

    if set(widths) == {len(first.cells)} and not options.get("header"):
        if m == 1:
            return None
        if not square and rhs_rows is None:
            raise ValueError(
                f"line {first.line}: {quote(first.text)} may be the size of the matrix or its first row; "
                "give --header if it is the size, or else --no-header"
            )
    decimal = options.get("decimal") or decimal_mark(body)
    table = numbers(body[:m], decimal)
    if len(body) > m:
        table = np.column_stack([table, numbers(body[m:], decimal).ravel()])
    return Contents(table, last_column_is_b=with_b)
