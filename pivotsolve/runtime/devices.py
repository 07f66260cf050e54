"""The OpenCL devices of this machine, and the ways to name one."""

import atexit
import contextlib
import importlib.metadata
import operator
import os
import shutil
import tempfile
import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

import platformdirs
import pyopencl as cl

from ..errors import DeviceError

NO_RUNTIME = (
    "no OpenCL device was found. For a GPU, install its vendor's driver. For the CPU, run "
    "`pip install 'pivotsolve[cpu]'` (x86-64), or install PoCL (Debian: `apt install pocl-opencl-icd`)"
)


@dataclass(frozen=True)
class Device:
    """An OpenCL device. `kind` is "gpu", "cpu" or "other"; `memory` is in bytes."""

    index: int
    name: str
    kind: str
    platform: str
    driver: str
    compute_units: int = field(repr=False)
    memory: int = field(repr=False)
    float64: bool = field(repr=False)
    cl_device: cl.Device = field(repr=False)

    def __hash__(self) -> int:
        return self.index

    @property
    def identity(self) -> dict[str, str]:
        """What tells this kind of device and its driver from others, in profiles and caches."""
        return {"name": self.name, "platform": self.platform, "driver": self.driver}


DeviceLike: TypeAlias = Device | cl.Device | cl.CommandQueue | int | str | None

_lock = threading.Lock()
_found: list[Device] = []
_inherited = False


def _after_fork() -> None:
    global _inherited
    _inherited = bool(_found) or _lock.locked()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def refuse_after_fork() -> None:
    """A runtime's threads do not survive a fork, so the child's first call into it would hang."""
    if _inherited:
        raise DeviceError(
            "this process was forked from one that had already used OpenCL, which does not survive a "
            'fork. Start workers with "spawn": multiprocessing.get_context("spawn")'
        )


def devices() -> list[Device]:
    """Every OpenCL device, GPUs first. The list is empty when no runtime is installed."""
    refuse_after_fork()
    with _lock:
        if not _found:
            _give_pocl_a_cache()
            ranked = sorted(_query(), key=_preference)
            _found.extend(_describe(index, device) for index, device in enumerate(ranked))
        return list(_found)


def find_device(wanted: DeviceLike, float64: bool = False) -> Device:
    """The first device that `wanted` names, or for None, PIVOTSOLVE_DEVICE. With `float64`, one that has
    double precision comes before any that has not."""
    if isinstance(wanted, Device):
        return wanted
    found = devices()
    if isinstance(wanted, cl.CommandQueue):
        wanted = wanted.device
    if isinstance(wanted, cl.Device):  # a sub-device is not in the list
        return next((d for d in found if d.cl_device == wanted), None) or _describe(-1, wanted)
    if not found:
        raise DeviceError(NO_RUNTIME)
    origin = f"device={wanted!r}"
    if wanted is None:
        wanted = os.environ.get("PIVOTSOLVE_DEVICE", "")
        origin = f"PIVOTSOLVE_DEVICE={wanted}"
    for device in sorted(found, key=lambda device: float64 and not device.float64):
        if matches(device, wanted):
            return device
    listing = "; ".join(f"{d.index}: {d.name} ({d.kind}, {d.platform})" for d in found)
    raise DeviceError(f"{origin} matches no OpenCL device. The devices are {listing}")


def matches(device: Device, wanted: DeviceLike) -> bool:
    """Whether `wanted` is a way to name `device`."""
    if isinstance(wanted, str):
        text = wanted.strip().lower()
        if text in ("gpu", "cpu"):
            return device.kind == text
        if text.isdecimal() and int(text) < 100:  # a larger number is part of a name, as in "4090"
            return device.index == int(text)
        aliases = " pocl" if device.platform == "Portable Computing Language" else ""
        return text in f"{device.name} {device.platform}{aliases}".lower()
    if isinstance(wanted, Device | cl.Device | cl.CommandQueue):
        return find_device(wanted) == device
    if not hasattr(wanted, "__index__"):
        raise TypeError(
            "device must be one of pivotsolve.devices(), an index, part of a name, 'gpu', 'cpu' or a "
            f"pyopencl queue, not {type(wanted).__name__}"
        )
    return wanted is not None and device.index == operator.index(wanted)


def _register_pip_runtime() -> None:
    """Intel's wheel registers itself under a wrong path, so its library is named to the loader directly."""
    try:
        files = importlib.metadata.files("intel-opencl-rt") or []
    except importlib.metadata.PackageNotFoundError:
        return
    listed = [name for name in os.environ.get("OCL_ICD_FILENAMES", "").split(os.pathsep) if name]
    if not any("intelocl" in name for name in listed):
        listed += [
            os.path.abspath(f.locate()) for f in files if f.name in ("libintelocl.so", "intelocl64.dll")
        ]
        os.environ["OCL_ICD_FILENAMES"] = os.pathsep.join(listed)


def _give_pocl_a_cache() -> None:
    """PoCL offers no device, or fails to build, unless it can write to its cache folder."""
    folder = Path(os.environ.get("POCL_CACHE_DIR") or platformdirs.user_cache_path() / "pocl" / "kcache")
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.exists(path))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        with contextlib.suppress(OSError):
            os.environ["POCL_CACHE_DIR"] = temporary = tempfile.mkdtemp(prefix="pivotsolve-")
            atexit.register(shutil.rmtree, temporary, ignore_errors=True)


def _query() -> list[cl.Device]:
    try:
        platforms = cl.get_platforms()
    except cl.Error:  # how the loader says that there are none
        return []
    found: list[cl.Device] = []
    for platform in dict.fromkeys(platforms):  # the same platform can be listed twice
        try:
            found += [device for device in platform.get_devices() if device.available]
        except cl.Error:  # a driver whose hardware is absent
            continue
    return found


def _kind(device: cl.Device) -> str:
    if device.type & cl.device_type.GPU:
        return "gpu"
    return "cpu" if device.type & cl.device_type.CPU else "other"


def _preference(device: cl.Device) -> tuple[int, bool]:
    """A GPU with its own memory comes before one that shares the host's."""
    kind = _kind(device)
    return ("gpu", "cpu", "other").index(kind), kind == "gpu" and bool(device.host_unified_memory)


def _describe(index: int, device: cl.Device) -> Device:
    return Device(
        index=index,
        name=device.name.strip(),
        kind=_kind(device),
        platform=device.platform.name.strip(),
        driver=device.driver_version.strip(),
        compute_units=device.max_compute_units,
        memory=device.global_mem_size,
        float64="cl_khr_fp64" in device.extensions.split(),
        cl_device=device,
    )


_register_pip_runtime()  # the loader reads its list once, perhaps for the caller's own get_platforms()
