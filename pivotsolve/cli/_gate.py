"""What `pivotsolve check` runs, and how it judges the results against SciPy's."""

import contextlib
import functools
import itertools
import math
import warnings
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from .. import DeviceError, lu_factor, solve, solve_report
from ..algorithms.gesv import gesv
from ..algorithms.getrf import getrf
from ..runtime.device import Device
from ..runtime.plan import Plan
from ..runtime.targets import stream_for
from ..runtime.views import Array, contiguous
from ..strategies import Name
from ..strategies.selftest import unsupported_reason
from ..testing import assert_lu, assert_solves, backward_error, hard_matrices, random_matrix
from ..tuning.settings import settings_for

# Every size is a multiple of no block. TALL rows need several work-groups on any device.
SMALL, MEDIUM, TALL = 6, 75, 301
CLEAR = 10  # the factor by which SciPy's figure must clear a threshold for pivotsolve to be held to it


def _large_cases(dtype: str, positive_definite: bool) -> dict[str, Array]:
    """Few size classes, since each is a set of kernels to build."""
    random = functools.partial(random_matrix, dtype=dtype, positive_definite=positive_definite)
    cases = hard_matrices(MEDIUM, dtype, positive_definite=positive_definite) | {
        "random": random(TALL, seed=1),
        "singular": random(MEDIUM, singular=True, seed=2),
        "batch": random((3, MEDIUM, MEDIUM), seed=5),
    }
    if not positive_definite:
        cases["ties"] = hard_matrices(TALL, dtype)["hadamard"]
        cases["tall"] = random((TALL, MEDIUM), seed=3)
        cases["wide"] = random((MEDIUM, TALL), seed=4)
    return cases


def built_in(dtypes: Sequence[str], positive_definite: bool) -> list[tuple[str, str, Array]]:
    """The name, dtype and matrices of each case. The kernels for small matrices are the slowest to build,
    so only the first and the last dtype get them: by default, one real double and one complex single."""
    cases = [
        (name, dtype, a) for dtype in dtypes for name, a in _large_cases(dtype, positive_definite).items()
    ]
    for dtype in dict.fromkeys((dtypes[0], dtypes[-1])):
        small = random_matrix((20, SMALL, SMALL), dtype, positive_definite=positive_definite, seed=6)
        cases.append(("small_batch", dtype, small))
    return cases


def unsafe_strategies(device: Device, names: Iterable[str]) -> dict[str, str]:
    """Those of the strategies that the device's self-test rules out, with the reason."""
    target = stream_for(device).target
    settings = settings_for(target, np.dtype(np.float32))
    barriers = {name: name.partition(":")[2] or settings.barrier for name in names if "persistent" in name}
    return {
        name: why
        for name, barrier in barriers.items()
        if (why := unsupported_reason(target, settings, barrier))
    }


def build_ahead(
    cases: Iterable[tuple[tuple[int, ...], str]], strategies: Sequence[str], device: Device
) -> None:
    """Build the kernels for these shapes and dtypes all at once, where they can be built side by side."""
    plan = Plan(stream_for(device).target, 2)
    if not plan.target.capabilities.ptx:
        return
    for ((*batch, m, n), name), strategy in itertools.product(set(cases), strategies):
        dtype, members = np.dtype(name), math.prod(batch)
        a, b = contiguous(2, dtype, members, m, n), contiguous(3, dtype, members, m, 1)
        getrf(plan, a, strategy, dtype, overwrite=False, check=True, estimate=False)
        for check in (True, False) if m == n else ():
            gesv(plan, a, b, strategy, overwrite=False, check=check)
    with contextlib.suppress(DeviceError):  # the cases that need a kernel report its failure
        plan.target.context.compile(launch.kernel for launch in plan.launches)


class Reference(NamedTuple):
    """How SciPy fares with each matrix of a stack. `rcond` and `error` are in units of ε."""

    a: Array
    b: Array | None  # None unless the matrices are square
    overflows: bool
    rcond: Array
    error: Array  # the backward error without refinement; NaN if there is no solution

    @property
    def stable(self) -> Array:
        return self.error < 30 / CLEAR  # the acceptance rule allows 30

    @property
    def easy(self) -> Array:
        return self.stable & (self.rcond > CLEAR)

    @property
    def cond(self) -> float:
        """The worst matrix's condition number in the 1-norm."""
        rcond = float(self.rcond.min()) * float(np.finfo(self.a.dtype).eps)
        return math.nan if self.b is None else 1 / rcond if rcond > 0 else math.inf


def reference_for(a: Array, b: Array | None = None) -> Reference:
    """`b` is a stack of matrices, one for each of a's. Without it, a square `a` is given one."""
    *batch, m, n = a.shape
    rcond, error, overflows = np.ones(batch), np.zeros(batch), False
    eps = float(np.finfo(a.dtype).eps)
    lapack: Any = scipy.linalg.get_lapack_funcs(("getrf", "gecon", "getrs"), (a,))
    getrf, gecon, getrs = lapack
    with np.errstate(all="ignore"):
        if b is None and m == n:
            b = a @ (np.cos(np.arange(n)) / n).astype(a.dtype)[:, None]  # cannot overflow
        for at in np.ndindex(*batch):
            lu, piv, info = getrf(a[at])
            overflows |= not np.isfinite(lu).all()
            if b is not None:
                rcond[at] = 0 if info else gecon(lu, np.linalg.norm(a[at], 1))[0] / eps
                error[at] = np.nan if info else backward_error(a[at], getrs(lu, piv, b[at])[0], b[at]) / eps
    return Reference(a, b, overflows, rcond, error)


class Answer(NamedTuple):
    """What a solver made of a stack of systems."""

    x: Array
    silent: Array  # for each matrix: it neither warned nor raised
    solved: Array  # for each matrix: it gave an x
    remark: str  # what it said


def examine(reference: Reference, strategy: Name, device: Device) -> float:
    """Test pivotsolve. Returns the worst backward error, or raises `AssertionError`."""
    a, b = reference.a, reference.b
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", scipy.linalg.LinAlgWarning)
        if not reference.overflows:
            assert_lu(a, *lu_factor(a, strategy=strategy, device=device))
    if b is None:
        return math.nan
    report = solve_report(a, b, strategy=strategy, device=device)
    remark = f"info {report.info}, rcond {report.rcond}, backward error {report.backward_error}"
    error = judge(reference, Answer(report.x, report.ok, report.info == 0, remark))
    if reference.easy.all():  # refinement must not be covering for a faulty solve
        assert_solves(a, solve(a, b, strategy=strategy, device=device, check=False), b)
    return error


def judge(reference: Reference, answer: Answer) -> float:
    """The rules for any solver: a warning excuses a bad answer only where SciPy has trouble too."""
    a, b, _, rcond, error = reference
    x, silent, solved, remark = answer
    assert b is not None
    due = silent | (reference.stable & solved & (rcond > 0))
    if due.all():
        assert_solves(a, x, b)
    elif due.any():
        assert_solves(a[due], x[due], b[due])
    if (reference.easy & ~silent).any():
        raise AssertionError(
            f"SciPy solves this system without trouble, but the solver would warn or raise: {remark}"
        )
    if (silent & ((rcond == 0) & np.isnan(error) | reference.stable & (rcond < 1 / CLEAR**2))).any():
        raise AssertionError(
            "SciPy finds the matrix singular to working precision, but the solver is silent: it neither "
            "warns nor raises"
        )
    return float(backward_error(a, x, b).max()) if solved.all() else math.nan
