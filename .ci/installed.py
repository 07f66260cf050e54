"""Solve a system, and check that the package and its kernels come from the folder given as the argument."""

import sys
from pathlib import Path

import numpy as np

import pivotsolve as ps
from pivotsolve.runtime.source import KERNEL_FOLDER

for path in (Path(ps.__file__), KERNEL_FOLDER):
    assert path.resolve().is_relative_to(Path(sys.argv[1]).resolve()), path
np.testing.assert_allclose(ps.solve([[0, 2, 1], [4, 1, -1], [2, -3, 5]], [7, 3, 11]), [1, 2, 3])
assert ps.choose((500, 500), np.float64).strategy
print(f"Solved with the kernels in {KERNEL_FOLDER}")
