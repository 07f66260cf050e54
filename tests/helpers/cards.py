"""Plans for cards that are not there. A plan sees no data, and knows its device only by its capabilities."""

import dataclasses
from unittest import mock

import numpy as np

from pivotsolve.algorithms import checks, determinant, echelon, geequ, getri, getrs, rank, rectangular
from pivotsolve.algorithms.blas import lacpy
from pivotsolve.algorithms.gbsv import Band
from pivotsolve.algorithms.gesv import gesv
from pivotsolve.algorithms.getrf import getrf
from pivotsolve.algorithms.getrs import solve_unpivoted
from pivotsolve.algorithms.members import flag, gather
from pivotsolve.runtime.capabilities import Capabilities
from pivotsolve.runtime.device import Device
from pivotsolve.runtime.plan import FIRST_INPUT, Plan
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
    (1000, 9, 9, "auto", False),  # columns in strips
]
HALVES = ("", " TF32", " float16")
VARIANTS = (
    {"gemm TICKETS"}
    | {  # see `variant`
        name + halves for name in ("split", "gemm", "gemm TICKETS") for halves in HALVES[1:]
    }
)


def nvidia(ptx, kilobytes, fast_float64):
    return Capabilities("gpu", 132, 1024, 1024 * kilobytes, "ptx", True, ptx, fast_float64)


H100 = dataclasses.replace(nvidia(90, 227, True), cluster=16, warpgroups=True)


class Imagined:
    """Stands in for a Target."""

    def __init__(self, able):
        self.capabilities = able
        self.device = Device(-1, "imagined", able.kind, "", "0", able.compute_units, 2**36, True, None)


def record(able, builder, dtype, shapes, *parameters, arriving=False):
    """The finished plan for contiguous inputs of these shapes, as if every self-test had passed."""
    views = [contiguous(slot, np.dtype(dtype), *shape) for slot, shape in enumerate(shapes, FIRST_INPUT)]
    plan = Plan(Imagined(able), len(shapes), views[0] if arriving else None)
    with mock.patch.object(selftest, "_examine", return_value=""):
        built = builder(plan, *views, *parameters)
    plan.finish(built if isinstance(built, dict) else {})
    return plan


def _solve(plan, a, b, strategy, check):
    gesv(plan, a, b, strategy, False, check)
    if not check:  # no small solve of one column launches `small_lu_solve`
        solve_unpivoted(plan, a, b, trans=1)


def _kernels_of(*plans):
    return list(dict.fromkeys(launch.kernel for plan in plans for launch in plan.launches))


def kernels(able, dtype, solves=SOLVES):
    plans = [
        record(able, _solve, dtype, [(members, n, n), (members, n, columns)], strategy, check)
        for members, n, columns, strategy, check in solves
    ]
    return _kernels_of(*plans)


def band_kernels(able, dtype):
    plans = [
        record(
            able, Band(side, side).gbsv, dtype, [(members, 5000, 5000), (members, 5000, 1)], 0, True, False
        )
        for side, members in [(1, 1000), (2, 1000), (2, 1)]
    ]
    return [kernel for kernel in _kernels_of(*plans) if kernel.file.startswith("banded")]


def product_kernels(able, dtype):
    """Those that draw tickets or split their operands, in a large factorization and in a rough one."""
    rounded = np.dtype("F" if np.dtype(dtype).kind == "c" else "f")
    plans = [
        record(able, getrf, given, [(1, 12288, 12288)], "auto", factors, False, False, False)
        for given, factors in [(dtype, np.dtype(dtype)), (np.promote_types(dtype, "d"), rounded)]
    ]
    return [kernel for kernel in _kernels_of(*plans) if variant(kernel) in VARIANTS]


def variant(kernel):
    """Its name, and for a product, whether it draws tickets and what its operands are split into."""
    macros = dict(kernel.defines)
    return kernel.name + " TICKETS" * macros.get("TICKETS", 0) + HALVES[macros.get("SPLIT", 0)]


def other_kernels(able, dtype):
    """Those that no plain solve launches."""
    plan = Plan(Imagined(able), 2)
    a, piv = contiguous(2, dtype, 1, 3, 3), contiguous(3, INT, 1, 3, 1)
    large = contiguous(2, dtype, 1, 200, 200)  # too large for `substitute`
    getrs.lu_solve(plan, large, contiguous(3, INT, 1, 200, 1), large.col_range(0, 1), 0, True, 1)
    for members, n, strategy in [(1000, 9, "auto"), (1, 3, "relaunch")]:
        determinant.determinant(plan, contiguous(2, dtype, members, n, n), strategy)
    checks.judge_last_pivot(plan, a, piv)
    flag(plan, piv)
    gather(plan, piv, a)
    geequ.scale_matrix(plan, a)
    getri.sketched_errors(plan, large, large, large, checks.allocate_stats(plan, large), large)
    rank.triangles_eliminated(plan, a)
    rectangular.core(plan, a, a, *echelon.start(plan, a, piv).values())
    lacpy.gather(plan, a, [(9, 8)], np.dtype(np.int64), dtype, a.shape)
    barriers = ["counter"] + ["cluster"] * (able.cluster > 0)
    tests = [selftest._kernel(settings_for(plan.target, selftest.FLOAT), barrier) for barrier in barriers]
    trial = kernel("util/trial#try_local_memory", dtype, 256, WORDS=able.local_memory // 4, PTX=able.ptx)
    return [*(launch.kernel for launch in plan.launches), *tests, trial]
