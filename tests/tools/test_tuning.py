"""Profiles decide what "auto" runs, bad ones are ignored aloud, and the tuner keeps only right answers."""

import dataclasses
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pivotsolve as ps
from pivotsolve.bench import search, timing
from pivotsolve.bench.libraries import host_peers
from pivotsolve.errors import warn
from pivotsolve.runtime.capabilities import Capabilities
from pivotsolve.runtime.devices import find_device
from pivotsolve.runtime.targets import stream_for
from pivotsolve.testing import assert_solves, random_matrix
from pivotsolve.tuning import profiles
from pivotsolve.tuning.settings import settings_for

FROZEN = Path(__file__).parents[1] / "data" / "profile-v1.json"  # never edit it: users have such files
DOUBLE = np.dtype(np.float64)


@pytest.fixture(autouse=True)
def device(tmp_path, monkeypatch):
    """The device, with no profile of the user's before or after the test."""
    own_path = profiles.own_path
    with monkeypatch.context() as patch:
        patch.delenv("PIVOTSOLVE_PROFILE", raising=False)
        patch.setattr(profiles, "own_path", lambda device: tmp_path / "cache" / own_path(device).name)
        profiles.reload()
        yield find_device(None)
    profiles.reload()


def frozen_for(device, **float64):
    document = json.loads(FROZEN.read_text()) | {"device": device.identity}
    document["settings"]["float64"] |= float64
    return document


def install(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    profiles.reload()
    return path


def test_version_1_opens_and_overlays_the_defaults(device):
    before = {dtype: settings_for(stream_for(device).target, np.dtype(dtype)) for dtype in profiles.DTYPES}
    document = frozen_for(device)
    origin = f"the profile {install(profiles.own_path(device), document)}"
    for dtype, defaults in before.items():
        values = document["settings"].get(dtype)
        expected = dataclasses.replace(defaults, **values, origin=origin) if values else defaults
        assert settings_for(stream_for(device).target, np.dtype(dtype)) == expected


def test_a_profile_changes_what_auto_runs(device, tmp_path, monkeypatch):
    a, b, width = random_matrix(70), np.ones(70), settings_for(stream_for(device).target, DOUBLE).width
    assert ps.solve_report(a, b).strategy == ("workgroup",)
    install(profiles.own_path(device), frozen_for(device, solo_rows=1000))
    monkeypatch.setenv(
        "PIVOTSOLVE_PROFILE", str(install(tmp_path / "ci.json", frozen_for(device, width=width)))
    )

    report = ps.solve_report(a, b)
    assert report.strategy == ("relaunch", "workgroup")
    assert_solves(a, report.x, b)
    choice = ps.choose((70, 70), DOUBLE)
    assert choice.strategy == "relaunch"
    assert "40 rows" in choice.reason and "ci.json" in choice.reason
    assert [ps.choose((members, 70, 70), DOUBLE).strategy for members in (4, 5)] == ["relaunch", "workgroup"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda p: json.dumps(p)[:-20], "not valid JSON"),
        (lambda p: "[" * 100_000, "not valid JSON"),
        (lambda p: [p], "not a pivotsolve profile"),
        (lambda p: p | {"version": 2}, "version 2"),
        (lambda p: p | {"device": p["device"] | {"driver": "0.1"}}, "made for .*'0.1'"),
        (lambda p: p | {"settings": None}, 'no "settings"'),
        (lambda p: p | {"settings": {"float16": {}}}, "found 'float16'"),
        *[
            (lambda p, values=values: p | {"settings": {"float64": values}}, message)
            for values, message in [
                ({"width": "8\n#define X"}, "float64.width is"),
                ({"width": 12}, "float64.width is 12"),
                ({"width": 8.0}, "float64.width is 8.0"),
                ({"outer": 0}, "from 16 to"),
                ({"solo_members": True}, "solo_members is True"),
                ({"barrier": ["tree"]}, "float64.barrier is"),
                ({"fence": "weak"}, "'float64.fence' is not a setting"),
            ]
        ],
    ],
)
def test_a_bad_profile_gives_one_warning_and_the_defaults(device, damage, message):
    defaults = settings_for(stream_for(device).target, DOUBLE)
    install(profiles.own_path(device), damage(frozen_for(device)))
    with pytest.warns(RuntimeWarning, match=message) as caught:
        assert [settings_for(stream_for(device).target, DOUBLE) for _ in range(2)] == [defaults] * 2
    assert len(caught) == 1


def test_a_named_profile_that_is_missing_warns(tmp_path, monkeypatch):
    monkeypatch.setenv("PIVOTSOLVE_PROFILE", str(tmp_path / "gone.json"))
    with pytest.warns(RuntimeWarning, match=r"gone\.json is ignored"):
        assert "gone.json" not in ps.choose((99, 99), DOUBLE).reason


@pytest.mark.parametrize(
    ("kind", "ptx", "kilobytes", "origin"),
    [
        ("cpu", 0, 32, "shipped cpu"),
        ("gpu", 90, 227, "shipped hopper"),
        ("gpu", 90, 48, "a rule"),
        ("gpu", 86, 99, "a rule"),
    ],
)
def test_shipped_profiles_are_matched(device, kind, ptx, kilobytes, origin):
    able = Capabilities(kind, 2, 1024, 1024 * kilobytes, "atomics", False, ptx)
    for dtype in profiles.DTYPES:
        assert origin in dict(profiles.profile_for(device, able, np.dtype(dtype)))["origin"]


