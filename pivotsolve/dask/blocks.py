"""Host blocks to the device and back."""

import numpy as np

from ..algorithms.blas import lange
from ..arrays import layouts
from ..runtime.plan import Plan
from ..runtime.stream import Stream
from ..runtime.views import Array, DType, View, real_type


def send(stream: Stream, block: Array, dtype: DType) -> View:
    """A copy with contiguous rows, which the task may overwrite."""
    return layouts.upload(stream, np.ascontiguousarray(block, dtype)[None], dtype)


def fetch(stream: Stream, view: View) -> Array:
    block: Array = layouts.download(stream, view)[0]
    return block


def column_norms(stream: Stream, block: Array) -> tuple[Array, Array]:
    """The sum and the largest of the moduli in each column."""
    sums, peaks = fetch(stream, stream.compute(_norms, [send(stream, block, block.dtype)]))
    return sums, peaks


def _norms(plan: Plan, block: View) -> View:
    norms = plan.allocate(real_type(block.dtype), 1, 2, block.cols)
    lange.column_norms(plan, norms.row_range(0, 1), norms.row_range(1), block)
    return norms
