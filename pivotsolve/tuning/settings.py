"""Everything that decides which kernels run, and with what block sizes."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..runtime.capabilities import Capabilities
from ..runtime.plan import Plan
from ..runtime.programs import overrides
from ..runtime.targets import Target
from ..runtime.views import DType, View, ceil_div
from .profiles import Profile, profile_for

FENCES = ("ptx", "c11", "atomics", "weak")  # as in kernels/sync/fence.h

# Other GPUs' instructions and limits, for `override(style=...)`: the compute capability, the local memory
# in KiB, and whether float64 is fast. Beyond what the device itself has, they change nothing.
STYLES = {
    "portable": (0, 48, False),
    "7.5": (75, 64, False),
    "8.0": (80, 163, True),
    "8.6": (86, 99, False),
    "9.0, 48 KiB": (90, 48, True),
}


class Tiling(NamedTuple):
    """The shape of a GPU update; see kernels/update/gemm.cl."""

    rows: int
    cols: int
    warp_rows: int
    warp_cols: int
    depth: int
    stages: int

    @property
    def threads(self) -> int:
        return 32 * (self.rows // self.warp_rows) * (self.cols // self.warp_cols)

    def count(self, c: View) -> int:
        return c.batch_count * ceil_div(c.rows, self.rows) * ceil_div(c.cols, self.cols)

    def local_memory(self, itemsize: int) -> int:
        stage = self.rows * (self.depth + 4) + self.depth * (self.cols + 32 // itemsize)
        return self.stages * stage * itemsize


@dataclass(frozen=True)
class Settings:
    # What a profile may set.
    width: int  # columns in a panel: a power of two from 4 to 32
    outer: int  # columns factored before the rest of the matrix is updated, rounded up to whole panels
    tail: int  # with this many columns left, update after every panel instead
    barrier: str  # the one in global memory that plain "persistent" uses,
    cluster_rows: int  # except up to this height, where there are clusters
    team_strategy: str  # what "auto" runs on a panel that one group should not take alone
    solo_rows: int  # "auto" gives a panel to one group up to this height,
    solo_members: int  # or from this many matrices in a batch

    # The device's primitives.
    ptx: int
    tensor: int
    cluster: int  # the most groups in one
    warpgroups: bool
    subgroups: bool
    fence: str  # one of FENCES; "weak" is for the stress test
    tagged: bool  # the lock-free barrier's flags travel inside the data
    cpu: bool  # one work-item to a group, and the vector update
    local_memory: int
    max_threads: int
    vector_bytes: int

    # Panels.
    threads: int  # in a group
    tall_threads: int  # the same, for a panel that would otherwise need a large team; 0 for no change
    rows_on_chip: int  # the most that a work-item holds in registers; 0 keeps panels in global memory
    round: int  # columns that share one copy of the loop
    group_rows: int  # rows for each group of a team, when the panel is in global memory
    resident: int  # groups expected to run at once
    small: int  # the largest n that is factored and solved in one launch on chip
    medium: range  # the n for which one group does that in global memory instead,
    medium_limits: tuple[tuple[int, int], ...]  # but for no more than so many matrices, only up to this n
    medium_instead: tuple[int, int]  # also from this n where the small kernels do not suit; in a `crowd`

    # Waiting; see kernels/sync/team.h.
    epoch: int
    poll_window: int
    spin_limit: int
    report_teams: bool  # their largest size, in the status

    # Updates and triangular solves.
    deep: Tiling  # for an update beside the panels, where a group must fill a compute unit
    wide: Tiling  # for other large updates
    thin: Tiling  # for updates that would not fill the device with wide tiles
    split: Tiling  # for single precision on the fast tensor cores,
    split_from: float  # which factoring uses for updates of so many rows
    inner: int  # tall panels update so many columns, which then update the rest of their outer block
    widen_every: float  # an outer block grows by `outer` for so many columns left, to at most 4 * outer
    strip_rows: int  # look ahead in panels up to this height; in a cluster of 16, twice that
    share_rows: int  # in a cluster, a strip gets a group for so many rows,
    share_groups: int  # up to so many for all strips
    few_columns: int  # up to this many right-hand sides, at least 2, are solved one by one
    chained: bool  # many groups share a tall triangle in one launch; kernels/solve/trsv_chain.cl
    slices: int  # work-items that share a row in kernels/solve/trsv.cl
    block: int  # rows that one group substitutes in a launch, rounded up to whole panels

    # Two streams.
    concurrent: bool  # two may work on one buffer, which OpenCL does not promise; else they take turns
    ahead_rows: float  # an outer block of this height is factored beside the update before it,
    ahead_units: int  # on so many compute units more than its team,
    ahead_entries: int  # and on those that the update can spare, if each does so many entries meanwhile

    long_band: float  # a few band systems are partitioned from so many rows for each diagonal
    exact_rows: int  # up to this n, rcond of one matrix comes from its whole inverse
    getri_from: float  # from this n an inverse is made from finished factors, and its residual is sketched
    buckets: int  # in so many sums for each row and column: a power of two, and at least 8
    mixed_from: float  # the n from which a solve gains from mixed precision
    slow_float64: int  # see `Capabilities`

    origin: str  # where the profile's values came from

    def __hash__(self) -> int:
        """Quick, since settings are the keys of caches that every panel looks into."""
        return self.width ^ self.poll_window ^ self.local_memory

    @property
    def crowd(self) -> int:
        """From this many matrices, a batch gains more from throughput than from a short path."""
        return 4 * self.resident + 1

    def alike(self, batch_count: int) -> range:
        """The batch sizes around this one that take the same route, and the same one-launch kernels."""
        edges = [0, 2, self.solo_members, self.resident, self.crowd, 2**63]
        edges += [few + 1 for few, _ in self.medium_limits]
        return range(
            max(edge for edge in edges if edge <= batch_count),
            min(edge for edge in edges if edge > batch_count),
        )

    @property
    def primitives(self) -> dict[str, Any]:
        """The macros of kernels/common/pivot.h."""
        return {"PTX": self.ptx, "SUBGROUPS": self.subgroups}


def settings_of(plan: Plan, view: View) -> Settings:
    """Looked up once for a plan, so that a profile saved meanwhile cannot change it halfway."""
    known: dict[DType, Settings] = plan.settings
    return known.get(view.dtype) or known.setdefault(view.dtype, settings_for(plan.target, view.dtype))


def settings_for(target: Target, dtype: DType) -> Settings:
    able = target.capabilities
    return _combined(able, dtype, profile_for(target.device, able, dtype), overrides.get())


@functools.lru_cache(maxsize=256)
def _combined(
    able: Capabilities, dtype: DType, profile: Profile, overridden: tuple[tuple[str, Any], ...]
) -> Settings:
    changes = dict(overridden)
    if style := changes.pop("style", None):  # a profile was measured for the device's own style
        ptx, kilobytes, fast = STYLES[style]
        able = dataclasses.replace(
            able,
            ptx=min(able.ptx, ptx),
            cluster=0,
            warpgroups=False,
            local_memory=min(able.local_memory, 1024 * kilobytes),
            fast_float64=able.fast_float64 and fast,
        )
        profile = (("origin", f"the {style} style"),)
    rule = (_cpu_rule if able.kind == "cpu" and not style else _gpu_rule)(able, dtype)
    return _fitted(dataclasses.replace(rule, **dict(profile) | changes), dtype)


def _fitted(settings: Settings, dtype: DType) -> Settings:
    """Shrinks the panel until it fits in local memory, and turns off what its shape rules out."""
    if settings.threads < 32:
        return dataclasses.replace(settings, rows_on_chip=0, strip_rows=0)
    width, tall, rows = settings.width, settings.tall_threads, settings.rows_on_chip
    clustered = settings.cluster > 0
    while (
        _panel_bytes(width, max(settings.threads, tall), rows, clustered, dtype) > settings.local_memory
        and width > 4
    ):
        if rows > 1:
            rows //= 2
        elif tall:
            tall = 0
        else:
            width, tall, rows = width // 2, settings.tall_threads, settings.rows_on_chip
    strip_rows = settings.strip_rows if width >= 8 else 0
    return dataclasses.replace(
        settings, width=width, tall_threads=tall, rows_on_chip=rows, strip_rows=strip_rows
    )


def _panel_bytes(width: int, threads: int, rows_on_chip: int, clustered: bool, dtype: DType) -> int:
    """At least the size of Storage in kernels/panel/factor_panel.cl."""
    row = width * dtype.itemsize + 16
    strip = 2 * width * row + 32 * width + 64
    panel = 2 * row + (threads // 16 + 16 + 16 * clustered) * (row + 64) + 16 * (threads + 16)
    return (
        (strip + panel if clustered else max(strip, panel))
        + max(threads * rows_on_chip, threads // (2 if dtype.kind == "c" else 1)) * row
        + 48
    )


@contextlib.contextmanager
def override(**changes: Any) -> Iterator[None]:
    """Change fields of `Settings` within a block, for this thread: for the tuner, tests and benchmarks.

    `style` is one of STYLES. "portable" gives any device the kernels of a GPU without vendor code.
    """
    token = overrides.set(tuple(sorted((dict(overrides.get()) | changes).items())))
    try:
        yield
    finally:
        overrides.reset(token)


@functools.cache
def _gpu_rule(able: Capabilities, dtype: DType) -> Settings:
    """Values that follow from a device's limits."""
    size, real = dtype.itemsize, dtype.kind == "f"
    threads = min(128, 2 ** (able.max_threads.bit_length() - 1))
    tall_threads = 256 if able.max_threads >= 256 else 0
    local_memory = able.local_memory if able.ptx else min(able.local_memory, 48 * 1024)
    roomy = local_memory >= 160 * 1024
    # Only Hopper's float64 tensor cores keep up with float32 arithmetic.
    tensor = 0 if able.ptx < 80 or not able.fast_float64 else 2 if able.ptx >= 90 else 1
    tensor = tensor if dtype.char in "dD" or able.ptx == 90 else 0
    # A CPU's threads meet more slowly, and it reads a flag faster.
    reads = 1 if able.kind != "cpu" else 2**6 if able.fence == "atomics" else 2**8

    def first_to_fit(*tilings: Tiling) -> Tiling:
        """Beside a second group, or else a tiling of two warps."""
        fitting = (t for t in tilings if t.threads <= threads and t.local_memory(size) <= room)
        return next(fitting, Tiling(32, 16, 16, 16, 64 // size, 2))

    room, depth = max(local_memory // 2, min(local_memory, 48 * 1024)), 64 // size
    stages = 3 if able.ptx >= 80 else 2
    tile = (64, 128, 32, 64) if tensor else (128, 64, 64, 32)
    wide = [Tiling(*tile, d, stages) for d in (2 * depth, depth)] if real and able.ptx else []
    wide += [Tiling(64, 64, 32, 32, 8, 3)] if tensor else []
    wide += [Tiling(64, 64, 32, 32, depth, 2) if size < 16 else Tiling(64, 32, 32, 16, depth, 2)]
    thin = (
        [Tiling(64, 32, 16, 32, 16, stages) if real else Tiling(32, 32, 16, 16, 16, stages)]
        if able.ptx
        else []
    )
    powerful, deep = bool(roomy and tensor and tall_threads), first_to_fit(*wide)
    if powerful:
        of_complex = Tiling(128, 64, 32, 32, 16 if local_memory > 192 * 1024 else 8, 3)
        deep = Tiling(128, 128, 32, 64, 2 * depth, 4) if real else of_complex
    warpgroups = able.warpgroups and local_memory >= 227 * 1024
    ahead_rows = {"f": 8000 if warpgroups else 5632, "d": 5632, "F": 5632, "D": 3072}[dtype.char]
    mixed_from = (10000 if real else 5000) if warpgroups else 13000 if real else 8000
    hopper_medium = {"f": range(73, 385), "d": range(57, 513), "F": range(73, 129), "D": range(49, 193)}
    # CUDA would gain from lower limits, but OpenCL's launches are dearer, and both must take one route.
    alone, few, one_wave = (96, 256, 320) if real else (0, 96, 112)
    settings = Settings(
        width=32,
        outer=512,
        tail=3072,
        barrier="lockfree" if able.atomic64 else "counter",
        cluster_rows=8192,
        team_strategy="persistent",
        solo_rows=0,
        solo_members=max(able.compute_units // 4, 2),
        ptx=able.ptx,
        tensor=tensor,
        cluster=able.cluster,
        warpgroups=warpgroups,
        subgroups=able.subgroups,
        fence=able.fence,
        tagged=able.atomic64,
        cpu=False,
        local_memory=local_memory,
        max_threads=able.max_threads,
        vector_bytes=able.vector_bytes,
        threads=threads,
        tall_threads=tall_threads,
        rows_on_chip=16 // size if able.ptx else 1,
        round=8,
        group_rows=tall_threads or threads,
        resident=able.compute_units,
        small=72 if roomy and dtype.char in "fF" else 64,
        medium=hopper_medium[dtype.char] if roomy else range(65, 257),
        medium_limits=((1, alone), (able.compute_units // 4, few), (able.compute_units, one_wave)),
        medium_instead=(44, 28),
        epoch=2**32 - 16,  # every counter wraps around early, so that this case is never the rare one
        poll_window=2**9 * reads,  # about 0.1 ms
        spin_limit=2**20 * reads,  # some tenths of a second
        report_teams=False,
        deep=deep,
        wide=first_to_fit(*wide),
        split=Tiling(128, 128, 16, 128, 16, 7) if warpgroups else Tiling(128, 128, 64, 32, 16, 4),
        # Only the data-centre chips' tensor cores are over three times as fast as their float32.
        split_from=2048 if roomy and able.fast_float64 and dtype.char in "fF" else math.inf,
        thin=first_to_fit(*thin, Tiling(32, 32, 16, 16, depth, 2)),
        inner=128,
        widen_every=math.inf if not powerful else {"d": 10000, "D": 6000}.get(dtype.char, 14000),
        strip_rows=4096 if size < 16 else 2048,
        share_rows=384,
        share_groups=able.compute_units * 3 // 2,
        few_columns=4,
        chained=able.atomic64 and able.kind != "cpu",
        slices=8 if roomy else 4,
        block=512,
        concurrent=able.ptx > 0,
        ahead_rows=math.inf if not powerful else ahead_rows if able.cluster else 3072,
        ahead_units=8,
        ahead_entries=520_000 if real else 150_000,
        long_band=32,
        exact_rows=768 if able.kind != "cpu" else 0,
        getri_from=2560 if powerful and real else 1024,
        buckets=128,
        mixed_from=0 if not able.fast_float64 else math.inf if not roomy else mixed_from,
        slow_float64=able.slow_float64,
        origin="rule",
    )
    fitted = _fitted(settings, dtype)
    on_chip = max(threads, fitted.tall_threads) * fitted.rows_on_chip
    return dataclasses.replace(settings, solo_rows=min(on_chip, 2048 // size))


@functools.cache
def _cpu_rule(able: Capabilities, dtype: DType) -> Settings:
    """The block sizes are in shipped/cpu.json."""
    return dataclasses.replace(
        _gpu_rule(able, dtype),
        solo_members=able.compute_units,
        subgroups=False,
        cpu=True,
        local_memory=able.local_memory,
        threads=1,
        tall_threads=0,
        rows_on_chip=0,
        group_rows=128,
        strip_rows=0,
        medium=range(0),
        long_band=math.inf,
        few_columns=2,
        slices=1,
        block=256,
    )
