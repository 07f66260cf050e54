"""Runs an operation on a batch: at once, or if it is large and on the host, in pieces."""

import contextvars
import threading
from collections.abc import Callable, Container, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, cast

import numpy as np

from ..arrays.layouts import Batch, download, upload
from ..arrays.placement import Placement
from ..runtime.opencl.programs import DType
from ..runtime.stream import ALL_CLEAR, Outcome, Stream, own_stream
from ..runtime.transfer import Array
from ..runtime.views import View

CHUNK_BYTES = 128 * 2**20  # of input; enough to fill a large GPU
SHARE = 10  # memory over a chunk's input: room for two chunks, with their workspace and results

Operation = Callable[..., Outcome]


def require_room(site: Placement, shape: tuple[int, ...], dtype: DType) -> None:
    """Refuse a result that the host cannot hold, before work in pieces has run on for hours."""
    if site.queue is None:
        np.empty(shape, dtype)  # its pages are never touched


class Results(NamedTuple):
    stacks: Sequence[Batch]
    status: list[int]
    strategies: tuple[str, ...]


def over_batch(
    site: Placement, operation: Operation, stacks: Sequence[Batch], dtypes: Sequence[DType]
) -> Results:
    """`operation(stream, *views)`, where each stack is uploaded as its dtype."""
    stream, first = site.stream, stacks[0]
    if site.queue is not None or isinstance(first, View) or len(first) == 1:
        return _at_once(stream, operation, stacks, dtypes)
    arrays = cast(Sequence[Array], stacks)
    size = sum([array.size * dtype.itemsize for array, dtype in zip(arrays, dtypes, strict=True)])
    if size <= 2 * CHUNK_BYTES:
        try:
            return _at_once(stream, operation, stacks, dtypes)
        except MemoryError:
            pass  # leaving this block frees the attempt's buffers
    return _Streamer(operation, arrays, dtypes).run(stream, size // len(first))


def over_columns(
    site: Placement, run: Callable[[Batch], Results], b: Batch, per_column: Container[int] = (0,)
) -> Results:
    """`run(b)`; or if the device has no room for all the columns of a host b, for each half in turn.

    `per_column` numbers the results that have a column for each of b's.
    """
    try:
        return run(b)
    except MemoryError:
        if site.queue is not None or isinstance(b, View) or b.shape[2] == 1:
            raise

    def on_host(half: Array) -> Results:
        results = over_columns(site, run, half, per_column)
        return results._replace(stacks=[download(site.stream, stack) for stack in results.stacks])

    left, right = map(on_host, np.array_split(b, 2, axis=2))
    stacks = [
        np.concatenate(cast(Sequence[Array], pair), axis=2) if index in per_column else pair[0]
        for index, pair in enumerate(zip(left.stacks, right.stacks, strict=True))
    ]
    strategies = tuple(dict.fromkeys(left.strategies + right.strategies))
    return Results(stacks, list(map(max, left.status, right.status)), strategies)


def _at_once(
    stream: Stream, operation: Operation, stacks: Sequence[Batch], dtypes: Sequence[DType]
) -> Results:
    views = [upload(stream, stack, dtype) for stack, dtype in zip(stacks, dtypes, strict=True)]
    return Results(*operation(stream, *views))


class _Streamer:
    """Two threads take chunks in turn, each on its own queue, so one transfers while the other computes."""

    def __init__(self, operation: Operation, arrays: Sequence[Array], dtypes: Sequence[DType]) -> None:
        self._operation, self._arrays, self._dtypes = operation, arrays, dtypes
        self._batch_count = len(arrays[0])
        self._outputs: list[Array] = []
        self._status = ALL_CLEAR
        self._strategies: set[str] = set()
        self._lock = threading.Lock()

    def run(self, stream: Stream, member_bytes: int) -> Results:
        memory, batch_count = stream.memory, range(self._batch_count)
        room = (memory.limit() - memory.in_use()) // SHARE
        size = max(min(CHUNK_BYTES, room, memory.largest_buffer // 4) // member_bytes, 1)
        chunks = [batch_count[start : start + size] for start in batch_count[::size]]
        for chunk in self._overlapped(stream, chunks) if member_bytes <= room else chunks:
            self._by_halves(stream, chunk)
        return Results(self._outputs, self._status, tuple(sorted(self._strategies)))

    def _overlapped(self, stream: Stream, chunks: list[range]) -> list[range]:
        """Returns the chunks that found no room: a team's mailboxes can outweigh tiny matrices."""
        waiting, refused = iter(chunks), []

        def work(index: Stream) -> None:
            try:
                for chunk in waiting:
                    try:
                        self._process(index, chunk)
                    except MemoryError:
                        refused.append(chunk)
            finally:
                for _ in waiting:  # after an error or Ctrl-C, leave the other thread nothing more to do
                    pass

        with ThreadPoolExecutor(1) as pool:
            helper = pool.submit(contextvars.copy_context().run, work, own_stream(stream.device, index=1))
            work(stream)
            helper.result()
        return refused

    def _by_halves(self, stream: Stream, chunk: range) -> None:
        try:
            self._process(stream, chunk)
            return
        except MemoryError:
            if len(chunk) == 1:
                raise
        self._by_halves(stream, chunk[: len(chunk) // 2])
        self._by_halves(stream, chunk[len(chunk) // 2 :])

    def _process(self, stream: Stream, chunk: range) -> None:
        part = slice(chunk.start, chunk.stop)
        inputs = [array[part] for array in self._arrays]
        stacks, status, strategies = _at_once(stream, self._operation, inputs, self._dtypes)
        views = cast(Sequence[View], stacks)
        with self._lock:
            if not self._outputs:
                self._outputs = [np.empty((self._batch_count, v.rows, v.cols), v.dtype) for v in views]
            self._status = list(map(max, self._status, status))
            self._strategies.update(strategies)
        for view, output in zip(views, self._outputs, strict=True):
            download(stream, view, output[part])
