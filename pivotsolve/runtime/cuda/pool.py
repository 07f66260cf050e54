"""Device memory of the library's own. The arrays of torch, CuPy and JAX bring their allocators instead."""

import weakref
from collections import defaultdict
from typing import TYPE_CHECKING, Any, TypeAlias

from ..views import round_up
from .driver import call, cu
from .graphs import keep_if_capturing

if TYPE_CHECKING:
    from .context import Context


Buffer: TypeAlias = tuple[int, Any]  # a multiple of ALIGNMENT, and what keeps that memory allocated
Idle: TypeAlias = dict[tuple[int, bool], list[int]]  # pointers, by their blocks' size and `exported`


class Pool:
    """For one stream, whose order makes it safe to hand a block out again at once.

    That order does not cover a block that another library has had. It goes back to the driver instead.
    """

    def __init__(self, context: "Context", stream: int | None = None) -> None:
        self.active_bytes = self.managed_bytes = 0
        self._context, self._stream = context, stream
        self._idle: Idle = defaultdict(list)
        weakref.finalize(self, _free, context, self._idle).atexit = False

    def allocate(self, size: int) -> Buffer:
        size = round_up(size, 1 << max(size.bit_length() - 7, 8))  # at most 1.6% more
        try:
            pointer = self._idle[size, False].pop()
        except IndexError:
            pointer = self._grow(size)
        self.active_bytes += size
        block = Block(self, pointer, size)
        if self._stream:
            keep_if_capturing(self._stream, block)
        return pointer, block

    def free_held(self) -> None:
        freed = _free(self._context, self._idle)
        self.managed_bytes -= freed

    def _grow(self, size: int) -> int:
        with self._context.current():
            try:
                pointer = call(cu.cuMemAlloc, size)
            except MemoryError:
                self.free_held()
                pointer = call(cu.cuMemAlloc, size)
        self.managed_bytes += size
        return int(pointer)


class Block:
    exported = False

    def __init__(self, pool: Pool, pointer: int, size: int) -> None:
        self._pool, self._pointer, self._size = pool, pointer, size

    def __del__(self) -> None:
        self._pool._idle[self._size, self.exported].append(self._pointer)
        self._pool.active_bytes -= self._size


def _free(context: "Context", idle: Idle) -> int:
    """The driver waits for the work that may still use a block. Returns the bytes."""
    freed = 0
    for (size, _), pointers in list(idle.items()):
        while pointers and (pointer := pointers.pop()):
            with context.current():
                cu.cuMemFree(pointer)
            freed += size
    return freed
