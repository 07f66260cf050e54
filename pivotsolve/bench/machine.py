"""What a measurement was made on."""

import datetime
import os
import platform
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyopencl
import scipy

from .. import __version__
from ..runtime.devices import Device
from ..tuning.settings import settings_for
from .libraries import Library


def describe(device: Device, peers: Mapping[str, Library]) -> dict[str, Any]:
    return {
        "date": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "device": device.name,
        "platform": device.platform,
        "driver": device.driver,
        "profile": settings_for(device, np.dtype(np.float64)).origin,
        "host_cores": os.cpu_count(),
        "versions": {
            "pivotsolve": __version__,
            "python": platform.python_version(),
            "numpy": np.__version__,
            "scipy": scipy.__version__,
            "pyopencl": pyopencl.VERSION_TEXT,
            **{name: library.version for name, library in peers.items()},
        },
    }
