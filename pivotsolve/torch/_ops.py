"""Our kernels as torch operators, which the compiler can trace. They have no derivatives of their own.

Pivots are 0-based, b is never a vector, and every result is a new contiguous tensor.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..api import nonblocking

Tensors = tuple[Tensor, ...]

_library = torch.library.Library("pivotsolve", "DEF")


def _operator(schema: str, kernel: Callable[..., Tensors], fake: Callable[..., Tensors]) -> Any:
    """`kernel` takes NumPy arrays or CUDA tensors. `fake` only gives the results' shapes and dtypes."""

    def on_cpu(*arguments: Any) -> Any:
        results = kernel(*[x.detach().numpy() if isinstance(x, Tensor) else x for x in arguments])
        return _returned([torch.from_numpy(np.asarray(result)) for result in results])

    def on_cuda(*arguments: Any) -> Any:
        return _returned(
            kernel(*[x.detach() if getattr(x, "requires_grad", False) else x for x in arguments])
        )

    name = _library.define(schema)
    _library.impl(name, on_cpu, "CPU")
    _library.impl(name, on_cuda, "CUDA")
    torch.library.register_fake(f"pivotsolve::{name}", lambda *x: _returned(fake(*x)), lib=_library)
    return getattr(torch.ops.pivotsolve, name).default


def _returned(results: Any) -> Any:
    return tuple(results) if len(results) > 1 else results[0]


def _lu_solve(lu: Any, piv: Any, b: Any, trans: int) -> Tensors:
    """Pivots on the host are checked, as torch does, and the message counts from 1, as the caller does."""
    if isinstance(piv, np.ndarray) and ((piv < 0) | (piv >= lu.shape[-1])).any():
        raise RuntimeError(f"pivots must lie between 1 and {lu.shape[-1]}. If these are SciPy's, add 1")
    return nonblocking.lu_solve(lu, piv, b, trans)


def _fake_x(a: Tensor, b: Tensor) -> Tensor:
    return b.new_empty((*torch.broadcast_shapes(a.shape[:-2], b.shape[:-2]), *b.shape[-2:]))


def _fake_info(a: Tensor) -> Tensor:
    return a.new_empty(a.shape[:-2], dtype=torch.int32)


def _fake_factors(a: Tensor) -> Tensors:
    return a.new_empty(a.shape), a.new_empty((*a.shape[:-2], torch.sym_min(*a.shape[-2:])), dtype=torch.int32)


def _fake_det(lu: Tensor, piv: Tensor) -> Tensors:
    return tuple(lu.new_empty(lu.shape[:-2], dtype=t) for t in (lu.dtype, lu.dtype.to_real(), lu.dtype))


solve = _operator(
    "solve(Tensor a, Tensor b) -> (Tensor x, Tensor info)",
    nonblocking.solve,
    lambda a, b: (_fake_x(a, b), _fake_info(a)),
)
factor_and_solve = _operator(
    "factor_and_solve(Tensor a, Tensor b) -> (Tensor x, Tensor info, Tensor lu, Tensor piv)",
    functools.partial(nonblocking.solve, keep_factors=True),
    lambda a, b: (_fake_x(a, b), _fake_info(a), *_fake_factors(a)),
)
inv = _operator(
    "inv(Tensor a) -> (Tensor inverse, Tensor info)",
    nonblocking.inv,
    lambda a: (a.new_empty(a.shape), _fake_info(a)),
)
lu_factor = _operator(
    "lu_factor(Tensor a) -> (Tensor lu, Tensor piv, Tensor info)",
    nonblocking.lu_factor,
    lambda a: (*_fake_factors(a), _fake_info(a)),
)
lu_solve = _operator(
    "lu_solve(Tensor lu, Tensor piv, Tensor b, int trans) -> Tensor",
    _lu_solve,
    lambda lu, piv, b, trans: (_fake_x(lu, _fake_x(piv[..., None], b)),),
)
det = _operator(
    "det(Tensor lu, Tensor piv) -> (Tensor sign, Tensor log, Tensor value)", nonblocking.det, _fake_det
)
