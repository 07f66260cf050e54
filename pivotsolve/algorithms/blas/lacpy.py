"""Copies, entry by entry: see kernels/util/copy.cl and gather.cl."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from ...runtime.plan import MEMORY_COST, NULL, STATUS, Field, Plan
from ...runtime.source import kernel
from ...runtime.views import BYTE, WORD, DType, Shape, View, ceil_div, is_double, power_of_two, round_up
from ...tuning.settings import settings_of

C_TYPES = {"f": "float", "d": "double", "F": "float2", "D": "double2"}
INTEGERS = {1: "char", 2: "short", 4: "int", 8: "long"}
MAX_AXES = 24


class Rest(IntEnum):
    """What `band` puts outside the band."""

    ZEROS = 0
    UNIT_DIAGONAL = 1
    SYMMETRIC = 2
    HERMITIAN = 3


def allocate_padded(plan: Plan, dtype: DType, batch_count: int, rows: int, cols: int) -> View:
    """A batch whose rows are aligned. Long rows start on a cache line, and an odd number of lines
    apart, so that a column does not fall into one cache set."""
    line = 128 // dtype.itemsize
    pitch = (ceil_div(cols, line) | 1) * line if cols > 16 * line else round_up(cols, 32 // dtype.itemsize)
    return plan.allocate(dtype, batch_count, rows, cols, pitch)


def _sweep(
    plan: Plan, name: str, buffers: tuple[View, ...], *job: Field, status: tuple[int, ...] = ()
) -> None:
    """A kernel of util/copy.cl over every entry of buffers[0], reading buffers[1]."""
    out, settings = buffers[0], settings_of(plan, buffers[0])
    run = 4096 if settings.cpu else 8
    threads = 64 if settings.cpu else settings.threads
    lanes = 1
    if not settings.cpu:
        lanes = min(max(power_of_two(out.cols // run + 1) // 2, min(power_of_two(out.cols), 8)), threads)
    groups = ceil_div(out.batch_count * out.rows, threads // lanes) * max(out.cols // run // lanes, 1)
    function = kernel(f"util/copy#{name}", out.dtype, threads, SOURCE=C_TYPES[buffers[1].dtype.char], RUN=run)
    work = MEMORY_COST * out.size / max(groups, 1)
    plan.launch(function, groups, buffers + status, out.shape, lanes, buffers, job, work=work)


def copy(plan: Plan, out: View, left: View, right: View | None = None) -> View:
    """out = [left | right]; the precision may change."""
    _sweep(plan, "join", (out, left, right if right and right.cols else left), left.cols)
    return out


def clone(plan: Plan, view: View) -> View:
    return copy(plan, plan.allocate_like(view), view)


def compact(plan: Plan, view: View) -> View:
    return view if view.is_contiguous else clone(plan, view)


def converted(plan: Plan, view: View, dtype: DType) -> View:
    if view.dtype.kind == dtype.kind:
        return view if view.dtype == dtype else copy(plan, plan.allocate(dtype, *view.shape), view)
    size = view.dtype.itemsize
    axes = [(length, step * size) for length, step in zip(view.shape, view[-3:], strict=True)]
    return gather(
        plan,
        View(view.data, view.offset * size, BYTE, 0, 0, 0, 0, 0, 1),
        axes[::-1],
        view.dtype,
        dtype,
        view.shape,
    )


def gather(
    plan: Plan, x: View, axes: Sequence[tuple[int, int]], old: DType, new: DType, shape: Shape
) -> View:
    """A contiguous batch from the bytes at x, along axes of (length, stride in bytes), the fastest first."""
    out = plan.allocate(new, *shape)
    macros: dict[str, int | str] = {"MAX_AXES": MAX_AXES}
    for role, dtype in (("SOURCE", old), ("TARGET", new)):
        macros |= {role: _component_type(dtype), f"{role}_PARTS": 2 if dtype.kind == "c" else 1}
    sizes, strides = zip(*axes, *[(1, 0)] * (MAX_AXES - len(axes)), strict=True)
    function, job = kernel("util/gather", WORD, 64, **macros), (out, x, out.size, len(axes), sizes, strides)
    plan.launch(function, ceil_div(out.size, 64), (out, x), job, work=64 * 4 * MEMORY_COST)
    return out


def _component_type(dtype: DType) -> str:
    if dtype.kind in "fc":
        return "double" if is_double(dtype) else "float"
    return ("signed " if dtype.kind == "i" else "unsigned ") + INTEGERS[dtype.itemsize]


def permute(plan: Plan, out: View, source: View, order: View, inverse: bool = False) -> View:
    """out[i] = source[order[i]], or for the inverse, out[order[i]] = source[i]."""
    _sweep(plan, "permute", (out, source, order), inverse)
    return out


def permute_columns(plan: Plan, out: View, source: View, order: View) -> View:
    """out[:, order[j]] = source[:, j]. Each row is taken as a member, so that neighbours work in one row."""

    def rows_of(x: View, member: int) -> View:
        start = x.offset + member * x.batch_stride
        return View(x.data, start, x.dtype, x.rows, x.cols, 1, x.row_stride, x.col_stride, 1)

    orders = order.transposed()._replace(rows=out.rows, row_stride=0)
    for member in range(out.batch_count):
        permute(plan, rows_of(out, member), rows_of(source, member), rows_of(orders, member), inverse=True)
    return out


def scale(plan: Plan, out: View, source: View, exponents: View, add: bool = False) -> View:
    """out = source * 2**exponents, or out += that, with an exponent for each column."""
    _sweep(plan, "scale", (out, source, exponents), add)
    return out


def rescale(
    plan: Plan, a: View, rows: View, cols: View, signs: tuple[int, int], report: bool = False
) -> View:
    """Returns a[i, j] * 2**(±rows[i] ± cols[j]). May `report` it as inaccurate if that is not exact."""
    out = plan.allocate_like(a)
    _sweep(plan, "rescale", (out, a, rows, cols), signs, status=(STATUS if report else NULL,))
    return out


def band(plan: Plan, out: View, source: View, below: int, above: int, rest: Rest = Rest.ZEROS) -> View:
    """Copy the diagonal, `below` diagonals under it and `above` over it."""
    _sweep(plan, "band", (out, source), below, above, rest)
    return out


def magnitudes(plan: Plan, a: View) -> View:
    """|re| + |im| of each entry, in a's dtype."""
    _sweep(plan, "magnitudes", (out := plan.allocate_like(a), a))
    return out


def identity(plan: Plan, dtype: DType, batch_count: int, n: int) -> View:
    one = np.ones(1, dtype).view(WORD)
    place = int(one.argmax())  # of the only word that is not zero
    plan.fill(line := plan.allocate(dtype, 1, 2 * n - 1, 1), 0, ((n - 1) * len(one) + place, int(one[place])))
    return windows(line, batch_count)


def windows(line: View, batch_count: int) -> View:
    """The square matrix whose rows are windows on one vector, with its middle entry on the diagonal."""
    n = line.rows // 2 + 1
    return View(line.data, n - 1, line.dtype, batch_count, n, n, 0, -1, 1)
