"""Stress the persistent strategy, and exit with 1 if anything is wrong.

barriers  groups cross each barrier many times, and check the data that crosses with them
weak      the same with the fence weakened on purpose, which must be caught
repeat    repeated solves must give the same bits
loaded    the same while another process keeps the device busy
"""

import argparse
import collections
import contextlib
import dataclasses
import itertools
import math
import multiprocessing
import sys
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from record import save

import pivotsolve as ps
from pivotsolve.arrays.placement import place_results
from pivotsolve.runtime.stream import Stream
from pivotsolve.runtime.targets import stream_for
from pivotsolve.strategies.selftest import exchange
from pivotsolve.testing import assert_solves, random_matrix
from pivotsolve.tuning.settings import settings_for

PARTS = ("barriers", "weak", "repeat", "loaded")
BARRIERS = ("counter", "tree", "lockfree")
UNTAGGED = "lockfree-untagged"  # flags apart from the data, as on a device without 64-bit atomics
PER_LAUNCH = 20_000  # crossings: some tens of milliseconds
PER_LAUNCH_ON_CPU = 500  # a longer launch is likely to lose a core, and time out
SPARE_LAUNCHES = 100
LONGEST_LOAD = 3600  # seconds


def barriers_of(stream: Stream) -> tuple[str, ...]:
    return BARRIERS + ("cluster",) * (stream.target.capabilities.cluster > 0)


def cross(
    stream: Stream, name: str, crossings: int, groups: int, least: int, fence: str | None
) -> dict[str, Any]:
    """A launch counts only if `least` groups took part and none timed out."""
    barrier = "lockfree" if name == UNTAGGED else name
    settings = settings_for(stream.target, np.dtype(np.float32))
    settings = dataclasses.replace(
        settings,
        fence=fence or settings.fence,
        tagged=settings.tagged and name != UNTAGGED,
        poll_window=256 * settings.poll_window,  # waits for every group that can come
    )
    if barrier == "cluster":
        groups = least = settings.cluster
    exchange(stream, settings, barrier, groups, 1, settings.width)  # compiles
    most = PER_LAUNCH_ON_CPU if stream.device.kind == "cpu" else PER_LAUNCH
    done = stale = timeouts = 0
    teams, start = [], time.perf_counter()
    for _ in range(2 * math.ceil(crossings / most) + SPARE_LAUNCHES):
        count = min(most, crossings - done)
        if count == 0:
            break
        result = exchange(stream, settings, barrier, groups, count, settings.width)
        timeouts += result.timed_out
        stale += 0 if result.timed_out else result.stale_reads
        if not result.timed_out and result.team >= least:
            done += count
            teams.append(result.team)
    return {
        "barrier": name,
        "fence": settings.fence,
        "crossings": done,
        "smallest_team": min(teams, default=0),
        "stale_reads": stale,  # a lower bound: each work-item's count is capped in each launch
        "timeouts": timeouts,
        "seconds": round(time.perf_counter() - start, 2),
    }


def repeat(stream: Stream, solves: int, n: int) -> dict[str, Any]:
    """Two systems alternate, so that a leftover from one solve is wrong for the next; so do the barriers."""

    def solve(system: int, strategy: str) -> tuple[bytes, bool]:
        with warnings.catch_warnings(record=True, action="always") as caught:
            x = ps.solve(*on_device[system], strategy=strategy, check=False).get()
        return x.tobytes(), any(issubclass(warning.category, ps.FallbackWarning) for warning in caught)

    systems = [(random_matrix(n, seed=seed), random_matrix((n, 1), seed=seed + 2)) for seed in (0, 1)]
    if not stream.device.float64:
        systems = [(a.astype(np.float32), b.astype(np.float32)) for a, b in systems]
    on_device = [
        [place_results(stream.device, array.dtype, stream).deliver_host(array) for array in system]
        for system in systems
    ]
    for barrier in barriers_of(stream):
        solve(0, f"persistent:{barrier}")  # compiles

    # An answer redone by relaunch is compared with others of its kind.
    answers: dict[tuple[int, bool], collections.Counter[bytes]] = collections.defaultdict(collections.Counter)
    start = time.perf_counter()
    for turn, barrier in zip(range(solves), itertools.cycle(barriers_of(stream))):
        bits, redone = solve(turn % 2, f"persistent:{barrier}")
        answers[turn % 2, redone][bits] += 1
    seconds = time.perf_counter() - start

    differing = 0
    for (system, _), counts in answers.items():
        ((bits, count),) = counts.most_common(1)
        a, b = systems[system]
        assert_solves(a, np.frombuffer(bits, b.dtype).reshape(b.shape), b)
        differing += counts.total() - count
    return {
        "n": n,
        "solves": solves,
        "differing": differing,
        "fallbacks": sum(counts.total() for (_, redone), counts in answers.items() if redone),
        "seconds": round(seconds, 2),
    }


