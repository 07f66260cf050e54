"""Why there are strategies: the obvious kernel is right in one work-group and silently wrong in several."""

import os
import warnings
from pathlib import Path

import numpy as np
import pyopencl as cl

import pivotsolve as ps

SOURCE = Path(__file__).with_suffix(".cl").read_text()


def system(m: int) -> tuple[np.ndarray, np.ndarray]:
    """The solution is all ones."""
    a = ps.testing.random_matrix(m, np.float32, cond=10)
    return a, a.sum(axis=1)


def naive_solve(a: np.ndarray, b: np.ndarray, group_size: int) -> np.ndarray:
    ab = ps.to_device(np.column_stack([a, b]))
    eliminate = cl.Kernel(cl.Program(ab.context, SOURCE).build(), "eliminate")
    eliminate(ab.queue, (ab.size,), (group_size,), ab.data, np.int32(len(a)), wait_for=ab.events)
    return ab.get()[:, -1]


def is_right(label: str, x: np.ndarray) -> bool:
    error = np.abs(x - 1).max()
    print(f"  {label:<36} largest error {error:<9.2g} {'right' if error < 1e-3 else 'WRONG'}")
    return bool(error < 1e-3)


def main() -> None:
    os.environ["PIVOTSOLVE_BACKEND"] = "opencl"  # so that `to_device` gives pyopencl arrays on any card
    warnings.simplefilter("ignore", cl.CompilerWarning)  # some drivers log their successes
    print("7 equations")
    assert is_right("naive kernel, one work-group", naive_solve(*system(7), group_size=56))

    a, b = system(383)
    print(f"{len(a)} equations")
    assert not is_right(f"naive kernel, {383 * 384 // 64} work-groups", naive_solve(a, b, group_size=64))
    for strategy in ("relaunch", "persistent", "workgroup"):
        assert is_right(f"pivotsolve, {strategy}", ps.solve(a, b, strategy=strategy, check=False))


if __name__ == "__main__":
    main()
