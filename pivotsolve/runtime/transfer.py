"""Copies between host arrays and device buffers.

Over a bus, a driver copies pageable memory with one thread at a fraction of the bus's rate. Large
arrays therefore go in chunks, which several threads take through pinned memory.
"""

import contextlib
import functools
import itertools
import os
import threading
import weakref
from collections.abc import Callable, Iterator
from concurrent import futures
from queue import SimpleQueue
from typing import Any, TypeAlias

import numpy as np

from .backend import Context, Queue
from .stream import Stream, Upload
from .views import Array, ceil_div

CHUNK = 8 * 2**20  # waking a thread can take as long as copying a megabyte, so they are few and large
FEWEST_CHUNKS = 6
WORKERS = min(os.cpu_count() or 1, 14)
STAGED_FROM = 12 * 2**20
ARRIVING_FROM = 256 * 2**20  # bytes of a matrix on which work starts before all of it is there
SMALL = 2**16  # bytes; copying these on the host takes less time than waiting for their transfer

Chunks: TypeAlias = list[futures.Future[None]]


def write(stream: Stream, buffer: Any, array: Array, wait: bool = False) -> None:
    """Copy a C-contiguous array to the start of `buffer`. The array is free again on return."""
    with stream.lock:
        if array.nbytes <= SMALL and not wait:
            stream.queue.write(buffer, 0, array.copy(), wait=False)
        elif array.nbytes < STAGED_FROM or not stream.context.has_own_memory:
            stream.queue.write(buffer, 0, array, wait=True)
        else:
            _complete(_staging_after(stream).write(buffer, array.reshape(-1)))


def read(stream: Stream, array: Array, buffer: Any, start: int, wait: bool = True) -> None:
    """Fill a C-contiguous array from `buffer`, `start` bytes in. For `wait`, see `Queue.read`."""
    with stream.lock:
        if array.nbytes < STAGED_FROM or not stream.context.has_own_memory:
            stream.queue.read(array, buffer, start, wait)
        else:
            _complete(_staging_after(stream).read(array.reshape(-1), buffer, start))


@contextlib.contextmanager
def by_columns(stream: Stream, buffer: Any, matrix: Array) -> Iterator[Upload]:
    """Copies a C- or F-contiguous matrix from left to right, while the stream goes on."""
    staging, started = _staging_after(stream), Chunks()

    def send(left: int, right: int) -> Callable[[], None]:
        lines = matrix[:, left:right] if matrix.flags.c_contiguous else matrix[:, left:right].T
        started.extend(chunks := staging.write(buffer, lines, left * matrix.strides[1], lines.strides[0]))
        return functools.partial(_complete, chunks)

    try:
        yield lambda stops: list(itertools.starmap(send, itertools.pairwise([0, *stops])))
    finally:
        _abandon(started)


def _complete(chunks: Chunks) -> None:
    try:
        for chunk in reversed(chunks):  # so that this thread is woken only a few times
            chunk.result()
    finally:
        _abandon(chunks)


def _abandon(chunks: Chunks) -> None:
    """Cancel the chunks, and wait for those that have begun, so that none goes on after Ctrl-C."""
    futures.wait([chunk for chunk in chunks if not chunk.cancel()])


class _Staging:
    """A worker takes a chunk all the way, with a queue and pinned memory to itself."""

    def __init__(self, context: Context) -> None:
        self._workers = futures.ThreadPoolExecutor(WORKERS, thread_name_prefix="pivotsolve-transfer")
        self._turns = contextlib.nullcontext() if context.shares_buffers else threading.Lock()
        self._idle: SimpleQueue[tuple[Queue, Array]] = SimpleQueue()
        for pinned in context.pinned(WORKERS * CHUNK).reshape(WORKERS, CHUNK):
            self._idle.put((context.open_queue(), pinned))

    def write(self, buffer: Any, lines: Array, start: int = 0, pitch: int = 0) -> Chunks:
        """Starts sending a vector; or with a `pitch`, the rows of a matrix."""

        def send(queue: Queue, pinned: Array, part: Array, first: int) -> None:
            np.copyto(pinned, part)
            with self._turns:
                queue.write(buffer, start + first * (pitch or part.itemsize), pinned, True, pitch)

        return self._share_out(send, lines)

    def read(self, vector: Array, buffer: Any, start: int) -> Chunks:
        def receive(queue: Queue, pinned: Array, part: Array, first: int) -> None:
            with self._turns:
                queue.read(pinned, buffer, start + first * part.itemsize)
            np.copyto(part, pinned)

        return self._share_out(receive, vector)

    def _share_out(self, move: Callable[[Queue, Array, Array, int], None], lines: Array) -> Chunks:
        step = min(CHUNK * len(lines) // lines.nbytes, ceil_div(len(lines), FEWEST_CHUNKS))

        def work(first: int) -> None:
            (queue, pinned), part = self._idle.get(), lines[first : first + step]
            try:
                move(queue, pinned[: part.nbytes].view(part.dtype).reshape(part.shape), part, first)
            finally:
                self._idle.put((queue, pinned))

        return [self._workers.submit(work, first) for first in range(0, len(lines), step)]


_stagings: weakref.WeakKeyDictionary[Context, _Staging] = weakref.WeakKeyDictionary()


def _staging_after(stream: Stream) -> _Staging:
    """Waits for the stream first, since the workers' queues are not ordered after it."""
    stream.queue.finish()
    return _stagings.get(stream.context) or _stagings.setdefault(stream.context, _Staging(stream.context))
