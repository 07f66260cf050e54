"""The CUDA backend's host code, against an imitation of the driver. tests/arrays has the real thing."""

import runpy
import sys
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import BLOCKED, SINGULAR, M, V, X, arriving, shrunken
from teams import current_settings

import pivotsolve as ps
from pivotsolve.arrays import cuda as adapter
from pivotsolve.runtime import cuda, devices, opencl
from pivotsolve.runtime.targets import stream_for
from pivotsolve.strategies.selftest import exchange
from pivotsolve.testing import random_matrix

imitation = pytest.importorskip("imitation", reason="needs cuda-bindings", exc_type=ImportError)
from pivotsolve.runtime.cuda import compiler, discovery  # noqa: E402

pytestmark = pytest.mark.opencl
driver = imitation.driver


def test_both_backends_give_the_same_bits(driver):
    a, b = random_matrix(BLOCKED), random_matrix((BLOCKED, 3), seed=1)
    x = ps.solve(a, b, strategy="relaunch")
    assert driver.launched_on
    assert_array_equal(x, ps.solve(a, b, strategy="relaunch", device=driver.cpu.device.cl_device))


def test_a_matrix_may_arrive_in_pieces(driver):
    a, b = random_matrix(BLOCKED), random_matrix((BLOCKED, 3), seed=1)
    with shrunken(), arriving() as blocks:
        assert_allclose(a @ ps.solve(a, b, strategy="relaunch", check=False), b)
    assert len(blocks) > 2


def test_a_status_that_waiting_groups_read_stays_on_the_card(driver, monkeypatch):
    stream, seen = stream_for(None), []
    queue, settings = stream.queue, current_settings(np.float32)
    read = queue.read_status
    monkeypatch.setattr(queue, "read_status", lambda buffer: seen.append(buffer) or read(buffer))
    ps.solve(M, V)
    assert seen == [queue.host_status]
    assert exchange(stream, settings, "counter", 1, 4, settings.width) == (1, 0, False)
    assert seen[1:] == [queue.status]


def test_everything_works_without_opencl(driver, monkeypatch, run):
    monkeypatch.setattr(opencl, "discover", list)
    assert [(d.index, d.backends) for d in ps.devices()] == [(0, ["cuda"]), (1, ["cuda"])]
    assert_allclose(ps.factor(M).solve(ps.to_device(V)).get(), X)
    assert_allclose(ps.det(ps.to_device(M)).get(), np.linalg.det(M))
    assert run("solve", "a.csv", "b.csv", "-o", "x.npy").status == 0
    assert_allclose(np.load("x.npy").ravel(), X)
    assert run("factor", "a.csv").status == 0
    monkeypatch.setenv("PIVOTSOLVE_BACKEND", "opencl")
    with pytest.raises(ps.DeviceError, match="no OpenCL driver offers Imitation"):
        ps.solve(M, V)


def test_a_card_that_both_see_is_listed_once_and_has_one_backend(driver, monkeypatch):
    monkeypatch.setattr(opencl, "discover", lambda: [driver.cpu.device])
    monkeypatch.setattr(opencl, "pci_address", lambda device: (0, 1))
    monkeypatch.setenv("PIVOTSOLVE_DEVICE", "1")
    assert [(d.cuda_ordinal, d.backends) for d in ps.devices()] == [(0, ["cuda"]), (1, ["opencl", "cuda"])]
    factors = ps.factor(M)
    assert type(factors.lu) is type(ps.to_device(M)) is adapter.CudaArray
    assert_allclose(factors.solve(ps.to_device(V)).get(), ps.solve(M, V))
    assert {card for card, _ in driver.launched_on} == {1}
    driver.launched_on.clear()
    monkeypatch.setenv("PIVOTSOLVE_BACKEND", "opencl")
    assert type(ps.factor(M).lu) is type(ps.to_device(M)) is not adapter.CudaArray
    assert_allclose(ps.solve(M, V), X)
    assert not driver.launched_on


def test_operands_on_two_cards_or_of_two_kinds(driver):
    a = ps.to_device(M, device=0)
    with pytest.raises(ValueError, match="one card, but are on cuda:0 and cuda:1"):
        ps.solve(a, ps.to_device(V, device=1))
    with pytest.raises(ValueError, match="one kind, but are of cuda and opencl"):
        ps.solve(a, ps.to_device(V, device="cpu"))


def test_a_singular_matrix_is_reported_from_a_copy_of_the_scratch(driver):
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        ps.solve(SINGULAR, V)
    assert_allclose(ps.solve(M, V), X)


