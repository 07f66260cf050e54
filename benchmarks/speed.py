"""The suites that race solvers against each other. A docstring is its table's title."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np
import pyopencl as cl
from session import Case, Row, Session, fastest, ratio

from pivotsolve.bench.libraries import FAMILIES
from pivotsolve.bench.timing import Task, median_time
from pivotsolve.runtime.devices import find_device
from pivotsolve.runtime.targets import target_of
from pivotsolve.strategies import NAMES
from pivotsolve.tuning.settings import STYLES

POWERS = (128, 256, 512, 1024, 2048, 4096, 8192)
BATCHES = {4: 10**6, 8: 10**5, 16: 10**5, 32: 10**5, 64: 10**4, 128: 2000, 256: 500, 512: 100}
ODD_BATCHES = {3: 10**6, 17: 10**5, 33: 30_000, 65: 10**4, 100: 3000, 129: 2000}
EDGES = (4, 8, 12, 16, 24, 32, 36, 40, 44, 48, 56, 64, 72, 80, 96, 128, 192, 256, 384, 512)
REAL = ("float64", "float32")


def _versus(
    session: Session,
    case: Case,
    at_least: float | None = None,
    *,
    name: str = "pivotsolve",
    task: Task = "solve",
    resident: bool = True,
    also: Sequence[str] = (),
    what: str = "",
) -> Row:
    """The speed-up of `name` over the fastest peer. `also` is timed, but is not compared with."""
    timings = session.time(case, [name, *session.peers(case), *also], task, resident)
    speed_up = ratio(fastest(timings, session.peers(case)), timings[name].seconds)
    return session.row(case, timings, {"speed-up": speed_up}, what, at_least)


def single(session: Session) -> Iterator[Row]:
    """One matrix on the device, check=False"""
    targets = dict.fromkeys(POWERS, 1.3) | dict.fromkeys((1000, 3000, 5001), 1.2) | {8192: 1.7, 16384: 1.45}
    for dtype in REAL:
        for n in sorted(targets):
            yield _versus(session, Case(n, dtype), targets[n])
    for n in (1024, 4096):
        yield _versus(session, Case(n, "complex128"), 1.0)


def tensors(session: Session) -> Iterator[Row]:
    """One matrix in torch's CUDA tensors, unchecked and checked; "pivotsolve" is through OpenCL"""
    for dtype in (*REAL, "complex128", "complex64"):
        real = dtype in REAL
        for n in (128, 256, 333, 512, 1024, 1500, 2048, 3001, 4096, 8192, 16384) if real else POWERS[:-1]:
            target = {8192: 2.1, 16384: 1.7}.get(n, 2.0 if not real else 2.4 if n <= 512 else 2.5)
            row = _versus(
                session, Case(n, dtype), target, name="tensors", also=["checked tensors", "pivotsolve"]
            )
            checked = ratio(row["figures"]["speed-up"] * row["ms"]["tensors"], row["ms"]["checked tensors"])
            yield row | {"figures": {"checked speed-up": checked, **row["figures"]}}


def tensor_batches(session: Session) -> Iterator[Row]:
    """Small matrices in torch's CUDA tensors; "nan" has errors="nan", and like the peers never waits"""
    targets = {Case(16): 2.0, Case(8, batch=10**5): 5.0}
    for case in (Case(16), Case(64), *(Case(n, batch=count) for n, count in BATCHES.items())):
        others = ["nan tensors", "checked tensors", "pivotsolve"]
        yield _versus(session, case, targets.get(case), name="tensors", also=others)


def host(session: Session) -> Iterator[Row]:
    """One matrix, NumPy in and out, with and without the default checks"""
    for n in (16, 64, *POWERS, 16384):
        on_host = ["scipy", "numpy"] if n <= 4096 else []
        yield _versus(
            session,
            Case(n),
            3.0 if n >= 8192 else 2.0 if n >= 2048 else None,
            resident=False,
            also=["checked", *on_host],
        )
    for n in (2048, 4096, 8192, 16384):
        yield _versus(session, Case(n), 1.5, name="checked", resident=False, what="checked")


def reuse(session: Session) -> Iterator[Row]:
    """Solving with kept factors, and the inverse, on the device"""
    yield _versus(session, Case(4096), 1.5, task="reuse", what="factors")
    yield _versus(session, Case(4096), 1.0, task="inv", also=["checked"], what="inv")
    yield _versus(session, Case(4096), task="inv", name="checked", what="inv, checked")


def _copy_rate(session: Session) -> float:
    """Bytes read plus bytes written in a second, by the driver's copy between two buffers."""
    queue = target_of(session.device, "opencl").stream().queue.handle
    size = min(2**30, session.device.cl_device.max_mem_alloc_size // 2) // session.shrink // 4 * 4
    source, target = (cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, size) for _ in range(2))
    cl.enqueue_fill_buffer(queue, source, np.uint32(1), 0, size)
    return 2 * size / median_time(lambda: cl.enqueue_copy(queue, target, source), queue.finish)[0]


def _with_bandwidth(row: Row, copy_rate: float) -> Row:
    """The least traffic possible (read A and b, write x) as a share of what a copy moves in that time."""
    moved = row["batch"] * row["n"] * (row["n"] + 2) * np.dtype(row["dtype"]).itemsize
    share = ratio(100 * 1e3 * moved / copy_rate, row["ms"]["pivotsolve"])
    return row | {"figures": {"% of copy": share, **row["figures"]}, "copy_bytes_per_second": copy_rate}


def batch(session: Session) -> Iterator[Row]:
    """Batches on the device, check=False"""
    rate = _copy_rate(session)
    for dtype in REAL:
        for n, count in BATCHES.items():
            yield _with_bandwidth(_versus(session, Case(n, dtype, count), 3.0 if n <= 64 else 2.0), rate)


