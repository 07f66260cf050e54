"""Kernels launched from Python, which XLA calls back with its buffers."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array, ShapeDtypeStruct
from jax.experimental.buffer_callback import Buffer, ExecutionContext, buffer_callback
from jax.interpreters import mlir

from ..arrays import cuda

Kernel = Callable[..., Sequence[Any]]  # a function of api/nonblocking.py, with its options

_HOST = 1  # DLPack's kDLCPU


def call(kernel: Kernel, results: Sequence[ShapeDtypeStruct], *operands: Array) -> Any:
    return buffer_callback(functools.partial(run, kernel), results)(*operands)


def reserved(context: mlir.LoweringRuleContext, kernel: Kernel) -> Callable[..., Any]:
    """`call`, for code that is lowered while XLA partitions the program. JAX drops callbacks that appear so
    late, so this registers one now, and names it by its index as `buffer_callback` would."""
    module, count = context.module_context, len(context.avals_in)
    index = np.uint64(len(module.host_callbacks))
    module.add_host_callback(lambda xla, *buffers: run(kernel, xla, buffers[count:], *buffers[:count]))
    target = f"xla_buffer_python_{'cpu' if module.platforms[0] == 'cpu' else 'gpu'}_callback"
    return lambda results, *operands: jax.ffi.ffi_call(target, results)(*operands, index=index)


def run(kernel: Kernel, context: ExecutionContext, outputs: Sequence[Buffer], *inputs: Buffer) -> None:
    """XLA calls this from its own threads. The buffers are in C order, and live only until it returns."""
    memory, card = inputs[0].__dlpack_device__()
    if memory == _HOST:
        kernel(*map(np.asarray, inputs), out=tuple(map(np.asarray, outputs)))
    elif memory == cuda.DLPACK_MEMORY:
        adopted = functools.partial(cuda.adopted, stream=cuda.stream_of(card, context.stream))
        kernel(*map(adopted, inputs), out=tuple(map(adopted, outputs)))
    else:
        raise NotImplementedError(
            "pivotsolve.jax reads the memory of the CPU and of CUDA's cards, but not this"
        )