def test_a_plan_on_two_streams_gives_the_bits_of_one(driver):
    a, b = random_matrix(BLOCKED), random_matrix((BLOCKED, 3), seed=1)
    with shrunken(concurrent=True, ahead_rows=0):
        report = ps.solve_report(a, b, strategy="relaunch")
    assert len(set(driver.launched_on)) == 2
    with shrunken(concurrent=False, ahead_rows=0):
        serial = ps.solve_report(a, b, strategy="relaunch")
    assert_array_equal(report.x, serial.x)
    assert report.rcond == serial.rcond


def test_memory_is_reused_given_back_and_survives_running_out(driver, monkeypatch):
    a = random_matrix(BLOCKED)
    ps.solve(a, a[0])
    before = driver.free_bytes
    ps.solve(a, a[0])
    assert driver.free_bytes == before
    monkeypatch.setattr(driver, "free_bytes", 2**16)
    with pytest.raises(MemoryError, match="too big"):
        ps.solve(np.eye(999), np.ones(999))
    assert_allclose(ps.solve(M, V), X)
    ps.release_memory()
    assert stream_for(None).memory.held() == 0


def test_the_scratch_is_no_larger_than_needed_and_is_given_back(driver):
    ps.solve(M, V)
    ps.release_memory()
    before = driver.free_bytes
    ps.solve(M, V)
    assert before - driver.free_bytes < 2**16
    ps.solve(ps.to_device(np.eye(200)), ps.to_device(np.ones(200)), strategy="relaunch", check=False)
    assert stream_for(None)._scratch.managed_bytes > 2**17
    ps.release_memory()
    assert before - driver.free_bytes < 2**16


@pytest.mark.parametrize(
    ("version", "known", "remedy"),
    [
        (12080, [90], "`pip uninstall nvidia-cuda-nvrtc` and then `pip install 'pivotsolve[cuda12]'`"),
        (11080, [90], "Update the driver"),
        (13000, [100], "`pip install 'pivotsolve[cuda12]'`"),
        (13000, [89, 91], "`pip install --upgrade nvidia-cuda-nvrtc`"),
    ],
)
def test_a_driver_or_card_that_nvrtc_does_not_suit_gets_a_remedy(driver, monkeypatch, version, known, remedy):
    monkeypatch.setattr(driver, "cuDriverGetVersion", lambda: version)
    monkeypatch.setattr(compiler, "capabilities", lambda: known)
    assert cuda.cards().trouble.endswith(remedy)
    assert all(device.backends == ["opencl"] for device in ps.devices())


def test_a_card_newer_than_nvrtc_gets_the_code_of_a_lower_minor_version(driver, monkeypatch):
    monkeypatch.setattr(compiler, "capabilities", lambda: [80, 86, 90, 100, 101, 120])
    assert [compiler.architecture(card) for card in (86, 101, 103, 110, 121)] == [86, 101, 100, 0, 120]
    monkeypatch.setattr(discovery, "capability", lambda ordinal: 121)
    assert len(cuda.cards().usable) == imitation.CARDS


@pytest.mark.parametrize(
    ("version", "error", "message"),
    [("12.3.0", ImportError, "CuPy 13 or later"), ("14.0.0", ps.DeviceError, r"Pass array.get\(\): OpenCL")],
)
def test_an_old_cupy_and_one_for_rocm_are_named(monkeypatch, version, error, message):
    stand_in = mock.Mock(__version__=version, **{"cuda.runtime.is_hip": True})
    monkeypatch.setitem(sys.modules, "cupy", stand_in)
    with pytest.raises(error, match=message):
        runpy.run_module("pivotsolve.arrays.cupy", alter_sys=True)["place"]([stand_in], None, None)


def test_without_the_extra_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pivotsolve.runtime.cuda.discovery", None)
    monkeypatch.setattr(cuda, "cards", cuda.cards.__wrapped__)
    monkeypatch.setattr(devices, "_found", [])
    adapter.stream_of.cache_clear()
    interface = {"data": (256, False), "shape": (3, 3), "typestr": "<f8"}
    with pytest.raises(
        ps.DeviceError, match=r"CUDA's card 0.*pip install 'pivotsolve\[cuda12\]'` or `\[cuda13\]"
    ):
        ps.solve(SimpleNamespace(__cuda_array_interface__=interface), V)


def test_an_unknown_backend(monkeypatch):
    monkeypatch.setenv("PIVOTSOLVE_BACKEND", "metal")
    with pytest.raises(ValueError, match="must be opencl or cuda"):
        ps.solve(M, V)
