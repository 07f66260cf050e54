"""What NVIDIA's drivers do not tell, found by trying it once and remembered on disk."""

import contextlib
import dataclasses
import json
from collections.abc import Callable, Sequence

import numpy as np

from ..errors import DeviceError
from . import cache
from .capabilities import PROMISED_LOCAL_MEMORY, Capabilities
from .source import Kernel, kernel, source

# The most that a group gets on Hopper and B200, on A100, on RTX 30 to 50, on V100, and on Turing.
LOCAL_MEMORIES = [kilobytes * 1024 for kilobytes in (227, 163, 99, 96, 64)]
SLOW_FLOAT64 = 8  # times float32's cycles: data-centre chips take 2, and all others 32 or more
THREADS = 256

Run = Callable[[Kernel], Sequence[int]]  # launches one group, and returns a word from each work-item


def tried(reported: Capabilities, run: Run, identity: object) -> Capabilities:
    """`reported`, corrected. `identity` tells this device and driver from any other."""
    if not reported.ptx:
        return reported

    def trials() -> bytes:
        found = {"local_memory": _local_memory(reported, run), "fast_float64": _fast_float64(reported, run)}
        return json.dumps(found).encode()

    found = cache.remembered(trials, "trials", identity, reported, source("util/trial.cl", ()))
    return dataclasses.replace(reported, **json.loads(found))


def _local_memory(reported: Capabilities, run: Run) -> int:
    """OpenCL reports 48 KiB. Whether a kernel may declare more depends on the driver's compiler.
    CUDA reports the true limit."""
    for size in [size for size in LOCAL_MEMORIES if size > reported.local_memory == PROMISED_LOCAL_MEMORY]:
        words = size // 4
        with contextlib.suppress(DeviceError):
            sums = run(kernel("util/trial#try_local_memory", np.dtype("f"), THREADS, WORDS=words))
            if sum(sums) == sum(range(words)):
                return size
    return reported.local_memory


def _fast_float64(reported: Capabilities, run: Run) -> bool:
    """The compute capability does not say: an H20 has an H100's, and a thirtieth of its float64 rate."""
    kernels = [
        kernel("util/trial#try_arithmetic", np.dtype(t), THREADS, WORDS=1, PTX=reported.ptx) for t in "fd"
    ]
    try:
        single, double = (max(run(function)) for function in kernels)
    except DeviceError:
        return False
    return double < SLOW_FLOAT64 * single
