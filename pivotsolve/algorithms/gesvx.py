"""Solving and factoring with all their options, each as one plan: structure, scaling, precision, checks.

An output named `matrix` is the matrix that was factored. If it was scaled, `row_powers` and `col_powers`
come with it (see geequ.py), and the matrix as it was `given`, since scaling may let entries underflow.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..runtime.plan import Plan
from ..runtime.targets import Target
from ..runtime.views import DType, View, real_type
from ..tuning.settings import settings_for
from . import geequ
from .blas.lacpy import Rest, clone, converted, identity
from .checks import allocate_stats, backward_errors, check_finite, norms
from .gbsv import Band
from .gesv import gesv, structured
from .getrf import getrf
from .getrs import getrs, row_order
from .precision import gains_from_mixed, is_mixed_by_default
from .trtrs import solve_filled


class Solving(NamedTuple):
    overwrite: bool = False
    check: bool = True
    mixed: bool | None = False  # None leaves it to the device
    equilibrate: bool = False
    structure: tuple[int, int, Rest] | None = None  # the band to read, and what the rest is
    transposed: bool = False
    nan: bool = False  # what is no solution becomes NaN
    also: tuple[str, ...] = ()  # which of info, lu and piv are wanted beside x
    pivot_base: int = 0
    with_info: bool = True  # a call that raises nothing may do without
    reported: bool = False  # the statistics are wanted even if there is nothing to warn of
    band: Band | None = None  # nothing else of the matrix is read, and the solve is `gbsv`'s
    trans: int = 0  # LAPACK's, for a band that is not checked

    @property
    def triangle(self) -> str:
        """Which triangle holds the whole matrix of the system: "lower", "upper", or neither."""
        below, above, rest = self.structure or (1, 1, Rest.ZEROS)
        if rest != Rest.ZEROS or (below and above):
            return ""
        return "lower" if bool(below) != self.transposed else "upper"

    def goes_mixed(self, target: Target, a: View, b: View) -> bool:
        if self.mixed is False or self.triangle or self.band:
            return False
        settings = settings_for(target, a.dtype)
        if self.mixed:
            return gains_from_mixed(settings, a.rows, b.cols)
        in_place = self.overwrite and not self.check  # which is asked for to save memory
        return not in_place and is_mixed_by_default(settings, a.dtype, a.rows, b.cols)


class Keeping(NamedTuple):
    mixed: bool = False
    equilibrate: bool = False
    matrix: bool = True  # it is kept too
    borrowed: bool = False  # a is the caller's, who may change it later
    overwrite: bool = False
    estimate: bool = True  # rcond
    wait: bool = True
    band: Band | None = None


class Steps(NamedTuple):
    """The builders of a repair that depend on the kind of matrix."""

    scale_matrix: Callable[..., dict[str, View]]
    factor: Callable[..., dict[str, View]]
    substitute: Callable[..., View]
    measure: Callable[..., dict[str, View]]


@functools.cache  # so that the builders are the same objects each time, as the keys of plans must be
def steps_for(band: Band | None) -> Steps:
    if band:
        return Steps(*(getattr(band, name) for name in Steps._fields))
    return Steps(geequ.scale_matrix, _factor_dense, getrs, measure)


def gesvx(plan: Plan, a: View, b: View | None, strategy: str, options: Solving) -> dict[str, View]:
    """Returns what `gesv` does, and if checked also the `matrix` and `b`, which by default is the identity.

    Where mixed precision pays there is no x yet, only factors in single precision for the host to refine.
    """
    check, overwrite, inverting = options.check, options.overwrite, b is None and not options.equilibrate
    band, steps = options.band, steps_for(options.band)
    if options.structure and not band:
        a, overwrite = structured(plan, a, *options.structure, check), True
    elif options.structure and check:
        check_finite(plan, a)
    a = a.transposed() if options.transposed else a
    b = b or identity(plan, a.dtype, a.batch_count, a.rows)
    if options.goes_mixed(plan.target, a, b):
        return factor(plan, a, strategy, Keeping(True, options.equilibrate, estimate=check)) | {"b": b}
    system, right = {"matrix": a, "b": b}, b
    if options.equilibrate:
        system |= steps.scale_matrix(plan, a) | {"given": a}
        a, overwrite = system["matrix"], True
        right, b_powers = geequ.scale_right_sides(plan, b, system["row_powers"]).values()
    if band:
        solved = band.gbsv(plan, a, right, options.trans, check, options.nan)
    elif options.triangle:
        solved = solve_filled(plan, a, right, options.triangle == "lower", check, options.nan)
    else:
        flags = overwrite, check, inverting, "lu" in options.also, options.nan, options.reported
        solved = gesv(plan, a, right, strategy, *flags, options.pivot_base, options.with_info)
    if options.equilibrate:
        if check:
            steps.measure(plan, a, solved["stats"], solved["info"], right, solved["x"], 0, componentwise=True)
        solved["x"] = geequ.unscale_solution(plan, solved["x"], system["col_powers"], b_powers, check)
    return solved | system if check else {name: solved[name] for name in ("x", "info", *options.also)}


def invert(plan: Plan, a: View, strategy: str, options: Solving) -> dict[str, View]:
    return gesvx(plan, a, None, strategy, options)


def solve_stored_band(plan: Plan, ab: View, b: View, strategy: str, options: Solving) -> dict[str, View]:
    assert options.band
    return gesvx(plan, options.band.matrix(ab), b, strategy, options)


def factor(plan: Plan, a: View, strategy: str, options: Keeping) -> dict[str, View]:
    """Returns `lu`, `piv`, `info`, `stats`, the rows' `order`, and perhaps the `matrix`."""
    a = clone(plan, a) if options.matrix and options.borrowed else a
    kept, overwrite, steps = {"matrix": a}, options.overwrite, steps_for(options.band)
    if options.equilibrate:
        kept, overwrite = steps.scale_matrix(plan, a) | ({"given": a} if options.matrix else {}), True
    a = kept["matrix"] if options.matrix else kept.pop("matrix")
    return kept | steps.factor(plan, a, strategy, overwrite and not options.matrix, options)


