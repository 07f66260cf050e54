"""A task graph under construction: arrays go in as the keys of their blocks, and keys come out as arrays."""

# mypy: allow-untyped-calls

import functools
import itertools
import uuid
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph

from ..runtime.views import Array, DType
from .workers import DeviceName, on_device

Key: TypeAlias = tuple[Any, ...]
Chunks: TypeAlias = tuple[tuple[int, ...], ...]
Input: TypeAlias = da.Array | Array


class Panel(NamedTuple):
    """Columns start..stop of a matrix, at full height."""

    key: Key
    start: int
    stop: int


def cut(length: int, width: int) -> tuple[int, ...]:
    return tuple(min(width, length - start) for start in range(0, length, width))


def spans(sizes: Sequence[int]) -> list[tuple[int, int]]:
    return list(itertools.pairwise(itertools.accumulate(sizes, initial=0)))


def origins(chunks: Chunks) -> list[tuple[int, ...]]:
    """The index at which each block starts, in C order."""
    return list(itertools.product(*[[start for start, _ in spans(sizes)] for sizes in chunks]))


def _hold(block: Array) -> Array:
    return block


def _part(parts: tuple[Any, ...], index: int) -> Any:
    return parts[index]


def _if_needed(task: Callable[..., Any], *inputs: Any) -> Any:
    given = [each for entry in inputs for each in (entry if isinstance(entry, list) else [entry])]
    return None if any(each is None for each in given) else task(*inputs)


class Graph:
    """Tasks take other tasks' results by position and constants by keyword. They never modify either.

    A graph can neither branch nor loop, so it holds all the work that might be needed. A task returns None
    to say that what follows is not needed: a task that is given None returns it too, unless it is a `merge`.
    """

    def __init__(self, device: DeviceName, dtype: DType) -> None:
        self.dtype = dtype
        self._device = device
        self._token = uuid.uuid4().hex
        self._tasks: dict[Any, Any] = {}
        self._inputs: list[Any] = []

    def on_host(self, function: Callable[..., Any], *inputs: Key | list[Key], **constants: Any) -> Key:
        task = functools.partial(function, **constants)
        return self._add(function.__name__, functools.partial(_if_needed, task), inputs)

    def on_device(self, function: Callable[..., Any], *inputs: Key | list[Key], **constants: Any) -> Key:
        """The function's first argument is the stream of its worker's device."""
        task = functools.partial(on_device, function, self._device, **constants)
        return self._add(function.__name__, functools.partial(_if_needed, task), inputs)

    def merge(self, function: Callable[..., Any], *inputs: Key | list[Key], **constants: Any) -> Key:
        """A task on the host that also runs when some inputs are None."""
        return self._add(function.__name__, functools.partial(function, **constants), inputs)

    def parts(self, key: Key, count: int) -> list[Key]:
        """A key for each entry of a task's tuple, so that only what is needed travels between workers."""
        return [self.on_host(_part, key, index=index) for index in range(count)]

    def _add(self, name: str, task: Callable[..., Any], inputs: Sequence[Key | list[Key]]) -> Key:
        key = (f"{name.lstrip('_')}-{self._token}", len(self._tasks))
        self._tasks[key] = (task, *inputs)
        return key

    def blocks(self, array: Input, chunks: Chunks) -> list[Key]:
        """The blocks in C order. Those of a NumPy array are views, where `from_array` would copy it all."""
        if isinstance(array, np.ndarray):
            boxes = itertools.product(*[[slice(*span) for span in spans(sizes)] for sizes in chunks])
            return [self.on_host(_hold, block=array[box]) for box in boxes]
        rechunked = array.rechunk(chunks, method="tasks")
        self._inputs.append(rechunked)
        return [(rechunked.name, *index) for index in np.ndindex(rechunked.numblocks)]

    def panels(self, matrix: Input, width: int) -> list[Panel]:
        widths = cut(matrix.shape[1], width)
        keys = self.blocks(matrix, ((matrix.shape[0],), widths))
        return [Panel(key, *span) for key, span in zip(keys, spans(widths), strict=True)]

    def array(self, label: str, blocks: Sequence[Key], chunks: Chunks, dtype: DType) -> da.Array:
        """The array with these blocks in C order. Call it once the graph is complete."""
        base, name = f"pivotsolve-{self._token}", f"{label}-{self._token}"
        tasks = HighLevelGraph.from_collections(base, self._tasks, self._inputs)
        keys = [(name, *index) for index in np.ndindex(*map(len, chunks))]
        layers: dict[str, Any] = {**tasks.layers, name: dict(zip(keys, blocks, strict=True))}
        graph = HighLevelGraph(layers, {**tasks.dependencies, name: {base}})
        return da.Array(graph, name, chunks, meta=np.empty((0,) * len(chunks), dtype))
