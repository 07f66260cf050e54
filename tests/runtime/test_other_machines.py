"""Other cards, drivers and limits: what is planned for them, and what happens when a build fails."""

import dataclasses
import re
import warnings

import cards
import numpy as np
import pyopencl as cl
import pytest
from support import DTYPES, portable_kernels
from teams import BARRIERS, current_settings

import pivotsolve as ps
from pivotsolve.runtime import source, trials
from pivotsolve.runtime.capabilities import BuildError, Capabilities, plainer
from pivotsolve.runtime.devices import find_device
from pivotsolve.runtime.opencl import quirks
from pivotsolve.runtime.programs import forget_plans
from pivotsolve.runtime.targets import stream_for
from pivotsolve.strategies import selftest
from pivotsolve.testing import assert_solves, random_matrix
from pivotsolve.tuning.settings import STYLES

OTHER_VENDOR = Capabilities("gpu", 40, 256, 64 * 1024, "c11", True)


def macros_of(able, dtype, name, n=1000):
    solves = [(1, n, 1, "auto", False)]
    return [dict(kernel.defines) for kernel in cards.kernels(able, dtype, solves) if kernel.name == name]


def driver(kilobytes, float64_cycles, asked):
    """Stands in for the card in `trials.tried`."""

    def run(kernel):
        asked.append(kernel.name)
        macros = dict(kernel.defines)
        if kernel.name == "try_arithmetic":
            return [float64_cycles if macros["DOUBLE"] else 1]
        if 4 * macros["WORDS"] + 4 > 1024 * kilobytes:
            raise BuildError("uses too much shared data")
        return range(macros["WORDS"])

    return run


@pytest.mark.parametrize(("kilobytes", "cycles"), [(48, 2), (64, 32), (99, 64), (163, 2), (227, 32)])
def test_a_driver_is_tried_once(kilobytes, cycles):
    asked, reported = [], cards.nvidia(90, 48, False)
    expected = dataclasses.replace(
        cards.nvidia(90, kilobytes, cycles == 2), slow_float64=cycles * (cycles > 2)
    )
    assert trials.tried(reported, driver(kilobytes, cycles, asked), kilobytes) == expected
    asked.clear()
    assert trials.tried(reported, driver(kilobytes, cycles, asked), kilobytes) == expected
    assert not asked


@pytest.mark.parametrize("failing", ["try_local_memory", "try_arithmetic"])
def test_trials_in_which_a_launch_failed_are_tried_again(failing):
    expected = dataclasses.replace(cards.nvidia(90, 227, True), cluster=16)
    reported, healthy = dataclasses.replace(expected, fast_float64=False), driver(227, 2, [])

    def unwell(kernel, cluster=0):
        if kernel.name == failing:
            raise ps.DeviceError("a launch failed")
        return healthy(kernel)

    assert trials.tried(reported, unwell, failing) != expected
    assert trials.tried(reported, lambda kernel, cluster=0: healthy(kernel), failing) == expected


@pytest.mark.parametrize(("cycles", "slower"), [(0, 0), (3, 0), (29, 32), (55, 64)])
def test_the_rate_of_float64_is_rounded(cycles, slower):
    assert trials.tried(cards.nvidia(86, 48, False), driver(99, cycles, []), cycles).slow_float64 == slower


def test_local_memory_that_loses_words_is_not_trusted():
    assert trials.tried(cards.nvidia(90, 48, False), lambda kernel: [1], "lossy").local_memory == 48 * 1024


@pytest.mark.parametrize(
    "able", [cards.nvidia(*style) for style in STYLES.values()] + [OTHER_VENDOR], ids=str
)
def test_auto_holds_a_tall_panel_on_chip_in_a_persistent_team_without_tuning(able):
    panels = macros_of(able, np.float32, "factor_panel", 4096)
    assert {(panel["WIDTH"], panel["ROWS"] > 0, panel["PTX"]) for panel in panels} == {(32, True, able.ptx)}
    assert any(panel["TAGGED"] for panel in panels)
    assert not macros_of(able, np.float32, "factor_column", 4096)


@pytest.mark.parametrize("fast", [True, False], ids=["H100", "H20"])
def test_float32_is_widened_only_where_float64_is_fast(fast):
    kernels = cards.kernels(cards.nvidia(90, 227, fast), np.float32)
    assert any(dict(kernel.defines).get("TENSOR") for kernel in kernels) == fast


@pytest.mark.parametrize("most", [64, 128])
@pytest.mark.parametrize("kind", ["gpu", "cpu"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_groups_stay_within_the_devices_limit(dtype, kind, most):
    able = dataclasses.replace(OTHER_VENDOR, kind=kind, max_threads=most)
    assert max(kernel.threads for kernel in cards.kernels(able, dtype)) <= most


def test_what_is_given_up_after_each_failed_build():
    steps = [cards.nvidia(90, 227, True)]
    while less := plainer(steps[-1], BuildError("")):
        steps.append(less)
    assert [(able.ptx, able.local_memory // 1024) for able in steps] == [(90, 227), (90, 48), (0, 48)]


@pytest.fixture
def fresh_queue(monkeypatch):
    """In a context with no programs yet. What the test makes the device give up is restored."""
    target = stream_for(None).target
    monkeypatch.setattr(target, "_capabilities", target.capabilities)
    context = cl.Context([target.device.cl_device])
    yield cl.CommandQueue(context)
    forget_plans()


@pytest.mark.opencl
def test_a_failed_build_falls_back_to_portable_kernels(fresh_queue, monkeypatch):
    target, read = stream_for(None).target, source.read_file
    target._capabilities = dataclasses.replace(target.capabilities, ptx=75, local_memory=2**15)
    monkeypatch.setattr(source, "read_file", lambda name: "#if PTX\n#error refused\n#endif\n" + read(name))
    a, b = random_matrix(3), np.ones(3)
    with pytest.warns(ps.FallbackWarning, match=r"(?s)could not build.*Plainer"):
        assert_solves(a, ps.solve(a, b, device=fresh_queue), b)
    with warnings.catch_warnings(action="error"):
        assert_solves(a, ps.solve(a, b, device=fresh_queue, check=False), b)


@pytest.mark.opencl
def test_a_kernel_that_allows_only_small_groups(fresh_queue, monkeypatch):
    monkeypatch.setattr(quirks, "largest_group", lambda kernel, device: 64)
    a, b = random_matrix(77), np.ones(77)
    sizes = {"width": 8, "medium": range(0), "strip_rows": 0}
    with portable_kernels(**sizes), pytest.warns(ps.FallbackWarning, match="allows it 64"):
        assert_solves(a, ps.solve(a, b, device=fresh_queue, strategy="relaunch", check=False), b)


@pytest.mark.parametrize("barrier", BARRIERS)
@pytest.mark.opencl
def test_groups_meet_through_device_scope_atomics_where_the_language_has_them(barrier, fresh_queue):
    device, settings = find_device(None), current_settings("f")
    if settings.fence != "c11":
        pytest.skip("this device's language has only the atomics of OpenCL 1.x")
    kernel = selftest._kernel(settings, barrier)
    old = r"\batom(ic)?_(inc|add|or|max|xchg|cmpxchg)\("
    text = re.sub(old, "only_for_a_work_group(", source.source(kernel.file, kernel.defines))
    with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
        program = cl.Program(fresh_queue.context, text).build(quirks.build_options(device))
    assert program.kernel_names == "selftest"
