"""A queue's memory."""

import warnings

import pyopencl as cl
from pyopencl.tools import DeferredAllocator, MemoryPool, PooledBuffer


class Pool(MemoryPool):
    """A driver may find the memory for a buffer only at its first use. So a word of each new one is filled,
    and a full device refuses the allocation instead of a later launch.

    pyopencl's ImmediateAllocator migrates the buffer instead. NVIDIA's driver 580 crashes the process when
    such a command has had to wait behind a user event.
    """

    def __init__(self, queue: cl.CommandQueue) -> None:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Memory pools expect non-deferred")
            super().__init__(DeferredAllocator(queue.context), 6)
        self._queue = queue

    def allocate(self, size: int) -> PooledBuffer:
        before, buffer = self.managed_bytes, super().allocate(size)
        if self.managed_bytes > before:
            try:
                cl.enqueue_fill_buffer(self._queue, buffer, bytes(4), 0, 4)
            except cl.Error:
                buffer.release()
                self.free_held()  # or it would be handed out as one that has its memory
                raise
        return buffer
