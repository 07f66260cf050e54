"""Band matrices: see kernels/banded/.

A band matrix is an n x n view of which only the band may be read, so it is never given to a dense kernel.
It keeps no factors. Elimination is limited by memory or by latency, as substitution would be, so every
solve eliminates again, and one that is transposed simply has the transposed view. That makes an estimate of
rcond dear, so for tridiagonal matrices it is computed instead.
"""

from typing import Any, NamedTuple

from ..runtime.plan import MEMORY_COST, STATUS, WORK_PER_UNIT, Field, Plan
from ..runtime.source import kernel
from ..runtime.views import INT, DType, View, ceil_div, contiguous, power_of_two, real_type
from ..tuning.settings import Settings, settings_of
from .checks import (
    MACROS,
    TINY,
    Stat,
    allocate_stats,
    check_factors,
    invalidate,
    judge_residual,
    record_largest,
)
from .gecon import SCHEDULE, Stage, advance


class Band(NamedTuple):
    """The numbers of diagonals under and over the main one. Its builders are a `gesvx.Steps`."""

    below: int
    above: int

    def matrix(self, ab: View) -> View:
        """The matrices that lie in SciPy's band storage, where a[i, j] is ab[above + i - j, j]."""
        top = ab.row_range(self.above)
        return top._replace(rows=ab.cols, col_stride=ab.col_stride - ab.row_stride)

    def within(self, n: int) -> "Band":
        return Band(min(self.below, n - 1), min(self.above, n - 1))

    def diagonals(self, n: int) -> list[tuple[int, int, int]]:
        """For each row of that storage: the row and the column where its diagonal starts, and its length."""
        offsets = [min(max(offset, -n), n) for offset in range(-self.above, self.below + 1)]
        return [(max(offset, 0), max(-offset, 0), n - abs(offset)) for offset in offsets]

    def gbsv(self, plan: Plan, a: View, b: View, trans: int, check: bool, nan: bool) -> dict[str, View]:
        """What `gesv` returns. Only a solve that is not checked may be transposed."""
        x, info = plan.allocate_like(b), plan.allocate(INT, a.batch_count, 1, 1)
        pivots = _solve(plan, system := self._system(a, trans), b, x, info, check)
        invalidate(plan, x.upside_down() if system.is_lower else x, info, nan)
        solved = {"x": x, "info": info}
        if check:
            solved |= self._assessed(plan, a, info, pivots)
            solved["errors"] = self.measure(plan, a, solved["stats"], info, b, x, 0, False)["errors"]
        return solved

    def factor(self, plan: Plan, a: View, *_: Any) -> dict[str, View]:
        """Any right-hand side shows the pivots, so the diagonal serves."""
        b = a._replace(cols=1, row_stride=a.row_stride + a.col_stride)
        info = plan.allocate(INT, a.batch_count, 1, 1)
        pivots = _solve(plan, self._system(a), b, plan.allocate_like(b), info, True)
        return self._assessed(plan, a, info, pivots)

    def substitute(self, plan: Plan, a: View, _: View, b: View, trans: int, *__: Any, **___: Any) -> View:
        _solve(plan, self._system(a, trans), b, x := plan.allocate_like(b), plan.null(INT))
        return x

    def measure(
        self, plan: Plan, a: View, stats: View, info: View, b: View, x: View, trans: int, componentwise: bool
    ) -> dict[str, View]:
        assert not trans
        residual, peaks = plan.allocate_like(x), plan.allocate(stats.dtype, a.batch_count, 1, a.rows)
        terms = plan.allocate_like(x) if componentwise else plan.null(x.dtype)
        _by_lines(plan, "band_residual", self._system(a), [residual, b, x, peaks, terms], x.cols)
        return judge_residual(plan, residual, b, x, peaks, stats, info, terms)

    def scale_matrix(self, plan: Plan, a: View) -> dict[str, View]:
        system = self._system(a)
        rows, cols = (plan.allocate(INT, a.batch_count, 1, a.rows) for _ in range(2))
        storage = plan.allocate(a.dtype, a.batch_count, _entries(system), a.rows)
        scaled = Band(system.below, system.above).matrix(storage)
        _by_lines(plan, "band_powers", self._system(a, 1), [rows, plan.null(INT)])
        _by_lines(plan, "band_powers", system, [cols, rows])
        _by_lines(plan, "band_rescale", system, [scaled, rows, cols])
        return {"matrix": scaled, "row_powers": rows, "col_powers": cols}

    def _system(self, a: View, trans: int = 0) -> "System":
        below, above = self.within(a.rows)
        if trans:
            return System(a.transposed(), a.rows, above, below, trans == 2)
        return System(a, a.rows, below, above, False)

    def _assessed(self, plan: Plan, a: View, info: View, pivots: View) -> dict[str, View]:
        """The outputs of `gesvx.factor`. The matrix stands for its factors, and the pivots for all of U."""
        stats = allocate_stats(plan, a)
        record_largest(plan, pivots, stats, Stat.LARGEST_IN_U)
        if max(self) <= 1 and not _gains_from_merging(settings_of(plan, a), a.batch_count, a.rows, 2, True):
            _tridiagonal_rcond(plan, self._system(a), stats, info)
        else:
            self._estimate(plan, a, stats, info)
        no_swaps = info.row_range(0, 0)
        return {"lu": a, "piv": no_swaps, "order": no_swaps, "info": info, "stats": stats}

    def _estimate(self, plan: Plan, a: View, stats: View, info: View) -> None:
        """Fills in the sizes of a, and rcond."""
        columns = plan.allocate(stats.dtype, a.batch_count, 2, a.cols)
        _by_lines(plan, "band_norms", self._system(a), [columns], status=(STATUS,))
        record_largest(plan, columns, stats, Stat.NORM)
        probes, solved = (plan.allocate(a.dtype, a.batch_count, 2, a.rows).transposed() for _ in range(2))
        for stage, count, trans in SCHEDULE:
            advance(plan, probes, stats, info, stage)
            _solve(plan, self._system(a, trans), probes.col_range(0, count), solved, plan.null(INT))
            probes, solved = solved, probes
        advance(plan, probes, stats, info, Stage.FINISH)


