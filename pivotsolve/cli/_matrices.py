"""What `solve`, `echelon` and `factor` share: preparing a matrix, and reporting on it."""

import contextlib
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .. import files
from ..runtime.device import Device
from ..runtime.views import Array
from ._options import Precision
from ._output import complain


def prepared(array: Array, path: Path, precision: Precision | None) -> Array:
    """Finite, and in the precision asked for."""
    files.require_finite(array, path)
    if precision is None:
        return array
    real, complex_ = "fF" if precision is Precision.single else "dD"
    return files.converted(array, complex_ if array.dtype.kind == "c" else real, path)


@contextlib.contextmanager
def warnings_shown() -> Iterator[list[str]]:
    """Holds the block's warnings back until its progress bar is gone. The list then has them, for JSON."""
    messages: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RuntimeWarning)
        yield messages
    messages += dict.fromkeys(str(warning.message) for warning in caught)
    for message in messages:
        complain("warning", message)


def shown(array: Array) -> str:
    return np.array2string(np.asarray(array), max_line_width=64, precision=8, threshold=24)


def summary(
    shape: tuple[int, ...], dtype: np.dtype[Any], device: Device, strategies: tuple[str, ...], seconds: float
) -> tuple[dict[str, Any], dict[str, str]]:
    """What all commands report: for JSON, and for people."""
    document = {
        "shape": shape,
        "dtype": dtype.name,
        "device": device.name,
        "strategy": strategies,
        "seconds": seconds,
    }
    return document, {
        "A": f"{' x '.join(map(str, shape))}, {dtype}",
        "device": f"{device.name} ({device.platform})",
        **({"strategy": ", ".join(strategies)} if strategies else {}),
        "time": f"{seconds:.3g} s, with transfers and loading the kernels",
    }
