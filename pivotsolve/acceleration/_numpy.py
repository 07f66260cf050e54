"""NumPy. Its functions stay in place, since Numba, torch and `__array_function__` know them by identity.

What is replaced is the module of generalised ufuncs that they call, once they have checked the arguments.
"""

import functools
from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from ..api.decompositions import det, slogdet
from . import rules
from ._host import if_healthy, inv, solve
from .patches import Patch, Patches

_UFUNCS: dict[str, Callable[..., Any]] = {
    "solve": solve,
    "solve1": solve,
    "inv": inv,
    "det": det,
    "slogdet": slogdet,
}


def install(patches: Patches, numpy: ModuleType) -> None:
    linalg = numpy.linalg._linalg
    ufuncs = linalg._umath_linalg
    served = {
        name: patches.served(
            Patch(
                f"numpy.linalg.{ours.__name__}",
                getattr(ufuncs, name),
                functools.partial(_serve, patches.always, ours),
                lambda args: args[0].size < rules.HOST_ENTRIES,
            )
        )
        for name, ours in _UFUNCS.items()
    }
    linalg._umath_linalg = SimpleNamespace(**vars(ufuncs) | served)
    patches.callback(setattr, linalg, "_umath_linalg", ufuncs)


def _serve(always: bool, ours: Callable[..., Any], a: Any, *b: Any, signature: str) -> Any:
    """The signature's first letter is the working dtype, which is double precision whatever the operands'."""
    if not all(x.size for x in (a, *b)):
        return rules.TOO_SMALL
    if np.geterr()["under"] != "ignore":  # NumPy's solve and inv ignore it, but its determinants do not
        return "numpy.errstate asks to hear of underflow"
    if b and b[0].shape[-min(b[0].ndim, 2)] != a.shape[-1]:  # which ours allows for a 1 x 1 matrix
        return "the shapes do not fit"
    if not all(map(_has_batch_in_order, (a, *b))):  # NumPy's result would follow their order
        return "the batch's axes are not in C order"
    dtype, n = np.dtype(signature[0]), a.shape[-1]
    sides = b[0].size if b else 0
    results = max(sides, a.size // n) if b else a.size if ours is inv else 0
    if not always and (
        reason := rules.against_transfer(a, dtype, factor=True, triangles=2, b=sides, results=results)
    ):
        return reason
    return if_healthy(ours, *(x.astype(dtype, casting="same_kind", copy=False) for x in (a, *b)))


def _has_batch_in_order(x: Any) -> bool:
    steps = [abs(step) for step in x.strides[:-2] if step]
    return steps == sorted(steps, reverse=True)
