"""A card's primary context, which torch, CuPy and JAX use too, and the kernels loaded into it."""

import contextlib
import ctypes
import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, cast

import numpy as np

from ...errors import DeviceError
from .. import backend
from ..capabilities import BuildError, Capabilities
from ..device import Device
from ..plan import Launch
from ..source import Defines, Kernel, source
from ..views import ALIGNMENT, Array
from . import compiler
from .driver import attribute, call, capability, cu
from .executable import Executable
from .pool import Pool
from .queue import Queue


class Function(NamedTuple):
    handle: Any
    shared_bytes: int  # of the dynamic kind


class Context:
    has_own_memory = True

    def __init__(self, device: Device) -> None:
        ordinal = cast(int, device.cuda_ordinal)
        self.device, self.ordinal, self.largest_buffer = device, ordinal, device.memory
        self.handle = call(cu.cuDevicePrimaryCtxRetain, ordinal)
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
        )
        # See group_id in kernels/common/dialect.h. Older drivers cannot capture such launches.
        self.overlaps_launches = self.reported.ptx >= 90 and call(cu.cuDriverGetVersion) >= 12030
        self.functions: dict[Kernel, Function] = {}
        self._modules: dict[tuple[str, Defines], Any] = {}
        self._building = threading.Lock()

    @contextlib.contextmanager
    def current(self) -> Iterator[None]:
        """For this thread, and without disturbing a graph that some other stream is capturing."""
        call(cu.cuCtxPushCurrent, self.handle)
        mode = call(
            cu.cuThreadExchangeStreamCaptureMode, cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        )
        try:
            yield
        finally:
            cu.cuThreadExchangeStreamCaptureMode(mode)
            cu.cuCtxPopCurrent()

    def open_queue(self, stream: int | None = None, pool: backend.Pool | None = None) -> Queue:
        """A caller may bring its stream, its allocator, or both."""
        ordered = stream is not None or pool is None
        if stream is None:
            with self.current():
                stream = int(call(cu.cuStreamCreate, cu.CUstream_flags.CU_STREAM_NON_BLOCKING))
        return Queue(self, stream, pool or Pool(self), ordered)

    def pinned(self, size: int) -> Array:
        with self.current():
            address = call(cu.cuMemHostAlloc, size, 0)
        return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address))

    def compile(self, kernels: Iterable[Kernel]) -> None:
        if not (wanted := set(kernels) - self.functions.keys()):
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
                self.functions.update({kernel: self._entry_point(kernel) for kernel in wanted})
            except DeviceError as error:
                raise BuildError(f"{self.device.name} (CUDA): {error}") from error

    def instantiate(self, launches: Sequence[Launch]) -> Executable:
        return Executable(launches, self)

    def _entry_point(self, kernel: Kernel) -> Function:
        """See RESERVE_SHARED in kernels/common/dialect.h."""
        module = self._modules[kernel.file, kernel.defines]
        function = call(cu.cuModuleGetFunction, module, kernel.name.encode())
        absent, _, vectors = cu.cuModuleGetGlobal(module, b"shared_vectors")
        size = 0 if absent else (vectors - 1) * ALIGNMENT
        attributes = cu.CUfunction_attribute
        call(
            cu.cuFuncSetAttribute, function, attributes.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, size
        )
        if self.reported.cluster:
            call(
                cu.cuFuncSetAttribute,
                function,
                attributes.CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED,
                1,
            )
        return Function(function, size)
