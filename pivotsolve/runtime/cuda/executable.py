"""Launches, prepared so that enqueueing them is one driver call each."""

import array
import ctypes
import functools
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ..plan import MAIN, NULL, SIDE, Launch, Patch
from .driver import cu, failure
from .queue import Queue

if TYPE_CHECKING:
    from .context import Context


class Executable:
    """The driver takes the addresses of a kernel's arguments. Those of buffers all point into one table with
    a pointer for each slot, so a call only has to fill that in. Threads take turns for its sake."""

    def __init__(self, launches: Sequence[Launch], context: "Context") -> None:
        self._context, self._launches, self._lock = context, launches, threading.Lock()
        self._slots = sorted(set[int]().union(*[launch.slots for launch in launches]) - {NULL})
        self._pointers = (ctypes.c_uint64 * (max(self._slots, default=NULL) + 1))()
        self._forks = SIDE in [launch.stream for launch in launches]
        self._names = [launch.kernel.name for launch in launches if launch.kernel.name != "relay"]
        self._steps: list[tuple[Any, ...]] = []
        self._patch: Patch | None = None  # that the first step holds

    def _prepare(self) -> Iterator[tuple[Any, ...]]:
        """The steps are made as they are first enqueued, so that the card works meanwhile."""
        context, table, steps = self._context, ctypes.addressof(self._pointers), []
        for launch in self._launches:
            job = ctypes.create_string_buffer(launch.packed({}))
            addresses = array.array(
                "Q", [table + 8 * slot for slot in launch.slots] + [ctypes.addressof(job)]
            )
            function, shared_bytes = context.functions[launch.kernel]
            configuration = _configuration(launch, shared_bytes, context.overlaps_launches and launch.early)
            arguments, _ = addresses.buffer_info()
            steps.append((configuration, function, arguments, launch.stream, launch.waits, job, addresses))
            self._patch = None
            yield steps[-1]
        self._steps, self._launches = steps, self._launches[:1]  # only the first may be patched

    def enqueue(
        self, queue: Queue, buffers: Sequence[Any], shifts: Mapping[int, int], patch: Patch | None = None
    ) -> None:
        pointers, streams = self._pointers, queue.streams if self._forks else (queue.handle,)
        with self._lock:
            for slot in self._slots:
                pointers[slot] = buffers[slot][0]
            for slot in shifts:
                if slot in self._slots:
                    pointers[slot] += shifts[slot]
            cu.cuCtxPushCurrent(self._context.handle)
            try:
                for configuration, function, arguments, on, waits, job, _ in self._steps or self._prepare():
                    if patch is not self._patch:
                        other, job.raw = patch or (self._launches[0], self._launches[0].packed({}))
                        configuration.gridDimX, self._patch = other.groups, patch
                    for stream in waits:
                        queue.await_other(stream)
                    configuration.hStream = streams[on]
                    if code := cu.cuLaunchKernelEx(configuration, function, arguments, 0)[0]:
                        raise failure("a launch", code)
            finally:
                if self._forks:
                    queue.await_other(MAIN)
                cu.cuCtxPopCurrent()
        if queue.trace is not None:
            for name in self._names:
                queue.trace.append((name, None))


def _configuration(launch: Launch, shared_bytes: int, overlapping: bool) -> Any:
    configuration = cu.CUlaunchConfig()
    configuration.gridDimX, configuration.gridDimY, configuration.gridDimZ = launch.groups, 1, 1
    configuration.blockDimX, configuration.blockDimY, configuration.blockDimZ = launch.kernel.threads, 1, 1
    configuration.sharedMemBytes = shared_bytes
    configuration.attrs = attributes = _attributes(overlapping, launch.cluster)
    configuration.numAttrs = len(attributes)
    return configuration


@functools.cache
def _attributes(overlapping: bool, groups: int) -> list[Any]:
    """Of a launch in clusters of so many groups. A configuration copies them."""
    early, cluster, names = cu.CUlaunchAttribute(), cu.CUlaunchAttribute(), cu.CUlaunchAttributeID
    early.id = names.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
    early.value.programmaticStreamSerializationAllowed = 1
    cluster.id = names.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
    cluster.value.clusterDim.x, cluster.value.clusterDim.y, cluster.value.clusterDim.z = groups, 1, 1
    return [early] * overlapping + [cluster] * (groups > 0)
