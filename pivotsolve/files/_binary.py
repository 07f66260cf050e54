"""Read NumPy's and MATLAB's files, checking each declared size before anything is allocated."""

import zipfile
from collections.abc import Collection
from typing import IO, Any

import numpy as np
import scipy.io
import scipy.sparse
from numpy.lib import format as npy

from ._common import Array, require_memory

MATLAB_NUMBERS = ("double", "single", "sparse", "logical", "int", "uint")  # prefixes of class names


def read_npy(file: IO[bytes]) -> Array:
    _check_npy_header(file)
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def read_npz(file: IO[bytes], name: str | None, usual_name: str) -> Array:
    with zipfile.ZipFile(file) as archive:
        members = {entry.removesuffix(".npy"): entry for entry in archive.namelist()}
        if name is not None or not {"format", "shape", "data"} <= members.keys():
            with archive.open(members[_choose(members, name, usual_name)]) as member:
                return read_npy(member)
        for entry in members.values():
            with archive.open(entry) as member:
                _check_npy_header(member)
    file.seek(0)
    return _dense(scipy.sparse.load_npz(file))


def read_mat(file: Any, name: str | None, usual_name: str) -> Array:
    if scipy.io.matlab.matfile_version(file)[0] == 2:
        raise ValueError("MATLAB's -v7.3 format is not supported; save the file with -v7")
    variables = {
        variable: (shape, kind)
        for variable, shape, kind in scipy.io.whosmat(file)
        if kind.startswith(MATLAB_NUMBERS)
    }
    name = _choose(variables, name, usual_name)
    shape, kind = variables[name]
    require_memory(shape, 4 if kind == "single" else 8)
    value: Any = scipy.io.loadmat(file, variable_names=[name], spmatrix=False)[name]
    return _dense(value) if scipy.sparse.issparse(value) else np.asarray(value)


def _check_npy_header(file: IO[bytes]) -> None:
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    if dtype.hasobject:
        raise ValueError("it holds pickled Python objects, which are unsafe to load; save a numeric array")
    require_memory(shape, dtype.itemsize)


def _choose(names: Collection[str], name: str | None, usual_name: str) -> str:
    """The array asked for, else the only one, else the one with the usual name in either case."""
    if not names:
        raise ValueError("it holds no numeric array (structs and cells are not searched)")
    if name is not None:
        if name not in names:
            raise ValueError(f"it has no numeric array named {name!r}, only {', '.join(names)}")
        return name
    candidates = [n for n in names if len(names) == 1 or n.lower() == usual_name]
    if len(candidates) != 1:
        raise ValueError(f"it holds several arrays ({', '.join(names)}); give the name of the one to read")
    return candidates[0]


def _dense(matrix: Any) -> Array:
    require_memory(matrix.shape, matrix.dtype.itemsize)
    if matrix.format in ("csr", "csc", "bsr"):
        matrix.check_format(full_check=True)  # toarray trusts the indices
    return np.asarray(matrix.toarray())
