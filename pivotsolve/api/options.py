"""The meaning of the options that several functions share."""

from typing import Any, Literal, TypeAlias

from ..algorithms.blas.lacpy import Rest
from ..algorithms.gbsv import Band
from ..arrays.operands import Operand, as_operand
from ..arrays.strided import Strided, mark_written
from ..runtime.views import DType, is_double

Errors: TypeAlias = Literal["raise", "nan"]
Precision: TypeAlias = Literal["full", "mixed"] | None
Trans: TypeAlias = Literal[0, 1, 2]
Structure: TypeAlias = (
    Literal["gen", "general", "banded", "diagonal", "tridiagonal", "upper triangular", "lower triangular"]
    | Literal["sym", "symmetric", "her", "hermitian", "pos", "positive definite"]
    | None
)

BANDS: dict[str | None, Band] = {"diagonal": Band(0, 0), "tridiagonal": Band(1, 1)}
_GENERAL = (None, "gen", "general", "banded")
_MIRRORED = dict.fromkeys(("sym", "symmetric"), Rest.SYMMETRIC) | dict.fromkeys(
    ("her", "hermitian", "pos", "positive definite"), Rest.HERMITIAN
)


def structure_of(assume_a: str | None, lower: bool, n: int) -> tuple[int, int, Rest] | None:
    """The diagonals to read under and over the main one, and what the rest is; None to read everything."""
    if assume_a in _GENERAL:
        return None
    if assume_a in _MIRRORED:
        return (n, 0, _MIRRORED[assume_a]) if lower else (0, n, _MIRRORED[assume_a])
    bands = BANDS | {"upper triangular": Band(0, n), "lower triangular": Band(n, 0)}
    if assume_a not in bands:
        known = ", ".join(map(repr, [*_GENERAL, *_MIRRORED, *bands]))
        raise ValueError(f"{assume_a} is not a recognized matrix structure. assume_a is one of {known}")
    return *bands[assume_a], Rest.ZEROS


def is_mixed(precision: str | None, dtype: DType) -> bool | None:
    """None if the device decides. Single-precision input is never mixed."""
    if precision not in (None, "full", "mixed"):
        raise ValueError(f'precision must be None, "full" or "mixed", not {precision!r}')
    return is_double(dtype) and (None if precision is None else precision == "mixed")


def gives_nan(errors: str) -> bool:
    if errors not in ("raise", "nan"):
        raise ValueError(f'errors must be "raise" or "nan", not {errors!r}')
    return errors == "nan"


def waits(nan: bool, check: bool, *operands: Operand) -> bool:
    """Whether a call reads the status. It need not with errors="nan", no check and a device operand."""
    return not nan or bool(check) or not any(getattr(x, "adapter", None) for x in operands)


def trans_of(trans: Any) -> int:
    if trans not in (0, 1, 2):
        raise ValueError(f"trans must be 0, 1 (transpose) or 2 (conjugate transpose), not {trans!r}")
    return int(trans)


def may_overwrite(a: Any) -> bool:
    """Only a writable device buffer is ever reused; a host array is copied to the device anyway."""
    if not isinstance(a := as_operand(a, "a"), Strided) or not a.adapter.is_writable(a.array):
        return False
    mark_written(a.adapter, a.array, None)
    return True
