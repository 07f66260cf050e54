"""Matrix Market and Harwell-Boeing files store one triangle of a matrix that has a symmetry."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import coo_array

from ._common import Array, dense

MIRRORS: dict[str, Callable[[Array], Array]] = {
    "symmetric": np.positive,
    "skew-symmetric": np.negative,
    "hermitian": np.conjugate,
}
SYMMETRIES = ("general", *MIRRORS)


def is_one_triangle(entries: Any, symmetry: str) -> bool:
    """Whether the entries of a COO array lie where this symmetry lets a file store them."""
    if symmetry == "skew-symmetric" and entries.data[entries.row == entries.col].any():
        return False
    return bool(
        symmetry == "general" or (entries.row >= entries.col).all() or (entries.row <= entries.col).all()
    )


def from_entries(entries: Any, symmetry: str) -> Array:
    """The dense matrix for a COO array. Repeated entries are summed."""
    if symmetry == "general":
        return dense(entries)
    off = entries.row != entries.col
    values = np.append(entries.data, MIRRORS[symmetry](entries.data[off]))
    rows, columns = np.append(entries.row, entries.col[off]), np.append(entries.col, entries.row[off])
    return dense(coo_array((values, (rows, columns)), shape=entries.shape))
