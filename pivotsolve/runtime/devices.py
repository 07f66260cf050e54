"""The devices of this machine, and the ways to name one."""

import dataclasses
import operator
import os
import threading
from typing import TypeAlias

from ..errors import DeviceError
from . import cuda, opencl
from .device import Device

NO_RUNTIME = (
    "no OpenCL device was found, and no CUDA one. For a GPU, install its vendor's driver; NVIDIA's also work "
    f"without OpenCL after {cuda.INSTALL}. For the CPU, run `pip install 'pivotsolve[cpu]'` (x86-64), or "
    "install PoCL (Debian: `apt install pocl-opencl-icd`)"
)


DeviceLike: TypeAlias = Device | opencl.Handle | opencl.CommandQueue | int | str | None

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
            "this process was forked from one that had already used OpenCL or CUDA, which do not survive "
            'a fork. Start workers with "spawn": multiprocessing.get_context("spawn")'
        )


def devices() -> list[Device]:
    """List every device, GPUs first.

    Returns
    -------
    list of Device
        It is empty when no runtime is installed.

    Examples
    --------
    >>> import pivotsolve as ps
    >>> for device in ps.devices():
    ...     print(device.index, device.kind, device.name)  # doctest: +ELLIPSIS
    0 ...
    """
    refuse_after_fork()
    with _lock:
        if not _found:
            _found.extend(
                dataclasses.replace(device, index=i) for i, device in enumerate(_of_both_backends())
            )
        return list(_found)


def _of_both_backends() -> list[Device]:
    """A card that both see is listed once, as OpenCL describes it."""
    cards, listed = list(cuda.cards().usable), []
    for device in opencl.discover():
        if twin := next((card for card in cards if card[0] == opencl.pci_address(device)), None):
            cards.remove(twin)
        listed.append(dataclasses.replace(device, cuda_ordinal=twin[1].cuda_ordinal) if twin else device)
    return [device for _, device in cards] + listed


def cuda_device(ordinal: int) -> Device:
    for device in devices():
        if device.cuda_ordinal == ordinal:
            return device
    raise DeviceError(f"the array is in the memory of CUDA's card {ordinal}, but {cuda.cards().trouble}")


def find_device(wanted: DeviceLike, float64: bool = False) -> Device:
    """The first device that `wanted` names, or for None, PIVOTSOLVE_DEVICE. With `float64`, one that has
    double precision comes before any that has not."""
    if isinstance(wanted, Device):
        return wanted
    found = devices()
    if isinstance(wanted, opencl.CommandQueue):
        wanted = wanted.device
    if isinstance(wanted, opencl.Handle):  # a sub-device is not in the list
        return next((d for d in found if d.cl_device == wanted), None) or opencl.describe(wanted)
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
    raise DeviceError(f"{origin} matches no device. The devices are {listing}")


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
    if isinstance(wanted, Device | opencl.Handle | opencl.CommandQueue):
        return find_device(wanted) == device
    if not hasattr(wanted, "__index__"):
        raise TypeError(
            "device must be one of pivotsolve.devices(), an index, part of a name, 'gpu', 'cpu' or a "
            f"pyopencl queue, not {type(wanted).__name__}"
        )
    return wanted is not None and device.index == operator.index(wanted)
