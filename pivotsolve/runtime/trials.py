"""What NVIDIA's drivers do not tell, found by trying it once and remembered on disk."""

import dataclasses
import json
import math
from collections.abc import Callable, Sequence

import numpy as np

from ..errors import DeviceError
from . import cache
from .capabilities import PROMISED_LOCAL_MEMORY, BuildError, Capabilities
from .source import kernel, source

# The most that a group gets on Hopper and B200, on A100, on RTX 30 to 50, on V100, and on Turing.
LOCAL_MEMORIES = [kilobytes * 1024 for kilobytes in (227, 163, 99, 96, 64)]
SLOW_FLOAT64 = 8  # times float32's cycles: data-centre chips take 2, and all others 32 or more
THREADS = 256
SPARE = 256  # bytes of local memory that a driver may keep for itself

# Launches a kernel as one group, or as a cluster of so many. Returns a word from each of THREADS work-items.
# The trials below take no words for a failure.
Run = Callable[..., Sequence[int]]


def tried(reported: Capabilities, run: Run, identity: object) -> Capabilities:
    """`reported`, corrected. `identity` tells this device and driver from any other.

    A launch may fail only for the moment, so what follows from that is not remembered.
    """
    if not reported.ptx:
        return reported
    failures: list[type[DeviceError]] = []

    def attempt(*arguments: object) -> Sequence[int]:
        try:
            return run(*arguments)
        except DeviceError as error:
            failures.append(type(error))
            return []

    entry = "trials", identity, reported, source("util/trial.cl", ())
    if (found := cache.load(*entry)) is None:
        trials = {"local_memory": _local_memory(reported, attempt), **_float64(reported, attempt)}
        found = json.dumps(trials | {"cluster": _cluster(reported, attempt)}).encode()
        if set(failures) <= {BuildError}:
            cache.store(found, *entry)
    return dataclasses.replace(reported, **json.loads(found))


def _local_memory(reported: Capabilities, run: Run) -> int:
    """OpenCL reports 48 KiB. Whether a kernel may declare more depends on the driver's compiler.
    CUDA reports the true limit."""
    larger = [size for size in LOCAL_MEMORIES if size > reported.local_memory == PROMISED_LOCAL_MEMORY]
    return next((size for size in larger if _runs_with(size, run)), reported.local_memory)


def _cluster(reported: Capabilities, run: Run) -> int:
    """Of groups that take a compute unit each. Only 8 are promised, and a part of a card may have fewer."""
    sizes = [size for size in (16, 8, 4, 2) if size <= reported.cluster]
    return next((size for size in sizes if _runs_with(reported.local_memory, run, size)), 0)


def _runs_with(local_memory: int, run: Run, *cluster: int) -> bool:
    words = (local_memory - SPARE) // 4
    sums = run(kernel("util/trial#try_local_memory", np.dtype("f"), THREADS, WORDS=words), *cluster)
    return sum(sums) == sum(range(words))


def _float64(reported: Capabilities, run: Run) -> dict[str, int]:
    """The compute capability does not say: an H20 has an H100's, and a thirtieth of its float64 rate."""
    kernels = [
        kernel("util/trial#try_arithmetic", np.dtype(t), THREADS, WORDS=1, PTX=reported.ptx) for t in "fd"
    ]
    single, double = (max(run(function), default=0) for function in kernels)
    slow = 2 ** round(math.log2(double / single)) if double >= SLOW_FLOAT64 * single > 0 else 0
    return {"fast_float64": 0 < double < SLOW_FLOAT64 * single, "slow_float64": slow}
