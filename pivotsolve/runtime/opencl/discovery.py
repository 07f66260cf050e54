"""The OpenCL devices of this machine."""

import atexit
import contextlib
import importlib.metadata
import os
import shutil
import tempfile
from pathlib import Path

import platformdirs
import pyopencl as cl

from ..device import Device


def discover() -> list[Device]:
    """GPUs first."""
    _give_pocl_a_cache()
    return [describe(device) for device in sorted(_query(), key=_preference)]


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


def describe(device: cl.Device) -> Device:
    return Device(
        index=-1,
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
