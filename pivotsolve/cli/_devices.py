"""The commands `devices` and `tune`."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from ..bench import tuner
from ..bench.progress import progress
from ..errors import DeviceError
from ..runtime import devices as runtime
from ..runtime.device import Device
from ..runtime.targets import stream_for
from ..strategies.selftest import unsupported_reason
from ..tuning import profiles
from ..tuning.settings import settings_for
from . import _options as options
from ._output import print_fields, print_json, print_table, say


def devices(as_json: options.Json = False) -> None:
    """List the devices, what they support, and whether the persistent strategy is safe on each."""
    found = runtime.devices()
    if not found:
        raise DeviceError(runtime.NO_RUNTIME)
    descriptions = []
    with progress(len(found)) as show:
        for device in found:
            show(f"testing {device.name}", device.index)
            descriptions.append(_describe(device))
    if as_json:
        print_json(descriptions)
        return
    for entry in descriptions:
        if entry["index"]:
            say("")
        extras = [name for name in ("subgroups", "tensor_cores") if entry[name]]
        print_fields(
            {
                f"device {entry['index']}": f"{entry['name']} ({entry['kind']})",
                "platform": f"{entry['platform']}, driver {entry['driver']}",
                "backends": ", ".join(entry["backends"]),
                "size": f"{entry['compute_units']} compute units, {entry['memory'] / 2**30:.1f} GiB",
                "supports": ", ".join(entry["dtypes"] + extras).replace("_", " "),
                "persistent": f"not safe: {entry['refusal']}"
                if entry["refusal"]
                else f"safe, with the {entry['fence']} fence",
                "settings": f"from {entry['profile']}",
            }
        )


def _describe(device: Device) -> dict[str, Any]:
    dtypes = profiles.dtypes_of(device)
    target = stream_for(device).target
    settings = settings_for(target, np.dtype(dtypes[0]))
    try:
        reason = unsupported_reason(target, settings, settings.barrier)
    except DeviceError as error:  # one broken runtime must not hide the others
        reason = str(error)
    names = ("index", "name", "kind", "platform", "driver", "compute_units", "memory")
    return {name: getattr(device, name) for name in names} | {
        "backends": device.backends,
        "dtypes": dtypes,
        "subgroups": settings.subgroups,
        "tensor_cores": settings.tensor > 0,
        "fence": settings.fence,
        "persistent": not reason,
        "refusal": reason,
        "profile": settings.origin,
    }


def tune(
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A file to commit. Default: your cache folder.")
    ] = None,
    seconds: Annotated[float, typer.Option(help="Start no new measurement after this long.")] = 120,
    device: options.Device = None,
    as_json: options.Json = False,
) -> None:
    """Measure strategies, barriers and block sizes on a device, and save them for `auto`."""
    target = runtime.find_device(device)
    path = tuner.tune(target, output, seconds=seconds)
    settings = profiles.read(path, target)
    if as_json:
        print_json({"path": str(path), "device": target.identity, "settings": settings})
        return
    rows = [
        [field, *(str(values.get(field, "")) for values in settings.values())] for field in profiles.ALLOWED
    ]
    print_table(["setting", *settings], rows, target.name)
    say(f"Saved to {path}" + (". It is used where PIVOTSOLVE_PROFILE names it." if output else ""))
