"""Read Harwell-Boeing files, as far as SciPy does: real, unsymmetric and assembled, with no b."""

import io
import re
import warnings
from pathlib import Path
from typing import Any

import scipy.io

from ._common import Array, dense, open_text


def read_harwell_boeing(path: Path) -> Array:
    with open_text(path) as file:
        title, counts, sizes, formats = (file.readline().rstrip().upper() for _ in range(4))
        body = file.read().upper()
    if not body.endswith("\n"):  # SciPy would take what is left of the last number
        raise ValueError("the file is truncated: its last line has no end")
    # SciPy knows neither Fortran's D nor its scale factor, which does nothing to a number with an exponent.
    formats = re.sub(r"\dP,?", "", formats)
    text: Any = io.StringIO(f"{title:80}\n{counts}\n{sizes}\n" + f"{formats}\n{body}".replace("D", "E"))
    try:
        with warnings.catch_warnings(action="error", category=DeprecationWarning):  # NumPy's, at a bad number
            matrix = scipy.io.hb_read(text, spmatrix=False)
    except (ValueError, SyntaxError, DeprecationWarning) as error:
        raise ValueError(
            f"SciPy cannot read this Harwell-Boeing file ({error}). Use the Matrix Market or .mat form"
        ) from error
    return dense(matrix)
