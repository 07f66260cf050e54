"""Everything that decides which kernels run, and with what block sizes."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..runtime import quirks
from ..runtime.devices import Device
from ..runtime.programs import DType
from ..runtime.stream import overrides
from .profiles import profile_for

FENCES = ("ptx", "c11", "atomics", "weak")  # as in kernels/fence.cl


class Tiling(NamedTuple):
    """The shape of a GPU update; see kernels/update.cl."""

    rows: int
    cols: int
    warp_rows: int
    warp_cols: int
    depth: int
    stages: int

    @property
    def threads(self) -> int:
        return 32 * (self.rows // self.warp_rows) * (self.cols // self.warp_cols)


@dataclass(frozen=True)
class Settings:
    # What a profile may set.
    width: int  # columns in a panel: a power of two from 4 to 32
    outer: int  # columns factored before the rest of the matrix is updated, rounded up to whole panels
    tail: int  # with this many columns left, update after every panel instead
    barrier: str  # the one that plain "persistent" uses
    team_strategy: str  # what "auto" runs on a panel that one group should not take alone
    solo_rows: int  # "auto" gives a panel to one group up to this height,
    solo_members: int  # or from this many matrices in a batch

    # The device's primitives.
    ptx: bool
    tensor: int
    subgroups: bool
    fence: str  # one of FENCES; "weak" is for the stress test
    tagged: bool  # the lock-free barrier's flags travel inside the data
    cpu: bool  # one work-item to a group, and the vector update
    local_memory: int

    # Panels.
    threads: int  # in a group
    tall_threads: int  # the same, for a panel that would otherwise need a large team; 0 for no change
    rows_on_chip: int  # the most that a work-item holds in registers; 0 keeps panels in global memory
    round: int  # columns that share one copy of the loop
    group_rows: int  # rows for each group of a team, when the panel is in global memory
    resident: int  # groups expected to run at once
    small: int  # the largest n that is factored and solved in one launch on chip
    medium: range  # the n for which one group does that in global memory instead

    # Waiting; see kernels/team.cl.
    epoch: int
    poll_window: int
    patience: int

    # Updates and triangular solves.
    wide: Tiling  # for large updates
    thin: Tiling  # for updates that would not fill the device with wide tiles
    strip_rows: int  # look ahead in panels up to this height; 0 also turns kernels/eliminate.cl off
    few_columns: int  # up to this many right-hand sides, at least 2, are solved one by one
    chained: bool  # many groups share a tall triangle in one launch; kernels/substitute_in_chain.cl
    slices: int  # work-items that share a row in kernels/substitute.cl
    block: int  # rows that one group substitutes in a launch, rounded up to whole panels

    origin: str  # where the profile's values came from

    @property
    def primitives(self) -> dict[str, Any]:
        """The macros of kernels/pivot.cl."""
        return {"PTX": self.ptx, "SUBGROUPS": self.subgroups}


def settings_for(device: Device, dtype: DType) -> Settings:
    changes = dict(overrides.get())
    base = _rule(device, dtype, changes.pop("style", None))
    origin, values = profile_for(device, dtype)
    if base.origin != "rule":  # a profile was measured for the device's own style
        origin, values = base.origin, {}
    return _fitted(dataclasses.replace(base, **{"origin": origin, **values, **changes}), dtype)


def _fitted(settings: Settings, dtype: DType) -> Settings:
    """Narrows the panel until it fits in local memory, and turns off what its shape rules out."""
    width, threads, size = settings.width, max(settings.threads, settings.tall_threads), dtype.itemsize
    if settings.threads < 32:
        return dataclasses.replace(settings, rows_on_chip=0, strip_rows=0)

    def needed(width: int) -> int:
        """A tile, a sheet, a ballot and a desk, as kernels/factor_panel.cl declares them."""
        rows = threads * max(settings.rows_on_chip, 1) + 2 * width + 20 + threads // 16
        return rows * (width * size + 16) + 16 * threads + 4096

    while width > 4 and needed(width) > settings.local_memory:
        width //= 2
    return dataclasses.replace(settings, width=width, strip_rows=settings.strip_rows if width >= 8 else 0)


@contextlib.contextmanager
def override(**changes: Any) -> Iterator[None]:
    """Change fields of `Settings` within a block, for this thread: for the tuner, tests and benchmarks.

    `style="portable"` starts from the kernels of a GPU without vendor code, on any device.
    """
    token = overrides.set(tuple(sorted((dict(overrides.get()) | changes).items())))
    try:
        yield
    finally:
        overrides.reset(token)


@functools.cache
def _rule(device: Device, dtype: DType, style: str | None) -> Settings:
    """Safe values from the device's limits."""
    size = dtype.itemsize
    threads = min(128, 2 ** (device.cl_device.max_work_group_size.bit_length() - 1))
    on_cpu = device.kind == "cpu"
    depth, fence = 64 // size, quirks.strongest_fence(device)
    portable = Settings(
        width=32,
        outer=256,
        tail=1024,
        barrier="counter",
        team_strategy="relaunch",  # the only one that OpenCL guarantees
        solo_rows=256,
        solo_members=device.compute_units,
        ptx=False,
        tensor=0,
        subgroups=quirks.has_subgroups(device),
        fence=fence,
        tagged=quirks.has_atomic_64(device),
        cpu=False,
        local_memory=min(device.cl_device.local_mem_size, 48 * 1024),
        threads=threads,
        tall_threads=0,
        rows_on_chip=1,
        round=8,
        group_rows=threads,
        resident=device.compute_units,
        small=64,
        medium=range(65, 257),
        epoch=2**32 - 16,  # every counter wraps around early, so that this case is never the rare one
        poll_window=(2**14 if fence == "atomics" else 2**17) if on_cpu else 2**9,  # about 0.1 ms
        patience=(2**26 if fence == "atomics" else 2**28) if on_cpu else 2**20,  # some tenths of a second
        wide=Tiling(64, 64, 32, 32, depth, 2) if size < 16 else Tiling(64, 32, 32, 16, depth, 2),
        thin=Tiling(32, 32, 16, 16, depth, 2),
        strip_rows=2048,
        few_columns=4,
        chained=False,
        slices=4,
        block=512,
        origin=f"the {style} style" if style else "rule",
    )
    if style == "portable":
        return portable
    if on_cpu:
        return dataclasses.replace(
            portable,
            width=16,
            tail=0,
            solo_rows=2**31,
            subgroups=False,
            cpu=True,
            local_memory=device.cl_device.local_mem_size,
            threads=1,
            rows_on_chip=0,
            group_rows=128,
            strip_rows=0,
            medium=range(0),
            few_columns=2,
            slices=1,
            block=256,
        )
    if not quirks.has_warp_instructions(device):
        return portable
    nvidia = dataclasses.replace(
        portable, ptx=True, chained=True, barrier="lockfree", team_strategy="persistent"
    )
    tensor = quirks.tensor_cores(device)
    if quirks.local_memory(device) < 200 * 1024:
        return dataclasses.replace(nvidia, tensor=tensor if dtype.char in "dD" else 0)
    real = dtype.kind == "f"
    return dataclasses.replace(
        nvidia,
        tall_threads=256,
        group_rows=256,
        outer=512,
        tail=3072,
        solo_rows=2048 // size,
        solo_members=32,
        tensor=tensor,
        local_memory=quirks.local_memory(device),
        rows_on_chip=16 // size,
        wide=Tiling(128, 64, 64, 32, 128 // size, 3) if real else Tiling(64, 64, 32, 32, 8, 3),
        thin=Tiling(64, 32, 16, 32, 16, 3) if real else Tiling(32, 32, 16, 16, 16, 3),
        strip_rows=4096 if size < 16 else 2048,
        slices=8,
        small=72 if dtype.char in "fF" else 64,
        medium={"f": range(73, 385), "d": range(57, 513), "F": range(73, 193), "D": range(49, 193)}[
            dtype.char
        ],
    )
