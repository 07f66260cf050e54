"""Time a float64 solve under a device-memory cap, beside the uncapped solve and Dask's own solver.

Dask's solver runs LAPACK on the host and pivots only inside blocks, so it gets a diagonally dominant matrix.
Every answer is verified, and a wrong one or a peak over the cap ends the run with an error.
"""

import argparse
import json
import os
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import distributed
import numpy as np
from rich.console import Console
from rich.table import Table

import pivotsolve as ps
from pivotsolve.bench.machine import describe
from pivotsolve.dask.workers import widest_panel
from pivotsolve.runtime.targets import stream_for
from pivotsolve.runtime.views import Array
from pivotsolve.testing import assert_solves


def set_cap(cap: int | None) -> None:
    os.environ["PIVOTSOLVE_MEMORY_LIMIT"] = str(cap or "")
    ps.release_memory()


def take_peak() -> int:
    """This process's peak of device memory since the last call."""
    memory = stream_for(None).memory
    peak, memory.peak = memory.peak, 0
    return peak


def measure(n: int, cap: int, workers: int, repeats: int) -> Iterator[dict[str, Any]]:
    source = da.random.default_rng(0).standard_normal((n, n), chunks=max(n // 4, 1))
    a, b = source.compute(), np.cos(np.arange(n))

    def row(
        what: str,
        solve: Callable[[], Array],
        capped: bool = True,
        warm_up: Callable[[], object] = lambda: None,
        peak: Callable[[], int] = take_peak,
    ) -> dict[str, Any]:
        warm_up()
        peak()
        times = []
        for _ in range(repeats):
            start = time.perf_counter()
            x = solve()
            times.append(time.perf_counter() - start)
            assert_solves(a, x, b)
        most = peak()
        if capped and most > cap:
            raise SystemExit(f"{what}: the peak of {most} bytes is over the cap")
        width = widest_panel(a.shape, a.dtype, None) if capped else None
        return {"what": what, "seconds": statistics.median(times), "peak_bytes": most, "panel_width": width}

    def corner(matrix: Any) -> None:
        """A smaller solve that loads the same kernels, down to the last panel's."""
        width = widest_panel(a.shape, a.dtype, None)
        size = min(n, 4 * width + n % width)
        ps.dask.solve(matrix[:size, :size], b[:size], panel_width=width).compute()

    set_cap(None)
    yield row("uncapped, pivotsolve.solve", lambda: ps.solve(a, b), False, lambda: ps.solve(a, b))
    set_cap(cap)
    yield row("capped, threads", lambda: ps.dask.solve(a, b).compute(), warm_up=lambda: corner(a))
    yield row("capped, threads, check=False", lambda: ps.dask.solve(a, b, check=False).compute())

    if workers:  # they inherit the cap
        cluster = distributed.LocalCluster(
            n_workers=workers, threads_per_worker=2, host="127.0.0.1", dashboard_address=None
        )
        with cluster, distributed.Client(cluster) as client:
            spread = source.persist()
            distributed.wait(spread)
            yield row(
                f"capped, {workers} worker processes",
                lambda: ps.dask.solve(spread, b).compute(),
                warm_up=lambda: corner(spread),
                peak=lambda: max(client.run(take_peak).values()),
            )

    np.fill_diagonal(a, n)
    blocks, right = da.from_array(a, chunks=source.chunks, name=False), da.from_array(b, source.chunks[:1])
    yield row(
        "dominant: capped, threads, check=False", lambda: ps.dask.solve(blocks, right, check=False).compute()
    )
    yield row("dominant: dask.array.linalg.solve", lambda: da.linalg.solve(blocks, right).compute(), False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--n", type=int, default=8192, help="a multiple of 4: Dask's solver needs square chunks"
    )
    parser.add_argument(
        "--cap", type=float, help="bytes for each process; by default a quarter of the matrix"
    )
    parser.add_argument("--workers", type=int, default=2, help="processes of the cluster; 0 leaves it out")
    parser.add_argument("--repeats", type=int, default=1, help="timed solves of each kind")
    parser.add_argument("--json", type=Path, metavar="FILE", help="rewritten after every row")
    options = parser.parse_args()
    if options.n < 4 or options.n % 4 or options.repeats < 1:
        parser.error("--n must be a positive multiple of 4, and --repeats at least 1")
    n, cap = options.n, int(options.cap or 8 * options.n**2 // 4)

    results = describe(stream_for(None).device, {}) | {"n": n, "cap_bytes": cap, "rows": []}
    results["versions"] |= {"dask": dask.__version__, "distributed": distributed.__version__}
    title = f"{results['device']}: n = {n} ({8 * n * n / 1e6:,.1f} MB), cap {cap / 1e6:,.1f} MB"
    table = Table("solver", "seconds", "peak device MB", "panel width", title=title)
    for row in measure(n, cap, options.workers, options.repeats):
        results["rows"].append(row)
        table.add_row(
            row["what"],
            f"{row['seconds']:.3f}",
            f"{row['peak_bytes'] / 1e6:,.1f}",
            str(row["panel_width"] or ""),
        )
        if options.json:
            options.json.write_text(json.dumps(results, indent=1) + "\n", encoding="utf-8")
    Console().print(table)


if __name__ == "__main__":
    main()
