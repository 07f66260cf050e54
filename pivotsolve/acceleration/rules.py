"""Which calls pay. Each rule returns the reason against a call, or an empty string.

They read only the operands' shapes and what is known of the device, so a run repeats bit for bit.
"""

import math
from typing import Any

from ..runtime.devices import find_device
from ..runtime.targets import stream_for
from ..runtime.views import is_double
from .rates import rates_of

TOO_SMALL = "too small to gain"
NOT_FLOATS = "not float32, float64, complex64 or complex128"
NOT_FINITE = "singular, ill-conditioned or not finite"
OVERWRITES = "the original works in place"

# On a card, a call gains over about 50 µs if it reaches one of these pairs of order and count of entries.
# They were measured on an H100 against torch, with the wait and the copies into its layouts.
_SOLVING, _FACTORING = ((96, 0), (33, 2**19), (1, 2**22)), ((128, 0), (33, 2**19))
CARD_SIZES = {
    "solve": _SOLVING,
    "inv": _SOLVING,
    "lu": _FACTORING,
    "lu_factor": _FACTORING,
    "det": ((256, 0), (33, 2**19)),
    "slogdet": ((256, 0), (33, 2**19)),
    "lu_solve": ((1024, 0), (1, 2**22)),
    "solve_triangular": ((1, 2**24),),
    "tridiagonal_solve": ((1, 2**21),),
}
FEWEST_ON_CARD = {name: min(max(n * n, count) for n, count in pairs) for name, pairs in CARD_SIZES.items()}
# A host call with fewer entries in its matrices does not even start the device, which takes up to a second.
HOST_ENTRIES = 2**18
MARGIN, LEAST_GAIN = 1.5, 1e-3  # by which the host must be predicted to be slower: a factor, and seconds


def against_card(name: str, n: int, entries: int) -> str:
    """For arrays that are on the card already. `entries` are the matrices', or b's if that has more."""
    for least_n, least_entries in CARD_SIZES[name]:
        if n >= least_n and entries >= least_entries:
            return ""
    return TOO_SMALL


def against_band_transfer(ab: Any, dtype: Any, below: int, b: int) -> str:
    """For host matrices in band storage, and `b` entries of right-hand sides.

    A checked solve passes over the rows six times, and a step takes about as long as a column of a panel.
    """
    stream = stream_for(None, is_double(dtype))
    if stream.device.kind != "gpu":
        return "there is no GPU"
    rates, (diagonals, n) = rates_of(stream, is_double(dtype)), ab.shape[-2:]
    steps = 6 * n * max(1, below * diagonals / 512)
    return _against_times(
        ab.size * rates.host_entry, (ab.size + 2 * b) * dtype.itemsize * rates.byte + steps * rates.column
    )


def against_transfer(a: Any, dtype: Any, *, factor: bool, triangles: int, b: int, results: int) -> str:
    """For host matrices that would be worked on in `dtype`, to `factor` them and solve with some `triangles`.

    `b` and `results` count the entries that go up beside the matrices, and those that come down.
    """
    if find_device(None, is_double(dtype)).kind != "gpu":
        return "there is no GPU"
    stream = stream_for(None, is_double(dtype))
    rates, n, per_product = rates_of(stream, is_double(dtype)), a.shape[-1], 4 if dtype.kind == "c" else 1
    factoring = per_product * factor * math.prod(a.shape) * min(a.shape[-2:]) * 2 / 3
    solving = per_product * triangles * n * results
    on_host = factor * a.size * rates.host_entry + factoring * rates.host_factor + solving * rates.host_solve
    moved = (a.size + b + results) * dtype.itemsize
    on_device = moved * rates.byte + n * rates.column + (factoring + solving) * rates.flop
    return _against_times(on_host, on_device)


def _against_times(on_host: float, on_device: float) -> str:
    return "" if on_host > MARGIN * on_device + LEAST_GAIN else "the host is faster, with transfers counted"
