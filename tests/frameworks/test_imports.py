"""Neither framework is needed, or loaded, until its layer is asked for."""

import runpy
import subprocess
import sys

import pytest

SCRIPT = """
import sys, pivotsolve
print([name for name in ("torch", "jax") if name in sys.modules])
for name in ("torch", "jax"):
    sys.modules[name] = None
    try:
        __import__("pivotsolve." + name)
    except ModuleNotFoundError as error:
        print(error)
"""


def test_frameworks_are_optional():
    loaded, torch, jax = subprocess.check_output([sys.executable, "-c", SCRIPT], text=True).splitlines()
    assert loaded == "[]"
    assert "pip install torch" in torch
    assert "pip install jax" in jax


def test_an_old_torch_is_told_the_oldest_that_works(monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(torch, "__version__", type(torch.__version__)("2.6.0+cu124"))
    with pytest.raises(ImportError, match=r"needs torch 2\.7 or later"):
        runpy.run_module("pivotsolve.torch.__init__")


def test_an_old_jax_is_told_the_oldest_that_works(monkeypatch):
    monkeypatch.setattr(pytest.importorskip("jax"), "__version_info__", (0, 6, 0))
    with pytest.raises(ImportError, match=r"needs JAX 0\.7\.2 or later"):
        runpy.run_module("pivotsolve.jax.__init__")
