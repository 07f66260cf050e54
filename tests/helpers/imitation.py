"""An imitation of NVIDIA's driver on a CPU's OpenCL device, which runs the CUDA backend's host code in CI.

Device memory is host memory, and a module is an OpenCL program. A launch or a copy runs only when the host
waits for it, or for something that is ordered after it, so a missing wait gives a wrong answer.
"""

import collections
import ctypes
import dataclasses
import functools
import itertools
import threading

import numpy as np
import pyopencl as cl
import pytest
from cuda.bindings import driver as cu

import pivotsolve as ps
from pivotsolve.arrays import cuda as adapter
from pivotsolve.runtime import cuda, devices, targets
from pivotsolve.runtime.cuda import compiler

OK = cu.CUresult.CUDA_SUCCESS
CARDS = 2
LEGACY, PER_THREAD = 1, 2  # the handles of the default streams


@pytest.fixture
def driver(monkeypatch):
    """Host arrays go to its first card."""
    if not devices.matches(devices.find_device(None), "intel(r) opencl"):
        pytest.skip("the imitation needs a CPU runtime that takes any host pointer")
    (driver := Driver()).install(monkeypatch)
    monkeypatch.delenv("PIVOTSOLVE_BACKEND")
    monkeypatch.setenv("PIVOTSOLVE_DEVICE", "imitation")
    yield driver
    driver.finish()
    assert not driver.contexts
    ps.release_memory()
    adapter.stream_of.cache_clear()


def _bytes_at(address, size):
    return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address))


class Command:
    def __init__(self, action, *earlier):
        self.action, self.earlier, self.done = action, [each for each in earlier if each], False

    def complete(self):
        """Runs what it depends on, other streams' commands before its own stream's, and nothing else."""
        path = [self]
        while path:
            if path[-1].earlier:
                path.append(path[-1].earlier.pop())
            elif not (command := path.pop()).done:
                command.action()
                command.action, command.done = None, True


@dataclasses.dataclass
class Graph:
    number: int
    actions: list = dataclasses.field(default_factory=list)
    destructors: list = dataclasses.field(default_factory=list)  # of its user objects

    def destroy(self):
        while self.destructors:
            self.destructors.pop()()


@dataclasses.dataclass
class Stream:
    last: Command | None = None
    graph: Graph | None = None  # that it is capturing

    def add(self, action, after=None):
        if self.graph:
            self.graph.actions.append(action)
        else:
            self.last = Command(action, self.last, after)


class Refused(Exception):
    """Its argument names the driver's error."""


