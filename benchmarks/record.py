"""Results as JSON, with the device and the versions behind them."""

import json
from pathlib import Path
from typing import Any

from pivotsolve import Device
from pivotsolve.bench.machine import describe


def save(path: Path, device: Device, results: Any) -> None:
    document = {"machine": describe(device, {}), "results": results}
    path.write_text(json.dumps(document, indent=1) + "\n", encoding="utf-8")
