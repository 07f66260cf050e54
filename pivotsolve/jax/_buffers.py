"""XLA's buffers as our operands, and our results into XLA's buffers."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax.experimental.buffer_callback import Buffer, ExecutionContext

from ..arrays import cuda

Kernel = Callable[..., Sequence[Any]]

_HOST = 1  # DLPack's kDLCPU


def run(kernel: Kernel, context: ExecutionContext, outputs: Sequence[Buffer], *inputs: Buffer) -> None:
    """XLA calls this from its own threads. The buffers are in C order, and live only until it returns.

    `kernel` gives one array for each output, of that output's shape and dtype. No buffer is empty.
    """
    memory, card = inputs[0].__dlpack_device__()
    if memory == _HOST:
        for output, result in zip(outputs, kernel(*map(np.asarray, inputs)), strict=True):
            np.asarray(output)[...] = result
    elif memory == cuda.DLPACK_MEMORY:
        stream = cuda.stream_of(card, context.stream)
        results = kernel(*[cuda.adopted(buffer, stream) for buffer in inputs])
        for output, result in zip(outputs, results, strict=True):
            result._copy_to(cuda.adopted(output, stream))
    else:
        raise NotImplementedError(
            "pivotsolve.jax reads the memory of the CPU and of CUDA's cards, but not this"
        )
