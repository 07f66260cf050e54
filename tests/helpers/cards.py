"""Plans for cards that are not there. A plan sees no data, and knows its device only by its capabilities."""

from unittest import mock

import numpy as np

from pivotsolve.algorithms import checks, echelon, factors, geequ, getrs
from pivotsolve.algorithms.gesv import gesv
from pivotsolve.algorithms.getrs import solve_unpivoted
from pivotsolve.arrays import layouts
from pivotsolve.runtime.capabilities import Capabilities
from pivotsolve.runtime.device import Device
from pivotsolve.runtime.plan import Plan
from pivotsolve.runtime.source import kernel
from pivotsolve.runtime.views import INT, contiguous
from pivotsolve.strategies import selftest
from pivotsolve.tuning.settings import settings_for

SOLVES = [  # members, n, right-hand sides, strategy, check
    (1, 6000, 1, "auto", True),
    (1, 600, 600, "relaunch", True),
    (500, 600, 1, "auto", True),
    (1000, 90, 1, "auto", True),
    (1000, 17, 1, "auto", True),
    (1000, 3, 1, "auto", True),
    (1000, 9, 1, "auto", False),  # through the tile
    (1000, 8, 1, "auto", False),  # straight into registers
]


def nvidia(ptx, kilobytes, fast_float64):
    return Capabilities("gpu", 132, 1024, 1024 * kilobytes, "ptx", True, ptx, fast_float64)


class Imagined:
    """Stands in for a Target."""

    def __init__(self, able):
        self.capabilities = able
        self.device = Device(-1, "imagined", able.kind, "", "0", able.compute_units, 2**36, True, None)


def launches(able, dtype, solves=SOLVES):
    """Those of the solves, as if every self-test had passed."""
    plan, dtype = Plan(Imagined(able), 2), np.dtype(dtype)
    with mock.patch.object(selftest, "_examine", return_value=""):
        for members, n, columns, strategy, check in solves:
            a, b = contiguous(2, dtype, members, n, n), contiguous(3, dtype, members, n, columns)
            gesv(plan, a, b, strategy, False, check)
            if not check:  # no small solve launches small_substitute
                solve_unpivoted(plan, a, b, trans=1)
    return plan.launches


def kernels(able, dtype, solves=SOLVES):
    return list(dict.fromkeys(launch.kernel for launch in launches(able, dtype, solves)))


def other_kernels(able, dtype):
    """Those that no plain solve launches."""
    plan = Plan(Imagined(able), 2)
    a, piv = contiguous(2, dtype, 1, 3, 3), contiguous(3, INT, 1, 3, 1)
    getrs.lu_solve(plan, a, piv, a, 0, True, 3)
    factors.determinant(plan, a, piv)
    checks.judge_last_pivot(plan, a, piv)
    geequ.scale_matrix(plan, a)
    echelon.take(plan, a, 3, 3)
    layouts._gather(plan, a, [(9, 8)], np.dtype(np.int64), dtype, a.shape)
    barriers = ["counter"] + ["cluster"] * (able.cluster > 0)
    tests = [selftest._kernel(settings_for(plan.target, selftest.FLOAT), barrier) for barrier in barriers]
    trial = kernel("util/trial#try_local_memory", dtype, 256, WORDS=able.local_memory // 4, PTX=able.ptx)
    return [*(launch.kernel for launch in plan.launches), *tests, trial]
