"""Read NumPy's files, checking each declared size before anything is allocated."""

import functools
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np
import scipy.sparse
from numpy.lib import format as npy

from ._common import Array, Variable, dense, require_memory


def read_npy(file: IO[bytes]) -> Array:
    _require_loadable(*_header(file))
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def npz_variables(path: Path, name: str | None) -> dict[str, Variable]:
    """What `scipy.sparse.save_npz` wrote is one matrix, unless one of its parts is asked for by name."""
    with zipfile.ZipFile(path) as archive:
        headers = {
            entry: _header(archive.open(entry)) for entry in archive.namelist() if entry[-4:] == ".npy"
        }
    if name is None and {"format.npy", "shape.npy", "data.npy"} <= headers.keys():
        for header in headers.values():
            _require_loadable(*header)
        return {"a": Variable((), lambda: dense(scipy.sparse.load_npz(path)))}
    return {
        entry.removesuffix(".npy"): Variable(shape, functools.partial(_read_member, path, entry))
        for entry, (shape, _) in headers.items()
    }


def _read_member(path: Path, entry: str) -> Array:
    with zipfile.ZipFile(path) as archive, archive.open(entry) as member:
        return read_npy(member)


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[Any]]:
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    return shape, dtype


def _require_loadable(shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    if dtype.hasobject:
        raise ValueError("it holds pickled Python objects, which are unsafe to load; save a numeric array")
    require_memory(shape, dtype.itemsize)
