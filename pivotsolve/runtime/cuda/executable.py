"""Launches, prepared so that enqueueing them is one driver call each."""

import array
import ctypes
import functools
import threading
from collections.abc import Mapping, Sequence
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
        self._context, self._lock = context.handle, threading.Lock()
        self._slots = sorted({slot for launch in launches for slot in launch.slots} - {NULL})
        self._pointers = (ctypes.c_uint64 * (max(self._slots, default=NULL) + 1))()
        self._names = [launch.kernel.name for launch in launches if launch.kernel.name != "relay"]
        self._stream: Any = None  # that the configurations name
        self._sides = [launch.stream == SIDE for launch in launches]
        self._forks = any(self._sides)
        self._steps, self._arguments, self._first = [], [], launches[:1]
        self._patch: Patch | None = None  # that the first step holds
        table = ctypes.addressof(self._pointers)
        for launch in launches:
            job = ctypes.create_string_buffer(launch.packed({}))
            arguments = array.array(
                "Q", [table + 8 * slot for slot in launch.slots] + [ctypes.addressof(job)]
            )
            function, shared_bytes = context.functions[launch.kernel]
            configuration = _configuration(launch, shared_bytes, context.overlaps_launches and launch.early)
            self._steps.append((configuration, function, arguments.buffer_info()[0], launch.waits))
            self._arguments.append((arguments, job))

    def enqueue(
        self, queue: Queue, buffers: Sequence[Any], shifts: Mapping[int, int], patch: Patch | None = None
    ) -> None:
        pointers, launch = self._pointers, cu.cuLaunchKernelEx
        with self._lock:
            for slot in self._slots:
                pointers[slot] = buffers[slot][0]
            for slot in shifts:
                if slot in self._slots:
                    pointers[slot] += shifts[slot]
            if patch is not self._patch:
                first, job = patch or (self._first[0], self._first[0].packed({}))
                self._steps[0][0].gridDimX, self._arguments[0][1].raw, self._patch = first.groups, job, patch
            if self._stream is not queue.handle:
                for (configuration, *_), side in zip(self._steps, self._sides, strict=True):
                    configuration.hStream = queue.streams[SIDE] if side else queue.handle
                self._stream = queue.handle
            cu.cuCtxPushCurrent(self._context)
            try:
                for configuration, function, arguments, waits in self._steps:
                    for stream in waits:
                        queue.await_other(stream)
                    if code := launch(configuration, function, arguments, 0)[0]:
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