def batch_more(session: Session) -> Iterator[Row]:
    """Batches of odd sizes, in complex128, and with NumPy in and out; check=False"""
    for n, count in ODD_BATCHES.items():
        yield _versus(session, Case(n, batch=count))
    for n in (4, 16, 32, 64, 256):
        yield _versus(session, Case(n, "complex128", BATCHES[n]))
    for n in (4, 16, 32, 64, 256):
        yield _versus(session, Case(n, batch=BATCHES[n]), resident=False, what="NumPy")


def edges(session: Session) -> Iterator[Row]:
    """Batches just above a size class, on the device; a step is the time over that at n - 1"""
    for dtype, n in itertools.product(REAL, EDGES):
        below, above = (Case(size, dtype, 2**25 // n**2) for size in (n, n + 1))
        before = session.time(below, ["pivotsolve", "checked"])
        timings = session.time(above, ["pivotsolve", "checked", *session.peers(above)])
        figures = {
            "step": ratio(timings["pivotsolve"].seconds, before["pivotsolve"].seconds),
            "checked step": ratio(timings["checked"].seconds, before["checked"].seconds),
            "speed-up": ratio(fastest(timings, session.peers(above)), timings["pivotsolve"].seconds),
        }
        timings |= {f"{name} at n - 1": timing for name, timing in before.items()}
        yield session.row(above, timings, figures)


def checks(session: Session) -> Iterator[Row]:
    """What the default checks add, as a share of the fastest peer's unchecked solve; on the device"""
    sizes = dict.fromkeys((2048, 4096, 8192, 16384), 1) | BATCHES
    for case in (Case(n, dtype, count) for dtype in REAL for n, count in sizes.items()):
        timings = session.time(case, ["pivotsolve", "checked", *session.peers(case)])
        raw, checked = timings["pivotsolve"].seconds, timings["checked"].seconds
        cost = ratio(checked - raw if checked and raw else None, fastest(timings, session.peers(case)))
        yield session.row(case, timings, {"cost": cost}, at_most=0.4)


def mixed(session: Session) -> Iterator[Row]:
    """precision="mixed" beside plain double, on the device, check=False"""
    for n in (4096, 8192, 16384):
        timings = session.time(Case(n), ["pivotsolve", "mixed"])
        speed_up = ratio(timings["pivotsolve"].seconds, timings["mixed"].seconds)
        yield session.row(Case(n), timings, {"speed-up": speed_up})


def stand_ins(session: Session) -> Iterator[Row]:
    """This card with other cards' instructions and limits, untuned; on the device, check=False"""
    for style in STYLES:
        for n in (256, 384, 512, 700, 1024, 1500, 2048, 3000, 4096):
            yield _versus(
                session, Case(n, "float32"), 0.9 if style == "portable" else 1.3, name=style, what=style
            )
        target = {"7.5": 3.0, "portable": 1.5}.get(style)
        yield _versus(session, Case(32, "float32", BATCHES[32]), target, name=style, what=style)
        for n in (1024, 4096):
            yield _versus(session, Case(n), name=style, what=style)


def strategies(session: Session) -> Iterator[Row]:
    """Each strategy on the device, check=False; the speed-ups are persistent's"""
    for n in (1024, 4096, 8192):
        case = Case(n)
        suffix = " tensors" * ("torch" in session.peers(case))
        left_out = {"auto", "persistent:cluster" * (not suffix), "workgroup" * (n > 4096)}
        names = [name for name in NAMES if name not in left_out]
        timings = session.time(case, [*(name + suffix for name in names), *session.peers(case)])
        timings = {name.removesuffix(" tensors"): timing for name, timing in timings.items()}
        persistent = timings["persistent"].seconds
        figures = {
            "over peers": ratio(fastest(timings, session.peers(case)), persistent),
            "over relaunch": ratio(timings["relaunch"].seconds, persistent),
        }
        yield session.row(case, timings, figures, at_least=1.0)


def auto(session: Session) -> Iterator[Row]:
    """The time of "auto" over that of the best named strategy, at sizes that the tuner does not measure"""
    cases = [Case(n) for n in (48, 200, 700, 1500, 3000)] + [Case(700, "float32"), Case(3000, "float32")]
    batches = {24: 5000, 100: 300, 400: 20, 600: 150, 900: 6}
    for case in cases + [Case(n, batch=count) for n, count in batches.items()]:
        timings = session.time(case, ["auto", *FAMILIES])
        best = min(FAMILIES, key=lambda name: timings[name].seconds or math.inf)
        timings |= session.rematch(case, ["auto", best])
        excess = ratio(timings["auto"].seconds, timings[best].seconds)
        yield session.row(case, timings, {"auto / best": excess}, at_most=1.1)


def cpu(session: Session) -> Iterator[Row]:
    """The CPU device beside SciPy (one matrix) and NumPy (batches), NumPy in and out, check=False"""
    if session.device.kind != "cpu":
        session = Session(find_device("cpu"), session.shrink)
    cases = {Case(2048): 0.5, Case(4096): 0.5, Case(8, batch=10**5): 1.0, Case(32, batch=10**4): 1.0}
    for case, target in cases.items():
        peer = "scipy" if case.batch == 1 else "numpy"
        timings = session.time(case, ["pivotsolve", "checked", peer], resident=False)
        speed_up = ratio(timings[peer].seconds, timings["pivotsolve"].seconds)
        row = session.row(case, timings, {"speed-up": speed_up}, at_least=target)
        yield row | {"device": session.device.name, "platform": session.device.platform}
