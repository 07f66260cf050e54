"""Copies between host arrays and device buffers.

Over a bus, a driver copies pageable memory with one thread at a fraction of the bus's rate. Large
arrays therefore go in chunks through a fixed set of pinned buffers, which several threads fill or empty.
"""

import functools
import itertools
import os
import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
import pyopencl as cl

from .opencl import quirks
from .stream import Stream

Array: TypeAlias = npt.NDArray[Any]

CHUNK = 4 * 2**20
SLOTS = 24  # pinned chunks for a context
COPYING = min(os.cpu_count() or 1, 14)  # chunks with the workers at once; the others are on the bus
STAGED_FROM = 6 * 2**20


def write(stream: Stream, buffer: Any, array: Array) -> None:
    """Copy a C-contiguous array to the start of `buffer`. The array is free again on return."""
    with stream.lock:
        if array.nbytes < STAGED_FROM or not quirks.has_own_memory(stream.device):
            _traced(stream, cl.enqueue_copy(stream.queue, buffer, array))
        else:
            _staging(stream.context, stream.device.cl_device).write(stream, buffer, array)


def start_small_write(stream: Stream, data: bytes) -> tuple[Any, cl.Event]:
    """A new buffer with `data` on its way there. Dropping the event waits for it."""
    with stream.lock:
        buffer = stream.allocate(len(data))
        event = cl._cl._enqueue_write_buffer(stream.queue, buffer, data, is_blocking=False)
    return buffer, _traced(stream, event)


def read(stream: Stream, array: Array, buffer: Any, start: int) -> None:
    """Fill a C-contiguous array from `buffer`, `start` bytes in."""
    with stream.lock:
        if array.nbytes < STAGED_FROM or not quirks.has_own_memory(stream.device):
            _traced(stream, cl._cl._enqueue_read_buffer(stream.queue, buffer, array, start))
        else:
            stream.queue.finish()  # so that the pinned chunks are not held while the device computes
            _staging(stream.context, stream.device.cl_device).read(stream, array, buffer, start)


def _traced(stream: Stream, event: cl.Event) -> cl.Event:
    if stream.trace is not None:
        stream.trace.append(("transfer", event))
    return event


@dataclass
class _Slot:
    pinned: Array
    copy: Future[None] | None = None  # a worker's, to or from the caller's array
    transfer: cl.Event | None = None

    def wait(self) -> None:
        if self.copy is not None:
            self.copy.result()
        if self.transfer is not None:
            self.transfer.wait()


class _Staging:
    """Workers only copy. The calling thread does all the enqueueing."""

    def __init__(self, context: cl.Context, device: cl.Device) -> None:
        self._queue = cl.CommandQueue(context, device)
        self._workers = ThreadPoolExecutor(COPYING, thread_name_prefix="pivotsolve-transfer")
        self._lock = threading.Lock()
        self._buffer = cl.Buffer(
            context, cl.mem_flags.READ_WRITE | cl.mem_flags.ALLOC_HOST_PTR, SLOTS * CHUNK
        )
        flags: Any = cl.map_flags.READ | cl.map_flags.WRITE
        pinned, _ = cl.enqueue_map_buffer(
            self._queue, self._buffer, flags, 0, (SLOTS, CHUNK), np.dtype(np.uint8)
        )
        self._slots = [_Slot(part) for part in pinned]

    def _chunks(self, array: Array) -> Iterator[tuple[_Slot, Array, Array, int]]:
        """Each part of the array, with an idle slot, as much of that slot's memory, and its offset."""
        flat = array.reshape(-1).view(np.uint8)
        step = CHUNK if flat.size > 4 * CHUNK else CHUNK // 2
        for slot, offset in zip(itertools.cycle(self._slots), range(0, flat.size, step), strict=False):
            slot.wait()
            part = flat[offset : offset + step]
            yield slot, part, slot.pinned[: part.size], offset

    def write(self, stream: Stream, buffer: Any, array: Array) -> None:
        filling: deque[tuple[_Slot, Array, int]] = deque()

        def send() -> None:
            slot, pinned, offset = filling.popleft()
            slot.wait()
            event = cl.enqueue_copy(stream.queue, buffer, pinned, dst_offset=offset, is_blocking=False)
            slot.transfer = _traced(stream, event)
            stream.queue.flush()

        with self._lock:
            for slot, part, pinned, offset in self._chunks(array):
                slot.copy, slot.transfer = self._workers.submit(np.copyto, pinned, part), None
                filling.append((slot, pinned, offset))
                if len(filling) == COPYING:
                    send()
            while filling:
                send()

    def read(self, stream: Stream, array: Array, buffer: Any, start: int) -> None:
        with self._lock:
            for slot, part, pinned, offset in self._chunks(array):
                _traced(stream, cl.enqueue_copy(stream.queue, pinned, buffer, src_offset=start + offset))
                slot.copy = self._workers.submit(np.copyto, part, pinned)
            for slot in self._slots:
                slot.wait()


_staging = functools.lru_cache(maxsize=2)(_Staging)
