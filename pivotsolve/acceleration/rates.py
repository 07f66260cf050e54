"""How fast a device and its host are. They are timed once for a machine, and the result is kept on disk."""

import functools
import json
import os
import timeit
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..api.solvers import solve
from ..arrays.placement import to_device
from ..runtime import cache
from ..runtime.stream import Stream

ORDER, SMALL_ORDER = 1536, 64


class Rates(NamedTuple):
    """Seconds for each. A flop is a real one."""

    byte: float  # moved to or from the device
    column: float  # that the device factors
    flop: float  # of the device, in products
    host_entry: float  # of a matrix that is too small for its flops to count
    host_factor: float  # a flop of factoring
    host_solve: float  # a flop of solving for many columns


@functools.cache
def rates_of(stream: Stream, double: bool) -> Rates:
    key = stream.target.identity, os.cpu_count(), double, Rates._fields
    return Rates(
        *json.loads(cache.remembered(lambda: json.dumps(_timed(stream, double)).encode(), "rates", *key))
    )


def _timed(stream: Stream, double: bool) -> Rates:
    """NumPy always works in double precision. Single precision is taken to be twice as fast on the host."""
    a = np.random.default_rng(0).standard_normal((ORDER, ORDER))
    batch, device, share = a.reshape(-1, SMALL_ORDER, SMALL_ORDER), stream.device, 1 if double else 0.5
    typed = a if double else a.astype(np.float32)
    matrix, vector = to_device(typed, device), to_device(typed[0], device)
    return Rates(
        byte=_least(lambda: to_device(typed, device).get()) / (2 * typed.nbytes),
        column=_least(lambda: solve(matrix, vector, check=False, precision="full")) / ORDER,
        flop=_least(lambda: solve(matrix, matrix, check=False)) / (8 / 3 * ORDER**3),
        host_entry=share * _least(lambda: np.linalg.solve(batch, a[0, :SMALL_ORDER])) / a.size,
        host_factor=share * _least(lambda: np.linalg.solve(a, a[0])) / (2 / 3 * ORDER**3),
        host_solve=share * _least(lambda: np.linalg.solve(a, a)) / (8 / 3 * ORDER**3),
    )


def _least(call: Callable[[], object]) -> float:
    return min(timeit.repeat(call, number=1, repeat=3))
