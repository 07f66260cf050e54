"""Heat spreads over a plate whose conductivity varies, by implicit steps in alternating directions.

Each half step solves one tridiagonal system for every line of the grid. The steps are hundreds of times
longer than an explicit method could take.
"""

import time

import numpy as np

import pivotsolve as ps

N, STEPS, DT = 256, 20, 1e-3


def implicit_step(conductivity: np.ndarray) -> np.ndarray:
    """I - DT d/dx (k d/dx) along each row, with insulated ends, in band storage."""
    flow = DT * N**2 * (conductivity[:, 1:] + conductivity[:, :-1]) / 2  # between neighbouring cells
    ab = np.zeros((N, 3, N))
    ab[:, 0, 1:] = ab[:, 2, :-1] = -flow
    ab[:, 1] = 1 - ab[:, 0] - ab[:, 2]
    return ab


def main() -> None:
    y, x = (np.indices((N, N)) + 0.5) / N
    conductivity = np.where(abs(x - 0.6) < 0.02, 0.1, 1.0)  # a wall that holds the heat back
    heat = initial = np.exp(-200 * ((x - 0.3) ** 2 + (y - 0.5) ** 2))
    along_rows, along_columns = implicit_step(conductivity), implicit_step(conductivity.T)
    start = time.perf_counter()
    for _ in range(STEPS):
        for ab in (along_rows, along_columns):
            heat = ps.solve_banded((1, 1), ab, heat[..., None])[..., 0].T
    print(f"{2 * STEPS * N:,} systems of {N} in {time.perf_counter() - start:.2f} s, with compiling")
    print(f"the peak fell from {initial.max():.2f} to {heat.max():.3f}")
    print(f"{heat[x > 0.65].sum() / heat.sum():.3%} of the heat has passed the wall")
    assert np.isclose(heat.sum(), initial.sum(), rtol=1e-11) and heat.min() >= 0


if __name__ == "__main__":
    main()
