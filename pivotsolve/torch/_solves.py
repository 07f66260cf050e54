"""Solves and inverses. Derivatives of every order reuse the first factorization."""

import functools
from typing import Any

import torch
from torch import Tensor

from ..api import nonblocking
from ._factors import Factor, unpack
from ._operator import Operator, Results, Tensors, as_tensors, save
from ._systems import (
    LEFT,
    RIGHT,
    VECTORS,
    System,
    broadcast,
    gradient_factors,
    outer,
    residual,
    shape_of_x,
    substituted,
    transposed_back,
)


def _solve(
    a: Tensor, b: Tensor, form: str, out: nonblocking.Arrays = (), keep_factors: bool = False
) -> Tensors:
    if form == RIGHT:
        return transposed_back(nonblocking.solve(a.mT, b.mT, keep_factors, pivot_base=1, out=out))
    return as_tensors(nonblocking.solve(a, b, keep_factors, vectors=form == VECTORS, pivot_base=1, out=out))


class FactorAndSolve(System):
    """For the form RIGHT, the factors are those of the transpose."""

    schema = (
        "factor_and_solve(Tensor a, Tensor b, str form) -> (Tensor x, Tensor info, Tensor lu, Tensor piv)"
    )

    @staticmethod
    def compute(a: Tensor, b: Tensor, form: str, out: nonblocking.Arrays = ()) -> Tensors:
        return _solve(a, b, form, out, keep_factors=True)

    @staticmethod
    def results(a: Tensor, b: Tensor, form: str) -> Results:
        return Solve.results(a, b, form) + Factor.results(a)[:2]

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, outputs: Tensors) -> None:
        (a, _, ctx.form), (x, _, lu, piv) = inputs, outputs
        ctx.mark_non_differentiable(lu)
        save(ctx, a, lu, piv, x)

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None, *_: None) -> Any:
        if grad is None:
            return None, None, None
        a, lu, piv, x = ctx.saved_tensors
        grad_b = _solve_again(a, lu, piv, grad, ctx.form, adjoint=True)
        return (
            outer(*gradient_factors(grad_b, x, ctx.form)) if ctx.needs_input_grad[0] else None,
            grad_b,
            None,
        )

    @staticmethod
    def tangent(ctx: Any, saved: Tensors, da: Tensor | None, db: Tensor | None, _: None) -> Any:
        a, lu, piv, x = saved
        return (
            _solve_again(a, lu, piv, residual(da, x, db, ctx.form), ctx.form, adjoint=False),
            None,
            None,
            None,
        )


def _solve_again(a: Tensor, lu: Tensor, piv: Tensor, b: Tensor, form: str, adjoint: bool) -> Tensor:
    if form == RIGHT:
        return substitute(a.mT, lu, piv, b.mT, adjoint).mT
    return Substitute.run(lu, piv, a, adjoint, b, form)[0]


class Solve(System):
    schema = "solve(Tensor a, Tensor b, str form) -> (Tensor x, Tensor info)"
    stand_in = FactorAndSolve
    compute = staticmethod(_solve)

    @staticmethod
    def results(a: Tensor, b: Tensor, form: str) -> Results:
        return [(shape_of_x(a.shape[:-2], b, form), b.dtype), (a.shape[:-2], torch.int32)]


def substitute(a: Tensor, lu: Tensor, piv: Tensor, b: Tensor, adjoint: bool = False) -> Tensor:
    """A⁻¹ B, or A⁻ᴴ B, by factors that stand for `a`."""
    return Substitute.run(lu, piv, a, adjoint, b, LEFT)[0]


class Substitute(System):
    """The factors are constants that stand for `a`, which is never read; or variables, and `a` is None."""

    schema = "lu_solve(Tensor lu, Tensor piv, Tensor? a, bool adjoint, Tensor b, str form) -> Tensor"

    @staticmethod
    def compute(
        lu: Tensor,
        piv: Tensor,
        a: Tensor | None,
        adjoint: bool,
        b: Tensor,
        form: str,
        out: nonblocking.Arrays = (),
    ) -> Tensors:
        if a is None and piv.is_cpu:
            _require_in_range(piv)
        solve = functools.partial(
            nonblocking.lu_solve, lu, piv, vectors=form == VECTORS, pivot_base=1, out=out
        )
        return substituted(solve, adjoint, b, form)

    @staticmethod
    def results(lu: Tensor, piv: Tensor, _: Tensor | None, adjoint: bool, b: Tensor, form: str) -> Results:
        return [(shape_of_x(broadcast(lu.shape[:-2], piv.shape[:-1]), b, form), b.dtype)]

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, outputs: Tensors) -> None:
        lu, piv, a, ctx.adjoint, _, ctx.form = inputs
        save(ctx, lu, piv, a, *outputs)

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None) -> Any:
        grad_lu = grad_a = grad_b = None
        if grad is not None:
            lu, piv, a, x = ctx.saved_tensors
            (grad_b,) = Substitute.run(lu, piv, a, not ctx.adjoint, grad, ctx.form)
            if a is not None and ctx.needs_input_grad[2]:
                grad_a = outer(*gradient_factors(grad_b, x, ctx.form, ctx.adjoint))
            elif a is None and ctx.needs_input_grad[0]:
                p, l, u = unpack(lu, piv)
                left, right = gradient_factors(grad_b, x, ctx.form, ctx.adjoint)
                left = p.mT @ left
                grad_lu = outer(left, u @ right).tril(-1) + outer(l.mH @ left, right).triu()
        return grad_lu, None, grad_a, None, grad_b, None

    @staticmethod
    def tangent(ctx: Any, saved: Tensors, *tangents: Tensor | None) -> Any:
        (lu, piv, a, x), (dlu, _, da, _, db, _) = saved, tangents
        if a is None and dlu is not None:
            p, l, u = unpack(lu, piv)
            da = p @ (dlu.tril(-1) @ u + l @ dlu.triu())
        return Substitute.run(lu, piv, a, ctx.adjoint, residual(da, x, db, ctx.form, ctx.adjoint), ctx.form)


def _require_in_range(piv: Tensor) -> None:
    """A caller's pivots on the host are checked, as torch does."""
    rows, n = piv.numpy(), piv.shape[-1]
    if rows.size and not 1 <= rows.min() <= rows.max() <= n:
        raise RuntimeError(f"pivots must lie between 1 and {n}. If these are SciPy's, add 1")


class Inverse(Operator):
    schema = "inv(Tensor a) -> (Tensor inverse, Tensor info)"

    @staticmethod
    def compute(a: Tensor, out: nonblocking.Arrays = ()) -> Tensors:
        return as_tensors(nonblocking.inv(a, out=out))

    @staticmethod
    def results(a: Tensor) -> Results:
        return [(a.shape, a.dtype), (a.shape[:-2], torch.int32)]

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, outputs: Tensors) -> None:
        save(ctx, outputs[0])

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None, _: None) -> Any:
        (inverse,) = ctx.saved_tensors
        return (None if grad is None else -(inverse.mH @ grad @ inverse.mH),)

    @staticmethod
    def tangent(ctx: Any, saved: Tensors, da: Tensor) -> Any:
        (inverse,) = saved
        return -(inverse @ da @ inverse), None
