"""Keeps a sharded batch sharded. XLA would gather the operands of a call that it knows nothing about."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.core import ShapedArray
from jax.experimental.custom_partitioning import custom_partitioning
from jax.extend.core import Primitive
from jax.interpreters import mlir
from jax.sharding import AbstractMesh, Mesh, NamedSharding, PartitionSpec


def lower_without_mesh(
    context: mlir.LoweringRuleContext, *operands: Any, function: Callable[..., Any]
) -> Any:
    """Traces `function` for plain arrays, whatever mesh the caller has set."""
    with jax.sharding.use_abstract_mesh(AbstractMesh((), ())):
        context = context.replace(avals_in=_plain(context.avals_in), avals_out=_plain(context.avals_out))
        return mlir.lower_fun(function)(context, *operands)


def _plain(arrays: Sequence[Any]) -> list[ShapedArray]:
    return [ShapedArray(x.shape, x.dtype) for x in arrays]


# One device's part. Under a caller's explicit mesh it would get constraints that XLA can no longer resolve.
_part = Primitive("pivotsolve_part")
_part.multiple_results = True
_part.def_abstract_eval(lambda *_, function, results: results)
mlir.register_lowering(_part, lambda *given, function, results: lower_without_mesh(*given, function=function))


def may_split(context: mlir.LoweringRuleContext) -> bool:
    """Whether a batch may be spread over a mesh. Under `shard_map`, it is one device's part already.

    Only Shardy takes a rule. Under the deprecated partitioner, GSPMD, the operands are gathered.
    """
    mesh = getattr(context.module_context.axis_context, "abstract_mesh", None)
    batch = context.avals_out[0].shape[: context.avals_in[0].ndim - 2]
    return (
        jax.config.jax_use_shardy_partitioner and mesh is not None and mesh.size > 1 and math.prod(batch) > 1
    )


def by_batch(
    local: Callable[..., Any], operands: Sequence[ShapedArray], results: Sequence[ShapedArray]
) -> Any:
    """Each device runs `local` on its members. XLA has that traced once it has chosen the shardings."""
    batch = results[0].shape[: operands[0].ndim - 2]

    def shardings(mesh: Mesh, leader: Any, arrays: Sequence[Any]) -> tuple[NamedSharding, ...]:
        """Like the leader's batch, but for axes that are broadcast or do not divide evenly."""
        specs = zip(leader.sharding.spec, batch, strict=False)
        names = [name if size % _devices(mesh, name) == 0 else None for name, size in specs]
        along = [[n if size > 1 else None for n, size in zip(names, x.shape, strict=False)] for x in arrays]
        return tuple(NamedSharding(mesh, PartitionSpec(*spec)) for spec in along)

    def partition(mesh: Mesh, given: Sequence[Any], wanted: Sequence[Any]) -> Any:
        outputs = shardings(mesh, wanted[0], wanted)
        parts = [ShapedArray(s.shard_shape(x.shape), x.dtype) for s, x in zip(outputs, wanted, strict=True)]
        part = functools.partial(_part.bind, function=local, results=tuple(parts))
        return mesh, part, outputs, shardings(mesh, wanted[0], given)

    def factors(x: ShapedArray, name: str) -> str:
        """Only the batch axes that are not broadcast have their names in common."""
        shared = [size == whole > 1 for size, whole in zip(x.shape, batch, strict=False)]
        return " ".join(f"batch{i}" if any(shared[i : i + 1]) else f"{name}_{i}" for i in range(x.ndim))

    def blanks(*_: Any) -> Any:
        return tuple(jax.lax.full(x.shape, 0, x.dtype) for x in results)

    sides = {"operand": operands, "result": results}
    rule = " -> ".join(
        ", ".join(factors(x, f"{side}{i}") for i, x in enumerate(sides[side])) for side in sides
    )
    partitioned = custom_partitioning(blanks)  # traced only for the types of the results
    partitioned.def_partition(partition, sharding_rule=rule)
    return partitioned


def _devices(mesh: Mesh, names: str | tuple[str, ...] | None) -> int:
    return math.prod(mesh.shape[name] for name in ((names,) if isinstance(names, str) else names or ()))
