"""CuPy: `cupy.linalg` and `cupyx.scipy.linalg`."""

import cmath
import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

import cupy
import cupyx

from ..api import nonblocking
from . import rules
from .patches import Patch, Patches

_SHAPES = "the shapes are not served"


def install(patches: Patches, module: ModuleType) -> None:
    prefix = module.__name__
    servers: dict[str, tuple[Any, Callable[..., Any]]] = {}
    if module is cupy:
        prefix += ".linalg"
        for ours in (solve, inv, det, slogdet):
            servers[ours.__name__] = getattr(cupy.linalg, ours.__name__), ours
    else:
        servers["lu_factor"] = module._decomp_lu._lu_factor, lu_factor  # which `lu` calls too
        servers["lu_solve"] = module.lu_solve, lu_solve
        servers["solve_triangular"] = module.solve_triangular, solve_triangular
    patches.replace(
        Patch(f"{prefix}.{name}", original, functools.partial(_serve, patches.always, ours))
        for name, (original, ours) in servers.items()
    )


def _serve(always: bool, ours: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    a = args[0][0] if ours is lu_solve else args[0] if args else kwargs["a"]
    b = kwargs.get("b", args[1] if ours in (solve, lu_solve, solve_triangular) and args[1:] else a)
    if type(a) is not cupy.ndarray or type(b) is not cupy.ndarray:
        return "not a CuPy array"
    is_small = rules.against_card(ours.__name__, a.shape[-1], max(a.size, b.size))
    if not (a.size and b.size) or (is_small and not always):
        return rules.TOO_SMALL
    if a.dtype.char not in "fdFD" or b.dtype != a.dtype:
        return rules.NOT_FLOATS
    if a.ndim < 2 or (ours is not lu_factor and a.shape[-1] != a.shape[-2]):
        return _SHAPES
    if cupyx.geterr()["linalg"] != "ignore":
        return "cupyx.errstate asks for cuSOLVER's errors"
    results = ours(*args, **kwargs)
    # We give NaN where CuPy may give numbers, as for inf on the diagonal. A graph cannot wait to see that.
    if type(results) is str or cupy.cuda.get_current_stream().is_capturing():
        return results
    telling = results[ours is slogdet] if type(results) is tuple else results
    return results if cmath.isfinite(telling.sum().item()) else rules.NOT_FINITE


def solve(a: Any, b: Any) -> Any:
    from cupy.cublas import get_batched_gesv_limit  # which loads cuBLAS

    if b.shape[: a.ndim - 1] != a.shape[:-1] or (b.ndim != a.ndim and a.ndim + b.ndim != 3):
        return _SHAPES
    if a.ndim > 2 and a.shape[-1] > get_batched_gesv_limit():  # CuPy then lays x out as b is
        return nonblocking.solve(a, b)[0] if b.flags.c_contiguous else _SHAPES
    return _by_columns(nonblocking.solve(a, b)[0])


def inv(a: Any) -> Any:
    return nonblocking.inv(a.T)[0].T if a.ndim == 2 and a.flags.f_contiguous else nonblocking.inv(a)[0]


def det(a: Any) -> Any:
    return nonblocking.det(a)[2]


def slogdet(a: Any) -> Any:
    return nonblocking.det(a)[:2]


def lu_factor(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    if a.ndim != 2 or (overwrite_a and a.flags.f_contiguous):
        return _SHAPES if a.ndim != 2 else rules.OVERWRITES
    lu, piv, info = nonblocking.lu_factor(a)
    return rules.NOT_FINITE if info else (_by_columns(lu), piv)


def lu_solve(
    lu_and_piv: Any, b: Any, trans: int = 0, overwrite_b: bool = False, check_finite: bool = True
) -> Any:
    lu, piv = lu_and_piv
    is_valid = (
        type(piv) is cupy.ndarray and (piv.dtype, piv.shape) == ("i", (len(lu),)) and trans in (0, 1, 2)
    )
    if reason := _against_substitution(lu, b, is_valid, overwrite_b, check_finite):
        return reason
    return _by_columns(nonblocking.lu_solve(lu, piv, b, trans)[0])


def solve_triangular(
    a: Any,
    b: Any,
    trans: Any = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = False,
) -> Any:
    if reason := _against_substitution(a, b, True, overwrite_b, check_finite):
        return reason
    return _by_columns(nonblocking.solve_triangular(a, b, trans, bool(lower), bool(unit_diagonal))[0])


def _against_substitution(a: Any, b: Any, is_valid: bool, overwrite_b: bool, check_finite: bool) -> str:
    if a.ndim != 2 or b.ndim > 2 or not is_valid:
        return _SHAPES
    if overwrite_b and b.flags.f_contiguous:
        return rules.OVERWRITES
    return rules.NOT_FINITE if check_finite and not cupy.isfinite(a).all() & cupy.isfinite(b).all() else ""


def _by_columns(x: Any) -> Any:
    return x if x.ndim < 2 else cupy.ascontiguousarray(x.swapaxes(-1, -2)).swapaxes(-1, -2)
