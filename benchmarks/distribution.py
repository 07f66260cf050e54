"""Any function, dtype and shape on torch's CUDA tensors, which are made and verified on the card."""

import functools
import importlib
import math
import statistics
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from session import Case, Row, Session, fastest, in_turns, ratio

import pivotsolve as ps
from pivotsolve.bench.timing import FEWEST_RUNS, Timing, median_time
from pivotsolve.testing._solutions import limit_in_eps

FUNCTIONS = ("solve", "inv", "det", "slogdet", "lu_factor", "lu_solve", "kept", "solve_triangular")
WITH_SIDES = ("solve", "lu_solve", "kept", "solve_triangular")
DTYPES = ("float32", "float64", "complex64", "complex128")
MOST_ENTRIES, MOST_MEMBERS = 2**27, 10**6
NOISE = 0.95  # a speed-up from here to 1 is a tie
SHOWN = 20

Calls = dict[str, Callable[[], Any]]


class Draw(NamedTuple):
    function: str
    transposed: bool
    dtype: str
    order: str
    n: int
    batch: int
    columns: int

    @property
    def peers_function(self) -> str:
        return {"checked": "solve", "mixed": "solve", "checked inv": "inv"}.get(self.function, self.function)

    @property
    def what(self) -> str:
        sides = f", {self.columns} columns" * (self.columns > 1)
        return f"{self.function}{' transposed' * self.transposed}, order {self.order}{sides}"


