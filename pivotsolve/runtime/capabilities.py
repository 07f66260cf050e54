"""What a device can do, as plain data, so that a plan can be recorded for a card that is not there."""

from dataclasses import dataclass, replace

from ..errors import DeviceError

PROMISED_LOCAL_MEMORY = 48 * 1024  # by every NVIDIA driver
FEWEST_THREADS = 64


@dataclass(frozen=True)
class Capabilities:
    kind: str  # as Device.kind
    compute_units: int
    max_threads: int  # in a group
    local_memory: int  # bytes for a group
    fence: str  # the strongest of those in kernels/sync/fence.h
    atomic64: bool
    ptx: int = 0  # the compute capability, as 75 for 7.5, if the compiler takes NVIDIA's instructions
    fast_float64: bool = False  # known to reach about half of float32's rate
    cluster: int = 0  # the most groups in a thread-block cluster
    subgroups: bool = False
    vector_bytes: int = 16  # in a CPU's vector register
    slow_float64: int = 0  # times float32's cycles, if it was measured and is not fast
    warpgroups: bool = False  # the compiler takes Hopper's wgmma


class BuildError(DeviceError):
    """The driver refuses a kernel, or if `max_threads` is set, a group of its size."""

    def __init__(self, message: str, max_threads: int = 0) -> None:
        super().__init__(message)
        self.max_threads = max_threads


def plainer(able: Capabilities, error: BuildError) -> Capabilities | None:
    """What to rely on after a failed build; None if nothing is left to give up."""
    if error.max_threads:
        fits = FEWEST_THREADS <= error.max_threads < able.max_threads
        return replace(able, max_threads=error.max_threads) if fits else None
    if able.ptx and able.local_memory > PROMISED_LOCAL_MEMORY:
        return replace(able, local_memory=PROMISED_LOCAL_MEMORY)
    return replace(able, ptx=0, cluster=0, subgroups=False) if able.ptx or able.subgroups else None
