"""Time the readers of large text files beside SciPy's and NumPy's, verifying every matrix.

    python benchmarks/reading.py [N]       N × N matrices; needs no device

Times are CPU times of all threads, the least of five runs. The target is a ratio of at most 3.
"""

import functools
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import scipy.io
import scipy.sparse
from numpy.testing import assert_array_equal

from pivotsolve.files import read_matrix
from pivotsolve.runtime.views import Array
from pivotsolve.testing import random_matrix

Reader = Callable[[Path], Array]


def mmread(path: Path) -> Array:
    matrix = scipy.io.mmread(path, spmatrix=False)
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def files(folder: Path, n: int) -> Iterator[tuple[str, Path, Reader]]:
    """Each case's name, its file, and the peer that reads it."""
    a, z = random_matrix(n), random_matrix(n, np.complex128)
    whole = (10 * a).astype(int)
    market = {
        "array": a,
        "array, small integers": whole,
        "array, symmetric": a + a.T,
        "array, complex": z,
        "coordinate": scipy.sparse.coo_array(a),
        "coordinate, symmetric": scipy.sparse.coo_array(a + a.T),
    }
    for name, matrix in market.items():
        symmetry = "symmetric" if "symmetric" in name else "general"
        scipy.io.mmwrite(folder / "a.mtx", matrix, symmetry=symmetry)
        yield f"Matrix Market {name}", folder / "a.mtx", mmread

    path, loadtxt = folder / "a.csv", functools.partial(np.loadtxt, delimiter=",")
    for name, matrix, digits in [
        ("", a, "%.17g"),
        (", small integers", whole, "%d"),
        (", ten columns", a.reshape(-1)[: n * n // 10 * 10].reshape(-1, 10), "%.17g"),
    ]:
        np.savetxt(path, matrix, digits, delimiter=",")
        yield f"CSV{name}", path, loadtxt
    np.savetxt(path, z, delimiter=",")
    yield "CSV, complex", path, functools.partial(loadtxt, dtype=complex)
    header = "," + ",".join(map(str, range(n)))
    np.savetxt(path, np.column_stack([np.arange(n), a]), "%.17g", delimiter=",", header=header, comments="")
    yield "CSV with pandas' labels", path, functools.partial(loadtxt, skiprows=1, usecols=range(1, n + 1))


def cpu_seconds(reader: Reader, path: Path) -> float:
    start = time.process_time()
    reader(path)
    return time.process_time() - start


def main(n: int = 1000) -> None:
    print(f"NumPy {np.__version__}, SciPy {scipy.__version__}, n = {n}")
    print(f"{'file':38}{'MB':>6}{'ours, ms':>10}{'peer, ms':>10}{'ratio':>7}")
    with tempfile.TemporaryDirectory() as folder:
        for name, path, peer in files(Path(folder), n):
            assert_array_equal(read_matrix(path), peer(path))
            runs = [[cpu_seconds(reader, path) for reader in (read_matrix, peer)] for _ in range(5)]
            ours, theirs = 1e3 * np.min(runs, axis=0)
            print(f"{name:38}{path.stat().st_size / 1e6:6.1f}{ours:10.0f}{theirs:10.0f}{ours / theirs:7.1f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
