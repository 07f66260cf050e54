"""The measuring code verifies what it times, and the benchmark runs."""

import dataclasses
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from pivotsolve.bench import problems, timing
from pivotsolve.bench.curves import Crossover, crossovers
from pivotsolve.bench.libraries import host_peers, ours
from pivotsolve.bench.timing import Entry, race

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


def test_the_median_leaves_out_the_first_call_and_includes_the_wait(monkeypatch):
    now, durations = [0.0], iter([100, 1, 9, 2])
    monkeypatch.setattr(timing.time, "perf_counter", lambda: now[0])

    def wait():
        now[0] += next(durations)

    assert timing.median_time(lambda: "x", wait) == (2, 3, "x")


@pytest.mark.parametrize("task", ["solve", "inv", "reuse"])
def test_a_race_verifies_every_task(task):
    numpy = host_peers()["numpy"]
    sloppy = dataclasses.replace(numpy, get=lambda x: x * (1 + 1e-9))
    entries = {"device": Entry(ours(None)), "host": Entry(ours(None), False), "sloppy": Entry(sloppy)}
    timings = race(problems.random_problem(1, 70, "float64"), entries, task, box=0)
    assert all(result.seconds > 0 for result in timings.values())
    assert [name for name, result in timings.items() if result.fault] == ["sloppy"]


def test_failures_are_recorded_and_spoil_no_other(monkeypatch):
    monkeypatch.setattr(problems, "CHUNK", 64)
    numpy = host_peers()["numpy"]

    def last_is_wrong(a, b):
        x = np.linalg.solve(a, b)
        x[-1] = 1
        return x

    solvers = {
        "raises": lambda a, b: 1 / 0,
        "last": last_is_wrong,
        "single": lambda a, b: np.linalg.solve(a, b).astype(np.float32),
        "right": np.linalg.solve,
    }
    entries = {name: Entry(dataclasses.replace(numpy, solve=solve)) for name, solve in solvers.items()}
    timings = race(problems.random_problem(10, 4, "float64"), entries, box=0)
    assert timings["raises"].seconds is None and "ZeroDivisionError" in timings["raises"].fault
    assert "counting from member 8: member 1" in timings["last"].fault
    assert "float32" in timings["single"].fault
    assert timings["right"].fault == ""


def test_crossovers_are_interpolated_and_ties_ignored():
    curves = {"a": {10: 1, 1000: 1, 2000: 1}, "b": {10: 0.1, 1000: 10, 2000: 0.99}}
    assert crossovers(curves, [("a", "b"), ("a", "absent")]) == [Crossover(100, 1, "a", "b")]


def test_the_benchmark_writes_json_tables_and_a_plot(tmp_path):
    def run(script, *arguments):
        command = [sys.executable, BENCHMARKS / script, *arguments]
        return subprocess.check_output(command, cwd=tmp_path, encoding="utf-8")

    run("run.py", "memory", "breakdown", "host", "--shrink", "64", "--json", "results.json")
    results = json.loads((tmp_path / "results.json").read_text())
    assert results["versions"]["numpy"] == np.__version__
    rows = {name: suite["rows"] for name, suite in results["suites"].items()}
    assert all(row["figures"]["peak"] > 1 for row in rows["memory"])
    assert rows["breakdown"][-1]["figures"]["transfer"] > 0
    first = rows["host"][0]
    peers = [name for name in ("torch", "cupy") if name in first["ms"]] or ["scipy", "numpy"]
    best = min(first["ms"][name] for name in peers)
    assert first["figures"]["speed-up"] == pytest.approx(best / first["ms"]["pivotsolve"])

    assert "|speed-up|" in run("report.py", "results.json", "--plot", "plot.svg")
    assert "NumPy in and out" in (tmp_path / "plot.svg").read_text()
