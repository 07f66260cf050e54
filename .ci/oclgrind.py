"""Run the portable and the CPU kernels in Oclgrind's simulator. Any report fails.

Oclgrind finds data races, accesses out of bounds and barriers that only part of a group reaches.
"""

import contextlib
import dataclasses
import os
import re
import sys
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from unittest import mock

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "helpers"))

import bands
import cards
import numpy as np
import pyopencl as cl
import scipy.linalg
from scipy.linalg import LinAlgWarning

import pivotsolve as ps
from pivotsolve.algorithms.fused import medium
from pivotsolve.api import nonblocking
from pivotsolve.runtime.plan import Plan
from pivotsolve.runtime.source import KERNEL_FOLDER
from pivotsolve.runtime.targets import stream_for
from pivotsolve.runtime.views import BYTE, DType, View, contiguous
from pivotsolve.strategies.selftest import exchange
from pivotsolve.testing import assert_lu, assert_solves, random_matrix, wilkinson
from pivotsolve.tuning.settings import Tiling, override, settings_for

BARRIERS = ("counter", "tree", "lockfree")
TILING = Tiling(rows=32, cols=16, warp_rows=16, warp_cols=16, depth=8, stages=2)
BLOCKS = {"width": 8, "outer": 16, "tail": 0, "block": 16, "small": 36, "medium": range(0), "resident": 3}
STYLES = {
    "gpu": BLOCKS
    | {
        "threads": TILING.threads,
        "group_rows": 32,
        "tall_threads": 0,
        "round": 4,
        "deep": TILING._replace(stages=5),
        "wide": TILING,
        "thin": TILING,
        "split": TILING._replace(depth=16),
    },
    "cpu": BLOCKS | {"group_rows": 32},
}
FAULTY = """kernel void faulty(global int *a) {
    a[0] = get_local_id(0);
    a[99] = 0;
    if (get_local_id(0) == 0) barrier(CLK_LOCAL_MEM_FENCE);
}"""


@contextlib.contextmanager
def reports() -> Iterator[list[str]]:
    """Collects what the simulator writes to standard error: one report for each place in the source."""
    found: list[str] = []
    saved = os.dup(2)
    with tempfile.TemporaryFile("w+") as log:
        os.dup2(log.fileno(), 2)
        try:
            yield found
        finally:
            os.dup2(saved, 2)
            os.close(saved)
            log.seek(0)
            text = re.sub(r"^\d+ warnings? generated\.$", "", log.read(), flags=re.M)  # the compiler's
            each = filter(None, map(str.strip, text.split("\n\n")))
            found += {re.sub(r"0x\w+|\([\d,]+\)|\t  [%s].*", "", report): report for report in each}.values()


def require_detection(device: ps.Device) -> None:
    stream = stream_for(device)
    with reports() as found:
        faulty = cl.Program(stream.context.handle, FAULTY).build().faulty
        faulty(stream.queue.handle, (2,), (2,), stream.allocate(16)).wait()
    for fault in ("data race", "Invalid write", "divergence"):
        assert fault in "".join(found), f"Oclgrind did not report a planted fault: {fault}"


def unpack_temporaries() -> None:
    """A buffer for each, as if it were a large output, so that an overrun shows."""
    finish = Plan.finish

    def unpacked(plan: Plan, outputs: Mapping[str, View], results: Sequence[str] = ()) -> None:
        used = {str(slot): contiguous(slot, BYTE, 0, 0, 0) for each in plan.launches for slot in each.slots}
        with mock.patch("pivotsolve.runtime.plan.LARGEST_PACKED", 0):
            finish(plan, {**used, **outputs}, results)

    Plan.finish = unpacked


