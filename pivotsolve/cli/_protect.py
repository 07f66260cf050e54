"""An output replaces only a file of its own kind, so that a forgotten argument costs no data."""

import contextlib
import math
from collections.abc import Iterable
from pathlib import Path

from .. import files

SEARCHED = 1 << 24  # bytes of a file in which its marker is looked for


def require_no_input(output: Path, inputs: Iterable[Path | None]) -> None:
    if output.exists() and any(path and output.samefile(path) for path in inputs):
        raise ValueError(f"{output} is an input, and would be lost. Name another file for the output")


def require_report(path: Path) -> None:
    _require_marker(path, b"<testsuite", "a JUnit report", "--junit-xml")


def require_profile(path: Path) -> None:
    _require_marker(path, b'"pivotsolve-profile"', "a profile", "--output")


def require_plot(path: Path) -> None:
    _require_marker(path, b"Matplotlib v", "a plot", "--plot")


def require_arrays(path: Path, *names: str) -> None:
    """For a .npz or .mat file."""
    with contextlib.suppress(ValueError):
        if not _holds_anything(path) or files.array_names(path) == set(names):
            return
    raise _refusal(path, f"just {' and '.join(names)}", "--output")


def require_solution(path: Path, shape: tuple[int, ...]) -> None:
    """An earlier x is bare numbers: a vector, of this shape, or tall with as many rows or columns."""
    if files.extension(path) in files.ARCHIVES:
        return require_arrays(path, "x")
    with contextlib.suppress(ValueError, MemoryError):
        if not _holds_anything(path):
            return
        old = files.stored_shape(path)
        (m, k), (n, columns) = (*old, 1, 1)[:2], (*shape, 1)[:2]
        if old == shape or math.prod(old) == m or (len(old) == 2 and k < m and (m == n or k == columns)):
            return
    raise _refusal(path, "a solution", "--output")


def _require_marker(path: Path, marker: bytes, kind: str, flag: str) -> None:
    files.check_destination(path)
    if _holds_anything(path):
        with path.open("rb") as file:
            if marker not in file.read(SEARCHED):
                raise _refusal(path, kind, flag)


def _holds_anything(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0


def _refusal(path: Path, kind: str, flag: str) -> ValueError:
    return ValueError(
        f"{path} holds something other than {kind}, which would be lost. Give {flag} another name, "
        "or remove the file first"
    )
