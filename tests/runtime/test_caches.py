"""A cache that cannot be read or written costs a compile, never the solve and never a long wait."""

import os
import subprocess
import sys

import pytest

from pivotsolve.runtime import cache

SOLVE = """
import numpy as np, pivotsolve as ps
np.testing.assert_allclose(ps.solve([[0, 2, 1], [4, 1, -1], [2, -3, 5]], [7, 3, 11], check=False), [1, 2, 3])
"""
# Root may write anywhere, unless it gives that right up.
AS_A_USER = ["setpriv", "--bounding-set=-dac_override"] if os.name == "posix" and os.geteuid() == 0 else []


def solve_with(home):
    environment = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    environment |= {"HOME": str(home), "XDG_CACHE_HOME": str(home / ".cache")}
    command = [*AS_A_USER, sys.executable, "-W", "error", "-c", SOLVE]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=50)
    assert done.returncode == 0, done.stderr


def set_modes(home, mode):
    for path in (home, *home.rglob("*")):
        path.chmod(mode)


@pytest.fixture
def home(tmp_path):
    yield tmp_path
    set_modes(tmp_path, 0o700)


def test_a_read_only_home_with_a_cold_and_a_warm_cache(home):
    for mode in (0o500, 0o700, 0o500):
        set_modes(home, mode)
        solve_with(home)


def test_truncated_files_and_a_stale_lock(home):
    solve_with(home)
    files = [path for name in ("pivotsolve", "pytools") for path in (home / ".cache" / name).rglob("*")]
    assert any(path.is_file() for path in files)
    for path in filter(os.path.isfile, files):
        os.truncate(path, path.stat().st_size // 2)
    version = ".".join(map(str, sys.version_info))
    locked = home / ".cache" / "pyopencl" / f"pyopencl-compiler-cache-v2-py{version}"
    locked.mkdir(parents=True, exist_ok=True)
    (locked / "lock").touch()
    solve_with(home)


def test_a_damaged_entry_is_made_again(tmp_path, monkeypatch):
    monkeypatch.setattr(cache.platformdirs, "user_cache_path", lambda name: tmp_path)
    assert cache.remembered(lambda: b"first", "kind", 1) == b"first"
    assert cache.remembered(lambda: b"second", "kind", 1) == b"first"
    (entry,) = (tmp_path / "kind").iterdir()
    entry.write_bytes(entry.read_bytes()[:-1])
    assert cache.remembered(lambda: b"third", "kind", 1) == b"third"
