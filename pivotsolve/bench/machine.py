"""What a measurement was made on."""

import datetime
import importlib.metadata
import os
import platform
from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy

from .. import __version__
from ..runtime.device import Device
from ..runtime.targets import stream_for
from ..tuning.settings import settings_for
from .libraries import Library


def describe(device: Device, peers: Mapping[str, Library]) -> dict[str, Any]:
    return {
        "date": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "device": device.name,
        "platform": device.platform,
        "driver": device.driver,
        "profile": settings_for(stream_for(device).target, np.dtype(np.float64)).origin,
        "host_cores": os.cpu_count(),
        "versions": {
            "pivotsolve": __version__,
            "python": platform.python_version(),
            "numpy": np.__version__,
            "scipy": scipy.__version__,
            "pyopencl": importlib.metadata.version("pyopencl"),
            **{name: library.version for name, library in peers.items()},
        },
    }