class System(NamedTuple):
    """The `Band` of kernels/banded/band.h."""

    view: View
    n: int
    below: int
    above: int
    conjugate: bool

    @property
    def job(self) -> Field:
        return self.view, self.n, self.below, self.above, self.conjugate

    @property
    def is_lower(self) -> bool:
        return self.below > 0 and self.above == 0


def _by_lines(
    plan: Plan,
    name: str,
    a: System,
    views: list[View],
    columns: int = 1,
    status: tuple[int, ...] = (),
) -> None:
    count, padding = a.view.batch_count * a.n * columns, [plan.null(INT)] * (5 - len(views))
    function, work = kernel(f"banded/band_checks#{name}", a.view.dtype, 64), 64 * _entries(a) * MEMORY_COST
    job = (count, a.job, views + padding, columns)
    plan.launch(function, ceil_div(count, 64), (a.view, *views, *status), job, work=work)


def _entries(a: System) -> int:
    """In a row."""
    return a.below + 1 + a.above


def _solve(plan: Plan, a: System, b: View, x: View, info: View, measured: bool = False) -> View:
    """Fills in x, and `info` unless it is null. If `measured`, returns a row that holds the largest pivot."""
    if a.is_lower:  # row swaps would cost it digits. In reverse order it is an upper triangle, which has none
        if info.size:
            check_factors(plan, a.view, plan.null(INT), info)
        upper = System(a.view.half_turned(), a.n, 0, a.below, a.conjugate)
        return _solve(plan, upper, b.upside_down(), x.upside_down(), plan.null(INT), measured)
    settings, w = settings_of(plan, b), max(a.below + a.above, 1)
    share = min(b.cols, 2 * w)  # with so many columns to a team, repeating the elimination costs little
    is_tridiagonal = max(a.below, a.above) <= 1
    is_partitioned = _gains_from_merging(
        settings, b.batch_count * ceil_div(b.cols, share), a.n, w, is_tridiagonal
    )
    counts = [ceil_div(a.n, w)]  # of each level's blocks
    while counts[-1] > 1:
        counts.append(ceil_div(counts[-1], 2))
    real, parts = real_type(b.dtype), sum(counts[1:]) + 1 if is_partitioned else 1
    largest = plan.allocate(real, b.batch_count, 1, parts) if measured else plan.null(real)
    if is_partitioned:
        _by_merging(plan, a, b, x, info, largest, share, counts)
    elif is_tridiagonal:
        _tridiagonal(plan, a, b, x, info, largest)
    else:
        _from_top_to_bottom(plan, a, b, x, info, largest, share)
    return largest


