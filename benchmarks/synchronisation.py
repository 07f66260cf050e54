"""Microseconds for each way to synchronise, to search for a pivot and to swap two rows.

Every synchronisation passes data, and every result that is timed is checked.
"""

import argparse
import dataclasses
import functools
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.testing import assert_array_equal
from record import save
from rich.console import Console
from rich.table import Table

from pivotsolve.arrays import layouts
from pivotsolve.runtime.devices import find_device
from pivotsolve.runtime.plan import Plan
from pivotsolve.runtime.source import Kernel, kernel
from pivotsolve.runtime.stream import Stream
from pivotsolve.runtime.targets import stream_for, target_of
from pivotsolve.runtime.views import DType
from pivotsolve.strategies.selftest import exchange
from pivotsolve.tuning.settings import Settings, override, settings_for

INT, FLOAT = np.dtype(np.int32), np.dtype(np.float32)
SOURCE = str(Path(__file__).resolve().with_suffix(""))
LAUNCHES, STEPS, REPEATS = 200, 5000, 5
PAIRS = 256  # of rows, swapped by one launch


def median_time(action: Callable[[], object]) -> float:
    """In microseconds, after a warm-up."""
    times = []
    for _ in range(REPEATS + 1):
        start = time.perf_counter()
        action()
        times.append(1e6 * (time.perf_counter() - start))
    return statistics.median(times[1:])


def launches(plan: Plan, *arguments: Any) -> None:
    """The arguments are the buffers, then the kernel, its groups, and a (step, count) for each launch."""
    *buffers, function, groups, jobs = arguments
    for job in jobs:
        plan.launch(function, groups, buffers, job, buffers[0], work=0)


