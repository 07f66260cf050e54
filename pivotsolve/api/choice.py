"""What strategy="auto" would do, and why."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

from ..algorithms.choice import Choice, choice_for
from ..arrays.operands import lapack_type, require_matrices
from ..runtime.devices import DeviceLike
from ..runtime.plan import FIRST_INPUT
from ..runtime.targets import stream_for
from ..runtime.views import contiguous, is_double


def choose(shape: Sequence[int], dtype: npt.DTypeLike, device: DeviceLike = None) -> Choice:
    """What "auto" does with matrices of this shape, batch dimensions included, and dtype."""
    require_matrices(tuple(shape), square=False)
    (*batch, rows, cols), working = shape, lapack_type(np.dtype(dtype))
    a = contiguous(FIRST_INPUT, working, int(math.prod(batch)), int(rows), int(cols))
    return choice_for(stream_for(device, is_double(working)).target, a)