def panels(device: ps.Device, dtype: DType) -> None:
    """The simulator runs one group at a time, so a persistent team is one group and its latecomers."""
    tall, stack = random_matrix((70, 11), dtype), random_matrix((2, 9, 19), dtype)
    for strategy in ("relaunch", "workgroup", *(f"persistent:{barrier}" for barrier in BARRIERS)):
        for a in (tall, stack):
            assert_lu(a, *ps.lu_factor(a, strategy=strategy, device=device))
    with override(tagged=False, strip_rows=0):  # also without look-ahead
        a = random_matrix((67, 21), dtype)
        assert_lu(a, *ps.lu_factor(a, strategy="persistent:lockfree", device=device))
        exchange(stream_for(device), settings_for(stream_for(device).target, dtype), "lockfree", 2, 3, 8)


def large_solves(device: ps.Device, dtype: DType) -> None:
    a = random_matrix(37, dtype)
    factors = ps.factor(a, device=device)
    for columns, exact_rows in ((1, 0), (6, 37)):
        b = random_matrix((37, columns), dtype)
        with override(exact_rows=exact_rows):
            assert_solves(a, ps.solve(a, b, device=device), b)
        assert_solves(a.conj().T, factors.solve(b, trans=2), b)
    with override(getri_from=0, buckets=8):
        pair = random_matrix((2, 19, 19), dtype)
        assert_solves(pair, ps.inv(pair, strategy="relaunch", device=device), np.eye(19, dtype=dtype))
    if device.kind == "gpu":
        with override(chained=True):
            assert_solves(a, ps.solve(a, b[:, 0], device=device), b[:, 0])


def triangles(device: ps.Device, dtype: DType) -> None:
    """All four kinds: as tall as a launch takes and one row more, in a batch, and in wide strips."""
    if device.kind == "gpu":
        for members, n, columns in ((1, 65, 5), (2, 13, 9), (2, 31, 35)):
            a, b = random_matrix((members, n, n), dtype), random_matrix((members, n, columns), dtype, seed=1)
            factors = scipy.linalg.lu_factor(a)
            for trans, matrix in ((0, a), (2, a.mT.conj())):
                with override(small=0):
                    assert_solves(matrix, ps.lu_solve(factors, b, trans, device=device), b)


def lone_triangles(device: ps.Device, dtype: DType) -> None:
    """By rows, in strips and blocked, with a singular member; and a lower one that `solve` has to notice."""
    for n, columns in ((9, 2), (9, 6), (35, 2), (57, 1), (57, 6)):
        a = random_matrix((2, n, n), dtype) / n + np.eye(n, dtype=dtype)
        a[1, 2, 2], b = 0, random_matrix((n, columns), dtype, seed=1)
        for lower, part in ((True, np.tril), (False, np.triu)):
            x = ps.solve_triangular(a, b, lower=lower, errors="nan", device=device)
            assert_solves(part(a[0]), x[0], b)
            assert np.isnan(x[1]).all()
    a[0, 1, 0] = 3
    for n in (9, 37):
        assert ps.solve(np.tril(a[0, :n, :n]), np.eye(n, dtype=dtype)[1], device=device)[0] == 0


def band_systems(device: ps.Device, dtype: DType) -> None:
    """In order and partitioned, over several tiles and with spare teams; and a repair that scales."""
    cases = [
        (1, 1, 35, 3, 1),
        (1, 1, 530, 1, 1),
        (0, 1, 19, 2, 9),
        (2, 1, 21, 3, 7),
        (5, 4, 20, 1, 1),
        (3, 3, 3, 2, 1),
    ]
    for long_band in (np.inf, 0):
        for l, u, n, members, columns in cases:
            ab, b = bands.random_band(l, u, n, (members,), dtype), random_matrix((n, columns), dtype, seed=1)
            with override(long_band=long_band, resident=1 if long_band else 20):
                x = ps.solve_banded((l, u), ab, b, check=n < 25, device=device)
            assert bands.backward_error(l, u, ab, x, b) < 30
    a = np.array([[1, 1e20, 1e20], [1, 2, 1], [1, 1, 3]], dtype)
    x = ps.solve_banded((2, 2), bands.stored(2, 2, a), a @ np.ones(3, dtype), device=device)
    np.testing.assert_allclose(x, 1, rtol=1e-5)


