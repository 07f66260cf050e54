"""How a batch of matrices meets its right-hand sides."""

import functools
import math
from typing import NamedTuple

import numpy as np

from ..runtime.views import Shape
from .operands import require_matrices


class Broadcast(NamedTuple):
    """Where one matrix serves many right-hand sides along a batch axis, that axis is *folded* into the
    columns, so that the matrix is factored once.
    """

    n: int
    shape: Shape  # of the result
    own: Shape  # the matrices' batch shape, with as many axes as `batch`
    batch: Shape
    b_shape: Shape  # b's, as a batch of matrices
    order: Shape  # the axes of batch + (n, k), as (matrices..., n, folded..., k)
    split: int  # where n stands in `order`

    @property
    def folds(self) -> bool:
        return self.own != self.batch

    @property
    def full(self) -> Shape:
        return self.batch + self.b_shape[-2:]


@functools.lru_cache(maxsize=512)
def pair(a: Shape, b: Shape, strict: bool = False) -> Broadcast:
    """b is a vector only when it is 1-D. Unless `strict`, a single 1 x 1 matrix divides a b of any shape, as
    in SciPy's `solve`."""
    require_matrices(a, square=True)
    n, own, b_shape, tail = a[-1], a[:-2], (*b, 1) if len(b) == 1 else b, b[-2:]
    mismatch = f"incompatible shapes: a is {a} and b is {b}"
    if not b:
        raise ValueError(f"{mismatch}; b needs at least one dimension")
    if b_shape[-2] != n and (strict or math.prod(a) != 1):
        hint = ". For a stack of vectors, pass b[..., None]" if len(b) > 1 and b[-1] == n else ""
        raise ValueError(f"{mismatch}, so b has {b_shape[-2]} rows where {n} are needed{hint}")
    try:
        batch = own if own == b_shape[:-2] else np.broadcast_shapes(own, b_shape[:-2])
    except ValueError:
        raise ValueError(f"{mismatch}; their batch dimensions do not broadcast") from None
    shape = batch + tail
    if b_shape[-2] != n:
        batch, b_shape = (*batch, b_shape[-2]), (*b_shape[:-1], 1, b_shape[-1])
    own = (1,) * (len(batch) - len(own)) + own
    kept = [axis for axis, size in enumerate(batch) if own[axis] == size]
    folded = [axis for axis, size in enumerate(batch) if own[axis] != size]
    order = (*kept, len(batch), *folded, len(batch) + 1)
    return Broadcast(n, shape, own, batch, b_shape, order, len(kept))
