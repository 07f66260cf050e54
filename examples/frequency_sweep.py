"""A low-pass filter's response over frequency and over its parts' tolerances, as one batch.

Nodal analysis gives a small complex system (G + jωC + L⁻¹/(jω)) v = i for each frequency and each
sample of the parts. Needs matplotlib. The optional argument is the file to draw in.

    source ─ R ─┬─ L ─┬─ L ─ ... ─┬─────┬─ out
                C     C           C     R
"""

import sys
import time

import numpy as np
from matplotlib.figure import Figure

import pivotsolve as ps

NODES, OHMS, CUTOFF = 5, 50.0, 1e6
SAMPLES, TOLERANCE = 200, 0.05
ORDER = 2 * NODES - 1
HERTZ = np.geomspace(CUTOFF / 10, CUTOFF * 3, 500)


def admittances(parts: np.ndarray) -> np.ndarray:
    """Has shape (samples, frequencies, NODES, NODES). Capacitors and inductors alternate in `parts`."""
    farads, henries = parts[:, 0::2], parts[:, 1::2]
    incidence = np.diff(np.eye(NODES), axis=0)  # the two ends of each inductor
    conductance = np.diag([1, *[0] * (NODES - 2), 1]) / OHMS
    capacitance = farads[:, None, :, None] * np.eye(NODES)
    reluctance = np.einsum("ki,sk,kj->sij", incidence, 1 / henries, incidence)[:, None]
    s = 2j * np.pi * HERTZ[:, None, None]
    return conductance + s * capacitance + reluctance / s


def main() -> None:
    k = np.arange(ORDER)
    butterworth = 2 * np.sin((2 * k + 1) * np.pi / (2 * ORDER))
    nominal = butterworth * np.where(k % 2, OHMS, 1 / OHMS) / (2 * np.pi * CUTOFF)
    parts = nominal * np.random.default_rng(0).uniform(1 - TOLERANCE, 1 + TOLERANCE, (SAMPLES, ORDER))
    parts[0] = nominal
    y = admittances(parts).astype(np.complex64)
    current = np.eye(NODES, dtype=np.complex64)[0] / OHMS  # one volt behind the source resistor

    ps.solve(y, current)  # compiles
    start = time.perf_counter()
    volts = ps.solve(y, current)
    milliseconds = 1000 * (time.perf_counter() - start)
    print(f"{SAMPLES * len(HERTZ):,} systems of {NODES} x {NODES} in {milliseconds:.1f} ms")

    gain = 20 * np.log10(2 * np.abs(volts[..., -1]))
    exact = -10 * np.log10(1 + (HERTZ / CUTOFF) ** (2 * ORDER))
    np.testing.assert_allclose(gain[0], exact, atol=1e-3)
    print(f"Nominal parts follow Butterworth's formula within {np.abs(gain[0] - exact).max():.1e} dB")

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    axes.fill_between(
        HERTZ, gain.min(axis=0), gain.max(axis=0), alpha=0.3, label=f"parts within {TOLERANCE:.0%}"
    )
    axes.plot(HERTZ, gain[0], label="nominal parts")
    axes.set(xscale="log", xlabel="frequency (Hz)", ylabel="gain (dB)", ylim=(-40, 2))
    axes.set_title(f"Butterworth ladder of order {ORDER}, {SAMPLES} samples")
    axes.grid(which="both", alpha=0.3)
    axes.legend()
    path = sys.argv[1] if len(sys.argv) > 1 else "frequency_sweep.png"
    figure.savefig(path, dpi=120)
    print(f"Wrote {path}")


if __name__ == "__main__":
    main()
