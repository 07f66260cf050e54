"""Runs an operation on a batch: at once, or for a large host batch, streamed through the device in chunks."""

import contextvars
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from .layouts import Stack, download, upload
from .placement import Site
from .runtime.programs import DType
from .runtime.stream import ALL_CLEAR, Outcome, Stream, own_stream
from .runtime.transfer import Array
from .runtime.views import View

CHUNK_BYTES = 128 * 2**20  # of input; enough to fill a large GPU
SHARE = (
    10  # a chunk's input takes this fraction of the memory, for two chunks with their workspace and results
)

Operation = Callable[..., Outcome]


class Results(NamedTuple):
    stacks: Sequence[Stack]
    status: list[int]
    strategies: tuple[str, ...]


def over_batch(site: Site, operation: Operation, stacks: Sequence[Stack], dtypes: Sequence[DType]) -> Results:
    """`operation(stream, *views)`, where each stack is uploaded as its dtype."""
    stream, first = site.stream, stacks[0]
    if site.queue is None and not isinstance(first, View) and len(first) > 1:
        arrays = [stack for stack in stacks if not isinstance(stack, View)]
        total = sum(array.size * dtype.itemsize for array, dtype in zip(arrays, dtypes, strict=True))
        room = (stream.memory.limit() - stream.memory.in_use()) // SHARE
        if total > min(2 * CHUNK_BYTES, room, stream.memory.largest_buffer // 4):
            budget = min(CHUNK_BYTES, room, stream.memory.largest_buffer // 4)
            return _Streamer(operation, arrays, dtypes).run(
                stream, budget * len(first) // total, room * len(first) // total
            )
    return Results(
        *operation(
            stream, *[upload(stream, stack, dtype) for stack, dtype in zip(stacks, dtypes, strict=True)]
        )
    )


class _Streamer:
    """Two threads take chunks in turn, each on its own queue, so one transfers while the other computes."""

    def __init__(self, operation: Operation, arrays: Sequence[Array], dtypes: Sequence[DType]) -> None:
        self._operation, self._arrays, self._dtypes = operation, arrays, dtypes
        self._members = len(arrays[0])
        self._outputs: list[Array] = []
        self._status = ALL_CLEAR
        self._strategies: set[str] = set()
        self._lock = threading.Lock()

    def run(self, stream: Stream, chunk: int, fitting: int) -> Results:
        chunk = max(chunk, 1)
        starts = iter(range(0, self._members, chunk))

        def work(lane: Stream) -> None:
            try:
                for start in starts:
                    self._process(lane, start, min(start + chunk, self._members))
            finally:
                for _ in starts:  # after an error or Ctrl-C, leave the other thread nothing more to do
                    pass

        with ThreadPoolExecutor(1) as pool:
            second = own_stream(stream.device, lane=1)
            helper = pool.submit(contextvars.copy_context().run, work, second) if fitting else None
            work(stream)
            if helper:
                helper.result()
        return Results(self._outputs, self._status, tuple(sorted(self._strategies)))

    def _process(self, stream: Stream, start: int, stop: int) -> None:
        try:
            self._attempt(stream, start, stop)
            return
        except MemoryError:  # a team's mailboxes can outweigh tiny matrices
            if stop - start == 1:
                raise
        self._process(stream, start, (start + stop) // 2)
        self._process(stream, (start + stop) // 2, stop)

    def _attempt(self, stream: Stream, start: int, stop: int) -> None:
        inputs = zip(self._arrays, self._dtypes, strict=True)
        outcome = self._operation(
            stream, *[upload(stream, array[start:stop], dtype) for array, dtype in inputs]
        )
        with self._lock:
            if not self._outputs:
                self._outputs = [np.zeros((self._members, v.rows, v.cols), v.dtype) for v in outcome.views]
            self._status = list(map(max, self._status, outcome.status))
            self._strategies.update(outcome.strategies)
        for view, output in zip(outcome.views, self._outputs, strict=True):
            if view.data is not None:
                download(stream, view, output[start:stop])
