"""How an operator takes part in autograd, forward mode and `torch.func`."""

import inspect
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.func import debug_unwrap


class Function(torch.autograd.Function):
    """A subclass has `forward`, `setup_context`, `backward` and `tangent`, and is called through `run`.

    Its tensors all have the same number of batch axes, which broadcast. `forward` returns a tuple.
    Derivatives are written with `run` and torch's own operations, so that they have derivatives in turn.
    """

    def __init_subclass__(cls) -> None:
        # Every `apply` binds its arguments to this signature. Working out the real one doubles its cost.
        cls.forward.__signature__ = inspect.signature(lambda *arguments: None)

    @classmethod
    def run(cls, *arguments: Any) -> Any:
        """`apply` costs more than a small solve, so plain tensors go round it."""
        for x in arguments:
            if isinstance(x, Tensor) and (debug_unwrap(x, recurse=False) is not x or is_differentiated(x)):
                return cls.apply(*arguments)
        return cls.forward(*arguments)

    @classmethod
    def vmap(cls, info: Any, in_dims: tuple[int | None, ...], *arguments: Any) -> Any:
        """The mapped axis becomes one more batch axis. A matrix that is not mapped is factored once."""
        leading = [
            x if not isinstance(x, Tensor) else x[None] if dim is None else x.movedim(dim, 0)
            for x, dim in zip(arguments, in_dims, strict=True)
        ]
        results = cls.run(*leading)
        dims = tuple(0 if x.shape[0] == info.batch_size else None for x in results)
        return tuple(x[0] if dim is None else x for x, dim in zip(results, dims, strict=True)), dims

    @classmethod
    def jvp(cls, ctx: Any, *tangents: Tensor | None) -> Any:
        # torch turns forward mode off in here, which would make jacfwd(jacfwd(f)) zero without a word.
        with forward_ad._set_fwd_grad_enabled(True):
            saved = [x if x is None else forward_ad.unpack_dual(x, level=0).primal for x in ctx.saved_tensors]
            return cls.tangent(ctx, saved, *tangents)


def save(ctx: Any, *tensors: Tensor | None) -> None:
    """For either mode. A derivative that is zero then arrives as None."""
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*tensors)
    ctx.save_for_forward(*tensors)


def is_differentiated(x: Tensor) -> bool:
    """False for a tensor that vmap has batched: `Function.vmap` asks again about the one inside."""
    if (inside := debug_unwrap(x, recurse=False)) is not x:
        return bool(inside.ndim == x.ndim)
    if x.requires_grad and torch.is_grad_enabled():
        return True
    # The compiler traces with subclasses, and enters forward mode without telling `forward_ad`.
    return forward_ad.unpack_dual(x, level=None if type(x) is Tensor else 0).tangent is not None
