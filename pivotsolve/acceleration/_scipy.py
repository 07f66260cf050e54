"""SciPy. Its layouts and its checks of the options vary by version, so they are not written down here.

Instead, the original is first called on a miniature of the operands, and our results take after its own.
"""

import functools
import inspect
import math
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np
from scipy.linalg import bandwidth

from ..api import nonblocking
from ..api.banded import band_of, shape_of_matrices
from ..api.decompositions import det, lu
from ..api.solvers import lu_solve
from ..api.triangular import solve_triangular
from ..arrays.broadcast import pair
from ..runtime.views import INT, Array
from . import rules
from ._host import if_healthy, inv, solve, solve_banded
from .patches import Patch, Patches, Server, Sieve
from .rules import HOST_ENTRIES

_DENSE = (None, "gen", "general", "sym", "symmetric", "her", "hermitian")
_SIEVES: dict[str, Sieve] = {  # where the matrix is not the first argument
    "lu_solve": lambda args: args[0][0].size < HOST_ENTRIES,
    "solve_banded": lambda args: args[1].size < HOST_ENTRIES,
}
_signature = functools.cache(inspect.signature)


def install(patches: Patches, linalg: ModuleType) -> None:
    def patch(name: str, serve: Server) -> Patch:
        original = getattr(linalg, name)
        is_small = _SIEVES.get(name, lambda args: args[0].size < HOST_ENTRIES)
        return Patch(f"scipy.linalg.{name}", original, functools.partial(serve, original), is_small)

    dense = [patch(name, functools.partial(_serve, patches.always, name)) for name in _FUNCTIONS]
    patches.replace([*dense, patch("solve_banded", functools.partial(_serve_banded, patches.always))])


def _serve(always: bool, name: str, original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    given = _signature(original).bind(*args, **kwargs).arguments
    a = given["lu_and_piv"][0] if name == "lu_solve" else given["a"]
    if reason := _against_operands(always, a, b := given.get("b", a)):
        return reason
    if given.get("assume_a") in ("pos", "positive definite"):
        return "only a Cholesky factorization can tell whether the matrix is positive definite"
    shape = pair(a.shape, b.shape).shape if "b" in given else a.shape
    if not always and (reason := _against(name, a, b, math.prod(shape), given)):
        return reason

    miniature = {key: _miniature(value) for key, value in given.items()}
    like = original(**miniature)
    if any(_has_worked_in(miniature[key], given[key], like) for key in {"a", "b"} & given.keys()):
        return rules.OVERWRITES
    return if_healthy(_FUNCTIONS[name], like, shape, **given)


def _serve_banded(always: bool, original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    given = _signature(original).bind(*args, **kwargs).arguments
    if reason := _against_operands(always, ab := given["ab"], b := given["b"]):
        return reason
    if given.get("overwrite_ab") or given.get("overwrite_b"):
        return rules.OVERWRITES
    band = band_of(given["l_and_u"])
    shape = pair(shape_of_matrices(band, ab.shape, b.shape), b.shape).shape
    if not always and (
        reason := rules.against_band_transfer(ab, np.result_type(ab, b), band.below, math.prod(shape))
    ):
        return reason
    identity = np.zeros_like(ab, shape=(*np.minimum(ab.shape[:-2], 3), ab.shape[-2], min(ab.shape[-1], 3)))
    identity[..., band.above, :] = 1
    like = original(band, identity, _miniature(b))
    return if_healthy(_into, solve_banded, like, shape, l_and_u=band, ab=ab, b=b)


def _against_operands(always: bool, a: Any, b: Any) -> str:
    if type(a) is not np.ndarray or type(b) is not np.ndarray:
        return "not a NumPy array"
    if a.size < (1 if always else HOST_ENTRIES) or not b.size:
        return rules.TOO_SMALL
    if a.dtype.char not in "fdFD" or b.dtype.char not in "fdFD":
        return rules.NOT_FLOATS
    return "" if all(x.dtype.isnative and x.flags.aligned for x in (a, b)) else "byte-swapped or unaligned"


def _against(name: str, a: Array, b: Array, entries: int, given: dict[str, Any]) -> str:
    if name in ("solve", "inv") and _has_structure(a, given.get("assume_a")):
        return "SciPy is faster for this structure"
    return rules.against_transfer(
        a,
        np.result_type(a, b),
        factor=name not in ("lu_solve", "solve_triangular"),
        triangles={"solve": 2, "inv": 2, "lu_solve": 2, "solve_triangular": 1}.get(name, 0),
        b=b.size * ("b" in given),
        results=entries * {"det": 0, "lu": 3}.get(name, 1),
    )


def _has_structure(a: Array, assume_a: str | None) -> bool:
    """Told nothing, SciPy looks for a triangle or three diagonals. The first member stands for a batch."""
    if assume_a is not None:
        return assume_a not in _DENSE
    widths = bandwidth(a[(0,) * (a.ndim - 2)])
    return bool(min(widths) == 0 or max(widths) == 1)


def _miniature(x: Any) -> Any:
    """An operand with the same dtype and order of axes, at most 3 long in each. A matrix is regular."""
    if isinstance(x, tuple | list):
        return tuple(map(_miniature, x))
    if not isinstance(x, np.ndarray) or x.ndim == 0:
        return x
    small = np.zeros_like(x, shape=np.minimum(x.shape, 3))
    if x.dtype.kind in "fc":  # or else these are pivots
        values = np.array([[2, 3, 9], [8, 2, 4], [3, 7, 2]])
        small[...] = values[: small.shape[-2], : small.shape[-1]] if x.ndim > 1 else values[0, : len(small)]
    return small


def _has_worked_in(miniature: Array, operand: Array, like: Any) -> bool:
    """Whether the original changed or returned the miniature. A read-only result is its own copy of it."""
    results = [x for x in (like if isinstance(like, tuple | list) else [like]) if isinstance(x, np.ndarray)]
    return not np.array_equal(miniature, _miniature(operand)) or any(
        np.may_share_memory(x, miniature) or not x.flags.writeable for x in results
    )


def _into(function: Callable[..., Any], like: Array, shape: tuple[int, ...], **given: Any) -> Any:
    if like.ndim != len(shape):
        raise ValueError("SciPy reads these shapes otherwise")
    return function(**given, out=np.empty_like(like, shape=shape))


def _lu_factor(like: Any, shape: tuple[int, ...], a: Array, **_: Any) -> Any:
    lu, piv = np.empty_like(like[0], shape=shape), np.empty((*shape[:-2], min(shape[-2:])), INT)
    if nonblocking.lu_factor(a, out=(lu, piv, np.empty(shape[:-2], INT)))[2].any():
        raise np.linalg.LinAlgError
    return type(like)((lu, piv.astype(like[1].dtype, copy=False)))  # a list, for a batch


def _lu(like: tuple[Array, ...], _: object, **given: Any) -> tuple[Array, ...]:
    return tuple(x.astype(y.dtype, copy=False) for x, y in zip(lu(**given), like, strict=True))


# Each takes the original's result for the miniature, the shape of x or else of a, and the arguments by name.
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "solve": functools.partial(_into, solve, warns=True),
    "inv": functools.partial(_into, inv, warns=True),
    "lu_solve": functools.partial(_into, lu_solve),
    "solve_triangular": functools.partial(_into, solve_triangular),
    "lu_factor": _lu_factor,
    "lu": _lu,
    "det": lambda *_, **given: det(**given),
}
