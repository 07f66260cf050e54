"""The few members of a large batch that need the host's attention, as a small batch of their own."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..algorithms import members
from ..algorithms.gbsv import Band
from ..arrays.layouts import Batch, download, upload
from ..runtime.plan import Plan
from ..runtime.stream import Stream
from ..runtime.views import INT, Array, View, power_of_two

FEW_ENTRIES = 2**14  # a batch with no more than these costs about as much as one member
MATRICES = ("lu", "matrix", "given")  # the arrays of which only a band may be read, if there is one


class Members(NamedTuple):
    numbers: Array  # in order

    def gather(self, stream: Stream, views: Mapping[str, View], band: Band | None = None) -> dict[str, View]:
        return stream.run(_gather, (self._uploaded(stream), *views.values()), tuple(views), band).arrays

    def scatter(
        self, stream: Stream, views: Mapping[str, View], parts: Mapping[str, Batch]
    ) -> dict[str, View]:
        """The views with these members replaced. x changes in place, and the others are copied."""
        news = [upload(stream, parts[name], view.dtype) for name, view in views.items()]
        return stream.run(_scatter, (self._uploaded(stream), *views.values(), *news), tuple(views)).arrays

    def _uploaded(self, stream: Stream) -> View:
        return upload(stream, self.numbers.reshape(-1, 1, 1), INT)


def select(stream: Stream, count: int, entries: int, flag: Callable[[], View]) -> Members | None:
    """The members that `flag` marks, of `count` with so many entries each; or None, if all may as well be
    taken. Others fill them up to a power of two, so that few plans are ever recorded for them."""
    if (size := power_of_two(FEW_ENTRIES // entries)) >= count:
        return None
    flags = download(stream, flag()).view(bool).ravel()
    if (size := max(size, power_of_two(found := int(np.count_nonzero(flags))))) >= count:
        return None
    flags[np.flatnonzero(~flags[:size])[: size - found]] = True
    return Members(np.flatnonzero(flags))


def _gather(plan: Plan, numbers: View, *arguments: Any) -> dict[str, View]:
    *views, names, band = arguments
    named = zip(names, views, strict=True)
    return {name: members.gather(plan, numbers, x, band if name in MATRICES else None) for name, x in named}


def _scatter(plan: Plan, numbers: View, *arguments: Any) -> dict[str, View]:
    *views, names = arguments
    named = zip(names, views, views[len(names) :], strict=False)
    return {name: members.scatter(plan, numbers, whole, part, name == "x") for name, whole, part in named}
