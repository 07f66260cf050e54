"""Measured settings for a device."""

from typing import Any

from ..runtime.devices import Device
from ..runtime.programs import DType


def profile_for(device: Device, dtype: DType) -> tuple[str, dict[str, Any]]:
    """Where the settings for this device come from, and the fields of `Settings` that this source sets."""
    return "a rule from the device's limits", {}
