"""The capacitance of a cube, by boundary elements, under each strategy.

The surface is cut into squares, each with an unknown charge. Holding all of it at one volt gives a
dense system, because every charge acts on every square.
"""

import time

import numpy as np

import pivotsolve as ps
from pivotsolve.runtime.devices import find_device

PER_EDGE = 16


def cube_system(per_edge: int) -> np.ndarray:
    """The potential at the centre of each square from a unit charge on each, in units of 1 / (4 pi eps0)."""
    ticks = (np.arange(per_edge) + 0.5) / per_edge
    u, v = (grid.ravel() for grid in np.meshgrid(ticks, ticks))
    faces = [np.column_stack([u, v, np.full_like(u, side)]) for side in (0, 1)]
    centres = np.vstack([np.roll(face, axis, axis=1) for face in faces for axis in range(3)])
    distance = np.linalg.norm(centres[:, None] - centres, axis=-1)
    np.fill_diagonal(distance, 1 / (4 * np.arcsinh(1) * per_edge))  # a square's effect on its own centre
    return 1 / distance


def main() -> None:
    device = find_device(None)  # the first, or the one that PIVOTSOLVE_DEVICE names
    a = cube_system(PER_EDGE).astype(np.float64 if device.float64 else np.float32)
    b = np.ones(len(a), a.dtype)
    print(f"A unit cube in {len(a)} boundary elements: a dense {len(a)} x {len(a)} system in {a.dtype}")
    print(f"Device: {device.name} ({device.platform})")
    print("Each strategy compiles its kernels first; the second solve is timed.\n")
    print(f"{'strategy':<12}{'time':>10}{'|b-Ax|/|b|':>13}{'capacitance':>13}   ran")
    for strategy in ("relaunch", "persistent", "workgroup", "auto"):
        ps.solve(a, b, strategy=strategy)
        start = time.perf_counter()
        report = ps.solve_report(a, b, strategy=strategy)
        milliseconds = 1000 * (time.perf_counter() - start)
        ps.testing.assert_solves(a, report.x, b)
        residual = np.linalg.norm(b - a @ report.x) / np.linalg.norm(b)
        ran = ", ".join(report.strategy)
        print(f"{strategy:<12}{milliseconds:>7.1f} ms{residual:>13.1e}{report.x.sum():>13.4f}   {ran}")
    print("\nThe capacitance is in units of 4 pi eps0 times the edge.")


if __name__ == "__main__":
    main()
