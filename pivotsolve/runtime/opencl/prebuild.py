"""Fills a driver's disk cache from several processes at once.

NVIDIA's compiler takes up to three seconds a program, a first solve needs a dozen, and builds from
threads queue up behind one lock. A child that fails costs nothing but its time: the caller
builds every program itself afterwards.
"""

import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from ..device import Device
from . import quirks

MOST_PROCESSES = 12
TIME_LIMIT = 60  # seconds

_CHILD = """
import json, sys
task = json.load(sys.stdin)
sys.path[:] = task["path"]
import pyopencl as cl
platform = next(p for p in cl.get_platforms() if p.name.strip() == task["platform"])
context = cl.Context([platform.get_devices()[task["device"]]])
for source in task["sources"]:
    cl.Program(context, source).build(task["options"])
"""


def prebuild(device: Device, sources: Sequence[str]) -> None:
    count = min(len(sources), (os.cpu_count() or 1) - 1, MOST_PROCESSES)
    if count < 3 or getattr(sys, "frozen", False) or not sys.executable:
        return
    longest_first = sorted(sources, key=len, reverse=True)
    task = {
        "path": [str(entry) for entry in sys.path],
        "platform": device.platform,
        "device": device.cl_device.platform.get_devices().index(device.cl_device),
        "options": quirks.build_options(device),
    }

    def run(child: int) -> None:
        share = longest_first[child :: 2 * count] + longest_first[2 * count - 1 - child :: 2 * count]
        text = json.dumps(task | {"sources": share}).encode()
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            subprocess.run(
                [sys.executable, "-P", "-c", _CHILD], input=text, capture_output=True, timeout=TIME_LIMIT
            )

    with ThreadPoolExecutor(count) as pool:
        list(pool.map(run, range(count)))
