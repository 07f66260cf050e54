"""Kernel source, and building it."""

import contextlib
import re
import threading
import time
import warnings
import weakref
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyopencl as cl

from ...errors import DeviceError
from .. import cache
from ..capabilities import BuildError
from ..devices import Device
from . import quirks
from .prebuild import prebuild

DType: TypeAlias = np.dtype[Any]

_PACKAGE = Path(__file__).resolve().parents[2]
# A wheel has the kernels inside the package; a checkout has them beside it.
KERNEL_FOLDER = _PACKAGE / "kernels" if (_PACKAGE / "kernels").is_dir() else _PACKAGE.parent / "kernels"
CACHE_HIT = 0.08  # seconds; a build that takes longer found the driver's cache cold

Defines: TypeAlias = tuple[tuple[str, int | str], ...]


class Kernel(NamedTuple):
    """A kernel function, and the file and macros that it is built from."""

    name: str
    file: str
    threads: int
    defines: Defines


def kernel(path: str, dtype: DType, threads: int, /, **defines: int | str) -> Kernel:
    """For one number type: "folder/name" is the kernel of that file's name, "folder/file#name" another."""
    file, _, name = path.partition("#")
    defines |= {"DOUBLE": dtype.char in "dD", "COMPLEX": dtype.kind == "c", "THREADS": threads}
    macros = tuple((key, value if isinstance(value, str) else int(value)) for key, value in defines.items())
    return Kernel(name or Path(file).name, f"{file}.cl", threads, macros)


def read_file(name: str) -> str:
    return (KERNEL_FOLDER / name).read_text(encoding="utf-8")


def source(file: str, defines: Defines) -> str:
    """One self-contained text. Includes are expanded here, once each, because drivers' caches do not
    notice a changed header and mishandle include paths with spaces. A header that is first included
    under an #if is therefore missing where that is false."""
    seen = set()

    def expand(name: str) -> str:
        if name in seen:
            return ""
        seen.add(name)
        return re.sub(r'^#include "(.+)"$', lambda line: expand(line[1]), read_file(name), flags=re.MULTILINE)

    return "".join(f"#define {key} {value}\n" for key, value in defines) + expand(file)


class Programs:
    """The programs built so far for one device in one context."""

    def __init__(self, context: cl.Context, device: Device) -> None:
        self._context, self._device = context, device
        self._built: dict[tuple[str, Defines], cl.Program] = {}

    def instantiate(self, kernels: Iterable[Kernel]) -> dict[Kernel, cl.Kernel]:
        """A new kernel object for each of `kernels`."""
        wanted = list(dict.fromkeys(kernels))
        with _building, quirks.without_pyopencl_caches(), warnings.catch_warnings():
            warnings.simplefilter("ignore", cl.CompilerWarning)  # drivers log their successes too
            missing = {
                key: source(*key) for key in {(k.file, k.defines) for k in wanted} - self._built.keys()
            }
            may_prebuild = quirks.gains_from_prebuilding(self._device)
            for key in sorted(missing, key=lambda key: len(missing[key])):
                start = time.perf_counter()
                self._built[key] = self._build(key, missing.pop(key))
                if may_prebuild and time.perf_counter() - start > CACHE_HIT:
                    prebuild(self._device, list(missing.values()))
                    may_prebuild = False
            return {function: self._entry_point(function) for function in wanted}

    def _entry_point(self, function: Kernel) -> cl.Kernel:
        built = cl.Kernel(self._built[function.file, function.defines], function.name)
        if (most := quirks.largest_group(built, self._device)) < function.threads:
            needs = f"{function.name} needs groups of {function.threads} work-items"
            raise BuildError(f"{needs}, and {self._device.name} allows it {most}", most)
        return built

    def _build(self, key: tuple[str, Defines], text: str) -> cl.Program:
        device = self._device
        if dict(key[1])["DOUBLE"] and not device.float64:
            raise no_float64(device)
        options, ours = quirks.build_options(device), not quirks.caches_programs(device)
        entry = ("programs", device.identity, options, text)
        if ours and (binary := cache.load(*entry)):
            with contextlib.suppress(cl.Error):
                program = cl.Program(self._context, [device.cl_device], [binary])
                program.build(options, devices=[device.cl_device])
                return program
        try:
            program = cl.Program(self._context, text)
            program.build(options, devices=[device.cl_device])
        except cl.Error as error:
            raise BuildError(
                f"{device.name} ({device.platform}) could not build {key[0]}: {error}"
            ) from error
        if ours:
            cache.store(program.binaries[program.devices.index(device.cl_device)], *entry)
        return program


def no_float64(device: Device) -> DeviceError:
    return DeviceError(
        f"{device.name} has no double precision. Convert the arrays to float32 or complex64, "
        "or choose another device"
    )


_building = threading.Lock()
_programs: weakref.WeakValueDictionary[tuple[int, Device], Programs] = weakref.WeakValueDictionary()


def programs_of(context: cl.Context, device: Device) -> Programs:
    """Shared by the streams of a context, and dropped with the last of them."""
    return _programs.setdefault((context.int_ptr, device), Programs(context, device))
