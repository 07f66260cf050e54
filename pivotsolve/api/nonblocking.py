"""What the torch and JAX layers are built on. Not public.

Nothing is checked, and with device arrays nothing waits. `info` is an array of the caller's kind, with the
matrices' batch shape. A singular member's x is NaN, and so are all results after a barrier's time-out.
`out` is empty, or has an array for each result. With `vectors`, b and x have no axis for columns.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..algorithms import determinant
from ..arrays.operands import as_operand
from ..arrays.outputs import Output
from ..arrays.strided import Strided, broadcast_to
from ..drivers.calls import perform
from ..drivers.prepared import Call
from ..runtime.views import real_type
from . import solvers
from .banded import band_of, banded_call
from .decompositions import lu_factor_call
from .triangular import triangular_call

Arrays = tuple[Any, ...]


def solve(
    a: Any,
    b: Any,
    keep_factors: bool = False,
    *,
    vectors: bool = False,
    pivot_base: int = 0,
    out: Arrays = (),
) -> Arrays:
    """x and info; with `keep_factors`, also lu and piv. b has a's dtype."""
    prepare = _solve_vectors_call if vectors else _solve_call
    also = ("info", "lu", "piv") if keep_factors else ("info",)
    results = perform(prepare, {"a": a, "b": b}, None, None, out, also=also, pivot_base=pivot_base)[0]
    if 0 in b.shape:  # nothing was solved for, but there may be matrices to factor
        perform(_lu_factor_call, {"a": a}, None, None, results[1:], names=also, pivot_base=pivot_base)
    return results


def inv(a: Any, *, out: Arrays = ()) -> Arrays:
    """The inverse and info."""
    return perform(_inv_call, {"a": a}, None, None, out)[0]


def lu_factor(a: Any, *, pivot_base: int = 0, out: Arrays = ()) -> Arrays:
    """lu, piv and info."""
    return perform(_lu_factor_call, {"a": a}, None, None, out, pivot_base=pivot_base)[0]


def lu_solve(
    lu: Any, piv: Any, b: Any, trans: int = 0, *, vectors: bool = False, pivot_base: int = 0, out: Arrays = ()
) -> Arrays:
    """x alone. The batches of lu and piv broadcast, since vmap may map only one of them."""
    if lu.shape[:-1] != piv.shape:
        shape = (*np.broadcast_shapes(lu.shape[:-1], piv.shape), lu.shape[-1])
        lu = broadcast_to(as_operand(lu, "lu"), shape)
    prepare, given = _lu_solve_vectors_call if vectors else _lu_solve_call, {"lu": lu, "piv": piv, "b": b}
    return perform(prepare, given, "auto", None, out, trans=trans, pivot_base=pivot_base)[0]


def solve_triangular(
    a: Any, b: Any, trans: int, lower: bool, unit_diagonal: bool, *, out: Arrays = ()
) -> Arrays:
    """x alone. Only the triangle is read. A zero on its diagonal makes x NaN."""
    options = {"trans": trans, "lower": lower, "unit": unit_diagonal}
    return perform(_triangular_call, {"a": a, "b": b}, "auto", None, out, **options)[0]


def solve_banded(ab: Any, b: Any, below: int, above: int, trans: int, *, out: Arrays = ()) -> Arrays:
    """x alone, for SciPy's band storage."""
    return perform(
        _banded_call, {"ab": ab, "b": b}, "auto", None, out, band=band_of((below, above)), trans=trans
    )[0]


def det(a: Any, *, out: Arrays = ()) -> Arrays:
    """The determinant's sign, the log of its modulus, and its value, all in a's precision."""
    return perform(_det_call, {"a": a}, None, None, out)[0]


def adjugate(a: Any, inverse: bool = False, *, out: Arrays = ()) -> Arrays:
    """The adjugate alone, or the inverse, whatever the units of the rows. a is not empty."""
    return perform(_adjugate_call, {"a": a}, None, None, out, inverse=inverse)[0]


def _for_vectors(prepare: Callable[..., Call], *arguments: Any, **options: Any) -> Call:
    """A vector lies in memory as a column does, so only the result's shape differs."""
    *matrices, b, strategy = arguments
    call = prepare(*matrices, b.reshape((*b.shape, 1)), strategy, **options)
    call.results["x"] = call.results["x"]._replace(shape=call.results["x"].shape[:-1])
    return call


_solve_call = functools.partial(solvers.solve_call, check=False, errors="nan")
_inv_call = functools.partial(solvers.inv_call, check=False, errors="nan", also=("info",))
_lu_factor_call = functools.partial(lu_factor_call, check=False, errors="nan", names=("lu", "piv", "info"))
_lu_solve_call = functools.partial(solvers.lu_solve_call, check=False, errors="nan")
_triangular_call = functools.partial(triangular_call, check=False, errors="nan")
_banded_call = functools.partial(banded_call, check=False, check_finite=False, errors="nan")
_solve_vectors_call = functools.partial(_for_vectors, _solve_call)
_lu_solve_vectors_call = functools.partial(_for_vectors, _lu_solve_call)


def _det_call(a: Strided, strategy: str) -> Call:
    one, zero = Output(a.shape[:-2], a.dtype, 1), Output(a.shape[:-2], real_type(a.dtype))
    results = {"sign": one, "log": zero, "value": one}
    return Call(determinant.determinant, (strategy, False), (a.dtype,), results, wait=False)


def _adjugate_call(a: Strided, strategy: str, *, inverse: bool) -> Call:
    return Call(
        determinant.adjugate, (strategy, inverse), (a.dtype,), {"x": Output(a.shape, a.dtype)}, wait=False
    )
