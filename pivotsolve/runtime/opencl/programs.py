"""Building kernels."""

import contextlib
import threading
import time
import warnings
from collections.abc import Iterable
from typing import Any

import pyopencl as cl

from .. import cache
from ..capabilities import BuildError
from ..device import Device, no_float64
from ..source import Defines, Kernel, source
from . import quirks
from .prebuild import prebuild

CACHE_HIT = 0.08  # seconds; a build that takes longer found the driver's cache cold

_building = threading.Lock()


class Programs:
    """The programs built so far for one device in one context."""

    def __init__(self, context: cl.Context, device: Device) -> None:
        self.kernels: dict[Kernel, cl.Kernel] = {}
        self._context, self._device = context, device
        self._built: dict[tuple[str, Defines], cl.Program] = {}

    def compile(self, kernels: Iterable[Kernel]) -> None:
        if not (wanted := set(kernels).difference(self.kernels)):
            return
        with _building, quirks.without_pyopencl_caches(), warnings.catch_warnings():
            warnings.simplefilter("ignore", cl.CompilerWarning)  # drivers log their successes too
            missing = {
                key: source(*key) for key in {(k.file, k.defines) for k in wanted} - self._built.keys()
            }
            may_prebuild = quirks.nvidia_capability(self._device) > 0
            for key in sorted(missing, key=lambda key: len(missing[key])):
                start = time.perf_counter()
                self._built[key] = self._build(key, missing.pop(key))
                if may_prebuild and time.perf_counter() - start > CACHE_HIT:
                    prebuild(self._device, list(missing.values()))
                    may_prebuild = False
            self.kernels.update({k: self._entry_point(k) for k in wanted - self.kernels.keys()})

    def _entry_point(self, function: Kernel) -> Any:
        built: Any = cl.Kernel(self._built[function.file, function.defines], function.name)
        built.last_job = None  # see Executable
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
