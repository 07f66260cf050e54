"""Solve an augmented m x n array [A | B], on the host and on the device."""

import numpy as np

import pivotsolve as ps

ab = np.array(
    [
        [0, 2, 1, 7, 1],
        [4, 1, -1, 3, 3],
        [2, -3, 5, 11, 7],
    ],
    np.float32,
)
m = len(ab)

x = ps.solve(ab[:, :m], ab[:, m:])
print("From a NumPy array:", x, sep="\n")

# Slices of a device array are read where they lie, and the result stays on the device.
on_device = ps.to_device(ab)
y = ps.solve(on_device[:, :m], on_device[:, m:])
print("From a device array:", y.get(), sep="\n")

for solution in (x, y):
    ps.testing.assert_solves(ab[:, :m], solution, ab[:, m:])
