"""The derivatives of solves and inverses. Those of every order reuse the first factorization."""

from typing import Any

import torch
from torch import Tensor

from . import _ops
from ._factors import unpack
from ._function import Function, is_differentiated, save
from ._ops import Tensors


class Solve(Function):
    """(a, b, keep_factors) to x and info, and with `keep_factors` also lu and piv."""

    @classmethod
    def run(cls, *arguments: Any) -> Any:
        a, b, keep_factors = arguments
        return super().run(a, b, keep_factors or is_differentiated(a) or is_differentiated(b))

    @staticmethod
    def forward(a: Tensor, b: Tensor, keep_factors: bool) -> Any:
        return _ops.factor_and_solve(a, b) if keep_factors else _ops.solve(a, b)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Tensors) -> None:
        x, info, *factors = output
        ctx.mark_non_differentiable(info, *factors)
        save(ctx, inputs[0], x, *factors)

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None, *_: None) -> Any:
        if grad is None:
            return None, None, None
        a, x, lu, piv = ctx.saved_tensors
        grad_b = substitute(a, lu, piv, grad, adjoint=True)
        return _outer(-grad_b, x) if ctx.needs_input_grad[0] else None, grad_b, None

    @staticmethod
    def tangent(ctx: Any, saved: Tensors, da: Tensor | None, db: Tensor | None, _: None) -> Any:
        a, x, lu, piv = saved
        return substitute(a, lu, piv, _residual(da, x, db)), None, None, None


def substitute(a: Tensor | None, lu: Tensor, piv: Tensor, b: Tensor, adjoint: bool = False) -> Tensor:
    """Solve with factors. They are constants that stand for `a`, or else variables, and `a` is None."""
    return Substitute.run(a, lu, piv, b, adjoint)[0]


class Substitute(Function):
    @staticmethod
    def forward(a: Tensor | None, lu: Tensor, piv: Tensor, b: Tensor, adjoint: bool) -> Any:
        return (_ops.lu_solve(lu, piv, b, 2 if adjoint else 0),)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Tensors) -> None:
        a, lu, piv, _, ctx.adjoint = inputs
        save(ctx, a, lu, piv, *output)

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None) -> Any:
        grad_a = grad_lu = grad_b = None
        if grad is not None:
            a, lu, piv, x = ctx.saved_tensors
            grad_b = substitute(a, lu, piv, grad, not ctx.adjoint)
            left, right = (-x, grad_b) if ctx.adjoint else (-grad_b, x)
            if a is not None and ctx.needs_input_grad[0]:
                grad_a = _outer(left, right)
            elif ctx.needs_input_grad[1]:
                p, l, u = unpack(lu, piv)
                left = p.mT @ left
                grad_lu = _outer(left, u @ right).tril(-1) + _outer(l.mH @ left, right).triu()
        return grad_a, grad_lu, None, grad_b, None

    @staticmethod
    def tangent(ctx: Any, saved: Tensors, *tangents: Tensor | None) -> Any:
        (a, lu, piv, x), (da, dlu, _, db, _) = saved, tangents
        if a is None and dlu is not None:
            p, l, u = unpack(lu, piv)
            da = p @ (dlu.tril(-1) @ u + l @ dlu.triu())
        if da is not None and ctx.adjoint:
            da = da.mH
        return (substitute(a, lu, piv, _residual(da, x, db), ctx.adjoint),)


class Inverse(Function):
    """a to its inverse and info."""

    @staticmethod
    def forward(a: Tensor) -> Any:
        return _ops.inv(a)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Tensors) -> None:
        save(ctx, output[0])

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None, _: None) -> Any:
        (inverse,) = ctx.saved_tensors
        return None if grad is None else -(inverse.mH @ grad @ inverse.mH)

    @staticmethod
    def tangent(ctx: Any, saved: Tensors, da: Tensor) -> Any:
        (inverse,) = saved
        return -(inverse @ da @ inverse), None


def _outer(left: Tensor, right: Tensor) -> Tensor:
    """left @ rightᴴ. For one column, broadcasting is much faster than a batched product."""
    return left * right.mH if left.shape[-1] == 1 else left @ right.mH


def _residual(da: Tensor | None, x: Tensor, db: Tensor | None) -> Tensor:
    """db - da @ x, where None is zero."""
    if da is None:
        return torch.zeros_like(x) if db is None else db
    return -(da @ x) if db is None else db - da @ x
