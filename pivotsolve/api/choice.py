"""What strategy="auto" would do, and why."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from ..algorithms.fused import medium, small
from ..arrays.operands import lapack_type, require_matrices
from ..runtime.devices import DeviceLike, find_device
from ..strategies import for_panel
from ..strategies.selftest import objection
from ..tuning.settings import settings_for


@dataclass(frozen=True)
class Choice:
    strategy: str  # the one that starts; short panels at the end may go to "workgroup"
    reason: str


def choose(shape: Sequence[int], dtype: npt.DTypeLike, device: DeviceLike = None) -> Choice:
    """What "auto" does with matrices of this shape, batch dimensions included, and dtype."""
    require_matrices(tuple(shape), square=False)
    *batch, rows, cols = shape
    working, batch_count = lapack_type(np.dtype(dtype)), math.prod(batch)
    target = find_device(device, working.char in "dD")
    settings = settings_for(target, working)
    strategy = for_panel("auto", target, settings, batch_count, rows)
    if (
        rows == cols
        and strategy == "workgroup"
        and medium.is_fastest(settings, working, rows, batch_count, 1)
    ):
        reason = f"one work-group takes a {rows} x {cols} matrix from start to finish, in one launch"
    elif rows == cols and small.tile_groups_for(settings, working, max(rows, 1)):
        strategy, reason = "workgroup", f"a {rows} x {cols} matrix fits on chip, so it takes one launch"
    elif strategy == "workgroup" and rows <= settings.solo_rows:
        reason = f"one work-group is fastest for a panel of {rows} rows"
    elif strategy == "workgroup":
        reason = f"{batch_count} matrices keep the device busy with one work-group each"
    else:
        reason = f"panels of more than {settings.solo_rows} rows need several work-groups"
        if strategy == "persistent":
            reason += f", which meet at the {settings.barrier} barrier"
        elif settings.team_strategy == "persistent":
            reason += f", and persistent is not safe here: {objection(target, settings)}"
    return Choice(strategy, f"{reason} ({working} on {target.name}; from {settings.origin})")
