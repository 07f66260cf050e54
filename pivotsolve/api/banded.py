"""scipy.linalg's solver for band matrices."""

from __future__ import annotations

import functools
import operator
from typing import Any, overload

from ..algorithms.gbsv import Band
from ..algorithms.gesvx import Solving, solve_stored_band
from ..arrays.broadcast import pair
from ..arrays.kinds import DeviceT, Host
from ..arrays.operands import lapack_type
from ..arrays.outputs import Output
from ..arrays.strided import Strided
from ..drivers.calls import perform
from ..drivers.prepared import Call
from ..drivers.solving import after_gesvx
from ..runtime.devices import DeviceLike
from ..runtime.views import Array, Shape
from . import diagnostics
from .options import Errors, gives_nan, waits


@overload
def solve_banded(
    l_and_u: tuple[int, int], ab: Host, b: Host, overwrite_ab: bool = False, overwrite_b: bool = False,
    check_finite: bool = True, *, device: DeviceLike = None, check: bool = True, errors: Errors = "raise",
    out: Array | None = None,
) -> Array: ...  # fmt: skip
@overload
def solve_banded(
    l_and_u: tuple[int, int], ab: DeviceT | Host, b: DeviceT | Host, overwrite_ab: bool = False,
    overwrite_b: bool = False, check_finite: bool = True, *, device: DeviceLike = None, check: bool = True,
    errors: Errors = "raise", out: DeviceT | None = None,
) -> DeviceT: ...  # fmt: skip
def solve_banded(
    l_and_u: tuple[int, int],
    ab: Any,
    b: Any,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    *,
    device: DeviceLike = None,
    check: bool = True,
    errors: Errors = "raise",
    out: Any = None,
) -> Any:
    """Solve a @ x = b for a band matrix or a batch, as `scipy.linalg.solve_banded` does.

    It pivots, and has the checks, errors and warnings of `solve`.

    Parameters
    ----------
    l_and_u : pair of ints
        The numbers of diagonals under the main one, l, and over it, u.
    ab : (..., l + u + 1, n) array
        ``ab[..., u + i - j, j]`` is ``a[..., i, j]``. Its corners are not read.
    overwrite_ab, overwrite_b : bool
        Ignored.
    b, check_finite, device, check, errors, out
        As for `solve`.

    Returns
    -------
    x : array
        As from `solve`.

    Examples
    --------
    >>> import pivotsolve as ps
    >>> ab = [[0.0, 1, 1, 1], [0, 0, 0, 0], [1, 1, 1, 0]]  # ones beside a zero diagonal
    >>> ps.solve_banded((1, 1), ab, [2, 4, 6, 3])
    array([1., 2., 3., 4.])
    """
    options = {"check": bool(check), "check_finite": bool(check_finite), "errors": errors}
    band, outs = band_of(l_and_u), () if out is None else (out,)
    return perform(banded_call, {"ab": ab, "b": b}, "auto", device, outs, band=band, **options)[0][0]


def band_of(l_and_u: Any) -> Band:
    counts = tuple(map(operator.index, l_and_u))
    if len(counts) != 2 or min(counts) < 0:
        raise ValueError(f"l_and_u must be two numbers of diagonals, neither negative, not {l_and_u!r}")
    return Band(*counts)


def shape_of_matrices(band: Band, ab: Shape, b: Shape) -> Shape:
    if len(ab) < 2 or ab[-2] != sum(band) + 1:
        raise ValueError(
            f"ab must have l + u + 1 = {sum(band) + 1} rows, one for each diagonal, but has shape {ab}"
        )
    if not b or b[-min(len(b), 2)] != ab[-1]:
        hint = ". For a stack of vectors, pass b[..., None]" if b[-1:] == ab[-1:] else ""
        raise ValueError(f"shapes of ab {ab} and b {b} are not compatible: b needs {ab[-1]} rows{hint}")
    return *ab[:-2], ab[-1], ab[-1]


def banded_call(
    ab: Strided,
    b: Strided,
    _: str,
    *,
    band: Band,
    check: bool,
    check_finite: bool,
    errors: str,
    trans: int = 0,
) -> Call:
    shape, dtype = shape_of_matrices(band, ab.shape, b.shape), lapack_type(ab.dtype, b.dtype)
    broadcast, nan = pair(shape, b.shape), gives_nan(errors)
    options = Solving(check=check, nan=nan, band=band, trans=trans)
    return Call(
        solve_stored_band,
        ("auto", options),
        (dtype, dtype),
        {"x": Output(broadcast.shape, dtype)},
        functools.partial(after_gesvx, "auto", options),
        functools.partial(diagnostics.judge, shape, nan, check and check_finite),
        waits(nan, check, ab, b),
        broadcast,
    )
