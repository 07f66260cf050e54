"""What the torch and JAX layers are built on. Not public.

Nothing is checked, and with device arrays nothing waits. `info` is an array of the caller's kind, with the
matrices' batch shape. A singular member's x is NaN, and so are all results after a barrier's time-out.
"""

from typing import Any

import numpy as np

from ..algorithms import determinant
from ..arrays.operands import as_operand
from ..arrays.strided import Strided, broadcast_to
from ..drivers.tasks import Start, Task, run
from . import solvers
from .decompositions import lu_factor_task


def solve(a: Any, b: Any, keep_factors: bool = False) -> tuple[Any, ...]:
    """x and info; with `keep_factors`, also lu and piv. b has a's dtype."""
    a, b = as_operand(a, "a"), as_operand(b, "b")
    if a.size and 0 in b.shape:  # nothing to solve for, but matrices to factor
        x = solvers.solve(a, b, check=False, errors="nan")
        lu, piv, info = lu_factor(a)
        return (x, info, lu, piv) if keep_factors else (x, info)
    also = ("info", "lu", "piv") if keep_factors else ("info",)
    return tuple(run(solvers.solve_task, (a, b), None, None, check=False, nan=True, also=also)[1].delivered)


def inv(a: Any) -> tuple[Any, ...]:
    """The inverse and info."""
    _, result = run(
        solvers.inv_task, (as_operand(a, "a"),), None, None, check=False, nan=True, with_info=True
    )
    return tuple(result.delivered)


def lu_factor(a: Any) -> tuple[Any, ...]:
    """lu, piv and info."""
    _, result = run(lu_factor_task, (as_operand(a, "a"),), None, None, check=False, nan=True, with_info=True)
    return tuple(result.delivered)


def lu_solve(lu: Any, piv: Any, b: Any, trans: int = 0) -> tuple[Any, ...]:
    """x alone. The batches of lu and piv broadcast, since vmap may map only one of them."""
    if lu.shape[:-1] != piv.shape:
        lu = broadcast_to(
            as_operand(lu, "lu"), (*np.broadcast_shapes(lu.shape[:-1], piv.shape), lu.shape[-1])
        )
    return (solvers.lu_solve((lu, piv), b, trans, check_finite=False, errors="nan"),)


def det(a: Any) -> tuple[Any, ...]:
    """The determinant's sign, the log of its modulus, and its value, all in a's precision."""
    return tuple(run(_det_task, (as_operand(a, "a"),), None, None)[1].delivered)


def adjugate(a: Any, inverse: bool = False) -> tuple[Any, ...]:
    """The adjugate alone, or the inverse, whatever the units of the rows. a is not empty."""
    return tuple(run(_adjugate_task, (as_operand(a, "a"),), None, None, inverse=inverse)[1].delivered)


def near_adjugate(a: Any) -> tuple[Any, ...]:
    """columns, rows and powers, as `algorithms.determinant.near_adjugate` has them. a is not empty."""
    return tuple(run(_near_adjugate_task, (as_operand(a, "a"),), None, None)[1].delivered)


def _det_task(a: Strided, strategy: str) -> Task:
    start = Start(determinant.determinant, (strategy, False), wait=False)
    return Task(
        (a.dtype,),
        dict.fromkeys(("sign", "log", "narrow"), a.shape[:-2]),
        start.run,
        start,
        is_empty=a.size == 0,
    )


def _adjugate_task(a: Strided, strategy: str, *, inverse: bool) -> Task:
    start = Start(determinant.adjugate, (strategy, inverse), wait=False)
    return Task((a.dtype,), {"x": a.shape}, start.run, start)


def _near_adjugate_task(a: Strided, strategy: str) -> Task:
    start = Start(determinant.near_adjugate, (strategy,), wait=False)
    results = {"columns": a.shape, "rows": a.shape, "powers": (*a.shape[:-2], 2, a.shape[-1])}
    return Task((a.dtype,), results, start.run, start)
