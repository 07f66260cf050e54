"""Kept factors as NumPy arrays, which is how users' pickles hold them."""

import math
from typing import Any

import numpy as np

from ..algorithms.checks import Stat
from ..algorithms.geequ import unscale_matrix
from ..algorithms.gesvx import single_type
from ..arrays.layouts import download, upload
from ..drivers.factors import Factors
from ..runtime.stream import Stream
from ..runtime.views import INT, real_type

VERSION = 2


def stored(factors: Factors) -> dict[str, Any]:
    arrays = {name: download(factors.stream, x) for name, x in factors.arrays.items() if name != "order"}
    return {
        "arrays": arrays,
        "estimated": factors.estimated,
        "strategy": factors.strategy,
        "ran": factors.ran,
    }


def restored(stream: Stream, state: dict[str, Any]) -> Factors:
    arrays = state["arrays"] | {"stats": state["arrays"]["stats"].astype(real_type(np.dtype(state["dtype"])))}
    views: dict[str, Any] = {name: upload(stream, array, array.dtype) for name, array in arrays.items()}
    if {"matrix", "row_powers"} <= views.keys() and "given" not in views:  # version 1 has only the scaled one
        scaled = views["matrix"], views["row_powers"], views["col_powers"]
        views["given"] = stream.compute(unscale_matrix, scaled)
    singular = bool(state["arrays"]["info"].any())
    factors = Factors(stream, state["strategy"], state["ran"], singular, state["estimated"], **views)
    piv = state["arrays"]["piv"][..., 0]
    factors.may_be_lower = bool((piv != np.arange(piv.shape[-1])).any())
    stream.queue.finish()  # callers cannot order their own streams after this one
    return factors


def require_sound(state: dict[str, Any]) -> None:
    """Kernels trust the shapes and the pivots, so a damaged file must not reach them."""
    if state["version"] > VERSION:
        raise ValueError(
            f"these factors were stored in format version {state['version']}, and this pivotsolve reads "
            f"up to version {VERSION}. Upgrade pivotsolve, or factor the matrix again"
        )
    if problem := _problem(state["shape"], np.dtype(state["dtype"]), state.get("arrays", {})):
        raise ValueError(f"these stored factors are damaged: {problem}. Factor the matrix again")


def _problem(shape: tuple[int, ...], dtype: np.dtype[Any], arrays: dict[str, Any]) -> str:
    if len(shape) < 2 or min(shape) < 0 or dtype.char not in "fdFD":
        return f"a matrix cannot be {dtype} of shape {shape}"
    if 0 in shape and not arrays:
        return ""
    count, (m, n) = math.prod(shape[:-2]), shape[-2:]
    own, real, whole = dtype.char, real_type(dtype).char, INT.char  # the dtypes that each array may have
    wanted = {
        "lu": (m, n, own),
        "piv": (min(m, n), 1, whole),
        "info": (1, 1, whole),
        "stats": (1, len(Stat), real + "f"),
    }
    if "matrix" in arrays and m == n:
        wanted |= {"matrix": (m, n, own), "lu": (m, n, own + single_type(dtype).char)}
    if "row_powers" in arrays:
        wanted |= {"row_powers": (1, m, whole), "col_powers": (1, n, whole)}
    if {"matrix", "row_powers", "given"} <= arrays.keys():
        wanted["given"] = m, n, own
    if arrays.keys() != wanted.keys():
        return f"they hold {', '.join(arrays) or 'nothing'}, not {', '.join(wanted)}"
    for name, (rows, cols, kinds) in wanted.items():
        if (
            not isinstance(x := arrays[name], np.ndarray)
            or x.shape != (count, rows, cols)
            or x.dtype not in [*kinds]
        ):
            return f"{name} does not fit a matrix of {dtype} and shape {shape}"
    piv = arrays["piv"][..., 0]
    return "a pivot is out of range" if ((piv < np.arange(min(m, n))) | (piv >= m)).any() else ""
