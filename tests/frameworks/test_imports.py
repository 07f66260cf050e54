"""Neither framework is needed, or loaded, until its layer is asked for."""

import subprocess
import sys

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
