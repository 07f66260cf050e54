"""An output replaces only a file of its own kind, so that a forgotten argument costs no data."""

import contextlib
import math
import re
from collections.abc import Iterable
from pathlib import Path

from ._atomic import check_destination
from ._common import ARCHIVES, extension
from ._read import array_names, stored_shape

SEARCHED = 1 << 24  # bytes of a file in which its marker is looked for


def require_no_input(output: Path, inputs: Iterable[Path | None]) -> None:
    if output.exists() and any(path and output.samefile(path) for path in inputs):
        raise ValueError(f"{output} is an input, and would be lost. Name another file for the output")


def require_unused(path: Path) -> None:
    """For a solve without b, where the file may be the b that was meant."""
    if _holds_anything(path):
        raise ValueError(
            f"{path} exists and would be lost, and no right-hand side was given. If it holds b, name it "
            "after A, without -o. Otherwise name another file for the output, or remove this one first"
        )


def require_report(path: Path) -> None:
    _require_marker(path, rb"\s*(<\?xml[^>]*>\s*)?<testsuite", "a JUnit report")


def require_profile(path: Path) -> None:
    _require_marker(path, rb'\s*\{.*"format"\s*:\s*"pivotsolve-profile"', "a profile")


def require_plot(path: Path) -> None:
    _require_marker(path, rb".*Matplotlib v", "a plot")


def require_arrays(path: Path, *names: str) -> None:
    """For a .npz or .mat file."""
    with contextlib.suppress(ValueError):
        if not _holds_anything(path) or array_names(path) == set(names):
            return
    raise _refusal(path, f"just {' and '.join(names)}")


def require_solution(path: Path, shape: tuple[int, ...]) -> None:
    """An earlier x is bare numbers: a vector, of this shape, or tall with as many rows or columns."""
    if extension(path) in ARCHIVES:
        return require_arrays(path, "x")
    with contextlib.suppress(ValueError, MemoryError):
        if not _holds_anything(path):
            return
        old = stored_shape(path)
        (m, k), (n, columns) = (*old, 1, 1)[:2], (*shape, 1)[:2]
        if old == shape or math.prod(old) == m or (len(old) == 2 and k < m and (m == n or k == columns)):
            return
    raise _refusal(path, "a solution")


def _require_marker(path: Path, marker: bytes, kind: str) -> None:
    check_destination(path)
    if _holds_anything(path):
        with path.open("rb") as file:
            if not re.match(marker, file.read(SEARCHED), re.DOTALL):
                raise _refusal(path, kind)


def _holds_anything(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0


def _refusal(path: Path, kind: str) -> ValueError:
    return ValueError(
        f"{path} holds something other than {kind}, which would be lost. Name another file for the output, "
        "or remove this one first"
    )
