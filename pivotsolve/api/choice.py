"""What strategy="auto" would do, and why."""

import math
from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

from ..algorithms.routing import route
from ..arrays.operands import lapack_type, require_matrices
from ..runtime.devices import DeviceLike
from ..runtime.plan import NULL, Plan
from ..runtime.targets import stream_for
from ..runtime.views import contiguous, is_double
from ..strategies import Choice
from ..tuning.settings import settings_of


def choose(shape: Sequence[int], dtype: npt.DTypeLike, device: DeviceLike = None) -> Choice:
    """What "auto" does with matrices of this shape, batch dimensions included, and dtype."""
    require_matrices(tuple(shape), square=False)
    (*batch, rows, cols), working = shape, lapack_type(np.dtype(dtype))
    plan = Plan(stream_for(device, is_double(working)).target, 0)
    a = contiguous(NULL, working, math.prod(batch), rows, cols)
    _, strategy, reason = route(plan, a, a.col_range(0, min(cols, 1)), "auto", overwrite=False)
    return Choice(strategy, f"{reason} ({working} on {plan.device.name}; from {settings_of(plan, a).origin})")
