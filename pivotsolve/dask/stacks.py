"""A stack of systems, chunked along the batch: each chunk is one call of the single-device solver."""

# mypy: allow-untyped-calls

import dask.array as da
import numpy as np

from ..api import solvers
from ..errors import holding_warnings, warn
from ..runtime.stream import Stream
from ..runtime.views import Array, Shape
from ..strategies import Name
from .graph import Chunks, Graph, Input, Key, origins
from .places import relocated


def solve(graph: Graph, a: Input, b: Input, shape: Shape, strategy: Name, check: bool) -> da.Array:
    """The batch is cut as a is, and where a is broadcast, as b is. A NumPy array follows a Dask array."""
    operands = (a, 2), (b, min(b.ndim, 2))
    batch = shape[: len(shape) - min(b.ndim, 2)]
    cuts: dict[int, tuple[int, ...]] = {}
    for array, core in sorted(operands, key=lambda operand: isinstance(operand[0], np.ndarray)):
        for axis, sizes in enumerate(_batch_chunks(array, core), core - array.ndim):
            if sum(sizes) == batch[axis]:
                cuts.setdefault(axis, sizes)
    chunks = tuple(cuts[axis] for axis in range(-len(batch), 0))
    pairs = zip(*[_broadcast_blocks(graph, array, core, chunks) for array, core in operands], strict=True)
    blocks = [
        graph.on_device(_solve_chunk, a_key, b_key, starts=(a_at, b_at), strategy=strategy, check=check)
        for (a_key, a_at), (b_key, b_at) in pairs
    ]
    return graph.array("solve", blocks, (*chunks, *[(size,) for size in shape[len(batch) :]]), graph.dtype)


def _batch_chunks(array: Input, core: int) -> Chunks:
    if isinstance(array, np.ndarray):
        wanted = ("auto",) * (array.ndim - core) + (-1,) * core
        return tuple(da.core.normalize_chunks(wanted, array.shape, dtype=array.dtype)[:-core])
    return tuple(array.chunks[:-core])


def _broadcast_blocks(graph: Graph, array: Input, core: int, batch: Chunks) -> list[tuple[Key, Shape]]:
    """For each chunk of the batch, the array's block and the index at which that starts."""
    lengths = array.shape[:-core]
    own = [
        (1,) if n == 1 else sizes
        for n, sizes in zip(lengths, batch[len(batch) - len(lengths) :], strict=True)
    ]
    chunks = (*own, *[(size,) for size in array.shape[-core:]])
    blocks = list(zip(graph.blocks(array, chunks), origins(chunks), strict=True))
    numbers = np.arange(len(blocks)).reshape([len(sizes) for sizes in own])
    return [blocks[number] for number in np.broadcast_to(numbers, [len(sizes) for sizes in batch]).flat]


def _solve_chunk(
    stream: Stream, a: Array, b: Array, starts: tuple[Shape, Shape], strategy: Name, check: bool
) -> Array:
    try:
        with holding_warnings() as held:
            x: Array = solvers.solve(a, b, strategy=strategy, device=stream.device, check=check)
    except ValueError as error:  # LinAlgError is one
        raise type(error)(relocated(str(error), *starts)) from None
    for message, category in held:
        warn(relocated(message, *starts), category)
    return x