def large_products(device: ps.Device, dtype: DType) -> None:
    """Tiles drawn by ticket beside the next block's panels; and in single precision, split operands."""
    if device.kind == "gpu":
        a, b = random_matrix(55, dtype), random_matrix((55, 1), dtype, seed=1)
        with override(ahead_rows=0, ahead_units=0, split_from=0, mixed_from=0):
            assert_lu(a, *ps.lu_factor(a, device=device))
            if dtype == np.float64:
                report = ps.solve_report(a, b, precision="mixed", device=device)
                assert report.refinements > 0
                assert_solves(a, report.x, b)


def small_solves(device: ps.Device, dtype: DType) -> None:
    for members, n in ((19, 3), (17, 3), (3, 9), (1, 35)):  # the second resizes the first's plans
        a, b = random_matrix((members, n, n), dtype), random_matrix((members, n, 2), dtype, seed=1)
        assert_solves(a, ps.solve(a, b, device=device), b)
        assert_solves(a, ps.solve(a, b[..., :1], check=False, device=device), b[..., :1])
        factors = ps.lu_factor(a, device=device)
        for sides in (b, np.tile(b, 3)):  # by rows, and in strips
            assert_solves(a.mT, ps.lu_solve(factors, sides, 1, device=device), sides)
        a[0] *= 2.0 ** (20 * (np.arange(n) % 3 - 1))[:, None]  # its rows must be matched
        np.testing.assert_allclose(ps.det(a, device=device), np.linalg.det(a.astype(complex)), rtol=1e-2)
    a, b = random_matrix((3, 6, 6), dtype), random_matrix((3, 6, 1), dtype, seed=1)  # read without the tile
    assert_solves(a, ps.solve(a, b, check=False, device=device), b)


def medium_solves(device: ps.Device, dtype: DType) -> None:
    """Two warps, and a last panel that is part matrix and part right-hand sides."""
    if device.kind == "gpu":
        a, b = random_matrix((41, 41), dtype), random_matrix((41, 2), dtype, seed=1)
        with override(medium=range(41, 98), threads=64), mock.patch.dict(medium.CLASSES, {64: 64}):
            assert_solves(a, ps.solve(a, b, device=device), b)
        a = random_matrix(49, dtype)
        with override(medium=range(41, 98)):
            assert_lu(a, *ps.lu_factor(a, device=device))


def echelon_forms(device: ps.Device, dtype: DType) -> None:
    a = random_matrix((14, 19), dtype)
    a[:, [0, 7, 8]] = 0
    for strategy in ("relaunch", "workgroup"):
        form = ps.echelon(a, reduced=True, strategy=strategy, device=device)
        assert form.pivot_columns.tolist() == [*range(1, 7), *range(9, 17)]
    np.testing.assert_allclose(a @ form.null_space(), 0, atol=1e-3)
    np.testing.assert_allclose(a @ ps.solve_rectangular(a, a[:, 1], device=device), a[:, 1], atol=1e-3)
    assert ps.echelon(np.ones((2, 40), dtype), tol=1e-3, device=device).rank == 1
    in_units = np.array([[1, 0, 1], [0, 1e-20, 0], [2, 0, 2]], dtype)
    with warnings.catch_warnings(action="ignore"):
        x = ps.solve_rectangular(in_units, in_units.sum(axis=1), strategy="workgroup", device=device)
    np.testing.assert_allclose(x, [2, 1, 0], atol=1e-3)


