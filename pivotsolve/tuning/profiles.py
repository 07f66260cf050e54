"""Measured settings for a device, read from JSON. docs/tuning.md describes the format."""

import functools
import hashlib
import json
import os
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import platformdirs

from ..errors import warn
from ..runtime.capabilities import Capabilities
from ..runtime.device import Device
from ..runtime.programs import forget_plans
from ..runtime.views import DType

FORMAT, VERSION = "pivotsolve-profile", 1
SHIPPED = Path(__file__).with_name("shipped")
DTYPES = ("float64", "float32", "complex128", "complex64")
UNLIMITED = 2**31

# The fields of `Settings` that a profile may set. Some reach kernel source, so nothing else gets through.
ALLOWED: dict[str, range | tuple[int, ...] | tuple[str, ...]] = {
    "width": (4, 8, 16, 32),
    "outer": range(16, 2**16 + 1),
    "tail": range(UNLIMITED + 1),
    "barrier": ("counter", "tree", "lockfree"),
    "cluster_rows": range(UNLIMITED + 1),
    "team_strategy": ("relaunch", "persistent"),
    "solo_rows": range(UNLIMITED + 1),
    "solo_members": range(1, UNLIMITED + 1),
}

Values: TypeAlias = dict[str, Any]
Profile: TypeAlias = tuple[tuple[str, Any], ...]  # the items of `Values`


class Source(NamedTuple):
    origin: str
    settings: dict[str, Values]  # by the name of the dtype


@functools.cache
def profile_for(device: Device, able: Capabilities, dtype: DType) -> Profile:
    """The fields of `Settings` that the profiles set for this device, and their `origin`."""
    values: Values = {"origin": "a rule from the device's limits"}
    for source in _shipped(able) + _own(device):
        if dtype.name in source.settings:
            values |= source.settings[dtype.name] | {"origin": source.origin}
    return tuple(values.items())


def reload() -> None:
    """Read the profiles again. Otherwise a process reads them once for each device."""
    _own.cache_clear()
    profile_for.cache_clear()
    forget_plans()


def dtypes_of(device: Device) -> list[str]:
    return [dtype for dtype in DTYPES if device.float64 or dtype in ("float32", "complex64")]


def own_path(device: Device) -> Path:
    """The user's profile for this device and driver."""
    digest = hashlib.sha256(json.dumps(device.identity).encode()).hexdigest()[:16]
    return platformdirs.user_cache_path("pivotsolve") / "profiles" / f"{digest}.json"


def read(path: Path, device: Device | None) -> dict[str, Values]:
    """The settings in a file, by dtype. `ValueError` if it is damaged, or was not made for `device`."""
    try:
        document = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not valid JSON ({error})") from error
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError("it is not a pivotsolve profile")
    if document.get("version") != VERSION:
        raise ValueError(f"it has version {document.get('version')!r}, and this release reads {VERSION}")
    if device is not None and document.get("device") != device.identity:
        raise ValueError(f"it was made for {document.get('device')}, but this is {device.identity}")
    settings = document.get("settings")
    if not isinstance(settings, dict):
        raise ValueError('it has no "settings"')
    for dtype, values in settings.items():
        if dtype not in DTYPES or not isinstance(values, dict):
            raise ValueError(f"expected the settings of one of {', '.join(DTYPES)}, found {dtype!r}")
        for field, value in values.items():
            _validate(f"{dtype}.{field}", value, field)
    return settings


def _validate(place: str, value: Any, field: str) -> None:
    if field not in ALLOWED:
        raise ValueError(f"{place!r} is not a setting. The settings are {', '.join(ALLOWED)}")
    allowed = ALLOWED[field]
    if type(value) is not type(allowed[0]) or value not in allowed:
        span = f"an integer from {allowed[0]} to {allowed[-1]}"
        raise ValueError(
            f"{place} is {value!r}, not {span if isinstance(allowed, range) else f'in {allowed}'}"
        )


@functools.cache
def _shipped(able: Capabilities) -> list[Source]:
    hopper = able.ptx == 90 and able.local_memory >= 227 * 1024  # it counts on all of that
    family = "cpu" if able.kind == "cpu" else "hopper" if hopper else ""
    return [Source(f"the shipped {family} profile", read(SHIPPED / f"{family}.json", None))] if family else []


@functools.cache
def _own(device: Device) -> list[Source]:
    """The user's profile, if there is one."""
    named = os.environ.get("PIVOTSOLVE_PROFILE")
    path = Path(named) if named else own_path(device)
    if named or os.path.exists(path):
        try:
            return [Source(f"the profile {path}", read(path, device))]
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            advice = "The defaults are used. `pivotsolve tune` makes a new profile"
            warn(f"the profile {path} is ignored: {cause}. {advice}", RuntimeWarning)
    return []
