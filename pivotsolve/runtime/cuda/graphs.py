"""Keeps memory allocated for as long as a CUDA graph can use it, on behalf of pools that ignore capture.

The driver tells of a graph's end by calling a C function, on a thread that must not wait for the GIL.
That function releases one of Python's C-level locks, for which a thread of ours is waiting.
"""

import ctypes
import threading

from .driver import call, cu

_api, _LOCK = ctypes.pythonapi, ctypes.c_void_p
_new_lock = ctypes.CFUNCTYPE(_LOCK)(("PyThread_allocate_lock", _api))
_acquire = ctypes.CFUNCTYPE(ctypes.c_int, _LOCK, ctypes.c_int)(("PyThread_acquire_lock", _api))
_free_lock = ctypes.CFUNCTYPE(None, _LOCK)(("PyThread_free_lock", _api))
_RELEASE = cu.CUhostFn(ctypes.cast(_api.PyThread_release_lock, ctypes.c_void_p).value)

_held: dict[int, list[object]] = {}  # by the number of the capture


def keep_if_capturing(stream: int, memory: object) -> None:
    if not cu.cuStreamIsCapturing(stream)[1]:
        return
    number, graph = cu.cuStreamGetCaptureInfo(stream)[2:4]
    if (capture := int(number)) not in _held:
        _acquire(lock := _new_lock(), True)
        unsynchronised = cu.CUuserObject_flags.CU_USER_OBJECT_NO_DESTRUCTOR_SYNC
        signal = call(cu.cuUserObjectCreate, lock, _RELEASE, 1, unsynchronised)
        call(
            cu.cuGraphRetainUserObject,
            graph,
            signal,
            1,
            cu.CUuserObjectRetain_flags.CU_GRAPH_USER_OBJECT_MOVE,
        )
        _held[capture] = []
        threading.Thread(target=_let_go, args=(capture, lock), name="pivotsolve-graph", daemon=True).start()
    _held[capture].append(memory)


def _let_go(capture: int, lock: int) -> None:
    _acquire(lock, True)  # until the graph and all made from it are destroyed, and their launches have ended
    _free_lock(lock)
    del _held[capture]
