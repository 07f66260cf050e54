"""A function of `api/nonblocking.py` as a JAX primitive, with its rules for types, batching and lowering.

The operands of a call have the same number of batch axes, and the first operand is a batch of matrices.
A *solver's* last operand is b, which is never a vector, and its first result is x. Its operands' batches
broadcast. All other results have the first operand's batch.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax._src.dispatch import apply_primitive, prim_requires_devices_during_lowering
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from . import _lowering
from ._lowering import Arrays

Rule = Callable[..., Any]


class Member(NamedTuple):
    """One matrix's part of a result."""

    shape: tuple[int, ...]
    dtype: Any
    blank: int = 0  # its value if an operand is empty


class Operation:
    """`members(a, **options)` describes the results but x. The options are `function`'s keywords.

    The first `unread` operands are only there to be differentiated, and `function` does not get them.
    """

    def __init__(
        self,
        name: str,
        function: Callable[..., Sequence[Any]],
        members: Callable[..., Sequence[Member]] = lambda a, **options: (),
        solver: bool = False,
        unread: int = 0,
    ) -> None:
        self._function, self._members, self._solver, self._unread = function, members, solver, unread
        self._primitive = primitive = Primitive(f"pivotsolve_{name}")
        primitive.multiple_results = True
        primitive.def_impl(functools.partial(apply_primitive, primitive))
        primitive.def_abstract_eval(self._types)
        batching.primitive_batchers[primitive] = self._batched
        mlir.register_lowering(primitive, self._lower)
        prim_requires_devices_during_lowering.add(primitive)  # to plan for the card, and to read shardings

    def __call__(self, *operands: Array, **options: Any) -> Arrays:
        if self._solver:
            operands = *operands[:-1], _spread(*operands)
        return tuple(self._primitive.bind(*operands, **options))

    def defjvp(self, rule: Rule) -> Rule:
        """`rule(operands, tangents, **options)` gives the results, and then the tangents of the first few.

        None stands for a tangent of zero. Without a rule, differentiating raises. `jax.custom_jvp` is no
        substitute: differentiating a `scan` drops it, and a second derivative then finds no rule.
        """

        def jvp(operands: Arrays, tangents: Sequence[Any], **options: Any) -> Any:
            results, *found = rule(operands, [None if type(t) is ad.Zero else t for t in tangents], **options)
            pairs = itertools.zip_longest(results, found)
            return results, [ad.Zero(jax.typeof(x).to_tangent_aval()) if t is None else t for x, t in pairs]

        ad.primitive_jvps[self._primitive] = jvp
        return rule

    def deftranspose(self, rule: Rule) -> Rule:
        """A solver is linear in b. `rule(*matrices, cotangent of x, **options)` gives b's cotangent."""

        def transpose(cotangents: Sequence[Any], *operands: Any, **options: Any) -> list[Any]:
            *matrices, _ = operands
            if ad.is_undefined_primal(matrices[0]):
                raise TypeError("a solve cannot be transposed in its matrix, since it is linear only in b")
            y = cotangents[0]
            return [None] * len(matrices) + [None if type(y) is ad.Zero else rule(*matrices, y, **options)]

        ad.primitive_transposes[self._primitive] = transpose
        return rule

    def _types(self, *operands: ShapedArray, **options: Any) -> list[ShapedArray]:
        a = operands[0]
        others = [_with_members(a, a.ndim - 2, *member[:2]) for member in self._members(a, **options)]
        return [operands[-1].update(weak_type=False), *others] if self._solver else others

    def _batched(self, operands: Arrays, axes: Sequence[int | None], **options: Any) -> Any:
        """The mapped axis becomes one more batch axis. A matrix that is not mapped is factored once."""
        fronts = [
            x[None] if i is None else jnp.moveaxis(x, i, 0) for x, i in zip(operands, axes, strict=True)
        ]
        results = self(*fronts, **options)
        mapped = len(results) if axes[0] is not None else int(self._solver)
        others = [x[0] for x in results[mapped:]]
        return [*results[:mapped], *others], [0] * mapped + [None] * len(others)

    def _lower(self, context: mlir.LoweringRuleContext, *operands: Any, **options: Any) -> Any:
        if any(x.size == 0 for x in context.avals_in):
            blanks = [0] * self._solver + [m.blank for m in self._members(context.avals_in[0], **options)]
            results = zip(context.avals_out, blanks, strict=True)
            arrays = [functools.partial(jnp.full, x.shape, blank, x.dtype) for x, blank in results]
            return mlir.lower_fun(lambda *_: [array() for array in arrays])(context, *operands)
        context = context.replace(avals_in=context.avals_in[self._unread :])
        kernel = functools.partial(self._function, **options)
        return _lowering.lower(context, operands[self._unread :], kernel, self._solver)


def _with_members(x: ShapedArray, batch_axes: int, shape: tuple[int, ...] = (), dtype: Any = bool) -> Any:
    """The type of an array with x's batch, sharded like it and varying over the same manual axes."""
    spec = jax.sharding.PartitionSpec(*x.sharding.spec[:batch_axes], *[None] * len(shape))
    sharding = jax.sharding.NamedSharding(x.sharding.mesh, spec)
    return x.update(shape=(*x.shape[:batch_axes], *shape), dtype=dtype, weak_type=False, sharding=sharding)


def _spread(*operands: Array) -> Array:
    """b with the type of x. Adding zeros broadcasts it, shards it and makes it vary under `shard_map` by
    JAX's own rules, whose transposes then sum the cotangent over all of that."""
    *matrices, b = operands
    axes = b.ndim - 2
    for x in matrices:
        if _with_members(jax.typeof(x), axes) != _with_members(jax.typeof(b), axes):
            b = b + jnp.zeros_like(x.sum(tuple(range(axes, x.ndim))), b.dtype)[..., None, None]
    return b