def the_rest(device: ps.Device, dtype: DType) -> None:
    a, b = random_matrix(9, dtype), random_matrix((9, 1), dtype, seed=1)
    assert_solves(a, ps.solve(a, b, device=device, precision="mixed"), b)
    assert_solves(np.triu(a), ps.solve(a, b, assume_a="upper triangular", device=device), b)
    assert_solves(a, ps.solve(a, b, device=device, equilibrate=True), b)
    assert ps.det(np.array([[1, 2], [3, 6]], dtype), strategy="relaunch", device=device) == 0
    p, l, u = ps.lu(a, device=device)
    np.testing.assert_allclose(p @ l @ u, a, atol=1e-4)
    lu, piv, _ = nonblocking.lu_factor(ps.to_device(a[:, :5], device), pivot_base=1)
    assert_lu(a[:, :5], lu, piv.get() - 1)
    hollow = a * ~np.eye(9, dtype=bool)
    np.testing.assert_allclose(
        ps.det(hollow, strategy="relaunch", device=device), np.linalg.det(hollow), rtol=1e-3
    )
    (adjugate,) = nonblocking.adjugate(ps.to_device(hollow, device))
    np.testing.assert_allclose(adjugate.get() @ hollow / np.linalg.det(hollow), np.eye(9), atol=1e-3)
    integers = ps.to_device(np.eye(3, dtype=np.int32), device)[::-1]
    np.testing.assert_array_equal(ps.inv(integers).get(), np.eye(3)[::-1])
    spoilt = np.stack([wilkinson(9, dtype), a * 0, a * np.nan])
    for strategy in ("auto", "relaunch"):
        report = ps.solve_report(spoilt, b, strategy=strategy, device=device)
        assert report.ok.tolist() == [True, False, False]
    assert np.isnan(ps.inv(spoilt, errors="nan", device=device)[1:]).all()
    with mock.patch("pivotsolve.drivers.members.FEW_ENTRIES", 0):  # the repair gathers two members
        for assume_a in (None, "tridiagonal"):
            x = ps.solve(spoilt, b, assume_a=assume_a, errors="nan", device=device)
            assert np.isnan(x).any(axis=(1, 2)).tolist() == [False, True, True]


def main(cache: str) -> int:
    os.environ |= {
        "OCL_ICD_VENDORS": os.environ.get("OCLGRIND_ICD", "/usr/lib/oclgrind/liboclgrind-rt-icd.so"),
        "OCLGRIND_DATA_RACES": "1",
        "OCLGRIND_NUM_THREADS": "1",
        "OCLGRIND_MAX_ERRORS": "100000",
        "XDG_CACHE_HOME": cache,  # reports from a cached binary would quote no source
    }
    warnings.simplefilter("ignore", LinAlgWarning)
    unpack_temporaries()
    simulator = stream_for("oclgrind").device
    require_detection(simulator)
    ran, failed, real_only = set(), False, (panels, echelon_forms)
    for kind, changes in STYLES.items():
        device = dataclasses.replace(simulator, kind=kind)
        stream_for(device).queue.trace = trace = []
        for dtype in map(np.dtype, sys.argv[1:] or ("float64", "complex64")):
            for case in (
                large_solves,
                triangles,
                lone_triangles,
                band_systems,
                large_products,
                small_solves,
                medium_solves,
                the_rest,
                *real_only * (dtype.kind == "f"),
            ):
                print(f"{kind} kernels, {dtype}, {case.__name__}:", end=" ", flush=True)
                found = []
                try:
                    with reports() as found, override(**changes):
                        case(device, dtype)
                        stream_for(device).queue.finish()
                finally:
                    print(f"{len(found)} reports", *found, sep="\n\n", flush=True)
                failed |= any(found)
        ran |= {name for name, _ in trace}
        ran |= set(map(cards.variant, stream_for(device).context.programs.kernels))
    defined = {
        name
        for file in Path(KERNEL_FOLDER).rglob("*.cl")
        for name in re.findall(r"^KERNEL (\w+)", file.read_text(), re.M)
    }
    defined |= cards.VARIANTS
    if missed := defined - ran - {"try_local_memory", "try_arithmetic", "relay"}:  # those are for NVIDIA
        print("These kernels never ran:", *sorted(missed))
    return int(failed or bool(missed))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(main(folder))
