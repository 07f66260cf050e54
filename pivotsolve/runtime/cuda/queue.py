"""A CUDA stream: the library's own, or a caller's."""

import functools
import weakref
from typing import TYPE_CHECKING, Any

from ...errors import DeviceError
from .. import backend
from ..status import STATUS_BYTES
from ..views import BYTE, WORD, Array
from .driver import call, cu
from .pool import Buffer, Pool

if TYPE_CHECKING:
    from .context import Context

RELAYED = 4096  # bytes up to which a kernel does the reading
LEGACY_STREAM, PER_THREAD_STREAM = 1, 2  # the handles of the default streams
NEEDS_THE_HOST = (
    "this call needs the host, so a CUDA graph cannot capture it. Pass device arrays only, with "
    'errors="nan" and check=False (or check_finite=False)'
)


class Event:
    """Without a handle, one that counts as ended: a graph's capture has nothing to wait for."""

    def __init__(self, context: "Context", handle: Any = None) -> None:
        self.context, self.handle = context, handle
        self._destroy = cu.cuEventDestroy  # the module may be gone first

    def wait(self) -> None:
        if self.handle is not None:
            with self.context.current():
                call(cu.cuEventSynchronize, self.handle)

    def __del__(self) -> None:
        if self.handle is not None:
            self._destroy(self.handle)


class Queue:
    def __init__(self, context: "Context", stream: int | None, pool: backend.Pool | None) -> None:
        self.is_ours = stream is None
        # A caller's pool knows nothing of a stream of ours, and may mix up the threads' default streams.
        self.pool_is_ordered = pool is None or stream not in (None, PER_THREAD_STREAM)
        if stream is None:
            with context.current():
                stream = int(call(cu.cuStreamCreate, cu.CUstream_flags.CU_STREAM_NON_BLOCKING))
        self.context, self.handle = context, cu.CUstream(stream or LEGACY_STREAM)
        self.pool = pool or Pool(context, stream)
        self.trace: list[tuple[str, Any]] | None = None

    @functools.cached_property
    def status(self) -> Buffer:
        """Not from the caller's allocator, where it would look like a leak, or belong to a graph."""
        return self.new_buffer(STATUS_BYTES)

    def new_buffer(self, size: int) -> Buffer:
        return Pool(self.context).allocate(size)

    @functools.cached_property
    def host_status(self) -> Buffer:
        return self._pinned(STATUS_BYTES)

    @functools.cached_property
    def _relayed(self) -> Buffer:
        return self._pinned(RELAYED)

    def _pinned(self, size: int) -> Buffer:
        pinned = self.context.pinned(size)
        return pinned.ctypes.data, pinned.data.cast("B")

    @functools.cached_property
    def streams(self) -> tuple[Any, Any]:
        """A plan's MAIN and SIDE. The groups of the latter go first, since they are its critical path."""
        with self.context.current():
            flags, highest = cu.CUstream_flags.CU_STREAM_NON_BLOCKING, call(cu.cuCtxGetStreamPriorityRange)
            side = call(cu.cuStreamCreateWithPriority, flags, highest)
        weakref.finalize(self, cu.cuStreamDestroy, side).atexit = False
        return self.handle, side

    @functools.cached_property
    def _meeting(self) -> Event:
        return Event(self.context, call(cu.cuEventCreate, cu.CUevent_flags.CU_EVENT_DISABLE_TIMING))

    def await_other(self, stream: int) -> None:
        """One of `streams` waits for what the other has now. The context must be current."""
        call(cu.cuEventRecord, self._meeting.handle, self.streams[1 - stream])
        call(cu.cuStreamWaitEvent, self.streams[stream], self._meeting.handle, 0)

    def write(self, buffer: Buffer, start: int, array: Array, wait: bool, pitch: int = 0) -> None:
        """The driver has taken a copy of an array that is not pinned by the time it returns."""
        with self.context.current():
            self.refuse_capture()
            if pitch:
                call(cu.cuMemcpy2DAsync, _rows_to(buffer[0] + start, pitch, array), self.handle)
            else:
                flat = array.reshape(-1).view(BYTE)
                call(cu.cuMemcpyHtoDAsync, buffer[0] + start, flat, array.nbytes, self.handle)
            if wait:
                call(cu.cuStreamSynchronize, self.handle)
        if self.trace is not None:
            self.trace.append(("transfer", None))

    def read(self, array: Array, buffer: Buffer, start: int, wait: bool = True) -> None:
        """It always waits, since the array is not pinned."""
        if not (size := array.nbytes):
            return
        with self.context.current():
            self.refuse_capture()
            if size > RELAYED or (size | start) % WORD.itemsize:
                call(cu.cuMemcpyDtoHAsync, array, buffer[0] + start, size, self.handle)
                call(cu.cuStreamSynchronize, self.handle)
            else:
                self.context.relay(size).enqueue(self, (None, self._relayed, buffer), {2: start})
                call(cu.cuStreamSynchronize, self.handle)
                array.data.cast("B")[:] = self._relayed[1][:size]
        if self.trace is not None:
            self.trace.append(("transfer", None))

    def read_status(self, buffer: Buffer) -> bytes:
        if buffer is not (pinned := self.host_status):
            self.context.relay(STATUS_BYTES).enqueue(self, (None, pinned, buffer), {})
        self.finish()
        if self.trace is not None:
            self.trace.append(("transfer", None))
        return bytes(pinned[1])

    def copy(self, to: Buffer, source: Buffer, size: int) -> None:
        with self.context.current():
            call(cu.cuMemcpyDtoDAsync, to[0], source[0], size, self.handle)

    def record(self) -> Event:
        with self.context.current():
            if call(cu.cuStreamIsCapturing, self.handle):
                return Event(self.context)
            event = Event(self.context, call(cu.cuEventCreate, cu.CUevent_flags.CU_EVENT_DISABLE_TIMING))
            call(cu.cuEventRecord, event.handle, self.handle)
        return event

    def has_ended(self, event: Event) -> bool:
        with self.context.current():
            return (
                event.handle is None or cu.cuEventQuery(event.handle)[0] != cu.CUresult.CUDA_ERROR_NOT_READY
            )

    def follow(self, other: "Queue") -> None:
        """Later commands start after those that the other queue has now."""
        if (event := other.record()).handle is not None:
            with self.context.current():
                if call(cu.cuStreamIsCapturing, self.handle):  # a graph cannot wait for what is outside it
                    event.wait()
                else:
                    call(cu.cuStreamWaitEvent, self.handle, event.handle, 0)

    def visit(self, home: "Queue") -> None:
        """Wait for factors that `home` has made. Between two of the caller's streams, that is left to it."""
        if self.is_ours or home.is_ours:
            self.follow(home)

    def finish(self) -> None:
        with self.context.current():
            self.refuse_capture()
            call(cu.cuStreamSynchronize, self.handle)

    def refuse_capture(self, reason: str = NEEDS_THE_HOST) -> None:
        if cu.cuStreamIsCapturing(self.handle)[1]:
            raise DeviceError(reason)


def _rows_to(address: int, pitch: int, rows: Array) -> Any:
    copy, kinds = cu.CUDA_MEMCPY2D(), cu.CUmemorytype
    copy.Height, copy.WidthInBytes, copy.srcPitch = len(rows), rows[0].nbytes, rows[0].nbytes
    copy.srcMemoryType, copy.srcHost = kinds.CU_MEMORYTYPE_HOST, rows.ctypes.data
    copy.dstMemoryType, copy.dstDevice, copy.dstPitch = kinds.CU_MEMORYTYPE_DEVICE, address, pitch
    return copy
