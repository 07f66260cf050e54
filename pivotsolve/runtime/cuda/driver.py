"""Calls into cuda-bindings, whose functions return an error code and then their results."""

from collections.abc import Callable
from typing import Any

from cuda.bindings import driver

from ...errors import DeviceError

cu: Any = driver


def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """The function's last result."""
    results = function(*arguments)
    if results[0]:
        raise failure(function.__name__, results[0])
    return results[-1]


def failure(what: str, code: Any) -> Exception:
    kind = MemoryError if code.name.endswith("OUT_OF_MEMORY") else DeviceError
    return kind(f"{what} failed with {code.name}")


def attribute(ordinal: int, name: str) -> int:
    return int(
        call(cu.cuDeviceGetAttribute, getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}"), ordinal)
    )


def capability(ordinal: int) -> int:
    major, minor = (attribute(ordinal, f"COMPUTE_CAPABILITY_{part}") for part in ("MAJOR", "MINOR"))
    return 10 * major + minor
