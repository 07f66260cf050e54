"""What the torch and JAX layers are built on. Not public.

Nothing is checked, and with device arrays nothing waits. `info` is an array of the caller's kind, with the
matrices' batch shape. A singular member's x is NaN, and so are all results after a barrier's time-out.
`lu_solve(..., check_finite=False, errors="nan")` completes the set.
"""

from typing import Any

import numpy as np

from ..algorithms.factors import determinant
from ..arrays.layouts import matrices
from ..arrays.operands import as_operand
from ..arrays.placement import Placement, place
from ..drivers.solving import Options
from ..drivers.streaming import over_batch
from ..runtime.stream import Result, Stream
from ..runtime.views import INT, Shape, View
from . import determinants
from .decompositions import _factor
from .options import prepare
from .solvers import _bind, _invert, _operands, _solve


def solve(a: Any, b: Any, keep_factors: bool = False) -> tuple[Any, ...]:
    """x and info; with `keep_factors`, also lu and piv. b has a's dtype."""
    a, b = _operands(a, b)
    system = _bind(a, b, None, False, False, None, "nan")
    if keep_factors:
        system = system._replace(options=system.options._replace(keep_factors=True))
    placement, result = _solve(a, b, system, None)
    if not result.arrays:  # nothing to solve for
        lu, piv, info = lu_factor(a)
        return (result.delivered, info, lu, piv) if keep_factors else (result.delivered, info)
    shapes = {"info": a.shape[:-2]} | ({"lu": a.shape, "piv": a.shape[:-1]} if keep_factors else {})
    return result.delivered, *_delivered(placement, result, **shapes)


def inv(a: Any) -> tuple[Any, ...]:
    """The inverse and info."""
    a, dtype, placement, name = prepare(a, True, None, None)
    if a.size == 0:
        return lu_factor(a)[::2]
    options = Options(name, check=False, nan_width=a.shape[-1], wait=placement.on_host)
    return _delivered(placement, _invert(placement, a, dtype, options), x=a.shape, info=a.shape[:-2])


def lu_factor(a: Any) -> tuple[Any, ...]:
    """lu, piv and info."""
    a, dtype, placement, name = prepare(a, False, None, None)
    shapes = {"lu": a.shape, "piv": (*a.shape[:-2], min(a.shape[-2:])), "info": a.shape[:-2]}
    if a.size == 0:
        empties = map(np.zeros, shapes.values(), (dtype, INT, INT))
        return tuple(map(placement.deliver_host, empties))
    return _delivered(placement, _factor(placement, a, dtype, name, False, wait=placement.on_host), **shapes)


def det(lu: Any, piv: Any) -> list[Any]:
    """From `lu_factor`'s results: the sign, the log of the modulus, and the value in double precision."""
    lu, piv = as_operand(lu, "lu"), as_operand(piv, "piv")
    stream, _ = placement = place(None, lu.dtype, lu, piv)

    def operation(stream: Stream, *factors: View) -> Result:
        return stream.run(determinant, factors, wait=False)

    result = None
    if lu.size:
        factors = matrices(stream, lu, lu.dtype), matrices(stream, piv.reshape((*piv.shape, 1)), INT)
        result = over_batch(placement, operation, factors, (lu.dtype, INT))
    return determinants.deliver(placement, result, lu.shape[:-2], lu.dtype, "sign", "log", "value")


def _delivered(placement: Placement, result: Result, **shapes: Shape) -> tuple[Any, ...]:
    return tuple([placement.deliver(result[name], shape) for name, shape in shapes.items()])
