"""Plans for cards that are not there. A plan sees no data, and knows its device only by its capabilities."""

from unittest import mock

import numpy as np

from pivotsolve.algorithms.gesv import gesv
from pivotsolve.algorithms.getrs import solve_unpivoted
from pivotsolve.runtime.capabilities import Capabilities
from pivotsolve.runtime.device import Device
from pivotsolve.runtime.plan import Plan
from pivotsolve.runtime.views import contiguous
from pivotsolve.strategies import selftest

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
