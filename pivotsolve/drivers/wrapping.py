"""A prepared call for operands that cannot be used as they lie: uploaded, converted, folded or streamed."""

import functools
import math
from collections.abc import Sequence
from itertools import repeat
from typing import Any, cast

import numpy as np

from ..arrays import outputs
from ..arrays.layouts import Batch, allocate_as, matrices, unfolded, upload
from ..arrays.operands import Operand
from ..arrays.placement import Placement
from ..arrays.strided import Strided, mark_written
from ..runtime import transfer
from ..runtime.stream import Result, Stream
from ..runtime.views import Array
from ..tuning.settings import settings_for
from .factors import Factors
from .prepared import Call
from .streaming import over_batch, over_columns, require_room


def run_in_form(call: Call, placement: Placement, operands: Sequence[Any], kept: Factors | None) -> Result:
    stream, dtypes = placement.stream, call.dtypes
    for shape, dtype, _ in call.results.values():
        require_room(placement, shape, dtype)
    if call.is_empty:
        blanks = {
            name: np.full((1, 1, math.prod(x.shape)), x.if_empty, x.dtype) for name, x in call.results.items()
        }
        return Result(blanks)
    first, *others = batches = [matrices(stream, *form) for form in call.forms(operands)]
    if call.direct and placement.on_host and not kept and _is_long_upload(stream, *operands):
        views = [
            allocate_as(stream, cast(Array, first), dtypes[0]),
            *map(upload, repeat(stream), others, dtypes[1:]),
        ]
        with transfer.by_columns(stream, views[0].data, operands[0]) as arriving:
            return call.run(None, stream, *views, upload=arriving)

    def run(last: Batch) -> Result:
        if kept:
            return call.run(kept, stream, upload(stream, last, dtypes[0]))
        return over_batch(placement, functools.partial(call.run, None), (*batches[:-1], last), dtypes)

    return over_columns(placement, run, batches[-1], call.per_column) if call.broadcast else run(batches[-1])


def _is_long_upload(stream: Stream, a: Array, *others: Array) -> bool:
    """Whether the upload is mostly one large contiguous matrix, so that work can start before it ends."""
    if a.nbytes < transfer.ARRIVING_FROM or a.shape != (len(a),) * 2 or not a.flags.forc:
        return False
    able = stream.context.has_own_memory and settings_for(stream.target, a.dtype).concurrent
    return able and all(x.size <= a.size / 8 for x in others)


def delivered(call: Call, placement: Placement, result: Result, out: Sequence[Operand]) -> tuple[Any, ...]:
    """The results as the caller's kind of array, unless they go to `out`."""
    batches = {name: result[name] for name in call.results}
    if call.broadcast and not call.is_empty:
        batches["x"] = unfolded(placement.stream, batches["x"], call.broadcast)
    for batch, array in zip(batches.values(), out, strict=False):
        if array.size:
            outputs.write(placement.stream, batch, array)
        if isinstance(array, Strided):
            mark_written(array.adapter, array.array, placement.stream)
    if out:
        return ()
    return tuple(placement.deliver(batches[name], x.shape) for name, x in call.results.items())