def _factor_dense(plan: Plan, a: View, strategy: str, overwrite: bool, options: Keeping) -> dict[str, View]:
    dtype = single_type(a.dtype) if options.mixed else a.dtype
    kept = getrf(plan, a, strategy, dtype, overwrite, True, options.estimate, options.wait)
    kept["stats"] = converted(plan, kept["stats"], real_type(a.dtype))
    return kept | {"order": row_order(plan, kept["piv"], a.rows)}


def substitute(
    plan: Plan,
    lu: View,
    piv: View,
    order: View,
    info: View,
    stats: View,
    matrix: View | None,
    row_powers: View | None,
    col_powers: View | None,
    b: View,
    trans: int,
    nan: bool,
) -> dict[str, View]:
    """A solve with the outputs of `factor`. Returns `x`, and if there is a matrix, its `errors`."""
    of_equations, of_unknowns = geequ.roles(row_powers, col_powers, trans)
    if of_equations:
        b, b_powers = geequ.scale_right_sides(plan, b, of_equations).values()
    x = getrs(plan, converted(plan, lu, b.dtype), piv, b, trans, order, info, nan)
    errors = plan.null(stats.dtype)
    if matrix:
        matrix = converted(plan, matrix, b.dtype)
        errors = measure(plan, matrix, stats, info, b, x, trans, bool(of_equations))["errors"]
    if of_unknowns:
        x = geequ.unscale_solution(plan, x, of_unknowns, b_powers, bool(matrix))
    return {"x": x, "errors": errors}


def measure(
    plan: Plan, matrix: View, stats: View, info: View, b: View, x: View, trans: int, componentwise: bool
) -> dict[str, View]:
    """`backward_errors` of the system that `trans` stands for."""
    if trans:
        matrix = matrix.transposed()
        stats = norms(plan, matrix, allocate_stats(plan, matrix))
    return backward_errors(plan, matrix, b, x, stats, info, None, trans == 2, componentwise)


def single_type(dtype: DType) -> DType:
    return np.dtype("F" if dtype.kind == "c" else "f")
