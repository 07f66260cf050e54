"""Triangular solves. Entries of the matrix that are not read have no derivative."""

from typing import Any

from torch import Tensor

from ..api import nonblocking
from ._operator import Results, Tensors, save
from ._systems import LEFT, RIGHT, System, gradient_factors, outer, residual, shape_of_x, substituted


class SolveTriangular(System):
    schema = "solve_triangular(Tensor a, bool upper, bool unit, bool adjoint, Tensor b, str form) -> Tensor"

    @staticmethod
    def compute(
        a: Tensor, upper: bool, unit: bool, adjoint: bool, b: Tensor, form: str, out: nonblocking.Arrays = ()
    ) -> Tensors:
        return substituted(
            lambda b, trans: nonblocking.solve_triangular(a, b, trans, not upper, unit, out=out),
            adjoint,
            b,
            form,
        )

    @staticmethod
    def results(a: Tensor, upper: bool, unit: bool, adjoint: bool, b: Tensor, form: str) -> Results:
        return [(shape_of_x(a.shape[:-2], b, form), b.dtype)]

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, outputs: Tensors) -> None:
        a, ctx.upper, ctx.unit, ctx.adjoint, _, ctx.form = inputs
        save(ctx, a, *outputs)

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None) -> Any:
        grad_a = grad_b = None
        if grad is not None:
            a, x = ctx.saved_tensors
            (grad_b,) = SolveTriangular.run(a, ctx.upper, ctx.unit, not ctx.adjoint, grad, ctx.form)
            if ctx.needs_input_grad[0]:
                grad_a = _part_read(ctx, outer(*gradient_factors(grad_b, x, ctx.form, ctx.adjoint)))
        return grad_a, None, None, None, grad_b, None

    @staticmethod
    def tangent(ctx: Any, saved: Tensors, *tangents: Tensor | None) -> Any:
        (a, x), (da, *_, db, _) = saved, tangents
        b = residual(None if da is None else _part_read(ctx, da), x, db, ctx.form, ctx.adjoint)
        return SolveTriangular.run(a, ctx.upper, ctx.unit, ctx.adjoint, b, ctx.form)


def _part_read(ctx: Any, a: Tensor) -> Tensor:
    return a.triu(int(ctx.unit)) if ctx.upper else a.tril(-int(ctx.unit))


def solve_lower(l: Tensor, b: Tensor, adjoint: bool = False) -> Tensor:
    """L⁻¹ B or L⁻ᴴ B, for the unit lower triangle of l."""
    return SolveTriangular.run(l, False, True, adjoint, b, LEFT)[0]


def divide_by_upper(b: Tensor, u: Tensor, adjoint: bool = False) -> Tensor:
    """B U⁻¹ or B U⁻ᴴ, for the upper triangle of u."""
    return SolveTriangular.run(u, True, False, adjoint, b, RIGHT)[0]