def draws(seed: int, count: int, shrink: int = 1) -> Iterator[Draw]:
    """Sizes are log-uniform: n, then the batch and the right-hand sides as far as MOST_ENTRIES allows."""
    random, room = np.random.default_rng(seed), MOST_ENTRIES // shrink**3

    def up_to(most: float, least: int = 1) -> int:
        return int(math.exp(random.uniform(math.log(least), math.log(max(int(most), least) + 1))))

    for _ in range(count):
        function, dtype, order = (str(random.choice(list(each))) for each in (FUNCTIONS, DTYPES, "CF"))
        n = up_to(4096 // shrink, 2)
        batch = up_to(min(room // n**2, MOST_MEMBERS))
        columns = up_to(min(max(n, 64), room // (batch * n))) * (function in WITH_SIDES)
        yield Draw(function, bool(random.integers(2)), dtype, order, n, batch, columns)


def operands(torch: Any, draw: Draw, seed: int) -> tuple[Any, Any]:
    """Normal entries, of the size that keeps a determinant in range. A triangle is a lower one."""
    torch.manual_seed(seed)
    batch, device = (draw.batch,) * (draw.batch > 1), "cuda" if torch.cuda.is_available() else "cpu"

    def normal(cols: int) -> Any:
        x = torch.randn(*batch, draw.n, cols, dtype=getattr(torch, draw.dtype), device=device)
        return x if draw.order == "C" else x.mT.contiguous().mT

    a = normal(draw.n).mul_(math.sqrt(math.e / draw.n))
    if draw.function == "solve_triangular":  # with a normal diagonal, its solutions would overflow
        a.tril_().diagonal(dim1=-2, dim2=-1).fill_(2)
    return a, normal(max(draw.columns, 1))


def ours(draw: Draw, a: Any, b: Any, errors: str = "raise") -> Callable[[], Any]:
    """Unchecked unless named, as the peers are; but a singular matrix still raises, so most of these wait."""
    trans, matrix = 2 * draw.transposed, a.mT if draw.transposed else a
    if draw.function == "kept":
        return functools.partial(ps.factor(a, check=False).solve, b, trans)
    if draw.function == "lu_solve":
        factors = ps.lu_factor(a, check_finite=False)
        return lambda: ps.lu_solve(factors, b, trans, check_finite=False, errors=errors)
    return {
        "solve": lambda: ps.solve(matrix, b, check=False, errors=errors),
        "checked": lambda: ps.solve(matrix, b),
        "mixed": lambda: ps.solve(matrix, b, check=False, precision="mixed"),
        "solve_triangular": lambda: ps.solve_triangular(
            matrix, b, lower=not draw.transposed, check_finite=False, errors=errors
        ),
        "inv": lambda: ps.inv(matrix, check=False, errors=errors),
        "checked inv": lambda: ps.inv(matrix),
        "det": lambda: ps.det(matrix, check_finite=False),
        "slogdet": lambda: ps.slogdet(matrix),
        "lu_factor": lambda: ps.lu_factor(matrix, check_finite=False, errors=errors),
    }[draw.function]


def of_torch(torch: Any, draw: Draw, a: Any, b: Any) -> Calls:
    linalg, matrix = torch.linalg, a.mT if draw.transposed else a
    if draw.function in ("kept", "lu_solve"):
        lu, piv, _ = linalg.lu_factor_ex(a)
        return {"torch": lambda: linalg.lu_solve(lu, piv, b, adjoint=draw.transposed)}
    if draw.function == "solve_triangular":
        return {"torch": lambda: linalg.solve_triangular(matrix, b, upper=draw.transposed)}
    function = getattr(linalg, draw.function if "det" in draw.function else f"{draw.peers_function}_ex")
    return {"torch": functools.partial(function, matrix, *[b] * (draw.columns > 0))}


def of_cupy(cupy: Any, draw: Draw, a: Any, b: Any) -> Calls:
    """CuPy keeps no factors of a batch."""
    a, b, lapack = cupy.from_dlpack(a), cupy.from_dlpack(b), importlib.import_module("cupyx.scipy.linalg")
    matrix = a.swapaxes(-1, -2) if draw.transposed else a
    if hasattr(cupy.linalg, draw.peers_function):
        return {
            "cupy": functools.partial(
                getattr(cupy.linalg, draw.peers_function), matrix, *[b] * (draw.columns > 0)
            )
        }
    if draw.batch > 1:
        return {}
    if draw.function == "solve_triangular":
        return {"cupy": lambda: lapack.solve_triangular(matrix, b, lower=not draw.transposed)}
    if draw.function == "lu_factor":
        return {"cupy": lambda: lapack.lu_factor(matrix, check_finite=False)}
    factors = lapack.lu_factor(a, check_finite=False)
    return {"cupy": lambda: lapack.lu_solve(factors, b, 2 * draw.transposed, check_finite=False)}


def fault(torch: Any, draw: Draw, a: Any, b: Any, answer: Any) -> str:
    """Solutions by the acceptance rule, factors by a solution, determinants by their condition number."""
    eps, wide = torch.finfo(a.dtype).eps, torch.complex128 if a.is_complex() else torch.float64
    parts = answer if isinstance(answer, tuple) else (answer,)
    x, *rest = (torch.as_tensor(part) for part in parts)
    a = a.to(wide)
    if draw.transposed:
        a = a.mH if draw.function in ("kept", "lu_solve") else a.mT
    norm = a.abs().sum(-2).amax(-1)
    if "det" in draw.function:
        sign, log = torch.linalg.slogdet(a)
        quotient = x / sign * (rest[0] - log if rest else -log).exp()
        condition = norm * torch.linalg.inv_ex(a)[0].abs().sum(-2).amax(-1)
        worst = ((quotient - 1).abs() / (eps * (condition + log.abs()))).max()
    else:
        if draw.function == "lu_factor":
            x = torch.linalg.lu_solve(x.to(wide), rest[0] + 1, b.to(wide))
        given = torch.eye(draw.n, device=a.device) if draw.peers_function == "inv" else b
        worst = ((given - a @ x.to(wide)).abs().sum(-2) / (eps * norm[..., None] * x.abs().sum(-2))).max()
    return "" if worst < limit_in_eps(draw.n) else f"an error of {worst:.3g} eps"


def race(session: Session, draw: Draw, at_least: float | None = NOISE, fewest: int = FEWEST_RUNS) -> Row:
    torch, seed = importlib.import_module("torch"), session.seed
    a, b = operands(torch, draw, seed)
    # Among a million tiny matrices, one may be singular.
    while draw.batch > 1 and torch.linalg.lu_factor_ex(a)[2].any():
        a, b = operands(torch, draw, seed := seed + 1)
    own, peers = {"tensors": ours(draw, a, b)}, of_torch(torch, draw, a, b)
    if draw.function in ("solve", "inv", "lu_factor", "lu_solve", "solve_triangular") and draw.n <= 4096:
        own["nan tensors"] = ours(draw, a, b, errors="nan")  # never waits; shown, but not judged
    if "cupy" in session.peers(Case(draw.n)):
        peers |= of_cupy(importlib.import_module("cupy"), draw, a, b)
    calls, wait = own | peers, torch.cuda.synchronize if a.is_cuda else lambda: None
    timings = {}
    for name, call in calls.items():
        seconds, runs, answer = median_time(call, wait, 0.01, fewest)
        timings[name] = Timing(seconds, runs, fault(torch, draw, a, b, answer) if name in own else "")
        del answer
    timings = in_turns(calls, wait, timings)
    speed_up = ratio(fastest(timings, peers), timings["tensors"].seconds)
    row = session.row(
        Case(draw.n, draw.dtype, draw.batch), timings, {"speed-up": speed_up}, draw.what, at_least
    )
    return row | {"n": draw.n, "batch": draw.batch}


def distribution(session: Session) -> Iterator[Row]:
    """Random calls in torch's CUDA tensors, unchecked: the worst, any that are wrong, and then of them all"""
    drawn = draws(session.seed, session.draws, session.shrink)
    rows = [race(session, draw, fewest=1) for draw in drawn]  # a peer may take seconds over a batch
    rows.sort(key=lambda row: row["figures"]["speed-up"])
    yield from (row for rank, row in enumerate(rows) if rank < SHOWN or row["failed"])
    speed_ups = [row["figures"]["speed-up"] for row in rows]
    figures = {f"percentile {p}": float(np.percentile(speed_ups, p)) for p in (10, 25, 50, 75, 90)}
    figures |= {"geometric mean": statistics.geometric_mean(speed_ups)}
    slower = sum(speed_up < NOISE for speed_up in speed_ups)
    for what, value in figures.items():
        yield session.row(None, {}, {"speed-up": value}, what, 3.5 if what == "geometric mean" else None)
    yield session.row(None, {}, {"calls": slower}, f"slower, of {len(rows)}")


def corners(session: Session) -> Iterator[Row]:
    """Calls beside the headline ones, in torch's CUDA tensors"""
    batches = [(3, 10**6), (16, 10**5), (32, 10**5)]
    cases = [(f, False, *size, 0, 2.0) for f in ("det", "slogdet", "lu_factor") for size in batches]
    kept = [(1024, 64), (1024, 1024), (2048, 256), (4096, 64), (4096, 512), (4096, 4096)]
    cases += [("kept", transposed, n, 1, k, 1.3) for transposed in (False, True) for n, k in kept]
    cases += [("lu_solve", False, *size, 1, 1.3) for size in batches]
    triangles = [
        (16, 10**5, 1, 2.5),
        (64, 8192, 64, 2.0),
        (4096, 1, 64, 2.0),
        (4096, 1, 8, 1.3),
        (4096, 1, 1, 1.3),
    ]
    cases += [("solve_triangular", False, *case) for case in triangles]
    cases += [("checked", False, *size, 1, 3.0) for size in [(8, 10**5), (32, 10**5), (128, 2000)]]
    cases += [("solve", False, 32, 10**5, 1, 5.0), ("solve", False, 400, 8, 1, 2.0)]
    cases += [(f, False, n, 1, int(f == "kept"), 1.0) for f in ("inv", "kept", "lu_factor") for n in (4, 32)]
    for function, transposed, n, batch, columns, target in cases:
        n, _, batch = session.actual(Case(n, batch=batch))
        yield race(session, Draw(function, transposed, "float64", "C", n, batch, min(columns, n)), target)
    yield _checked_kept(session)


def _checked_kept(session: Session) -> Row:
    """Beside the same solve with factors that have no matrix."""
    torch, case = importlib.import_module("torch"), Case(4096)
    a, b = operands(
        torch, draw := Draw("kept", False, "float64", "C", session.actual(case).n, 1, 1), session.seed
    )
    timings = {}
    for name, check in [("tensors", False), ("checked", True)]:
        solve = functools.partial(ps.factor(a, check=check).solve, b)
        seconds, runs, x = median_time(solve, torch.cuda.synchronize if a.is_cuda else lambda: None, 0.05)
        timings[name] = Timing(seconds, runs, fault(torch, draw, a, b, x))
    cost = ratio(timings["checked"].seconds, timings["tensors"].seconds)
    return session.row(case, timings, {"times unchecked": cost}, "kept, checked", at_most=1.4)


def large(session: Session) -> Iterator[Row]:
    """One large matrix in torch's CUDA tensors, unchecked unless named; the peers of "mixed" use double"""
    sizes = (8192, 12000, 16384, 32768)
    targets = {
        ("solve", "float32"): (2.1, 2.2, 2.4, 2.1),
        ("solve", "float64"): (2.1, 1.85, 1.7, 1.35),
        ("solve", "complex64"): (1.9, 1.85, 1.8),
        ("solve", "complex128"): (1.35, 1.3, 1.3),
        ("mixed", "float64"): (None, None, 2.6, 2.8),
        ("mixed", "complex128"): (1.7, 1.9, 2.1),
    }
    for (function, dtype), row in targets.items():
        for n, target in zip(sizes, row, strict=False):
            yield race(session, Draw(function, False, dtype, "C", session.actual(Case(n)).n, 1, 1), target)
    for n in (4096, 8192, 16384):
        yield race(session, Draw("checked inv", False, "float64", "C", session.actual(Case(n)).n, 1, 0), 1.5)
