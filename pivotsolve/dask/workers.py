"""Which device a worker uses, how wide a panel it can take, and how its warnings reach the user."""

# mypy: allow-untyped-calls

import collections
import contextlib
import functools
import itertools
import os
import threading
from collections.abc import Callable
from time import sleep
from typing import Any, NamedTuple, TypeAlias

import distributed

from ..errors import holding_warnings
from ..runtime.device import Device
from ..runtime.devices import devices, find_device, matches
from ..runtime.targets import stream_for
from ..runtime.views import DType, ceil_div

DeviceName: TypeAlias = int | str | None

PANELS_ON_DEVICE = 2.5  # a task holds two; the rest is for padding and scratch
USABLE = 0.75  # of a device's memory; contexts and pooled buffers take the rest
PANELS_ON_HOST = 4  # for each thread of a worker: two come in, one goes out, one is in transit
PANELS_PER_WORKER = 4  # so that every worker has updates to do while one factors
NARROWEST_SHARED = 512  # narrower panels cost more in transfers than further workers gain
PATIENCE = 1.0  # seconds before a task that found no room tries again

_turn = threading.Lock()


def on_device(function: Callable[..., Any], name: DeviceName, /, *inputs: Any, **constants: Any) -> Any:
    """Run a task. A process's threads take turns, so each task has all of the memory limit."""
    stream = stream_for(device_of_worker(name))
    with _turn, holding_warnings() as held:
        result = _patiently(functools.partial(function, stream, *inputs, **constants))
    for message, category in held:
        distributed.warn(message, category)  # here and, from a cluster's worker, on the clients
    return result


def _patiently(task: Callable[[], Any]) -> Any:
    """A worker's profiler may hold the last task's frame for a moment, and with it that task's panels."""
    with contextlib.suppress(MemoryError):
        return task()
    sleep(PATIENCE)
    return task()


def _candidates(name: DeviceName) -> list[Device]:
    """The devices of this host that `name` stands for. With no name, those like the first."""
    first = find_device(name)
    if name is None and not (name := os.environ.get("PIVOTSOLVE_DEVICE")):
        return [d for d in devices() if (d.kind, d.platform) == (first.kind, first.platform)]
    return [d for d in devices() if matches(d, name)]


def device_of_worker(name: DeviceName) -> Device:
    candidates = _candidates(name)
    try:
        address = distributed.get_worker().address
    except ValueError:  # one of Dask's local schedulers
        return candidates[0]
    return candidates[_seat(address) % len(candidates) if len(candidates) > 1 else 0]


@functools.cache
def _seat(address: str) -> int:
    seat: int = distributed.get_client().run_on_scheduler(
        _lowest_free_seat, address, os.environ.get("CUDA_VISIBLE_DEVICES")
    )
    return seat


def _lowest_free_seat(address: str, visible: str | None, dask_scheduler: distributed.Scheduler) -> int:
    """Numbers the workers of a host that see the same GPUs in the same order: dask-cuda gives each worker
    its own order, with its own GPU first. A replacement takes the dead worker's seat, and so its device."""
    worker = dask_scheduler.workers[address]
    neighbours = [other for other in dask_scheduler.workers.values() if other.host == worker.host]
    key = f"pivotsolve-seat {visible}"
    taken = {other.extra.get(key) for other in neighbours}
    return int(worker.extra.setdefault(key, next(i for i in itertools.count() if i not in taken)))


class _Capacity(NamedTuple):
    host: str
    devices: int
    memory: int  # of the smallest device
    panel: float  # the most bytes that the worker's own limits allow in a panel


def _capacity(name: DeviceName, dask_worker: distributed.Worker | None = None) -> _Capacity:
    accounts = [stream_for(device).memory for device in _candidates(name)]
    # What is in use on a worker is a running task's, and will be free again. Here it is the caller's.
    free = [m.limit() - (0 if dask_worker else m.in_use()) for m in accounts]
    panel = min(*free, *[2 * m.largest_buffer for m in accounts]) / PANELS_ON_DEVICE
    if dask_worker and (host_memory := dask_worker.memory_manager.memory_limit):
        panel = min(panel, host_memory / dask_worker.state.nthreads / PANELS_ON_HOST)
    memory = min(m.device.memory for m in accounts)
    return _Capacity(dask_worker.ip if dask_worker else "", len(accounts), memory, panel)


def _capacities(name: DeviceName) -> list[_Capacity]:
    """Those of the current client's workers, or else this process's."""
    try:
        client = distributed.get_client()
    except ValueError:
        return [_capacity(name)]
    return ([] if client.asynchronous else list(client.run(_capacity, name).values())) or [_capacity(name)]


def widest_panel(shape: tuple[int, ...], dtype: DType, name: DeviceName) -> int:
    """The wider the panels, the fewer bytes move: as wide as fits, while every worker still has work."""
    workers = _capacities(name)
    on_host = collections.Counter(worker.host for worker in workers)
    room = min(
        min(w.panel, USABLE * w.memory / ceil_div(on_host[w.host], w.devices) / PANELS_ON_DEVICE)
        for w in workers
    )
    width = int(room // (shape[0] * dtype.itemsize))
    if len(workers) > 1:
        width = min(width, max(shape[1] // (PANELS_PER_WORKER * len(workers)), NARROWEST_SHARED))
    if width < 8:
        raise MemoryError(
            f"a panel of 8 columns and {shape[0]} rows takes {8 * shape[0] * dtype.itemsize:,} bytes, and a "
            f"worker has room for {room:,.0f}. Raise PIVOTSOLVE_MEMORY_LIMIT or the workers' memory limit"
        )
    return width - width % (32 if width > 32 else 8)  # rows stay aligned, and need little padding
