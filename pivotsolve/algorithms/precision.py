"""When a solve in double precision factors in single.

The default goes by a model, since an attempt may fail and is then pure loss. Only the rate of float64 is
measured. The other figures are round ones for NVIDIA's recent cards. The size of a batch does not count, so
that a member's answer depends neither on how many others there are, nor on how they are streamed.
"""

from ..runtime.views import DType, is_double
from ..tuning.settings import Settings

RISK = 1 / 5  # the share of a solve's time that a failed attempt may add

# Times are in operations of float32 at the device's peak.
UNIT_RATE = 4e11  # of a compute unit, in a second
BYTE = 50  # read from global memory
COLUMN_SECONDS = 2e-6  # in which the panels wait for a pivot
STEPS, STEP_SECONDS = 8, 3e-4  # of refinement and the condition estimate, and one's trip to the host


def gains_from_mixed(settings: Settings, n: int, columns: int) -> bool:
    """For a caller who asks for it, and so expects the attempt to succeed."""
    many_columns = 64 * columns > n  # refining them takes longer than factoring
    return n >= settings.mixed_from and not (settings.mixed_from and many_columns)


def is_mixed_by_default(settings: Settings, dtype: DType, n: int, columns: int) -> bool:
    if not (is_double(dtype) and (slower := settings.slow_float64)):
        return False
    second, product = UNIT_RATE * settings.resident, 8 if dtype.kind == "c" else 2
    panels, factoring = n * COLUMN_SECONDS * second, product * n**3 / 3
    full = panels + slower * (factoring + product * n**2 * columns)
    # For each column and a probe, a step reads the matrix and its factors, and forms A x and |A| |x|.
    entry = 1.5 * dtype.itemsize * BYTE + 2 * product * slower
    step = STEP_SECONDS * second + (columns + 1) * n**2 * entry
    attempt = panels + 2 * factoring + STEPS * step  # at half the peak
    return attempt <= RISK * full
