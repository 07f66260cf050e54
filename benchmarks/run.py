"""Time pivotsolve beside its peers in one run, verifying every answer.

    python benchmarks/run.py --json results.json       every suite that suits the device
    python benchmarks/run.py single batch              some of them
    python benchmarks/report.py results.json --plot headline.png

The exit status is 1 if pivotsolve failed or gave a wrong answer. A missed target only shows in the table.
"""

import os

# These hold OpenBLAS to older kernels, and it reads them when NumPy is imported.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)

import argparse
import importlib.metadata
import json
import sys
import time
import traceback
from pathlib import Path
from typing import Any

import banded
import calls
import distribution
import frameworks
import jax_programs
import programs
import rectangular
import resources
import speed
from report import print_suite
from session import Session, Suite

from pivotsolve.bench.libraries import gpu_peers
from pivotsolve.bench.machine import describe
from pivotsolve.runtime.devices import find_device

SUITES: dict[str, Suite] = {
    "single": speed.single,
    "batch": speed.batch,
    "tensors": speed.tensors,
    "tensor-batches": speed.tensor_batches,
    "calls": calls.calls,
    "random": distribution.distribution,
    "corners": distribution.corners,
    "large": distribution.large,
    "update": resources.update,
    "frameworks": frameworks.frameworks,
    "jax-programs": jax_programs.jax_programs,
    "programs": programs.programs,
    "echelon": rectangular.echelon,
    "banded": banded.banded,
    "host": speed.host,
    "reuse": speed.reuse,
    "checks": speed.checks,
    "breakdown": resources.breakdown,
    "latency": resources.latency,
    "memory": resources.memory,
    "strategies": speed.strategies,
    "auto": speed.auto,
    "batch-more": speed.batch_more,
    "edges": speed.edges,
    "mixed": speed.mixed,
    "stand-ins": speed.stand_ins,
    "startup": resources.startup,
    "cpu": speed.cpu,
}
ON_TENSORS = ("tensors", "tensor-batches", "calls", "random", "corners", "large", "update")
FOR_CPU = ("cpu", "auto", "startup")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
    parser.add_argument("--json", type=Path, metavar="FILE", help="rewritten after every row")
    parser.add_argument("--device", help="an index, part of a name, gpu or cpu")
    parser.add_argument("--shrink", type=int, default=1, help="divide sizes by this, to try the suites out")
    parser.add_argument("--seed", type=int, default=0, help="of the random suite")
    parser.add_argument("--draws", type=int, default=200, help="calls in the random suite")
    options = parser.parse_args()
    if unknown := [name for name in options.suites if name not in SUITES]:
        parser.error(f"unknown suite {unknown[0]!r}. The suites are {', '.join(SUITES)}")

    device = find_device(options.device)
    session = Session(device, options.shrink, options.seed, options.draws)
    left_out = ["cpu", *(() if "torch" in gpu_peers(device) else ON_TENSORS)]
    usual = FOR_CPU if device.kind == "cpu" else [name for name in SUITES if name not in left_out]
    results: dict[str, Any] = describe(device, gpu_peers(device)) | {"shrink": options.shrink, "suites": {}}
    solvers = [each for each in importlib.metadata.distributions() if "cusolver" in each.name]
    results["versions"] |= {each.name: each.version for each in solvers}
    print(f"{device.name}, driver {device.driver}; {results['versions']}", flush=True)

    def save() -> None:
        if options.json:
            draft = options.json.with_name(options.json.name + ".part")
            draft.write_text(json.dumps(results, indent=1))
            draft.replace(options.json)

    failed = False
    for name in options.suites or usual:
        start = time.perf_counter()
        suite = results["suites"][name] = {"title": SUITES[name].__doc__, "rows": []}
        try:
            for row in SUITES[name](session):
                suite["rows"].append(row)
                failed |= row["failed"]
                save()
        except Exception:
            suite["error"], failed = traceback.format_exc(), True
        suite["seconds"] = round(time.perf_counter() - start, 1)
        save()
        print_suite(name, suite)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
