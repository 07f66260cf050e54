"""Results as JSON, with the device and the versions behind them."""

import json
import platform
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl

import pivotsolve as ps


def save(path: Path, device: ps.Device, results: Any) -> None:
    document = {
        "device": {key: getattr(device, key) for key in ("name", "platform", "driver", "compute_units")},
        "versions": {
            "python": platform.python_version(),
            "pivotsolve": ps.__version__,
            "pyopencl": cl.VERSION_TEXT,
            "numpy": np.__version__,
        },
        "results": results,
    }
    path.write_text(json.dumps(document, indent=1) + "\n", encoding="utf-8")
