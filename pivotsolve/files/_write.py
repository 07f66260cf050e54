"""Write arrays at full precision, so that a file is either complete or as it was."""

import gzip
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
from numpy.typing import ArrayLike

from ._atomic import check_destination, replacing
from ._common import ARCHIVES, BINARY, MARKET, Array, PathLike, extension, is_gzipped

DELIMITERS = {".csv": ",", ".tsv": "\t", ".txt": " ", ".dat": " "}


def check_output(path: PathLike, *, several: bool = False) -> None:
    """Raise now, ahead of long work, if `path` is no place to write one array (or `several`)."""
    path = Path(path)
    known = ARCHIVES if several else (*BINARY, *MARKET, *DELIMITERS)
    try:
        if extension(path) not in known:
            content = "several arrays" if several else "an array"
            raise ValueError(f"to hold {content}, the name must end in one of {', '.join(known)}")
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    check_destination(path)


def write_matrix(path: PathLike, array: ArrayLike, *, name: str = "x") -> None:
    """Write one array, called `name` in a .npz or .mat file. Formats without vectors get a column."""
    write_arrays(path, {name: array})


def write_arrays(path: PathLike, arrays: Mapping[str, ArrayLike]) -> None:
    """Write named arrays, such as factors and pivots. Only .npz and .mat hold more than one."""
    check_output(path, several=len(arrays) != 1)
    path = Path(path)
    suffix = extension(path)
    named = {name: np.asarray(array) for name, array in arrays.items()}
    for name, array in named.items():
        if array.dtype.kind not in "biufc":
            raise ValueError(f"{path}: {name} must hold numbers, not dtype {array.dtype}")
        if array.ndim > 2 and suffix not in BINARY:
            raise ValueError(f"{path}: shape {array.shape} needs one of {', '.join(BINARY)}, not {suffix}")

    with replacing(path) as file, gzip.open(file, "wb") if is_gzipped(path) else nullcontext(file) as stream:
        _dump(stream, suffix, named)


def _dump(stream: Any, suffix: str, named: dict[str, Any]) -> None:
    if suffix == ".npz":
        np.savez(stream, **named)
    elif suffix == ".mat":
        scipy.io.savemat(stream, named, oned_as="column")
    elif suffix == ".npy":
        np.save(stream, next(iter(named.values())))
    elif suffix in MARKET:
        scipy.io.mmwrite(stream, _table(*named.values()), symmetry="general")
    else:
        for row in _table(*named.values()):
            stream.write(DELIMITERS[suffix].join(map(repr, row.tolist())).encode() + b"\n")


def _table(array: Array) -> Array:
    """Two dimensions of doubles, whose shortest digits read back as exactly the values given."""
    table = array.reshape(-1, 1) if array.ndim < 2 else array
    return table.astype(complex if array.dtype.kind == "c" else float, copy=False)
