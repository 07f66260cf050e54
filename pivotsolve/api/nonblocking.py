"""What the torch and JAX layers are built on. Not public.

Nothing is checked, and with device arrays nothing waits. `info` is an array of the caller's kind, with the
matrices' batch shape. A singular member's x is NaN, and so are all results after a barrier's time-out.
"""

from typing import Any

import numpy as np

from ..algorithms.factors import determinant
from ..arrays.layouts import converted, download, matrices
from ..arrays.operands import as_operand
from ..arrays.placement import Placement, place
from ..arrays.strided import broadcast_to
from ..drivers.solving import Options
from ..drivers.streaming import over_batch
from ..runtime.stream import Result, Stream
from ..runtime.views import INT, Shape, View, real_type
from . import solvers
from .decompositions import _factor
from .options import prepare
from .solvers import _bind, _invert, _solve


def solve(a: Any, b: Any, keep_factors: bool = False) -> tuple[Any, ...]:
    """x and info; with `keep_factors`, also lu and piv. b has a's dtype."""
    a, b = as_operand(a, "a"), as_operand(b, "b")
    system = _bind(a, b, None, False, False, None, "nan", False, None, False, False, keep_factors)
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


def lu_solve(lu: Any, piv: Any, b: Any, trans: int = 0) -> tuple[Any, ...]:
    """x alone. The batches of lu and piv broadcast, since vmap may map only one of them."""
    if lu.shape[:-1] != piv.shape:
        lu = broadcast_to(
            as_operand(lu, "lu"), (*np.broadcast_shapes(lu.shape[:-1], piv.shape), lu.shape[-1])
        )
    return (solvers.lu_solve((lu, piv), b, trans, check_finite=False, errors="nan"),)


def det(lu: Any, piv: Any) -> tuple[Any, ...]:
    """From `lu_factor`'s results: the sign, the log of the modulus, and the value, all in lu's precision."""
    lu, piv = as_operand(lu, "lu"), as_operand(piv, "piv")
    batch, dtype = lu.shape[:-2], lu.dtype
    stream, _ = placement = place(None, dtype, lu, piv)

    def operation(stream: Stream, *factors: View) -> Result:
        return stream.run(determinant, factors, wait=False)

    if lu.size == 0:
        empties = np.ones(batch, dtype), np.zeros(batch, real_type(dtype)), np.ones(batch, dtype)
        return tuple(map(placement.deliver_host, empties))
    factors = matrices(stream, lu, dtype), matrices(stream, piv.reshape((*piv.shape, 1)), INT)
    result = over_batch(placement, operation, factors, (dtype, INT))
    if placement.on_host:  # rounded there, since the device may have no doubles
        with np.errstate(over="ignore"):
            result.arrays["value"] = download(stream, result["value"]).astype(dtype)
    else:
        result.arrays["value"] = converted(stream, result["value"], dtype)
    return _delivered(placement, result, sign=batch, log=batch, value=batch)


def _delivered(placement: Placement, result: Result, **shapes: Shape) -> tuple[Any, ...]:
    return tuple([placement.deliver(result[name], shape) for name, shape in shapes.items()])
