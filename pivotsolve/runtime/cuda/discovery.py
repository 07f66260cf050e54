"""The cards that CUDA sees, and NVRTC can compile for."""

from ..device import NVIDIA, Device
from . import Cards, compiler
from .driver import attribute, call, capability, cu


def discover() -> Cards:
    call(cu.cuInit, 0)
    major, minor = divmod(call(cu.cuDriverGetVersion) // 10, 100)
    if (needed := compiler.version()[0]) > major:
        remedy = f"pip install 'cuda-bindings[all]=={major}.*'"
        return Cards(
            [], f"the driver runs CUDA {major}.{minor}, but NVRTC {needed} is installed. Run `{remedy}`"
        )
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
        if capability(ordinal) in compiler.capabilities():
            usable.append(((attribute(ordinal, "PCI_DOMAIN_ID"), attribute(ordinal, "PCI_BUS_ID")), device))
        else:
            trouble = (
                f"NVRTC {needed} cannot compile for {device.name}. Install a cuda-bindings[all] that can: "
                "12 for cards before Turing, or else the newest"
            )
    return Cards(usable, trouble)
