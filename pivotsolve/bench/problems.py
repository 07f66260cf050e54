"""Random systems to time, and the check of their answers."""

import math
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from ..runtime.device import Device
from ..runtime.targets import stream_for
from ..runtime.views import Array
from ..testing import assert_solves, random_matrix

CHUNK = 2**21  # entries that one thread makes or checks at a time


class Problem(NamedTuple):
    a: Array  # n x n, or batch x n x n
    b: Array  # as many dimensions as a


def fits(device: Device, batch: int, n: int, dtype: npt.DTypeLike) -> bool:
    """Whether the device holds such a problem and its workspace with room to spare."""
    memory = stream_for(device).memory
    return batch * n * n * np.dtype(dtype).itemsize <= min(memory.limit() // 4, memory.largest_buffer // 2)


def random_problem(batch: int, n: int, dtype: npt.DTypeLike) -> Problem:
    """Standard normal entries and one right-hand side; the same for the same arguments."""
    a = np.empty((batch, n, n) if batch > 1 else (n, n), dtype)
    flat = a.reshape(-1)

    def fill(index: int) -> None:
        part = flat[index * CHUNK : (index + 1) * CHUNK]
        part[:] = random_matrix(part.shape, dtype, seed=index + 1)

    with ThreadPoolExecutor() as pool:
        list(pool.map(fill, range(math.ceil(a.size / CHUNK))))
    return Problem(a, random_matrix((*a.shape[:-1], 1), dtype))


def faults(problem: Problem, answers: Mapping[str, Array]) -> dict[str, str]:
    """What `assert_solves` has against each answer that it rejects."""
    b = problem.b
    found = {
        name: f"x is {x.dtype} {x.shape}, not {b.dtype} {b.shape}"
        for name, x in answers.items()
        if (x.dtype, x.shape) != (b.dtype, b.shape)
    }
    rest = {name: x for name, x in answers.items() if name not in found}
    if rest and _fault(problem, list(rest.values())):  # as a rule, one pass over a clears them all
        found |= {name: fault for name, x in rest.items() if (fault := _fault(problem, [x]))}
    return found


def _fault(problem: Problem, answers: Sequence[Array]) -> str:
    a, b = problem

    def check(part: slice) -> str:
        x = np.concatenate([answer[part] for answer in answers], axis=-1)
        try:
            assert_solves(a[part], x, np.tile(b[part], len(answers)))
        except AssertionError as error:
            return f"counting from member {part.start}: {error}" if part.start else str(error)
        return ""

    step = len(a) if a.ndim == 2 else max(CHUNK // a[0].size, 1)
    with ThreadPoolExecutor() as pool:
        return next(filter(None, pool.map(check, [slice(i, i + step) for i in range(0, len(a), step)])), "")
