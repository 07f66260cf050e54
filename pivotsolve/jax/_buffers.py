"""XLA's buffers as our operands, and our results into XLA's buffers."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax.experimental.buffer_callback import Buffer, ExecutionContext

Kernel = Callable[..., Sequence[Any]]

_HOST = 1  # DLPack's kDLCPU


def run(kernel: Kernel, context: ExecutionContext, outputs: Sequence[Buffer], *inputs: Buffer) -> None:
    """XLA calls this from its own threads. The buffers are in C order, and live only until it returns.

    `kernel` gives one array for each output, of that output's shape and dtype. No buffer is empty.
    """
    if inputs[0].__dlpack_device__()[0] != _HOST:
        raise NotImplementedError(
            "pivotsolve.jax cannot read this device's memory: put the arrays on the CPU"
        )
    for output, result in zip(outputs, kernel(*map(np.asarray, inputs)), strict=True):
        np.asarray(output)[...] = result
