"""Copies between host arrays and device buffers.

Over a bus, a driver copies pageable memory with one thread at a fraction of the bus's rate. Large
arrays therefore go in chunks through a fixed set of pinned buffers, which several threads fill or empty.
"""

import functools
import os
import queue
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
import pyopencl as cl

from . import quirks
from .stream import Stream

Array: TypeAlias = npt.NDArray[Any]

CHUNK = 4 * 2**20
WORKERS = min(os.cpu_count() or 1, 12)  # pinned memory is at most 2 * WORKERS * CHUNK for a context
STAGED_FROM = 2**20


def write(stream: Stream, buffer: Any, array: Array) -> None:
    """Copy a C-contiguous array to the start of `buffer`. The array is free again on return."""
    if array.nbytes < STAGED_FROM or not quirks.has_own_memory(stream.device):
        _traced(stream, cl.enqueue_copy(stream.queue, buffer, array))
        return

    def send(slot: _Slot, chunk: Array, offset: int) -> None:
        pinned = slot.bytes[: chunk.size]
        np.copyto(pinned, chunk)
        slot.event = cl.enqueue_copy(stream.queue, buffer, pinned, dst_offset=offset, is_blocking=False)
        stream.queue.flush()
        _traced(stream, slot.event)

    _staging(stream.context, stream.device.cl_device).each_chunk(array, send)


def read(stream: Stream, array: Array, buffer: Any, start: int) -> None:
    """Fill a C-contiguous array from `buffer`, `start` bytes in."""
    if array.nbytes < STAGED_FROM or not quirks.has_own_memory(stream.device):
        _traced(stream, cl.enqueue_copy(stream.queue, array, buffer, src_offset=start))
        return

    def receive(slot: _Slot, chunk: Array, offset: int) -> None:
        pinned = slot.bytes[: chunk.size]
        _traced(stream, cl.enqueue_copy(stream.queue, pinned, buffer, src_offset=start + offset))
        np.copyto(chunk, pinned)

    _staging(stream.context, stream.device.cl_device).each_chunk(array, receive)


def _traced(stream: Stream, event: cl.Event) -> None:
    if stream.trace is not None:
        stream.trace.append(("transfer", event))


@dataclass
class _Slot:
    bytes: Array
    event: cl.Event | None = None  # the upload that is still reading it


class _Staging:
    def __init__(self, context: cl.Context, device: cl.Device) -> None:
        self._queue = cl.CommandQueue(context, device)
        self._workers = ThreadPoolExecutor(WORKERS, thread_name_prefix="pivotsolve-transfer")
        self._free: queue.SimpleQueue[_Slot] = queue.SimpleQueue()
        size = 2 * WORKERS * CHUNK
        self._buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE | cl.mem_flags.ALLOC_HOST_PTR, size)
        flags = cl.map_flags.READ | cl.map_flags.WRITE
        pinned, _ = cl.enqueue_map_buffer(self._queue, self._buffer, flags, 0, (size,), np.dtype(np.uint8))
        for part in pinned.reshape(-1, CHUNK):
            self._free.put(_Slot(part))

    def each_chunk(self, array: Array, move: Callable[[_Slot, Array, int], None]) -> None:
        flat = array.reshape(-1).view(np.uint8)
        step = min(CHUNK, max(STAGED_FROM, flat.size // WORKERS // 2 // 4096 * 4096))
        offsets = iter(range(0, flat.size, step))

        def work() -> None:
            for offset in offsets:
                slot = self._free.get()
                try:
                    if slot.event is not None:
                        slot.event.wait()
                    move(slot, flat[offset : offset + step], offset)
                finally:
                    self._free.put(slot)

        helpers = [self._workers.submit(work) for _ in range(min(WORKERS, flat.size // step) - 1)]
        try:
            work()
        finally:
            for _ in offsets:  # after Ctrl-C, leave the helpers nothing more to do
                pass
            wait(helpers)
        for helper in helpers:
            helper.result()


_staging = functools.lru_cache(maxsize=2)(_Staging)
