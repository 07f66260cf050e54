"""Every question about what a device can do, and every driver's oddity."""

import contextlib
import importlib
import re
from collections.abc import Iterator

import pyopencl as cl

from ..capabilities import Capabilities
from ..device import NVIDIA, Device


def nvidia_capability(device: Device) -> int:
    """The compute capability, as 75 for 7.5, under NVIDIA's own driver, whose compiler takes PTX; else 0."""
    if device.platform != NVIDIA:
        return 0
    handle: cl.Device = device.cl_device
    return 10 * handle.compute_capability_major_nv + handle.compute_capability_minor_nv


def pci_address(device: Device) -> tuple[int, int] | None:
    """The domain and the bus of an NVIDIA card."""
    return (
        (device.cl_device.pci_domain_id_nv, device.cl_device.pci_bus_id_nv)
        if device.platform == NVIDIA
        else None
    )


def reported_capabilities(device: Device) -> Capabilities:
    ptx, features, extensions = nvidia_capability(device), _features(device), _extensions(device)
    fenced = {"__opencl_c_atomic_order_acq_rel", "__opencl_c_atomic_scope_device"} <= features
    return Capabilities(
        kind=device.kind,
        compute_units=device.compute_units,
        max_threads=device.cl_device.max_work_group_size,
        local_memory=device.cl_device.local_mem_size,
        fence="ptx" if ptx else "c11" if fenced or _language(device) == "CL2.0" else "atomics",
        atomic64=ptx > 0 or "cl_khr_int64_base_atomics" in extensions,
        ptx=ptx,
        subgroups="cl_khr_subgroups" in extensions or "__opencl_c_subgroups" in features,
        vector_bytes=min(max(4 * device.cl_device.native_vector_width_float, 16), 64),
    )


def largest_group(kernel: cl.Kernel, device: Device) -> int:
    """NVIDIA answers 256 for every kernel, and runs whatever size the kernel was built for."""
    if nvidia_capability(device):
        return int(device.cl_device.max_work_group_size)
    return kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, device.cl_device)


def caches_programs(device: Device) -> bool:
    """Whether the driver keeps its own builds on disk, so that their binaries are not worth storing."""
    return device.platform in (NVIDIA, "Portable Computing Language", "Oclgrind")


@contextlib.contextmanager
def without_pyopencl_caches() -> Iterator[None]:
    """They raise on a read-only folder or a damaged file, and wait a minute for a stale lock."""
    try:
        importlib.import_module("pyopencl.invoker")  # opens one; imported with them off, it never could again
        restored = cl._PYOPENCL_NO_CACHE
    except Exception:  # of the file system, or of SQLite: that cache is then of no use to anyone
        restored = True
    cl._PYOPENCL_NO_CACHE = True
    try:
        yield
    finally:
        cl._PYOPENCL_NO_CACHE = restored


def build_options(device: Device) -> list[str]:
    options = ["-w"]
    if language := _language(device):
        options.append(f"-cl-std={language}")
    if device.cl_device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
        options.append("-cl-fp32-correctly-rounded-divide-sqrt")
    return options


def _extensions(device: Device) -> list[str]:
    return str(device.cl_device.extensions).split()


def _version(text: str) -> int:
    found = re.search(r"(\d+)\.\d", text)
    return int(found[1]) if found else 1


def _features(device: Device) -> set[str]:
    if _language(device) != "CL3.0":
        return set()
    return {feature.name for feature in device.cl_device.opencl_c_features}


def _language(device: Device) -> str | None:
    """The dialect to ask for when it is newer than the default, OpenCL C 1.2."""
    if nvidia_capability(device) > 0 or device.platform == "Oclgrind":
        return None
    if _version(device.cl_device.version) >= 3:
        return "CL3.0"
    return "CL2.0" if _version(device.cl_device.opencl_c_version) == 2 else None
