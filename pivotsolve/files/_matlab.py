"""Read MATLAB's files."""

import functools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io

from ._common import Array, Variable, dense, require_memory

NUMBERS = ("double", "single", "sparse", "logical", "int", "uint")  # prefixes of class names


def is_text(path: Path) -> bool:
    """Octave's default and MATLAB's -ascii write text, whatever the file is called."""
    with path.open("rb") as file:
        start = file.read(128)
    return b"\0" not in start and not start.startswith(b"MATLAB")


def mat_variables(path: Path, name: str | None) -> dict[str, Variable]:
    """Fields of structs, as in "Problem.A", count where one is named or there is no other matrix."""
    try:
        readable = scipy.io.matlab.matfile_version(str(path))[0] < 2
    except ValueError:
        readable = False
    if not readable:
        raise ValueError("only MATLAB's formats up to -v7 are read, not -v7.3; save the file with -v7")
    listing = scipy.io.whosmat(str(path))
    variables = {
        variable: Variable(shape, functools.partial(_read, path, variable, shape, kind))
        for variable, shape, kind in listing
        if kind.startswith(NUMBERS)
    }
    if "." in (name or "") or all(math.prod(variable.shape) <= 1 for variable in variables.values()):
        for variable, shape, kind in listing:
            if (kind, shape) == ("struct", (1, 1)):
                variables |= _fields(variable, _load(path, variable))
    return variables


def _fields(name: str, struct: Any) -> dict[str, Variable]:
    """A lone number in a struct is a parameter, unless it is called A or b."""
    values = {field: struct[field][0, 0] for field in struct.dtype.names or ()}
    return {
        f"{name}.{field}": Variable(value.shape, functools.partial(dense, value))
        for field, value in values.items()
        if value.dtype.kind in "biufc" and (value.shape != (1, 1) or field.lower() in ("a", "b"))
    }


def _read(path: Path, name: str, shape: tuple[int, ...], kind: str) -> Array:
    require_memory(shape, 4 if kind == "single" else 8)
    return dense(_load(path, name))


def _load(path: Path, name: str) -> Any:
    return scipy.io.loadmat(str(path), variable_names=[name], spmatrix=False)[name]


def batch_first(array: Array, pages: str | None, fits: Callable[[int, int], bool]) -> Array:
    """Unless told, take the batch to come first only if no other order gives matrices whose shape `fits`."""
    if array.ndim > 2 and pages == "last":
        return np.moveaxis(array, (0, 1), (-2, -1))
    if array.ndim > 2 and pages is None and (fits(*array.shape[:2]) or not fits(*array.shape[-2:])):
        last, first = (" x ".join(map(str, shape)) for shape in (array.shape[:2], array.shape[-2:]))
        raise ValueError(
            f"the array is {' x '.join(map(str, array.shape))}. MATLAB's pages come last, but a batch comes "
            f"first: give --pages last for matrices A(:,:,k) of {last}, "
            f"or --pages first for A(k,:,:) of {first}"
        )
    return array
