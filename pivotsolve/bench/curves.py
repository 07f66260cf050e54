"""Time against size: where two curves cross, and their plot."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Curves: TypeAlias = Mapping[str, Mapping[int, float]]  # milliseconds, by name and then by n

NOISE = 0.05  # two times that differ by less than this fraction are a tie


class Crossover(NamedTuple):
    n: int
    ms: float
    faster: str  # from this n on
    slower: str


def crossovers(curves: Curves, pairs: Sequence[tuple[str, str]]) -> list[Crossover]:
    """Where each pair of curves changes order, interpolated on logarithmic axes."""
    found = []
    for first, second in pairs:
        one, other = curves.get(first, {}), curves.get(second, {})
        gaps = {n: math.log(one[n] / other[n]) for n in sorted(one.keys() & other.keys())}
        for low, high in itertools.pairwise(n for n in gaps if abs(gaps[n]) > NOISE):
            if (gaps[low] < 0) != (gaps[high] < 0):
                part = gaps[low] / (gaps[low] - gaps[high])
                n, ms = low * (high / low) ** part, one[low] * (one[high] / one[low]) ** part
                found.append(
                    Crossover(round(n), ms, *((first, second) if gaps[high] < 0 else (second, first)))
                )
    return sorted(found)


def draw(axes: "Axes", curves: Curves, marks: Sequence[Crossover], title: str) -> None:
    """The first curve is the bold one."""
    for index, (name, curve) in enumerate(curves.items()):
        sizes = sorted(curve)
        width = 1.2 if index else 2.6
        axes.plot(sizes, [curve[n] for n in sizes], "o-", markersize=3, linewidth=width, label=name)
    for mark, shape in zip(marks, itertools.cycle("osD^v<>p")):
        label = f"{mark.faster} overtakes {mark.slower}, n ≈ {mark.n}"
        axes.plot(mark.n, mark.ms, shape, color="black", fillstyle="none", markersize=9, label=label)
    axes.set_xscale("log", base=2)
    axes.set_yscale("log")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.set(xlabel="n", ylabel="milliseconds")
    axes.set_title(title, parse_math=False)
    axes.grid(alpha=0.3)
    axes.legend(loc="upper left", fontsize="small")
