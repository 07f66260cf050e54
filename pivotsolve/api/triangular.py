"""scipy.linalg's solver for triangular matrices."""

from __future__ import annotations

import functools
from typing import Any, Literal, overload

from ..algorithms.trtrs import trtrs
from ..arrays.broadcast import pair
from ..arrays.kinds import DeviceT, Host
from ..arrays.operands import lapack_type
from ..arrays.outputs import Output
from ..arrays.strided import Strided
from ..drivers.calls import perform
from ..drivers.prepared import Call
from ..runtime.devices import DeviceLike
from ..runtime.views import Array
from . import diagnostics
from .options import Errors, Trans, gives_nan, waits

_TRANS = {0: 0, 1: 1, 2: 2, "N": 0, "T": 1, "C": 2}


@overload
def solve_triangular(
    a: Host, b: Host, trans: Trans | Literal["N", "T", "C"] = 0, lower: bool = False,
    unit_diagonal: bool = False, overwrite_b: bool = False, check_finite: bool = True, *,
    device: DeviceLike = None, errors: Errors = "raise", out: Array | None = None,
) -> Array: ...  # fmt: skip
@overload
def solve_triangular(
    a: DeviceT | Host, b: DeviceT | Host, trans: Trans | Literal["N", "T", "C"] = 0, lower: bool = False,
    unit_diagonal: bool = False, overwrite_b: bool = False, check_finite: bool = True, *,
    device: DeviceLike = None, errors: Errors = "raise", out: DeviceT | None = None,
) -> DeviceT: ...  # fmt: skip
def solve_triangular(
    a: Any,
    b: Any,
    trans: Trans | Literal["N", "T", "C"] = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    *,
    device: DeviceLike = None,
    errors: Errors = "raise",
    out: Any = None,
) -> Any:
    """Solve a @ x = b with one triangle of a, as `scipy.linalg.solve_triangular` does.

    The condition is not estimated. `solve` with a triangular `assume_a` does that.

    Parameters
    ----------
    trans : {0, 1, 2, "N", "T", "C"}
        Solve with the triangle, its transpose or its conjugate transpose.
    lower : bool
        Read the lower triangle, not the upper.
    unit_diagonal : bool
        Take the diagonal to be ones.
    check_finite : bool
        Raise `ValueError` for NaN or inf.
    a, b, overwrite_b, device, errors, out
        As for `solve`.

    Returns
    -------
    x : array
        As from `solve`.

    Raises
    ------
    numpy.linalg.LinAlgError
        If the diagonal holds a zero.

    Examples
    --------
    >>> import pivotsolve as ps
    >>> ps.solve_triangular([[2, 1], [0, 4]], [4, 8])
    array([1., 2.])
    """
    return perform(
        triangular_call,
        {"a": a, "b": b},
        "auto",
        device,
        () if out is None else (out,),
        trans=trans,
        lower=bool(lower),
        unit=bool(unit_diagonal),
        check=bool(check_finite),
        errors=errors,
    )[0][0]


def triangular_call(
    a: Strided, b: Strided, _: str, *, trans: int | str, lower: bool, unit: bool, check: bool, errors: str
) -> Call:
    if trans not in _TRANS:
        raise ValueError(
            f'trans must be 0 or "N", 1 or "T" (transpose), or 2 or "C" (its conjugate), not {trans!r}'
        )
    broadcast, dtype = pair(a.shape, b.shape, strict=True), lapack_type(a.dtype, b.dtype)
    nan = gives_nan(errors)
    return Call(
        trtrs,
        (lower, _TRANS[trans], unit, check and not nan, nan),
        (dtype, dtype),
        {"x": Output(broadcast.shape, dtype)},
        judge=functools.partial(diagnostics.judge, a.shape, nan, check),
        wait=waits(nan or unit, check, a, b),
        broadcast=broadcast,
    )
