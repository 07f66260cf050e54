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
    """Say what ``strategy="auto"`` would do, and why.

    Parameters
    ----------
    shape : sequence of ints
        The shape of a, batch dimensions included.
    dtype : dtype
        The dtype of a.
    device
        As for `solve`.

    Returns
    -------
    Choice
        Its `strategy`, the `reason` in words, the `route` through the kernels, and for a checked solve of
        one column the number of `launches` and the `precision`. It can be passed as a `strategy`.

    Examples
    --------
    >>> import pivotsolve as ps
    >>> ps.choose((1000, 4, 4), "float64").strategy
    'workgroup'
    """
    require_matrices(tuple(shape), square=False)
    (*batch, rows, cols), working = shape, lapack_type(np.dtype(dtype))
    a = contiguous(FIRST_INPUT, working, int(math.prod(batch)), int(rows), int(cols))
    return choice_for(stream_for(device, is_double(working)).target, a)
