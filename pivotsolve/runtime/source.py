"""Kernels by name, and their source text. Building it is a backend's job."""

import functools
import re
from pathlib import Path
from typing import NamedTuple, TypeAlias

from .views import DType, is_double

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel has the kernels inside the package; a checkout has them beside it.
KERNEL_FOLDER = _PACKAGE / "kernels" if (_PACKAGE / "kernels").is_dir() else _PACKAGE.parent / "kernels"

Defines: TypeAlias = tuple[tuple[str, int | str], ...]


class Kernel(NamedTuple):
    """A kernel function, and the file and macros that it is built from."""

    name: str
    file: str
    threads: int
    defines: Defines


@functools.cache
def kernel(path: str, dtype: DType, threads: int, /, **defines: int | str) -> Kernel:
    """For one number type: "folder/name" is the kernel of that file's name, "folder/file#name" another."""
    file, _, name = path.partition("#")
    defines |= {"DOUBLE": is_double(dtype), "COMPLEX": dtype.kind == "c", "THREADS": threads}
    macros = tuple((key, value if isinstance(value, str) else int(value)) for key, value in defines.items())
    return Kernel(name or Path(file).name, f"{file}.cl", threads, macros)


def read_file(name: str) -> str:
    return (KERNEL_FOLDER / name).read_text(encoding="utf-8")


def source(file: str, defines: Defines) -> str:
    """One self-contained text. Includes are expanded here, once each, because drivers' caches do not
    notice a changed header and mishandle include paths with spaces. So a header is always named from
    the kernels' folder, and one that is first included under an #if is missing where that is false."""
    seen = set()

    def expand(name: str) -> str:
        seen.add(name)
        lines = [f'#line 1 "{Path(name).name}"']
        for number, line in enumerate(read_file(name).splitlines(), 2):
            if included := re.fullmatch(r'#include "(.+)"', line):
                line = (
                    ""
                    if included[1] in seen
                    else f'{expand(included[1])}\n#line {number} "{Path(name).name}"'
                )
            lines.append(line)
        return "\n".join(lines)

    return "".join(f"#define {key} {value}\n" for key, value in defines) + expand(file) + "\n"
