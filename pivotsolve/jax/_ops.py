"""Our kernels as JAX operations. They give what the functions of `api/nonblocking.py` give.

The neighbouring files add the derivatives.
"""

from typing import Any

import numpy as np

from ..api import nonblocking
from ..runtime.views import INT, real_type
from ._primitive import Member, Operation

_INFO = Member((), INT)


def _factors(a: Any) -> list[Member]:
    return [Member(a.shape[-2:], a.dtype), Member((min(a.shape[-2:]),), INT)]


def _determinants(a: Any) -> list[Member]:
    return [Member((), a.dtype, 1), Member((), real_type(np.dtype(a.dtype))), Member((), a.dtype, 1)]


solve = Operation(
    "solve",
    nonblocking.solve,
    lambda a, keep_factors: [_INFO, *_factors(a)] if keep_factors else [_INFO],
    solver=True,
)
inv = Operation("inv", nonblocking.inv, lambda a: [Member(a.shape[-2:], a.dtype), _INFO])
lu_factor = Operation("lu_factor", nonblocking.lu_factor, lambda a: [*_factors(a), _INFO])
# Both give the sign, the log of the modulus and the value. Each differentiates only what its name returns.
det, slogdet = (Operation(name, nonblocking.det, _determinants) for name in ("det", "slogdet"))
adjugate = Operation("adjugate", nonblocking.adjugate, lambda a, inverse: [Member(a.shape[-2:], a.dtype)])
lu_solve = Operation("lu_solve", nonblocking.lu_solve, solver=True)
solve_triangular = Operation("solve_triangular", nonblocking.solve_triangular, solver=True)
# Takes (a, lu, piv, b), where the factors are constants that stand for a.
solve_factored = Operation("solve_factored", nonblocking.lu_solve, solver=True, unread=1)