class Bench:
    def __init__(self, stream: Stream) -> None:
        """`stream` is for wall-clock times; its twin also records the time of each kernel on the device."""
        self.stream, self.device = stream, stream.device
        profiling = cl.command_queue_properties.PROFILING_ENABLE
        self.profiled = stream_for(cl.CommandQueue(stream.context.handle, properties=profiling))
        self.dtype: DType = np.dtype(np.float64) if self.device.float64 else FLOAT
        self.settings = settings_for(self.stream.target, FLOAT)
        with override(style="portable"):
            self.threads = settings_for(self.stream.target, FLOAT).threads

    def kernel(self, name: str, ptx: int = 0, subgroups: bool = False) -> Kernel:
        return kernel(f"{SOURCE}#{name}", self.dtype, self.threads, PTX=ptx, SUBGROUPS=subgroups)

    def device_time(self, *arguments: Any) -> float:
        """The median time of a launch, in microseconds. The arguments are those of `launches`."""
        self.profiled.queue.trace = trace = []
        self.profiled.run(launches, arguments[:-3], *arguments[-3:])
        self.profiled.queue.finish()
        self.profiled.queue.trace = None
        return statistics.median((event.profile.end - event.profile.start) / 1e3 for _, event in trace)

    def step_time(self, function: Kernel, groups: int) -> tuple[float, Any]:
        """For a kernel that loops: the time of one step, and each group's result."""
        out = layouts.upload(self.profiled, np.zeros((1, groups, self.threads), INT), INT)
        microseconds = self.device_time(out, function, groups, ((0, STEPS),) * REPEATS) / STEPS
        return microseconds, layouts.download(self.profiled, out)[0]

    def relaunch(self, groups: int, wait: bool) -> float:
        stream, function = self.stream, self.kernel("pass_between_launches")
        words = layouts.upload(stream, np.zeros((1, 2, groups), INT), INT)
        jobs = tuple((step % 2, groups) for step in range(LAUNCHES))

        def action() -> None:
            for batch in [(job,) for job in jobs] if wait else [jobs]:
                stream.run(launches, [words], function, groups, batch)
                stream.queue.finish()

        microseconds = median_time(action) / LAUNCHES
        assert_array_equal(layouts.download(stream, words)[0, 0], LAUNCHES * (REPEATS + 1))
        return microseconds

    def grid_barrier(self, settings: Settings, barrier: str, groups: int, entries: int) -> float | None:
        """Includes a share of the one launch. None if the groups did not all run at once."""
        results = []
        settings = dataclasses.replace(settings, poll_window=256 * settings.poll_window)

        def action() -> None:
            results.append(exchange(self.stream, settings, barrier, groups, STEPS, entries))

        microseconds = median_time(action) / STEPS
        assert not any(result.stale_reads and not result.timed_out for result in results), results
        met = all(result.team == groups and not result.timed_out for result in results[-REPEATS:])
        return microseconds if met else None

    def group_barrier(self, groups: int) -> float:
        microseconds, words = self.step_time(self.kernel("pass_in_group"), groups)
        assert_array_equal(words, np.tile(np.roll(np.arange(self.threads), STEPS) + STEPS, (groups, 1)))
        return microseconds

    def synchronisation(self) -> dict[str, dict[str, float | None]]:
        ways: dict[str, Callable[[int], float | None]] = {
            "host wait": functools.partial(self.relaunch, wait=True),
            "queued relaunch": functools.partial(self.relaunch, wait=False),
        }
        barriers = {name: (self.settings, name) for name in ("counter", "tree", "lockfree")}
        if self.settings.tagged:
            barriers["lockfree, untagged"] = dataclasses.replace(self.settings, tagged=False), "lockfree"
        for entries, suffix in ((0, ""), (self.settings.width, " + pivot row")):
            for name, (settings, barrier) in barriers.items():
                ways[name + suffix] = functools.partial(self.grid_barrier, settings, barrier, entries=entries)
        ways["work-group barrier"] = self.group_barrier
        units = self.device.compute_units
        counts = sorted({min(2**power, units) for power in range(8)})
        return {name: {str(groups): way(groups) for groups in counts} for name, way in ways.items()}

    def pivot_search(self) -> dict[str, float]:
        state, items = 1, np.arange(1, self.threads + 1, dtype=np.uint32)
        for _ in range(STEPS):
            winner = int(np.argmax(items * np.uint32(state * 2654435761 % 2**32)))
            state = (state * 69069 + winner + 1) % 2**32
        ways = {"local memory": self.kernel("search")}
        if self.settings.ptx:
            ways["warp shuffles"] = self.kernel("search", ptx=self.settings.ptx)
        with override(style="portable"):
            if settings_for(self.stream.target, FLOAT).subgroups:
                ways["sub-groups"] = self.kernel("search", subgroups=True)
        times = {}
        for name, function in ways.items():
            times[name], states = self.step_time(function, 1)
            assert_array_equal(states.view(np.uint32), state)
        return times

    def row_swaps(self, n: int) -> dict[str, float]:
        """Every row is swapped once, so that none is served from the cache by an earlier swap."""
        stream, random = self.profiled, np.random.default_rng(0)
        stored, pairs = random.random((1, n, n)).astype(self.dtype), random.permutation(n).reshape(1, -1, 2)
        partner = np.empty(n, int)
        partner[pairs] = pairs[..., ::-1]
        on_device = layouts.upload(stream, pairs, INT)
        jobs = tuple((first, n) for first in range(0, n // 2, PAIRS))
        times = {}
        for name, axis in (("coalesced (row-major)", 1), ("strided (column-major)", 2)):
            a = layouts.upload(stream, stored, self.dtype)
            view, groups = a if axis == 1 else a.transposed(), PAIRS * n // self.threads
            times[name] = self.device_time(view, on_device, self.kernel("swap_rows"), groups, jobs) / PAIRS
            assert np.array_equal(layouts.download(stream, a), stored.take(partner, axis))
        return times


def show(title: str, rows: dict[str, Any]) -> None:
    cells = {name: row if isinstance(row, dict) else {"µs": row} for name, row in rows.items()}
    table = Table("", *next(iter(cells.values())), box=None)
    for name, row in cells.items():
        table.add_row(name, *("-" if value is None else f"{value:.3f}" for value in row.values()))
    Console(width=120).print(title, table, "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device")
    parser.add_argument(
        "--size", type=int, choices=(1024, 2048, 4096, 8192), default=4096, help="of the swaps"
    )
    parser.add_argument("--json", type=Path, default=Path("synchronisation.json"))
    options = parser.parse_args()

    bench, results = Bench(target_of(find_device(options.device), "opencl").stream()), {}
    print(bench.device, end="\n\n")
    for title, measure in {
        "µs per synchronisation, by number of groups": bench.synchronisation,
        f"µs per pivot search among {bench.threads} work-items, {bench.dtype}": bench.pivot_search,
        f"µs per swap of two rows of {options.size}, {bench.dtype}": lambda: bench.row_swaps(options.size),
    }.items():
        results[title] = measure()
        show(title, results[title])
        save(options.json, bench.device, results)


if __name__ == "__main__":
    main()
