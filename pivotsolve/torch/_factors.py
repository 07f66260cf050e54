"""The LU factorization and its derivatives. Pivots count from 1 in every operator, as in torch.

With D = Pᵀ dA, and 1 for the leading square block of each matrix, F = L₁⁻¹ D₁ U₁⁻¹ splits into
L₁⁻¹ dL₁ under the diagonal and dU₁ U₁⁻¹ from it upwards. The rest of a wide U or a tall L follows from F.
"""

from typing import Any

import torch
from torch import Tensor

from ..api import nonblocking
from ._operator import Operator, Results, Tensors, as_tensors, save
from ._triangles import divide_by_upper, solve_lower


def unpack(lu: Tensor, piv: Tensor) -> Any:
    """P, L and U. `lu_unpack` does not broadcast."""
    batch = torch.broadcast_shapes(lu.shape[:-2], piv.shape[:-1])
    return torch.lu_unpack(lu.expand(*batch, -1, -1), piv.expand(*batch, -1))


class Factor(Operator):
    schema = "lu_factor_ex(Tensor a) -> (Tensor lu, Tensor piv, Tensor info)"

    @staticmethod
    def compute(a: Tensor, out: nonblocking.Arrays = ()) -> Tensors:
        return as_tensors(nonblocking.lu_factor(a, pivot_base=1, out=out))

    @staticmethod
    def results(a: Tensor) -> Results:
        batch, (m, n) = a.shape[:-2], a.shape[-2:]
        return [(a.shape, a.dtype), ((*batch, torch.sym_min(m, n)), torch.int32), (batch, torch.int32)]

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, outputs: Tensors) -> None:
        save(ctx, *outputs[:2])

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None, *_: None) -> Any:
        if grad is None:
            return (None,)
        p, l, u = unpack(*ctx.saved_tensors)
        (m, k), n = l.shape[-2:], u.shape[-1]
        (l1, l2), (u1, u2) = l.split([k, m - k], -2), u.split([k, n - k], -1)
        g1, g2 = grad.split([k, max(m, n) - k], -2 if m > n else -1)
        lower, upper = l1.mH @ g1, g1 @ u1.mH
        if m > n:
            f = lower.tril(-1) + (upper - l2.mH @ g2).triu()
            d = torch.cat([solve_lower(l1, f, adjoint=True), g2], -2)
            return (p @ divide_by_upper(d, u1, adjoint=True),)
        f = (lower - g2 @ u2.mH).tril(-1) + upper.triu()
        d = torch.cat([divide_by_upper(f, u1, adjoint=True), g2], -1)
        return (p @ solve_lower(l1, d, adjoint=True),)

    @staticmethod
    def tangent(ctx: Any, saved: Tensors, da: Tensor) -> Any:
        p, l, u = unpack(*saved)
        (m, k), n = l.shape[-2:], u.shape[-1]
        (l1, l2), (u1, u2) = l.split([k, m - k], -2), u.split([k, n - k], -1)
        if m > n:
            d1, d2 = divide_by_upper(p.mT @ da, u1).split([k, m - k], -2)
            f = solve_lower(l1, d1)
            rest = d2 - l2 @ f.triu()
        else:
            d1, d2 = solve_lower(l1, p.mT @ da).split([k, n - k], -1)
            f = divide_by_upper(d1, u1)
            rest = d2 - f.tril(-1) @ u2
        return torch.cat([l1 @ f.tril(-1) + f.triu() @ u1, rest], -2 if m > n else -1), None, None