def _gains_from_merging(settings: Settings, systems: int, n: int, w: int, is_tridiagonal: bool) -> bool:
    """Merging has far fewer steps in a row, but does many times the work, and the more so for a wide band."""
    if is_tridiagonal:  # whose own kernel takes much quicker steps
        return n >= 64 * settings.long_band and systems <= settings.resident
    return n >= settings.long_band * w * max(1, w / 48) and systems * w <= 16 * settings.resident


def _scratch(plan: Plan, name: str, dtype: DType, count: int, rows: int, cols: int) -> View:
    """A batch in memory that all the solves of a plan share."""
    return contiguous(plan.reuse(name, dtype, count * rows, cols).data, dtype, count, rows, cols)


def _notes(plan: Plan, dtype: DType, systems: int, runs: int) -> View:
    """Three numbers for each run of a tridiagonal system. Those of neighbouring systems lie side by side."""
    data = _scratch(plan, "notes", dtype, runs, 3, systems).data
    return View(data, 0, dtype, systems, runs, 3, 1, 3 * systems, systems)


def _to_fill(settings: Settings, count: int) -> int:
    """The work-items for each of so many tasks at which the device is about full."""
    return power_of_two(ceil_div(512 * settings.resident, count))


def _tridiagonal(plan: Plan, a: System, b: View, x: View, info: View, largest: View) -> None:
    settings, systems, views = settings_of(plan, b), b.batch_count * b.cols, [a.view, b, x]
    stretch = 2 if settings.ptx >= 80 and a.n > 256 else 1  # copies that need no registers allow longer runs
    threads, run = min(settings.threads, 32), stretch * min(128 // b.dtype.itemsize, 16)
    strides = [(a.view.batch_stride, 0), *[(v.batch_stride, v.col_stride) for v in (b, x)]]
    by_members = b.cols < min(b.batch_count, 8)
    inner, outer = zip(*[pair if by_members else pair[::-1] for pair in strides], strict=True)
    count = b.batch_count if by_members else b.cols
    wanted = min(_to_fill(settings, stretch * systems), power_of_two(ceil_div(a.n, run)), 16)
    lanes = min(max(wanted, threads // power_of_two(count)), threads)
    notes = _notes(plan, b.dtype, systems, (a.n - 1) // (lanes * run) * lanes)
    matrix, *sides = (view._replace(batch_stride=step) for view, step in zip(views, inner, strict=True))
    plan.launch(
        kernel("banded/tridiagonal", b.dtype, threads, RUN=run, TINY=TINY, PTX=settings.ptx),
        systems // count * ceil_div(count, threads // lanes),
        (*views, notes, info, largest, STATUS),
        (a._replace(view=matrix).job, sides, notes, info, largest, outer, count, by_members, lanes),
        work=9 * a.n * MEMORY_COST * threads // lanes,
    )


def _tridiagonal_rcond(plan: Plan, a: System, stats: View, info: View) -> None:
    settings, dtype, count = settings_of(plan, a.view), a.view.dtype, a.view.batch_count
    threads, run = min(settings.threads, 32), 4 if dtype.kind == "c" else 8
    notes = _notes(plan, dtype, count, ceil_div(a.n, run))
    function = kernel("banded/tridiagonal_rcond", dtype, threads, RUN=run, PTX=settings.ptx, **MACROS)
    views, work = (notes, stats, info), 9 * a.n * MEMORY_COST * threads
    plan.counts = True
    plan.launch(function, ceil_div(count, threads), (a.view, *views, STATUS), count, a.job, views, work=work)


def _teams(
    settings: Settings, work: View, y: View, parts: int, columns: int, height: int, width: int
) -> tuple[int, float, Field]:
    """The groups, a group's work in a step that updates height x width entries, and the kernels' `Teams`."""
    updates = (height + 1) * (width + y.cols)
    wanted = max(_to_fill(settings, 2 * work.batch_count), min(power_of_two(updates // 4), 64))
    lanes = min(wanted, power_of_two(updates), settings.threads)
    across = [min(power_of_two(count + 1) // 2, lanes) for count in (width, y.cols)]
    teams: Field = (work, y, work.batch_count, parts, columns, y.cols, lanes, *across)
    each = settings.threads // lanes
    return ceil_div(work.batch_count, each), each * updates * MEMORY_COST / 8, teams


def _from_top_to_bottom(
    plan: Plan, a: System, b: View, x: View, info: View, largest: View, share: int
) -> None:
    settings, reach = settings_of(plan, b), min(a.below + a.above, a.n - 1)
    systems, width = b.batch_count * ceil_div(b.cols, share), a.below + 2 + reach
    work = _scratch(plan, "band", b.dtype, systems, a.n, width)
    work = work._replace(offset=a.below + 1, row_stride=width - 1)
    y = _scratch(plan, "y", b.dtype, systems, a.n, share)
    groups, step, teams = _teams(settings, work, y, 1, b.cols, a.below, reach)
    function = kernel("banded/band_solve", b.dtype, settings.threads, TINY=TINY, PTX=settings.ptx)
    buffers = (a.view, b, x, work, y, info, largest, STATUS)
    most = max(int(WORK_PER_UNIT / step), 1)  # steps in a launch
    for start in range(0, a.n, most):
        job = (a.job, b, x, teams, info, largest, reach, start, stop := min(start + most, a.n))
        plan.launch(function, groups, buffers, job, work=(stop - start) * step)


def _by_merging(
    plan: Plan, a: System, b: View, x: View, info: View, largest: View, share: int, counts: list[int]
) -> None:
    settings, w, systems = (
        settings_of(plan, b),
        max(a.below + a.above, 1),
        b.batch_count * ceil_div(b.cols, share),
    )
    merge, unmerge = (
        kernel(f"banded/band_merge#{name}", b.dtype, settings.threads, PTX=settings.ptx)
        for name in ("band_merge", "band_unmerge")
    )
    left, way_back = [plan.null(b.dtype), plan.null(b.dtype), plan.null(INT)], []
    for level, count in enumerate(counts):
        parts = ceil_div(count, 2)
        work = _scratch(plan, f"band {level}", b.dtype, systems * parts, 2 * w, 3 * w + 1).col_range(1)
        y = _scratch(plan, f"y {level}", b.dtype, systems * parts, 2 * w, share)
        found = plan.allocate(INT, b.batch_count, 1, parts) if info.size and count > 1 else info
        groups, step, teams = _teams(settings, work, y, parts, b.cols, 2 * w - 1, 3 * w - 1)
        job = (a.job, b, x, teams, found, largest, left, count, w << level, w)
        plan.launch(merge, groups, (a.view, b, *left, work, y, found, largest, STATUS), job, work=w * step)
        way_back.append((groups, (x, work, y), job, step))
        left, largest = [work.block(w, None, w, None), y.row_range(w), found], largest.col_range(parts)
    for groups, buffers, job, step in reversed(way_back):
        plan.launch(unmerge, groups, buffers, job, work=step)
