"""Equilibration: rows, and then columns, are divided by powers of two, which rounds nothing.

With R, C and S the diagonal matrices of `row_powers`, `col_powers` and `b_powers`, A x = b becomes

    (R⁻¹ A C⁻¹) y = R⁻¹ b S⁻¹,    x = C⁻¹ y S.

S keeps y and the residual away from the ends of the type's range. Powers lie in one row for each matrix.
"""

from typing import TypeVar

import numpy as np

from ..runtime.plan import Plan
from ..runtime.source import kernel
from ..runtime.views import INT, DType, View
from .blas.lacpy import rescale
from .blas.lange import by_columns

VOID_POWER = 2**30  # of a line that holds NaN or inf; as in kernels/checks/powers.h

Powers = TypeVar("Powers", bound=View | None)


def safe_power(dtype: DType) -> int:
    """Between two to this power and its reciprocal, twice the type's digits still fit in its range."""
    info = np.finfo(dtype)
    return int(-info.minexp - 2 * info.nmant)


def column_powers(
    plan: Plan,
    a: View,
    rows: View | None = None,
    slack: int = 0,
    infinities: int = 0,
    out: View | None = None,
) -> View:
    """See kernels/checks/column_powers.cl."""
    views = (out := out or plan.allocate(INT, a.batch_count, 1, a.cols), a, rows or plan.null(INT))
    threads, slices, groups, work = by_columns(plan, a)
    function = kernel("checks/column_powers", a.dtype, threads)
    plan.launch(function, groups, views, views, a.shape, slices, slack, infinities, work=work)
    return out


def powers(plan: Plan, a: View, start: View | None = None) -> dict[str, View]:
    """Those that bring each line's largest entry to about 1. The columns may `start` with some."""
    rows = column_powers(plan, a.transposed(), start)
    return {"row_powers": rows, "col_powers": column_powers(plan, a, rows)}


def scaled(plan: Plan, a: View, row_powers: View, col_powers: View) -> View:
    return rescale(plan, a, row_powers, col_powers, (-1, -1))


def scale_matrix(plan: Plan, a: View) -> dict[str, View]:
    """Returns the scaled `matrix` and its `powers`."""
    found = powers(plan, a)
    return {"matrix": scaled(plan, a, **found)} | found


def unscale_matrix(plan: Plan, a: View, row_powers: View, col_powers: View) -> View:
    return rescale(plan, a, row_powers, col_powers, (1, 1))


def roles(row_powers: Powers, col_powers: Powers, trans: int) -> tuple[Powers, Powers]:
    """The powers of the equations, and those of the unknowns."""
    return (col_powers, row_powers) if trans else (row_powers, col_powers)


def scale_right_sides(plan: Plan, b: View, row_powers: View) -> dict[str, View]:
    """Returns the scaled `b` and `b_powers`."""
    b_powers = column_powers(plan, b, row_powers, safe_power(b.dtype))
    return {"b": scaled(plan, b, row_powers, b_powers), "b_powers": b_powers}


def unscale_solution(plan: Plan, y: View, col_powers: View, b_powers: View, report: bool = False) -> View:
    """Returns x. May `report` that it overflowed, or lost digits to underflow."""
    return rescale(plan, y, col_powers, b_powers, (-1, 1), report)


def scale_solution(plan: Plan, x: View, col_powers: View, b_powers: View) -> View:
    """Returns y."""
    return rescale(plan, x, col_powers, b_powers, (1, -1))