@functools.cache
class Driver:
    """Its methods with the driver's names replace those. The others play the rest of the program."""

    def __init__(self):
        patch = pytest.MonkeyPatch()  # never undone: memory is freed whenever it is collected
        self.cpu = targets.target_of(devices.find_device(None), "opencl").context
        self.queue = self.cpu.open_queue().handle
        self.blocks, self.freed, self.jobs, self.events = {}, [], {}, {}
        self.streams, self.destroyed = collections.defaultdict(Stream), set()
        self.handles, self.free_bytes, self.launched_on = itertools.count(1000), 2**33, []
        self._lock, self._thread = threading.RLock(), threading.local()
        for name in dir(self):
            if name.startswith("cu"):
                patch.setattr(cu, name, self._as_bound(name))
        for name in ("Init", "FuncSetAttribute"):
            patch.setattr(cu, f"cu{name}", lambda *arguments: (OK,))
        patch.setattr(cu, "cuThreadExchangeStreamCaptureMode", lambda mode: (OK, mode))
        patch.setattr(cu, "cuModuleGetGlobal", lambda *arguments: (cu.CUresult.CUDA_ERROR_NOT_FOUND, 0, 0))

    def install(self, patch):
        """The package forgets its devices, and finds these too."""
        self.launched_on.clear()
        self.streams.clear()
        self.freed.clear()
        patch.setattr(compiler, "version", lambda: (13, 0))
        patch.setattr(compiler, "capabilities", lambda: [90])
        patch.setattr(compiler, "cubin", lambda text, capability: text)
        patch.setattr(ctypes, "create_string_buffer", self._job(ctypes.create_string_buffer))
        patch.setitem(targets.BACKENDS, "cuda", self._open)
        for module, name in ((devices, "_found"), (targets, "_named"), (targets, "_targets")):
            patch.setattr(module, name, type(getattr(module, name))())
        patch.setattr(cuda, "cards", cuda.cards.__wrapped__)

    def stream(self, handle):
        """Any handle names one, until it is destroyed."""
        if (handle := int(handle) or LEGACY) in self.destroyed:
            raise Refused("INVALID_HANDLE")
        return self.streams[threading.current_thread() if handle == PER_THREAD else handle]

    def finish(self, *handles):
        """Waits for these streams, or for all."""
        for stream in [*map(self.stream, handles)] or [*self.streams.values()]:
            if stream.last:
                stream.last.complete()

    def allocate(self, size, card=0):
        self.cuCtxPushCurrent(card)
        pointer = self.cuMemAlloc(size)
        self.cuCtxPopCurrent()
        return pointer

    def read(self, pointer, like, handle):
        """Queues a copy into a new array, which is NaN until then."""
        self.cuMemcpyDtoHAsync(array := np.full_like(like, np.nan), pointer, array.nbytes, handle)
        return array

    def begin_capture(self, handle):
        self.stream(handle).graph = Graph(next(self.handles))

    def end_capture(self, handle):
        graph = self.stream(handle).graph
        for stream in self.streams.values():
            if stream.graph is graph:
                stream.graph = None
        return graph

    def replay(self, graph, handle):
        for action in graph.actions:
            self.stream(handle).add(action)

    @property
    def contexts(self):
        """This thread's stack of them."""
        return vars(self._thread).setdefault("contexts", [])

    def _as_bound(self, name):
        def function(*arguments):
            try:
                with self._lock:
                    result = getattr(self, name)(*arguments)
            except Refused as error:
                return getattr(cu.CUresult, f"CUDA_ERROR_{error}"), None
            return (OK, *result) if type(result) is tuple else (OK, result)

        function.__name__ = name
        return function

    def _job(self, create):
        def recorded(*arguments):
            buffer = create(*arguments)
            self.jobs[ctypes.addressof(buffer)] = len(buffer) - 1
            return buffer

        return recorded

    def _open(self, device):
        context = cuda.open_context(dataclasses.replace(device, kind="cpu"))
        context.reported = self.cpu.reported
        return context

    def cuCtxPushCurrent(self, context):
        self.contexts.append(context)

    def cuCtxPopCurrent(self):
        self.contexts.pop()

    def cuDriverGetVersion(self):
        return 13000

    def cuDeviceGetCount(self):
        return CARDS

    def cuDeviceGetName(self, length, ordinal):
        return b"Imitation\0 "

    def cuDeviceTotalMem(self, ordinal):
        return 2**33

    def cuDeviceGetAttribute(self, which, ordinal):
        values = {"MAJOR": 9, "COUNT": self.cpu.reported.compute_units, "BUS_ID": ordinal}
        return next((value for end, value in values.items() if which.name.endswith(end)), 0)

    def cuDevicePrimaryCtxRetain(self, ordinal):
        return ordinal

    def cuStreamCreate(self, flags):
        return next(self.handles)

    def cuCtxGetStreamPriorityRange(self):
        return -1

    def cuStreamCreateWithPriority(self, flags, priority):
        return next(self.handles)

    def cuStreamDestroy(self, stream):
        self.destroyed.add(int(stream))

    def cuStreamSynchronize(self, stream):
        if self.stream(stream).graph:
            raise Refused("STREAM_CAPTURE_UNSUPPORTED")
        self.finish(stream)

    def cuStreamWaitEvent(self, handle, event, flags):
        stream, recorded = self.stream(handle), self.events[event]
        if recorded.graph:
            stream.graph = recorded.graph
        elif stream.graph:
            raise Refused("STREAM_CAPTURE_ISOLATION")
        else:
            stream.add(lambda: None, recorded.last)

    def cuEventCreate(self, flags):
        self.events[event := next(self.handles)] = Stream()
        return event

    def cuEventRecord(self, event, stream):
        self.events[event] = dataclasses.replace(self.stream(stream))

    def cuEventQuery(self, event):
        if (last := self.events[event].last) and not last.done:
            raise Refused("NOT_READY")

    def cuEventSynchronize(self, event):
        if last := self.events[event].last:
            last.complete()

    def cuEventDestroy(self, event):
        del self.events[event]

    def cuStreamIsCapturing(self, stream):
        return bool(self.stream(stream).graph)

    def cuStreamGetCaptureInfo(self, stream):
        graph = self.stream(stream).graph
        return bool(graph), cu.cuuint64_t(graph.number if graph else 0), graph

    def cuUserObjectCreate(self, pointer, destroy, references, flags):
        return functools.partial(ctypes.CFUNCTYPE(None, ctypes.c_void_p)(int(destroy)), pointer)

    def cuGraphRetainUserObject(self, graph, destructor, count, flags):
        graph.destructors.append(destructor)

    def cuMemAlloc(self, size):
        if size > self.free_bytes:
            raise Refused("OUT_OF_MEMORY")
        block = np.full(size + 256, 0xAB, np.uint8)
        pointer = -block.ctypes.data % 256 + block.ctypes.data
        self.blocks[pointer], self.free_bytes = (block, size, self.contexts[-1]), self.free_bytes - size
        return pointer

    def cuMemHostAlloc(self, size, flags):
        return self.cuMemAlloc(size)

    def cuMemFree(self, pointer):
        """In place of the driver's wait for the device, the address is not used again during the test."""
        block, size, _ = self.blocks.pop(pointer)
        self.freed.append(block)
        self.free_bytes += size

    cuMemFreeHost = cuMemFree

    def cuPointerGetAttribute(self, which, pointer):
        return next(card for start, (_, size, card) in self.blocks.items() if 0 <= pointer - start < size)

    def _copy(self, to, source, stream):
        self.stream(stream).add(functools.partial(np.copyto, to, source))

    def cuMemcpyHtoDAsync(self, pointer, array, size, stream):
        self._copy(_bytes_at(pointer, size), np.frombuffer(bytes(array), np.uint8), stream)

    def cuMemcpy2DAsync(self, copy, stream):
        for row in range(copy.Height):
            to, source = int(copy.dstDevice) + row * copy.dstPitch, copy.srcHost + row * copy.srcPitch
            self._copy(_bytes_at(to, copy.WidthInBytes), _bytes_at(source, copy.WidthInBytes), stream)

    def cuMemcpyDtoHAsync(self, array, pointer, size, stream):
        self._copy(array.reshape(-1).view(np.uint8), _bytes_at(pointer, size), stream)

    def cuMemcpyDtoDAsync(self, to, source, size, stream):
        self._copy(_bytes_at(to, size), _bytes_at(source, size), stream)

    def cuModuleLoadData(self, text):
        return self.cpu.programs._build(("", (("DOUBLE", 0),)), text)

    def cuModuleGetFunction(self, module, name):
        return cl.Kernel(module, name.decode())

    def cuLaunchKernelEx(self, configuration, kernel, arguments, extra):
        assert self.contexts
        *buffers, job = (ctypes.c_uint64 * kernel.num_args).from_address(arguments)
        pointers = [ctypes.c_uint64.from_address(address).value for address in buffers]
        assert all(pointer % 16 == 0 for pointer in pointers) or kernel.function_name == "relay"
        job = ctypes.string_at(job, self.jobs[job])
        launch = functools.partial(
            self._run, kernel, pointers, job, configuration.gridDimX, configuration.blockDimX
        )
        self.stream(configuration.hStream).add(launch)
        self.launched_on.append((self.contexts[-1], int(configuration.hStream)))

    def _run(self, kernel, pointers, job, groups, threads):
        for index, pointer in enumerate(pointers):
            kernel.set_arg(index, cl.SVM(_bytes_at(pointer, 1)) if pointer else None)
        kernel._set_arg_buf(len(pointers), job)
        cl.enqueue_nd_range_kernel(self.queue, kernel, (groups * threads,), (threads,)).wait()
