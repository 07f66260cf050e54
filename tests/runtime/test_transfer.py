"""The paths that a GPU with its own memory takes, on whatever device there is."""

import os
import subprocess

import numpy as np
import pytest

import pivotsolve as ps
from pivotsolve.arrays.operands import as_operand
from pivotsolve.arrays.placement import to_host
from pivotsolve.runtime import transfer
from pivotsolve.runtime.devices import find_device
from pivotsolve.runtime.opencl import prebuild
from pivotsolve.runtime.targets import stream_for


@pytest.mark.parametrize("size", [1, 4096, 4097, 1_000_003])
def test_staged_transfers_are_exact(monkeypatch, size):
    monkeypatch.setattr(stream_for(None).context, "has_own_memory", True)
    monkeypatch.setattr(transfer, "CHUNK", 4096)
    monkeypatch.setattr(transfer, "STAGED_FROM", 1)
    monkeypatch.setattr(transfer, "_staging", transfer._Staging)
    data = np.random.default_rng(size).integers(256, size=size, dtype=np.uint8)
    resident = ps.to_device(data)
    assert np.array_equal(resident.get(), data)
    assert np.array_equal(to_host(as_operand(resident, "a")), data)


@pytest.mark.opencl
def test_children_build_each_source_once_and_may_fail(monkeypatch):
    run, children = subprocess.run, []

    def watched(command, **options):
        children.append((options["input"].decode(), run(command, **options).returncode))

    monkeypatch.setattr(os, "cpu_count", lambda: 4)
    monkeypatch.setattr(subprocess, "run", watched)
    sources = [f"kernel void k{i}(global int *a) {{ *a = {i}; }}" for i in range(4)] + ["not a kernel"]
    prebuild.prebuild(find_device(None), sources)
    assert [sum(source in text for text, _ in children) for source in sources] == [1] * 5
    assert all((code != 0) == ("not a kernel" in text) for text, code in children)
