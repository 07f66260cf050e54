"""The self-test that admits a device to the persistent strategy."""

import dataclasses
import functools
import threading
from typing import NamedTuple

import numpy as np

from ..runtime import cache, transfer
from ..runtime.plan import STATUS, Plan
from ..runtime.source import Kernel, kernel, source
from ..runtime.stream import Stream
from ..runtime.targets import Target
from ..runtime.views import WORD, View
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
    """In one launch, pass a candidate and `entries` numbers between `groups` groups, `phases` times."""
    result, words = stream.run(_exchange, (), settings, barrier, groups, phases, entries), np.empty(2, WORD)
    transfer.read(stream, words, result["x"].data, 0)
    return Exchange(int(words[0]), int(words[1]), bool(result.status.timed_out))


def _kernel(settings: Settings, barrier: str) -> Kernel:
    return kernel("sync/selftest", FLOAT, settings.threads, **team_macros(settings, Sync[barrier.upper()]))


def _exchange(plan: Plan, settings: Settings, barrier: str, groups: int, phases: int, entries: int) -> View:
    scratch = Scratch(plan, settings, FLOAT, batch_count=1, groups=groups, launches=1)
    result = plan.allocate(WORD, 1, 1, 2)
    plan.fill(result, 0)
    team = scratch.team_job(groups, Sync[barrier.upper()])
    buffers, job = (team[0], STATUS, result), (team, result, phases, entries)
    plan.launch(
        _kernel(settings, barrier),
        groups,
        buffers,
        job,
        work=0,
        team=groups,
        cluster=groups * (barrier == "cluster"),
    )
    return result


_lock = threading.RLock()
_reasons: dict[tuple[Target, Kernel], str] = {}
timed_out: set[tuple[Target, str]] = set()  # the barriers that "auto" has given up on in this process


@functools.lru_cache(maxsize=256)
def unsupported_reason(target: Target, settings: Settings, barrier: str) -> str:
    """Why this barrier must not be used on this device; empty if it may."""
    if barrier == "cluster" and not settings.cluster:
        return "clusters need the CUDA backend and compute capability 9.0"
    key = (target, _kernel(settings, barrier))
    with _lock:
        if key not in _reasons:
            _reasons[key] = _examine(target, settings, barrier, key[1])
        return _reasons[key]


def objection(target: Target, settings: Settings) -> str:
    """Why "auto" does not use persistent; empty if it does."""
    if (target, settings.barrier) in timed_out:
        return "it has timed out in this process"
    return unsupported_reason(target, settings, settings.barrier)


def _examine(target: Target, settings: Settings, barrier: str, function: Kernel) -> str:
    """A pass is remembered on disk for this device, driver and source. A failure is tried afresh."""
    device = target.device
    entry = ("self-tests", target.identity, source(function.file, function.defines))
    if cache.load(*entry):
        return ""
    groups, phases = min(max(device.compute_units, 2), 64), 64 if device.kind == "cpu" else 512
    groups = settings.cluster if barrier == "cluster" else groups
    window = settings.spin_limit // 8 if device.compute_units > 1 else 0  # a lone unit has no one to wait for
    patient = dataclasses.replace(settings, poll_window=max(settings.poll_window, window))
    for _ in range(ATTEMPTS):
        result = exchange(target.stream(), patient, barrier, groups, phases, settings.width)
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
