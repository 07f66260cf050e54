"""The self-test that admits a device to the persistent strategy."""

import dataclasses
import threading
from typing import NamedTuple

import numpy as np

from ..algorithms import steps
from ..runtime import cache, transfer
from ..runtime.devices import Device
from ..runtime.opencl.programs import Kernel, kernel, source
from ..runtime.plan import Plan, Status
from ..runtime.stream import Stream, own_stream
from ..runtime.views import View
from ..tuning.settings import Settings
from .panel import Scratch, Sync, team_macros

FLOAT = np.dtype(np.float32)
ATTEMPTS = 3


class Exchange(NamedTuple):
    team: int  # groups that took part
    stale_reads: int  # meaningless after a time-out
    timed_out: bool


def exchange(
    stream: Stream, settings: Settings, barrier: str, groups: int, phases: int, entries: int
) -> Exchange:
    """In one launch, pass a candidate and `entries` numbers between `groups` groups, `crossings` times."""
    outcome = stream.run(_exchange, (), settings, barrier, groups, phases, entries)
    result = np.empty(2, np.uint32)
    transfer.read(stream, result, outcome.views[0].data, 0)
    return Exchange(int(result[0]), int(result[1]), bool(outcome.status[Status.TIMED_OUT]))


def _kernel(settings: Settings, barrier: str) -> Kernel:
    return kernel("sync/selftest", FLOAT, settings.threads, **team_macros(settings, Sync[barrier.upper()]))


def _exchange(
    plan: Plan, settings: Settings, barrier: str, groups: int, phases: int, entries: int
) -> list[View]:
    scratch = Scratch(plan, settings, FLOAT, batch_count=1, groups=groups, launches=1)
    result = plan.allocate(np.dtype(np.uint32), 1, 1, 2)
    steps.fill(plan, result, 0)
    buffers = (scratch.words, plan.status(), result)
    job = (scratch.team_job(groups), phases, entries)
    plan.launch(_kernel(settings, barrier), groups, buffers, job, work=0, team=groups)
    return [result]


_lock = threading.Lock()
_verdicts: dict[tuple[Device, Kernel], str] = {}
timed_out: set[tuple[Device, str]] = set()  # the barriers that "auto" has given up on in this process


def unsupported_reason(device: Device, settings: Settings, barrier: str) -> str:
    """Why this barrier must not be used on this device; empty if it may."""
    key = (device, _kernel(settings, barrier))
    with _lock:
        if key not in _verdicts:
            _verdicts[key] = _examine(device, settings, barrier, key[1])
        return _verdicts[key]


def objection(device: Device, settings: Settings) -> str:
    """Why "auto" does not use persistent; empty if it does."""
    if (device, settings.barrier) in timed_out:
        return "it has timed out in this process"
    return unsupported_reason(device, settings, settings.barrier)


def _examine(device: Device, settings: Settings, barrier: str, function: Kernel) -> str:
    """A pass is remembered on disk for this device, driver and source. A failure is tried afresh."""
    entry = ("self-tests", device.identity, source(function.file, function.defines))
    if cache.load(*entry):
        return ""
    groups, phases = min(max(device.compute_units, 2), 64), 64 if device.kind == "cpu" else 512
    window = settings.spin_limit // 8 if device.compute_units > 1 else 0  # a lone unit has no one to wait for
    patient = dataclasses.replace(settings, poll_window=max(settings.poll_window, window))
    for _ in range(ATTEMPTS):
        result = exchange(own_stream(device), patient, barrier, groups, phases, settings.width)
        if result.timed_out or result.team < 2:
            continue
        if result.stale_reads:
            return f"in the self-test, work-groups read stale data through the {settings.fence} fence"
        cache.store(b"passed", *entry)
        return ""
    # Nothing was shown, but nothing needs to be where the caches are coherent or there is only one.
    if device.kind == "cpu" or device.compute_units == 1:
        return ""
    return "in the self-test, work-groups did not run together, or made no progress once started"
