"""Determinants. d det A = trace(adj(A) dA), and d log det A = trace(A⁻¹ dA)."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax, numpy_dtype_promotion

from .. import _adjugate
from . import _ops
from ._factors import product
from ._lowering import Arrays

_JAX = _adjugate.Framework(
    jnp,
    lambda a: _ops.adjugate(a, inverse=False)[0],
    _ops.lu_factor,
    lambda lu, piv, b, adjoint: _ops.lu_solve(lu, piv, b, trans=2 * adjoint)[0],
    product,
    lax.stop_gradient,
)


@_ops.det.defjvp
def _det_jvp(operands: Arrays, tangents: Arrays) -> Any:
    return _ops.det(*operands), None, None, _trace(operands[0], tangents[0], inverse=False)


@_ops.slogdet.defjvp
def _slogdet_jvp(operands: Arrays, tangents: Arrays) -> Any:
    sign, _, _ = results = _ops.slogdet(*operands)
    trace = _trace(operands[0], tangents[0], inverse=True)
    turn = (trace - trace.real.astype(sign.dtype)) * sign if jnp.iscomplexobj(sign) else None
    return results, turn, trace.real


def _trace(a: Array, da: Array, inverse: bool) -> Array:
    return (_ops.adjugate(a, inverse=inverse)[0].mT * da if a.size else da).sum((-2, -1))


@_ops.adjugate.defjvp
def _adjugate_jvp(operands: Arrays, tangents: Arrays, inverse: bool) -> Any:
    (a,), (da,) = operands, tangents
    (x,) = _ops.adjugate(a, inverse=inverse)
    with numpy_dtype_promotion("standard"):  # the program may have asked for "strict"
        return (x,), -product(product(x, da), x) if inverse else _adjugate.derivative(_JAX, a, x, da)
