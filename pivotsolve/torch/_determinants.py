"""The derivatives of determinants, from d log det A = trace(A⁻¹ dA).

Both functions take (a, lu, piv), where the factors are constants that stand for a.
"""

from typing import Any

import torch
from torch import Tensor

from ..api import nonblocking
from ._operator import Operator, Results, Tensors, as_tensors, save
from ._solves import substitute


class Det(Operator):
    schema = "det(Tensor a, Tensor lu, Tensor piv) -> Tensor"

    @staticmethod
    def compute(a: Tensor, lu: Tensor, piv: Tensor) -> Tensors:
        return as_tensors(nonblocking.det(lu, piv - 1)[2:])

    @staticmethod
    def results(a: Tensor, lu: Tensor, piv: Tensor) -> Results:
        return [(lu.shape[:-2], lu.dtype)]

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Tensors) -> None:
        save(ctx, *inputs)

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None) -> Any:
        return None if grad is None else grad[..., None, None] * _adjugate(*ctx.saved_tensors).mH, None, None

    @staticmethod
    def tangent(ctx: Any, saved: Tensors, da: Tensor, *_: None) -> Any:
        return ((_adjugate(*saved).mT * da).sum((-2, -1)),)


class Slogdet(Operator):
    schema = "slogdet(Tensor a, Tensor lu, Tensor piv) -> (Tensor sign, Tensor log)"

    @staticmethod
    def compute(a: Tensor, lu: Tensor, piv: Tensor) -> Tensors:
        return as_tensors(nonblocking.det(lu, piv - 1)[:2])

    @staticmethod
    def results(a: Tensor, lu: Tensor, piv: Tensor) -> Results:
        return [(lu.shape[:-2], lu.dtype), (lu.shape[:-2], lu.dtype.to_real())]

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Tensors) -> None:
        save(ctx, *inputs, output[0])

    @staticmethod
    def backward(ctx: Any, grad_sign: Tensor | None, grad_log: Tensor | None) -> Any:
        a, lu, piv, sign = ctx.saved_tensors
        weight = torch.zeros_like(sign) if grad_log is None else grad_log
        if grad_sign is not None and a.is_complex():
            weight = weight + 1j * (grad_sign * sign.conj()).imag
        return substitute(a, lu, piv, weight[..., None, None] * _identity(a), adjoint=True), None, None

    @staticmethod
    def tangent(ctx: Any, saved: Tensors, da: Tensor, *_: None) -> Any:
        a, lu, piv, sign = saved
        trace = substitute(a, lu, piv, da).diagonal(0, -2, -1).sum(-1)
        return (
            (1j * trace.imag * sign, trace.real.clone())
            if a.is_complex()
            else (torch.zeros_like(sign), trace)
        )


def _adjugate(a: Tensor, lu: Tensor, piv: Tensor) -> Tensor:
    """det(A) A⁻¹. It is continuous where A is singular, so there a rounding error replaces a zero pivot."""
    if a.shape[-1] == 0:
        return a
    pivots = lu.diagonal(0, -2, -1)
    error = torch.finfo(a.dtype).eps * torch.where(pivots == 0, 1, pivots.abs()).amin(-1, keepdim=True)
    lu = lu + torch.diag_embed((pivots == 0) * error)
    return substitute(a, lu, piv, Det.run(a, lu, piv)[0][..., None, None] * _identity(a))


def _identity(a: Tensor) -> Tensor:
    return torch.eye(a.shape[-1], dtype=a.dtype, device=a.device)
