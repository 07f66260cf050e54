"""What every test shares: Hypothesis profiles, markers, fixtures and a private cache folder.

PIVOTSOLVE_DEVICE picks the device, PIVOTSOLVE_BACKEND=cuda the other backend, HYPOTHESIS_PROFILE=long draws
many more examples, and `-m huge` runs the tests that need tens of gigabytes.
"""

import json
import os
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import platformdirs
import pytest
from hypothesis import HealthCheck, settings

from pivotsolve.runtime.devices import find_device
from pivotsolve.runtime.programs import forget_plans
from pivotsolve.runtime.targets import stream_for
from pivotsolve.strategies import selftest

COMPILER_CACHES = (
    "pivotsolve/programs",
    "pocl",
    "pyopencl",
    "pytools",
    "neo_compiler_cache",
    "mesa_shader_cache",
    "comgr",
)

settings.register_profile(
    "quick",
    max_examples=25,
    derandomize=True,
    deadline=None,  # an example may have to compile a kernel
    database=None,
    suppress_health_check=[
        HealthCheck.too_slow,
        HealthCheck.function_scoped_fixture,
        HealthCheck.differing_executors,
    ],
)
settings.register_profile("long", settings.get_profile("quick"), max_examples=1000)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE") or "quick")


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: only a GPU reaches the code that this test is about")
    config.addinivalue_line("markers", "cuda: needs an NVIDIA card and the CUDA backend")
    config.addinivalue_line("markers", "cluster: needs thread-block clusters, and so uses CUDA")
    config.addinivalue_line("markers", "opencl: is about OpenCL, and so uses it whatever the backend")
    config.addinivalue_line("markers", "huge: needs tens of gigabytes; deselected unless -m names it")

    # Tests and their subprocesses neither see nor change the user's profiles, but keep compiled kernels.
    real, private = platformdirs.user_cache_path(), tempfile.TemporaryDirectory(prefix="pivotsolve-cache-")
    for name in COMPILER_CACHES:
        (real / name).mkdir(parents=True, exist_ok=True)
        Path(private.name, name).parent.mkdir(exist_ok=True)
        Path(private.name, name).symlink_to(real / name, target_is_directory=True)
    environment = pytest.MonkeyPatch()
    environment.setenv("XDG_CACHE_HOME", private.name)
    environment.setenv("PIVOTSOLVE_BACKEND", os.environ.get("PIVOTSOLVE_BACKEND") or "opencl")
    environment.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    environment.setenv("JAX_NUM_CPU_DEVICES", "4")
    environment.setenv("OPENBLAS_NUM_THREADS", "1")  # or the threads of xdist's workers crowd each other
    # Intel's CPU compiler reads freed memory where it copies instructions across a GPU kernel's barriers,
    # and then crashes or hangs now and then. MALLOC_PERTURB_=165 makes that happen every time.
    environment.setenv("CL_CONFIG_LLVM_OPTIONS", "-sycl-barrier-copy-instruction-threshold=0")
    environment.delenv("PIVOTSOLVE_STRATEGY", raising=False)
    environment.delenv("PIVOTSOLVE_MEMORY_LIMIT", raising=False)
    config.add_cleanup(private.cleanup)
    config.add_cleanup(environment.undo)


def pytest_collection_modifyitems(config, items):
    if "huge" not in config.option.markexpr:
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("huge")])
        items[:] = [item for item in items if not item.get_closest_marker("huge")]


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and find_device(None).kind != "gpu":
        pytest.skip("needs a GPU")
    if item.get_closest_marker("cuda") and "cuda" not in find_device(None).backends:
        pytest.skip("needs an NVIDIA card and the CUDA backend")


@pytest.fixture(autouse=True)
def _backend_where_marked(request, monkeypatch):
    if request.node.get_closest_marker("opencl"):
        monkeypatch.setenv("PIVOTSOLVE_BACKEND", "opencl")
    if request.node.get_closest_marker("cluster"):
        monkeypatch.setenv("PIVOTSOLVE_BACKEND", find_device(None).backends[-1])
        if not stream_for(None).target.capabilities.cluster:
            pytest.skip("needs the CUDA backend and compute capability 9.0")


@pytest.fixture(autouse=True)
def _forgive_time_outs():
    """One test's time-out must not change what "auto" runs in the next."""
    yield
    if selftest.timed_out:
        selftest.timed_out.clear()
        forget_plans()


@pytest.fixture(params=["relaunch", "persistent", "workgroup"])
def strategy(request):
    return request.param


@pytest.fixture
def planned(monkeypatch):
    """The launches of the test's plans, by which it can tell that it reached what it is about."""
    assert stream_for(None).target.capabilities  # the device's first trials are none of them
    kind, launches = type(stream_for(None).context), []
    instantiate = kind.instantiate

    def noting(context, part):
        launches.extend(part)
        return instantiate(context, part)

    monkeypatch.setattr(kind, "instantiate", noting)
    forget_plans()
    return launches


class Run(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs the `pivotsolve` command in a folder that holds a.csv and b.csv, so that x = [1, 2, 3]."""
    from pivotsolve.cli import main

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", sys.path.copy())  # `check --solver` adds to it
    Path("a.csv").write_text("0,2,1\n4,1,-1\n2,-3,5\n")
    Path("b.csv").write_text("7\n3\n11\n")

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(arguments)
        return Run(stop.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def save(tmp_path):
    def save(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save
