"""Device memory: pooled, counted, and held to the device's size or to PIVOTSOLVE_MEMORY_LIMIT."""

import math
import operator
import os
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from .backend import Pool
from .device import Device

IDLE_ALLOWANCE = 32 * 2**20  # bytes that a pool may always keep for reuse
_ACTIVE = operator.attrgetter("active_bytes")


class CallersPool:
    """Another library's allocator, which keeps its own accounts."""

    active_bytes = managed_bytes = 0

    def __init__(self, allocate: Callable[[int], tuple[int, Any]]) -> None:
        self.allocate = allocate

    def free_held(self) -> None:
        pass


class Scratch:
    """A pool of one buffer, which a stream lends to one waiting call after another. It counts as idle."""

    active_bytes = 0

    def __init__(self, new_buffer: Callable[[int], Any]) -> None:
        self._new_buffer = new_buffer
        self.held: tuple[Any, int] = None, 0  # and its size

    @property
    def managed_bytes(self) -> int:
        return self.held[1]

    def allocate(self, size: int) -> Any:
        self.held = (buffer := self._new_buffer(size)), size
        return buffer

    def free_held(self) -> None:
        self.held = None, 0


class Memory:
    """The account of one device, over all the pools that draw on it."""

    def __init__(self, device: Device, largest_buffer: int) -> None:
        self.device, self.largest_buffer = device, largest_buffer
        self.pools: tuple[Pool, ...] = ()
        self.peak = 0  # the most bytes in use at once, in our own pools; benchmarks reset it
        self._lock = threading.Lock()

    def limit(self) -> int:
        text = os.environ.get("PIVOTSOLVE_MEMORY_LIMIT")
        if not text:
            return self.device.memory
        try:
            limit = float(text)
        except ValueError:
            limit = math.nan
        if not limit > 0:
            raise ValueError(f"PIVOTSOLVE_MEMORY_LIMIT must be a number of bytes, such as 4e9, not {text!r}")
        return int(min(limit, self.device.memory))

    def in_use(self) -> int:
        return sum(map(_ACTIVE, self.pools))

    def held(self) -> int:
        """Bytes in use, and those kept for reuse."""
        return sum([pool.managed_bytes for pool in self.pools])

    def track(self, pool: Pool, user: object) -> None:
        """Count a pool for as long as `user` lives."""
        with self._lock:
            self.pools += (pool,)
        weakref.finalize(user, self._untrack, pool).atexit = False

    def _untrack(self, pool: Pool) -> None:
        pool.free_held()
        self.pools = tuple(other for other in self.pools if other is not pool)

    def release(self) -> None:
        for pool in self.pools:
            pool.free_held()

    def allocate(self, pool: Pool, sizes: Sequence[int]) -> list[Any]:
        limit = self.limit()
        if type(pool) is CallersPool and sum(sizes, self.in_use()) <= limit:  # it keeps its own accounts
            return self._take(pool, sizes)
        with self._lock:
            needed, before = sum(sizes, self.in_use()), pool.managed_bytes
            if needed > limit:
                raise self._too_big(f"{_amount(needed)} in all, and the limit is {_amount(limit)}")
            if needed > self.largest_buffer and (largest := max(sizes, default=0)) > self.largest_buffer:
                allowed = _amount(self.largest_buffer)
                raise self._too_big(f"{_amount(largest)} in one buffer, and the driver allows {allowed}")
            if needed > self.peak:
                self.peak = needed
            buffers = self._take(pool, sizes)
            if pool.managed_bytes > before and self.held() > min(1.25 * self.peak + IDLE_ALLOWANCE, limit):
                self.release()
            return buffers

    def _take(self, pool: Pool, sizes: Sequence[int]) -> list[Any]:
        try:
            return [*map(pool.allocate, sizes)]
        except Exception as error:  # each allocator has its own kind
            self.release()  # what our other pools keep for reuse may be the room that is missing
            needed, cause = _amount(sum(sizes, self.in_use())), type(error).__name__
            raise self._too_big(f"{needed} in all, which is not free ({cause})") from error

    def _too_big(self, need: str) -> MemoryError:
        return MemoryError(
            f"the problem is too big for {self.device.name}: it needs {need}. Use single precision, another "
            "device, or pivotsolve.dask, which solves matrices larger than the device"
        )


def _amount(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"