def test_tuning_the_real_device(device, monkeypatch):
    monkeypatch.setattr(profiles, "dtypes_of", lambda device: ["float64"])
    monkeypatch.setattr(search.Search, "_width", lambda self: None)  # two more sets of kernels to build
    monkeypatch.setattr(search, "LARGEST", search.SMALLEST)
    path = ps.tune()

    document = json.loads(path.read_text())
    assert document["milliseconds"]["float64"]["barrier"]["1x256"].keys() <= {"counter", "tree", "lockfree"}
    assert document["milliseconds"]["float64"]["team_strategy"]["1x256"]["relaunch"] > 0
    settings = settings_for(stream_for(device).target, DOUBLE)
    assert settings.origin == f"the profile {path}"
    assert document["settings"]["float64"] == {field: getattr(settings, field) for field in profiles.ALLOWED}
    a, b = random_matrix(300), np.ones(300)
    assert_solves(a, ps.solve(a, b, check=False), b)


@pytest.fixture
def scripted(device, monkeypatch):
    """Swaps the device for `script(settings, shape, x)`, which returns the seconds taken and may spoil x."""

    def use(script):
        clock = []

        def solve(a, b):
            x = np.linalg.solve(a, b)
            clock.append(script(settings_for(stream_for(device).target, a.dtype), a.shape, x))
            return x

        def median_time(call, wait, box):
            x = call()
            return clock[-1], 1, x

        library = dataclasses.replace(host_peers()["numpy"], solve=solve)
        monkeypatch.setattr(search, "ours", lambda device, strategy, precision, arrays: library)
        monkeypatch.setattr(timing, "median_time", median_time)
        monkeypatch.setattr(profiles, "dtypes_of", lambda device: ["float64"])
        monkeypatch.setattr(search, "SMALLEST", 128)
        monkeypatch.setattr(search, "LARGEST", 512)
        start = {"width": 16, "outer": 256, "barrier": "counter", "solo_rows": 64, "solo_members": 99}
        install(profiles.own_path(device), frozen_for(device, **start))

    return use


def test_the_tuner_takes_the_fastest_that_is_right(device, scripted):
    def script(settings, shape, x):
        seconds = 1e-3
        if settings.width == 8:
            x *= 1 + 1e-9
            return seconds / 10
        if settings.width == 32:
            raise ps.DeviceError("could not build")
        if settings.barrier == "tree":
            warn("timed out", ps.FallbackWarning)
            return seconds / 10
        seconds *= 0.9 if settings.barrier == "lockfree" else 1
        seconds *= 0.8 if settings.outer == 128 else 1
        seconds *= 0.999 if settings.team_strategy == "persistent" else 1  # no more than noise
        seconds *= 1 if settings.solo_rows in (0, 64) else 2
        return seconds * (4 / shape[0] if len(shape) == 3 and settings.solo_members == 1 else 1)

    scripted(script)
    document = json.loads(ps.tune().read_text())
    chosen = {
        "width": 16,
        "barrier": "lockfree",
        "outer": 128,
        "team_strategy": "relaunch",
        "solo_members": 4,
    }
    assert chosen.items() <= document["settings"]["float64"].items()
    assert document["settings"]["complex64"]["outer"] == 384  # not measured now, so kept
    widths = document["milliseconds"]["float64"]["width"]["1x128"]
    assert "does not solve" in widths["8"] and "could not build" in widths["32"]


def test_a_device_that_is_always_wrong_gets_no_profile(device, scripted, tmp_path):
    scripted(lambda settings, shape, x: x.fill(1) or 1.0)
    path = install(tmp_path / "kept.json", frozen_for(device))
    with pytest.raises(ps.DeviceError, match="no profile was saved"):
        ps.tune(path=path)
    assert json.loads(path.read_text()) == frozen_for(device)


@pytest.mark.parametrize("text", ["to do", "{}", 'A profile has {"format": "pivotsolve-profile"}'])
def test_only_a_profile_is_replaced(tmp_path, text):
    path = install(tmp_path / "notes.txt", text)
    with pytest.raises(ValueError, match=r"notes\.txt holds something other than a profile"):
        ps.tune(path=str(path), seconds=1e-9)
    assert path.read_text() == text


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_damaged_profile_is_replaced(device, tmp_path):
    cut = install(tmp_path / "cut.json", json.dumps(frozen_for(device))[:-9])
    install(profiles.own_path(device), "garbage")
    for path in (cut, None):
        assert profiles.read(ps.tune(path=path, seconds=1e-9), device) == {}


def test_running_out_of_time_warns_and_saves(device, tmp_path):
    with pytest.warns(RuntimeWarning, match="too few to finish tuning .*float32"):
        path = ps.tune(path=str(tmp_path / "short.json"), seconds=1e-9)
    assert profiles.read(path, device) == {}


def test_bad_arguments_are_refused_before_measuring(tmp_path):
    with pytest.raises(FileNotFoundError):
        ps.tune(path=tmp_path / "missing" / "profile.json")
    with pytest.raises(ValueError, match="positive"):
        ps.tune(seconds=0)


def test_importing_the_package_stays_light():
    code = "import sys, pivotsolve; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "pivotsolve.api.solvers" in modules
    assert not {"scipy.linalg", "typer", "rich", "dask", "matplotlib"} & set(modules)
