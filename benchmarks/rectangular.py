"""Echelon forms beside LU."""

from collections.abc import Iterator

import numpy as np
from session import Case, Row, Session, ratio

import pivotsolve as ps
from pivotsolve.bench.libraries import gpu_peers, ours
from pivotsolve.bench.timing import Timing, median_time
from pivotsolve.runtime.views import Array


def _half_dependent(a: Array) -> tuple[Array, Array]:
    """Half of the columns, at random, become combinations of three earlier ones. Returns the others too."""
    rng, n = np.random.default_rng(0), len(a)
    kept = np.sort(np.append(rng.choice(np.arange(1, n), n // 2 - 1, replace=False), 0))
    columns = a.T.copy()
    for j in np.setdiff1d(np.arange(n), kept):
        columns[j] = rng.standard_normal(3) @ columns[rng.choice(kept[kept < j], 3)]
    return columns.T.copy(), kept


def echelon(session: Session) -> Iterator[Row]:
    """echelon over lu_factor on the device, both with their scan for NaN"""
    for tensors in (False, True) if "torch" in gpu_peers(session.device) else (False,):
        library = ours(session.device, arrays="torch" if tensors else "opencl")
        for case in map(Case, (3500, 4096)):
            full = session.problem(case).a
            resident = library.put(full)
            lu = Timing(*median_time(lambda a=resident: ps.lu_factor(a), library.wait)[:2])
            ways = {"full rank": (full, np.arange(len(full)), 1.5), "half": (*_half_dependent(full), 4.0)}
            for what, (a, columns, target) in ways.items():
                resident = library.put(a)
                seconds, runs, form = median_time(lambda a=resident: ps.echelon(a), library.wait)
                found, matrix = library.get(form.pivot_columns), library.get(form.matrix)[: len(columns)]
                right = np.array_equal(found[found >= 0], columns) and np.allclose(
                    a[:, columns] @ np.linalg.solve(matrix[:, columns], matrix[:, -8:]), a[:, -8:]
                )
                timings = {"echelon": Timing(seconds, runs, "" if right else "a wrong form"), "lu_factor": lu}
                label = what + ", tensors" * tensors
                yield session.row(case, timings, {"ratio": ratio(seconds, lu.seconds)}, label, at_most=target)
