"""From an operation to what XLA runs: split the batch among the devices, and call a kernel on each part."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array, ShapeDtypeStruct
from jax.interpreters import mlir

from . import _callback, _launches, _sharding
from ._callback import Kernel

Arrays = tuple[Array, ...]


def lower(context: mlir.LoweringRuleContext, operands: Sequence[Any], kernel: Kernel, solver: bool) -> Any:
    if not all(isinstance(size, int) for x in context.avals_in for size in x.shape):
        raise NotImplementedError("pivotsolve.jax plans its launches for fixed shapes, not for symbolic ones")
    axes = context.avals_in[0].ndim - 2
    members = [ShapeDtypeStruct(x.shape[axes:], x.dtype) for x in context.avals_out]
    is_split = _sharding.may_split(context)
    call = _callback.reserved(context, kernel) if is_split else functools.partial(_callback.call, kernel)
    if card := _launches.card_for(context):
        call = functools.partial(_launches.call, card, kernel, call)
    local: Callable[..., Arrays] = functools.partial(_solved if solver else _mapped, call, members)
    if is_split:
        local = _sharding.by_batch(local, context.avals_in, context.avals_out)
    return _sharding.lower_without_mesh(context, *operands, function=local)


def _mapped(call: Callable[..., Any], members: Sequence[ShapeDtypeStruct], *operands: Array) -> Arrays:
    """A kernel sees one batch axis. These operands have the same batch."""
    batch = operands[0].shape[:-2]
    count = math.prod(batch)
    results = call(
        [ShapeDtypeStruct((count, *x.shape), x.dtype) for x in members],
        *[x.reshape(count, *x.shape[len(batch) :]) for x in operands],
    )
    return tuple(x.reshape((*batch, *x.shape[1:])) for x in results)


def _solved(call: Callable[..., Any], members: Sequence[ShapeDtypeStruct], *operands: Array) -> Arrays:
    """Where one matrix meets several members of b, those become further columns."""
    *matrices, b = operands
    axes = b.ndim - 2
    batch = jnp.broadcast_shapes(*[x.shape[:axes] for x in matrices])
    shared = [axis for axis in range(axes) if batch[axis] != b.shape[axis]]
    after_rows = range(axes + 1 - len(shared), axes + 1)
    moved = jnp.moveaxis(b, shared, after_rows)
    b = moved.reshape(*batch, b.shape[-2], -1)
    matrices = [jnp.broadcast_to(x, batch + x.shape[axes:]) for x in matrices]
    x, *others = _mapped(call, [ShapeDtypeStruct(b.shape[-2:], b.dtype), *members[1:]], *matrices, b)
    return jnp.moveaxis(x.reshape(moved.shape), after_rows, shared), *others
