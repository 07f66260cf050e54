"""Every question about what a device can do, and every driver's oddity."""

import re

import pyopencl as cl

from .devices import Device


def nvidia_capability(device: Device) -> tuple[int, int]:
    """The compute capability under NVIDIA's own driver, whose compiler takes inline PTX; else (0, 0)."""
    if device.platform != "NVIDIA CUDA":
        return 0, 0
    return device.cl_device.compute_capability_major_nv, device.cl_device.compute_capability_minor_nv


def has_warp_instructions(device: Device) -> bool:
    """redux.sync and cp.async arrived with Ampere."""
    return nvidia_capability(device) >= (8, 0)


def tensor_cores(device: Device) -> int:
    """TENSOR in kernels/mma.cl. Only the data-centre chips have fast FP64 tensor cores."""
    return {(8, 0): 1, (9, 0): 2}.get(nvidia_capability(device), 0)


def local_memory(device: Device) -> int:
    """Bytes of static local arrays in a group. Hopper reports 48 KiB and runs 227."""
    return 227 * 1024 if nvidia_capability(device) == (9, 0) else device.cl_device.local_mem_size


def has_subgroups(device: Device) -> bool:
    return "cl_khr_subgroups" in _extensions(device) or "__opencl_c_subgroups" in _features(device)


def strongest_fence(device: Device) -> str:
    """FENCE in kernels/fence.cl."""
    if nvidia_capability(device) > (0, 0):
        return "ptx"
    wanted = {"__opencl_c_atomic_order_acq_rel", "__opencl_c_atomic_scope_device"}
    return "c11" if _language(device) == "CL2.0" or wanted <= _features(device) else "atomics"


def has_atomic_64(device: Device) -> bool:
    return nvidia_capability(device) > (0, 0) or "cl_khr_int64_base_atomics" in _extensions(device)


def vector_bytes(device: Device) -> int:
    """The width of a CPU's vector registers."""
    return min(max(4 * device.cl_device.native_vector_width_float, 16), 64)


def has_own_memory(device: Device) -> bool:
    """Whether transfers cross a bus, and so gain from pinned staging."""
    return device.kind == "gpu" and not device.cl_device.host_unified_memory


def gains_from_prebuilding(device: Device) -> bool:
    """See prebuild.py."""
    return nvidia_capability(device) > (0, 0)


def build_options(device: Device) -> list[str]:
    options = ["-w"]
    if language := _language(device):
        options.append(f"-cl-std={language}")
    if device.cl_device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
        options.append("-cl-fp32-correctly-rounded-divide-sqrt")
    return options


def _extensions(device: Device) -> list[str]:
    return device.cl_device.extensions.split()


def _version(text: str) -> int:
    found = re.search(r"(\d+)\.\d", text)
    return int(found[1]) if found else 1


def _features(device: Device) -> set[str]:
    if _language(device) != "CL3.0":
        return set()
    return {feature.name for feature in device.cl_device.opencl_c_features}


def _language(device: Device) -> str | None:
    """The dialect to ask for when it is newer than the default, OpenCL C 1.2."""
    if nvidia_capability(device) > (0, 0) or device.platform == "Oclgrind":
        return None
    if _version(device.cl_device.version) >= 3:
        return "CL3.0"
    return "CL2.0" if _version(device.cl_device.opencl_c_version) == 2 else None