def _load(device: int, n: int, solves: Any, stop: Any) -> None:
    a, b = (ps.to_device(random_matrix(shape, np.float32), device) for shape in (n, (n, n)))
    deadline = time.monotonic() + LONGEST_LOAD
    warnings.simplefilter("ignore", ps.FallbackWarning)
    while not stop.is_set() and time.monotonic() < deadline:
        ps.solve(a, b, strategy="persistent", check=False)
        solves.value += 1


@contextlib.contextmanager
def loading(device: ps.Device, n: int) -> Iterator[Any]:
    """Another process solves on the device without pause. Yields its count of solves."""
    context = multiprocessing.get_context("spawn")
    solves, stop = context.Value("q", 0), context.Event()
    process = context.Process(target=_load, args=(device.index, n, solves, stop), daemon=True)
    process.start()
    try:
        for _ in range(3000):
            process.join(0.1)
            if solves.value or not process.is_alive():
                break
        yield solves
        if not process.is_alive():
            raise RuntimeError("the loading process ended early")
    finally:
        stop.set()
        process.join(30)
        process.kill()


def run(part: str, stream: Stream, options: argparse.Namespace) -> tuple[bool, list[dict[str, Any]]]:
    """Whether the part passed, and its figures."""
    groups = options.groups or max(stream.device.compute_units, 2)
    least = min(groups, 32 if stream.device.kind == "gpu" else 2)
    if part == "barriers":
        rows = [
            cross(stream, name, options.crossings, groups, least, options.fence)
            for name in options.barriers or barriers_of(stream)
        ]
        return all(row["crossings"] == options.crossings and not row["stale_reads"] for row in rows), rows
    if part == "weak":
        crossings = min(options.crossings, PER_LAUNCH)
        rows = [cross(stream, name, crossings, groups, least, fence="weak") for name in (*BARRIERS, UNTAGGED)]
        return any(row["stale_reads"] for row in rows), rows
    if part == "repeat":
        row = repeat(stream, options.solves, options.size)
    else:
        with loading(stream.device, options.size) as solves:
            before = solves.value
            row = repeat(stream, options.solves, options.size)
            row["solves_by_the_other_process"] = solves.value - before
    busy = row.get("solves_by_the_other_process", 1) > 0
    return busy and not row["differing"] and row["fallbacks"] < row["solves"], [row]


def count(text: str) -> int:
    if (number := int(float(text))) < 1:
        raise ValueError(text)
    return number


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--barriers", nargs="+", choices=(*BARRIERS, "cluster", UNTAGGED))
    parser.add_argument("--crossings", type=count, default=10**7, help="of each barrier (default 1e7)")
    parser.add_argument("--groups", type=count, help="default: one for each compute unit")
    parser.add_argument(
        "--fence", choices=("atomics", "weak"), help="instead of the strongest, in 'barriers'"
    )
    parser.add_argument("--solves", type=count, default=10_000, help="in 'repeat' and 'loaded' (default 1e4)")
    parser.add_argument("--size", type=count, default=640, help="of the repeated solve (default 640)")
    parser.add_argument("--device")
    parser.add_argument("--json", type=Path, default=Path("stress.json"), help="default: stress.json")
    options = parser.parse_args()

    stream, results = stream_for(options.device), {}
    print(stream.device)
    for part in options.parts:
        passed, rows = run(part, stream, options)
        verdict = "FAILED" if not passed else "stale reads were caught" if part == "weak" else "passed"
        print(f"{part}: {verdict}")
        for row in rows:
            print("   ", *(f"{key}={value}" for key, value in row.items()), flush=True)
        results[part] = {"passed": passed, "runs": rows}
        save(options.json, stream.device, results)
    return 0 if all(result["passed"] for result in results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
