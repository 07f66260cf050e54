"""Determinants. d det A = trace(adj(A) dA), and d log det A = trace(A⁻¹ dA)."""

from typing import Any

import torch
from torch import Tensor

from .. import _adjugate
from ..api import nonblocking
from ._factors import Factor
from ._operator import Operator, Results, Tensors, as_tensors, save
from ._solves import Substitute
from ._systems import LEFT


class Det(Operator):
    schema = "det(Tensor a) -> Tensor"

    @staticmethod
    def compute(a: Tensor, out: nonblocking.Arrays = ()) -> Tensors:
        return as_tensors(nonblocking.det(a, out=out)[2:])

    @classmethod
    def write(cls, out: Tensors, *arguments: Any) -> None:
        super().write((*Slogdet.empty(*arguments), *out), *arguments)

    @staticmethod
    def results(a: Tensor) -> Results:
        return [(a.shape[:-2], a.dtype)]

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, outputs: Tensors) -> None:
        save(ctx, *inputs)

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None) -> Any:
        return (
            None if grad is None else grad[..., None, None] * _gradient(ctx.saved_tensors[0], False).conj(),
        )

    @staticmethod
    def tangent(ctx: Any, saved: Tensors, da: Tensor) -> Any:
        return ((_gradient(saved[0], False) * da).sum((-2, -1)),)


class Slogdet(Operator):
    schema = "slogdet(Tensor a) -> (Tensor sign, Tensor log)"

    @staticmethod
    def compute(a: Tensor, out: nonblocking.Arrays = ()) -> Tensors:
        return as_tensors(nonblocking.det(a, out=out)[:2])

    @classmethod
    def write(cls, out: Tensors, *arguments: Any) -> None:
        super().write((*out, *Det.empty(*arguments)), *arguments)

    @staticmethod
    def results(a: Tensor) -> Results:
        return [(a.shape[:-2], a.dtype), (a.shape[:-2], a.dtype.to_real())]

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, outputs: Tensors) -> None:
        save(ctx, *inputs, outputs[0])

    @staticmethod
    def backward(ctx: Any, grad_sign: Tensor | None, grad_log: Tensor | None) -> Any:
        a, sign = ctx.saved_tensors
        weight = grad_log
        if grad_sign is not None and a.is_complex():
            weight = 1j * (grad_sign * sign.conj()).imag + (0 if grad_log is None else grad_log)
        return (
            torch.zeros_like(a) if weight is None else weight[..., None, None] * _gradient(a, True).conj(),
        )

    @staticmethod
    def tangent(ctx: Any, saved: Tensors, da: Tensor) -> Any:
        a, sign = saved
        trace = (_gradient(a, True) * da).sum((-2, -1))
        if a.is_complex():
            return 1j * trace.imag * sign, trace.real.clone()
        return torch.zeros_like(sign), trace


def _gradient(a: Tensor, of_log: bool) -> Tensor:
    return Adjugate.run(a, of_log)[0].mT if a.numel() else a


class Adjugate(Operator):
    """Or the inverse."""

    schema = "adjugate(Tensor a, bool inverse) -> Tensor"

    @staticmethod
    def compute(a: Tensor, inverse: bool) -> Tensors:
        return as_tensors(nonblocking.adjugate(a, inverse))

    @staticmethod
    def results(a: Tensor, inverse: bool) -> Results:
        return [(a.shape, a.dtype)]

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, outputs: Tensors) -> None:
        a, ctx.inverse = inputs
        save(ctx, a, *outputs)

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None) -> Any:
        """Second derivatives are symmetric, so the forward formula serves."""
        return None if grad is None else Adjugate.tangent(ctx, ctx.saved_tensors, grad.mH)[0].mH, None

    @staticmethod
    def tangent(ctx: Any, saved: Tensors, da: Tensor, *_: None) -> Any:
        a, x = saved
        return (-(x @ da @ x) if ctx.inverse else _adjugate.derivative(_TORCH, a, x, da),)


_TORCH = _adjugate.Framework(
    torch,
    lambda a: Adjugate.run(a, False)[0],
    Factor.run,
    lambda lu, piv, b, adjoint: Substitute.run(lu, piv, None, adjoint, b, LEFT)[0],
    torch.matmul,
    torch.detach,
)
