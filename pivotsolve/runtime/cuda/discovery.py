"""The cards that CUDA sees, and NVRTC can compile for."""

from ..device import NVIDIA, Device
from . import INSTALL, Cards, compiler
from .driver import attribute, call, capability, cu

# The two NVRTCs are different packages, and 13 is found first for as long as it is there.
BACK_TO_12 = "`pip uninstall nvidia-cuda-nvrtc` and then `pip install 'pivotsolve[cuda12]'`"


def discover() -> Cards:
    call(cu.cuInit, 0)
    major, minor = divmod(call(cu.cuDriverGetVersion) // 10, 100)
    driver = f"the driver runs CUDA {major}.{minor}"
    if major < 12:
        return Cards([], f"{driver}, and 12 or later is needed. Update the driver")
    try:
        installed = compiler.version()[0]
    except RuntimeError:  # torch brings the bindings, but not always where they find its NVRTC
        return Cards([], f"NVRTC was not found. Run {INSTALL}")
    if installed > major:
        return Cards([], f"{driver}, but NVRTC {installed} is installed. Run {BACK_TO_12}")
    usable, trouble = [], "CUDA sees no such card"
    for ordinal in range(call(cu.cuDeviceGetCount)):
        device = Device(
            index=-1,
            name=call(cu.cuDeviceGetName, 256, ordinal).partition(b"\0")[0].decode().strip(),
            kind="gpu",
            platform=NVIDIA,
            driver=f"CUDA {major}.{minor}",
            compute_units=attribute(ordinal, "MULTIPROCESSOR_COUNT"),
            memory=call(cu.cuDeviceTotalMem, ordinal),
            float64=True,
            cl_device=None,
            cuda_ordinal=ordinal,
        )
        if compiler.architecture(capability(ordinal)):
            usable.append(((attribute(ordinal, "PCI_DOMAIN_ID"), attribute(ordinal, "PCI_BUS_ID")), device))
        else:
            is_old = capability(ordinal) < min(compiler.capabilities())
            package = "nvidia-cuda-nvrtc-cu12" if installed == 12 else "nvidia-cuda-nvrtc"
            remedy = BACK_TO_12 if is_old else f"`pip install --upgrade {package}`"
            trouble = f"NVRTC {installed} cannot compile for {device.name}. Run {remedy}"
    return Cards(usable, trouble)
