"""A card's primary context, which torch, CuPy and JAX use too, and the kernels loaded into it."""

import ctypes
import functools
import os
import threading
import weakref
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, cast

import numpy as np

from ...errors import DeviceError
from .. import backend
from ..capabilities import BuildError, Capabilities
from ..device import Device
from ..plan import Launch
from ..source import Defines, Kernel, kernel, source
from ..views import ALIGNMENT, WORD, Array, contiguous
from . import compiler
from .driver import attribute, call, capability, cu, failure
from .executable import Executable
from .queue import Queue


class Function(NamedTuple):
    handle: Any
    shared_bytes: int  # of the dynamic kind


class _Current:
    """Makes a context this thread's, without disturbing a graph that some other stream is capturing."""

    __slots__ = ("_mode",)
    _RELAXED = cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED

    def __init__(self, context: Any) -> None:
        if code := cu.cuCtxPushCurrent(context)[0]:
            raise failure("entering the context", code)

    def __enter__(self) -> None:
        self._mode = cu.cuThreadExchangeStreamCaptureMode(self._RELAXED)[1]

    def __exit__(self, *_: object) -> None:
        cu.cuThreadExchangeStreamCaptureMode(self._mode)
        cu.cuCtxPopCurrent()


class Context:
    has_own_memory = shares_buffers = True

    def __init__(self, device: Device) -> None:
        ordinal = cast(int, device.cuda_ordinal)
        self.device, self.ordinal, self.largest_buffer = device, ordinal, device.memory
        self.handle = call(cu.cuDevicePrimaryCtxRetain, ordinal)
        self.current = functools.partial(_Current, self.handle)
        self.compiler = "NVRTC {}.{}".format(*compiler.version())
        self.reported = Capabilities(
            kind="gpu",
            compute_units=device.compute_units,
            max_threads=attribute(ordinal, "MAX_THREADS_PER_BLOCK"),
            local_memory=attribute(ordinal, "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
            fence="ptx",
            atomic64=True,
            ptx=capability(ordinal),
            cluster=16 * attribute(ordinal, "CLUSTER_LAUNCH"),  # at most; a trial finds out
            warpgroups=capability(ordinal) == 90,
        )
        # See await_earlier_launches in kernels/common/launch.h. Older drivers cannot capture such launches.
        self.overlaps_launches = self.reported.ptx >= 90 and call(cu.cuDriverGetVersion) >= 12030
        self.functions: dict[Kernel, Function] = {}
        self._modules: dict[tuple[str, Defines], Any] = {}
        self.relay = functools.lru_cache(maxsize=32)(self._relay)
        self._building = threading.Lock()

    def open_queue(self, stream: int | None = None, pool: backend.Pool | None = None) -> Queue:
        """A caller may bring its stream, its allocator, or both."""
        return Queue(self, stream, pool)

    def pinned(self, size: int) -> Array:
        with self.current():
            address = call(cu.cuMemHostAlloc, size, 0)
        memory = (ctypes.c_uint8 * size).from_address(address)
        weakref.finalize(memory, self._unpin, address).atexit = False
        return np.ctypeslib.as_array(memory)

    def address(self, buffer: Any) -> int:
        return int(buffer[0])

    def compile(self, kernels: Iterable[Kernel]) -> None:
        if not (wanted := set(kernels).difference(self.functions)):
            return
        with self._building, ThreadPoolExecutor(os.cpu_count()) as threads, self.current():
            texts = {
                key: source(*key) for key in {(k.file, k.defines) for k in wanted} - self._modules.keys()
            }
            keys = sorted(texts, key=lambda key: -len(texts[key]))
            codes = threads.map(lambda key: compiler.cubin(texts[key], self.reported.ptx), keys)
            try:
                self._modules.update(
                    zip(keys, (call(cu.cuModuleLoadData, code) for code in codes), strict=True)
                )
                self.functions.update({k: self._entry_point(k) for k in wanted})
            except DeviceError as error:
                raise BuildError(f"{self.device.name} (CUDA): {error}") from error

    def instantiate(self, launches: Sequence[Launch]) -> Executable:
        return Executable(launches, self)

    def _relay(self, size: int) -> Executable:
        """Copies so many bytes from slot 2 to slot 1."""
        function = kernel("util/fill#relay", WORD, 64)
        words = contiguous(1, WORD, 1, 1, size // WORD.itemsize)
        self.compile([function])
        return self.instantiate([Launch(function, 1, (1, 2), (0, words, words.cols, 0, 0, 0))])

    def _unpin(self, address: int) -> None:
        with self.current():
            cu.cuMemFreeHost(address)

    def _entry_point(self, wanted: Kernel) -> Function:
        """See RESERVE_SHARED in kernels/common/dialect.h."""
        module = self._modules[wanted.file, wanted.defines]
        function = call(cu.cuModuleGetFunction, module, wanted.name.encode())
        absent, _, vectors = cu.cuModuleGetGlobal(module, b"shared_vectors")
        size = 0 if absent else (vectors - 1) * ALIGNMENT
        allow, names = functools.partial(call, cu.cuFuncSetAttribute, function), cu.CUfunction_attribute
        allow(names.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, size)
        if self.reported.cluster:
            allow(names.CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1)
        return Function(function, size)
