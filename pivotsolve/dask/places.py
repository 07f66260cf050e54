"""Messages about one block, reworded to count from the start of the whole array."""

import re

import numpy as np

from ..api import diagnostics
from ..runtime.views import Array, Shape

_PLACE = re.compile(r"\b(member |a(?=\[)|b(?=\[))([(\[][\d, ]+[)\]]|\d+)")


def relocated(message: str, a: Shape = (), b: Shape = ()) -> str:
    """`a` and `b` are the indices at which the blocks start. Members are numbered along a's leading axes."""

    def shift(place: re.Match[str]) -> str:
        origin = iter(b if place[1] == "b" else a)
        return re.sub(r"\d+", lambda index: str(int(index[0]) + next(origin)), place[0])

    return _PLACE.sub(shift, message)


def not_finite(name: str, block: Array, origin: Shape) -> ValueError:
    return ValueError(relocated(str(diagnostics.not_finite(**{name: block})), **{name: origin}))


def finite_b(block: Array, origin: Shape) -> Array:
    if not np.isfinite(block).all():
        raise not_finite("b", block, origin)
    return block
