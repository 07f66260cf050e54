"""Runs an operation on a batch: at once, or if it is large and on the host, in pieces."""

import contextlib
import contextvars
import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import cast

import numpy as np

from ..arrays.layouts import Batch, download, upload
from ..arrays.placement import Placement
from ..runtime.stream import Result, Stream
from ..runtime.views import Array, DType, Shape, View

CHUNK_BYTES = 128 * 2**20  # of input; enough to fill a large GPU
SHARE = 10  # memory over a chunk's input: room for two chunks, with their workspace and results

Operation = Callable[..., Result]


def require_room(placement: Placement, shape: Shape, dtype: DType) -> None:
    """Refuse a result that the host cannot hold, before work in pieces has run on for hours."""
    if placement.on_host and (size := math.prod(shape) * dtype.itemsize) > CHUNK_BYTES:
        import psutil  # allocating would not tell: many hosts promise any amount

        if size > (room := psutil.virtual_memory().total + psutil.swap_memory().total):
            raise MemoryError(
                f"the result is too big for the host: {shape} of {dtype} takes {size / 1e9:,.1f} GB, and "
                f"there are {room / 1e9:,.1f}. Solve it in parts, or use pivotsolve.dask"
            )


def over_batch(
    placement: Placement, operation: Operation, batches: Sequence[Batch], dtypes: Sequence[DType]
) -> Result:
    """`operation(stream, *views)`, where each batch is uploaded as its dtype."""
    stream, first = placement.stream, batches[0]
    if not placement.on_host or isinstance(first, View) or len(first) == 1:
        return _at_once(stream, operation, batches, dtypes)
    arrays = cast(Sequence[Array], batches)
    size = sum([array.size * dtype.itemsize for array, dtype in zip(arrays, dtypes, strict=True)])
    if size <= 2 * CHUNK_BYTES:
        with contextlib.suppress(MemoryError):  # leaving this block frees the attempt's buffers
            return _complete(_at_once(stream, operation, batches, dtypes), divisible=True)
    return _Streamer(operation, arrays, dtypes).run(stream, size // len(first))


def over_columns(
    placement: Placement, run: Callable[[Batch], Result], b: Batch, per_column: Sequence[str]
) -> Result:
    """`run(b)`; or if the device has no room for all the columns of a host b, for each half in turn."""
    try:  # fewer columns than the matrix has leave little more room for a repair
        return _complete(run(b), divisible=placement.on_host and b.shape[2] > b.shape[1])
    except MemoryError:
        if not placement.on_host or isinstance(b, View) or b.shape[2] == 1:
            raise

    def on_host(half: Array) -> Result:
        result = over_columns(placement, run, half, per_column)
        result.arrays = {name: download(placement.stream, batch) for name, batch in result.arrays.items()}
        return result

    left, right = map(on_host, np.split(b, [b.shape[2] // 2], axis=2))
    joined = {name: np.dstack([left[name], right[name]]) for name in per_column if name in left.arrays}
    strategies = tuple(dict.fromkeys(left.strategies + right.strategies))
    return Result(left.arrays | joined, left.status.merged(right.status), strategies)


def _complete(result: Result, divisible: bool) -> Result:
    """A repair that was cut short counts as a lack of memory, if the work can be divided."""
    if result.cut_short and divisible:
        raise MemoryError
    return result


def _at_once(
    stream: Stream, operation: Operation, batches: Sequence[Batch], dtypes: Sequence[DType]
) -> Result:
    return operation(stream, *[upload(stream, *pair) for pair in zip(batches, dtypes, strict=True)])


class _Streamer:
    """Two threads take chunks in turn, each on its own queue, so one transfers while the other computes."""

    def __init__(self, operation: Operation, arrays: Sequence[Array], dtypes: Sequence[DType]) -> None:
        self._operation, self._arrays, self._dtypes = operation, arrays, dtypes
        self._batch_count = len(arrays[0])
        self._whole = Result({})
        self._lock = threading.Lock()

    def run(self, stream: Stream, member_bytes: int) -> Result:
        memory, members = stream.memory, range(self._batch_count)
        room = (memory.limit() - memory.in_use()) // SHARE
        size = max(min(CHUNK_BYTES, room, memory.largest_buffer // 4) // member_bytes, 1)
        chunks = [members[start : start + size] for start in members[::size]]
        for chunk in self._overlapped(stream, chunks) if member_bytes <= room else chunks:
            self._by_halves(stream, chunk)
        return self._whole

    def _overlapped(self, stream: Stream, chunks: list[range]) -> list[range]:
        """Returns the chunks that found no room: a team's mailboxes can outweigh tiny matrices."""
        waiting, refused = iter(chunks), []

        def work(own: Stream) -> None:
            try:
                for chunk in waiting:
                    try:
                        self._process(own, chunk)
                    except MemoryError:
                        refused.append(chunk)
            finally:
                for _ in waiting:  # after an error or Ctrl-C, leave the other thread nothing more to do
                    pass

        with ThreadPoolExecutor(1) as pool:
            helper = pool.submit(contextvars.copy_context().run, work, stream.target.stream(1))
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
        result = _at_once(stream, self._operation, [array[part] for array in self._arrays], self._dtypes)
        _complete(result, divisible=len(chunk) > 1)
        with self._lock:
            whole = self._whole
            for name, batch in result.arrays.items():
                if name not in whole.arrays:
                    whole.arrays[name] = np.zeros((self._batch_count, *batch.shape[1:]), batch.dtype)
            whole.status = whole.status.merged(result.status)
            whole.cut_short |= result.cut_short
            whole.strategies = tuple(sorted({*whole.strategies, *result.strategies}))
        for name, batch in result.arrays.items():
            download(stream, batch, whole[name][part])
