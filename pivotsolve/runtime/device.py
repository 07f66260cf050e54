"""The public description of a device."""

from dataclasses import dataclass, field
from typing import Any

from ..errors import DeviceError

NVIDIA = "NVIDIA CUDA"  # the platform of its cards, under either backend


@dataclass(frozen=True)
class Device:
    """One of `devices`, which can be passed as `device`.

    Attributes
    ----------
    index : int
        Its place in `devices`.
    name, platform, driver : str
        As the runtime gives them.
    identity : dict
        Those three, by which profiles and caches know the device.
    kind : {"gpu", "cpu", "other"}
    compute_units : int
    memory : int
        In bytes.
    float64 : bool
        Whether it has double precision.
    backends : list of str
        Those of "opencl" and "cuda" that reach it.
    cl_device, cuda_ordinal
        Its pyopencl device and its number under CUDA, or None without that backend.

    Examples
    --------
    >>> import pivotsolve as ps
    >>> large = [each for each in ps.devices() if each.kind == "gpu" and each.memory > 8e9]
    >>> ps.devices()[0].index
    0
    """

    index: int
    name: str
    kind: str
    platform: str
    driver: str
    compute_units: int = field(repr=False)
    memory: int = field(repr=False)
    float64: bool = field(repr=False)
    cl_device: Any = field(repr=False)
    cuda_ordinal: int | None = field(default=None, repr=False)

    def __hash__(self) -> int:
        return self.index

    @property
    def backends(self) -> list[str]:
        return ["opencl"] * (self.cl_device is not None) + ["cuda"] * (self.cuda_ordinal is not None)

    @property
    def identity(self) -> dict[str, str]:
        """What tells this kind of device and its driver from others, in profiles and caches."""
        return {"name": self.name, "platform": self.platform, "driver": self.driver}


def no_float64(device: Device) -> DeviceError:
    return DeviceError(
        f"{device.name} has no double precision. Use single precision (float32 or complex64), "
        "or choose another device"
    )
