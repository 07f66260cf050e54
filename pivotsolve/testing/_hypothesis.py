"""Hypothesis strategies. They draw a seed and a few parameters, never single entries, so they are quick."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from ._arrays import Array
from ._generators import DTYPES, random_matrix

if TYPE_CHECKING:
    from hypothesis.strategies import DrawFn, SearchStrategy

LAYOUTS = ("C", "F", "strided", "reversed")


def matrices(
    shape: int | tuple[int, ...] | SearchStrategy[int | tuple[int, ...]] | None = None,
    dtype: DTypeLike | SearchStrategy[DTypeLike] | None = None,
    *,
    cond: float | SearchStrategy[float | None] | None = None,
    singular: bool | SearchStrategy[bool] = False,
    positive_definite: bool | SearchStrategy[bool] = False,
    ties: bool | SearchStrategy[bool] = False,
    exponent: int | SearchStrategy[int] = 0,
    layout: str | SearchStrategy[str] | None = None,
) -> SearchStrategy[Array]:
    """A Hypothesis strategy for matrices. Each argument is a value or a strategy for one.

    Parameters
    ----------
    shape, dtype, cond, singular, positive_definite
        As for `random_matrix`. By default any m×n up to 24×24 (n×n if positive definite), alone or in a
        small batch, in any of the four dtypes.
    ties : bool
        Small integer entries, so that pivots tie. Such a matrix ignores `cond`, and may be singular. A
        positive definite matrix ignores `ties`.
    exponent : int
        Scale by 2**exponent, limited to what leaves the entries finite and not all zero.
    layout : {"C", "F", "strided", "reversed"}, optional
        "reversed" has negative strides. By default any.

    Examples
    --------
    >>> import scipy.linalg
    >>> from hypothesis import given
    >>> import pivotsolve as ps
    >>> @given(ps.testing.matrices(6))
    ... def test_factors(a):
    ...     ps.testing.assert_lu(a, *scipy.linalg.lu_factor(a))
    >>> test_factors()
    """
    from hypothesis import strategies as st

    sizes = st.integers(1, 24)
    shapes = st.builds(lambda batch, m, n: (*batch, m, n), _batches(), sizes, sizes)

    @st.composite
    def matrix(draw: DrawFn) -> Array:
        definite = _draw(draw, positive_definite)
        tied = _draw(draw, ties) and not definite
        usual = _square_shapes() if definite else shapes
        a = random_matrix(
            _draw(draw, usual if shape is None else shape),
            _draw(draw, st.sampled_from(DTYPES) if dtype is None else dtype),
            cond=None if tied else _draw(draw, cond),
            singular=_draw(draw, singular),
            positive_definite=definite,
            seed=draw(st.integers(0, 2**32 - 1)),
        )
        a = _scaled(a.round() if tied else a, _draw(draw, exponent))
        return _laid_out(a, _draw(draw, st.sampled_from(LAYOUTS) if layout is None else layout))

    return matrix()


def systems(
    shape: int | tuple[int, ...] | SearchStrategy[int | tuple[int, ...]] | None = None,
    dtype: DTypeLike | SearchStrategy[DTypeLike] | None = None,
    *,
    cond: float | SearchStrategy[float | None] | None = None,
    singular: bool | SearchStrategy[bool] = False,
    positive_definite: bool | SearchStrategy[bool] = False,
    ties: bool | SearchStrategy[bool] = False,
    exponent: int | SearchStrategy[int] = 0,
    layout: str | SearchStrategy[str] | None = None,
) -> SearchStrategy[tuple[Array, Array]]:
    """A Hypothesis strategy for pairs (a, b), where a is square.

    b has a's dtype and scale. It is a vector, or up to four columns for all of the batch or for each member.

    Parameters
    ----------
    shape, dtype, cond, singular, positive_definite, ties, exponent, layout
        As for `matrices`.

    Examples
    --------
    >>> import numpy as np
    >>> from hypothesis import given
    >>> import pivotsolve as ps
    >>> @given(ps.testing.systems(cond=100))
    ... def test_solver(system):
    ...     a, b = system
    ...     ps.testing.assert_solves(a, np.linalg.solve(a, b), b)
    >>> test_solver()
    """
    from hypothesis import strategies as st

    @st.composite
    def system(draw: DrawFn) -> tuple[Array, Array]:
        size = _draw(draw, _square_shapes() if shape is None else shape)
        power = _draw(draw, exponent)
        a = draw(
            matrices(
                size,
                dtype,
                cond=cond,
                singular=singular,
                positive_definite=positive_definite,
                ties=ties,
                exponent=power,
                layout=layout,
            )
        )
        if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
            raise ValueError(f"a system needs a square shape, not {a.shape}")
        n, columns = a.shape[-1], draw(st.integers(1, 4))
        b_shape = draw(st.sampled_from([(n,), (n, columns), (*a.shape[:-1], columns)]))
        return a, draw(matrices(b_shape, a.dtype, exponent=power, layout=layout))

    return system()


def _batches() -> SearchStrategy[tuple[int, ...]]:
    from hypothesis import strategies as st

    return st.sampled_from([(), (1,), (3,), (2, 2)])


def _square_shapes() -> SearchStrategy[tuple[int, ...]]:
    from hypothesis import strategies as st

    return st.builds(lambda batch, n: (*batch, n, n), _batches(), st.integers(1, 24))


def _draw(draw: DrawFn, choice: object) -> Any:
    from hypothesis.strategies import SearchStrategy

    return draw(choice) if isinstance(choice, SearchStrategy) else choice


def _scaled(a: Array, exponent: int) -> Array:
    info = np.finfo(a.dtype)
    headroom = 8  # bits left at each end of the dtype's range
    exponent = min(max(exponent, info.minexp - info.nmant + headroom), info.maxexp - headroom)
    with np.errstate(under="ignore"):
        return np.asarray(a * info.dtype.type(2.0**exponent))


def _laid_out(a: Array, layout: str) -> Array:
    """The same values with other strides."""
    match layout:
        case "C":
            return np.ascontiguousarray(a)
        case "F":
            return np.asfortranarray(a)
        case "strided":
            # NaN in the gaps shows up any read that ignores the strides.
            padded = np.full([2 * size + 1 for size in a.shape], np.nan, a.dtype)
            view = padded[(slice(1, None, 2),) * a.ndim]
            view[...] = a
            return view
        case "reversed":
            return np.flip(np.flip(a).copy())
    raise ValueError(f"layout must be one of {', '.join(LAYOUTS)}, not {layout!r}")
