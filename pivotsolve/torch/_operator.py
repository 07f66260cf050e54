"""How a kernel becomes a torch operator, with derivatives and a rule for vmap.

The derivatives are registered on the operator itself, as those of torch's own operators are, so a graph
that was compiled, exported or traced keeps them. Plain eager tensors need nothing from the dispatcher, which
costs more than a small solve, so they go straight to the same kernel and the same derivatives.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, is_grad_enabled
from torch._C import (
    _are_functorch_transforms_active,
    _has_storage,
    _has_torch_function,
    _is_tracing,
    _len_torch_dispatch_stack,
)
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling

Tensors = tuple[Tensor, ...]
Results = list[tuple[tuple[int, ...], torch.dtype]]

_library = torch.library.Library("pivotsolve", "DEF")
_PLAIN_TYPES = {Tensor, torch.nn.Parameter}
_OPTION_TYPES = {bool, int, str, type(None)}


class Operator:
    """A subclass with a `schema` defines an operator, and is called through `run`. It has these methods:

    compute(*arguments, out=())          a tuple of new tensors, none of them a view, unless `out` has arrays
    results(*arguments)                  the shape and dtype of each
    setup_context(ctx, inputs, outputs)  saves what the derivatives need
    backward(ctx, *grads)                a tuple, with a gradient or None for each argument
    tangent(ctx, saved, *tangents)       a tuple, with a tangent or None for each result

    A derivative that is zero arrives as None. Derivatives are written with `run` and torch's own operations,
    so that they have derivatives in turn. An operator may leave the last three methods to a `stand_in`, which
    runs in its place when derivatives are needed, and gives the same results followed by others to save.
    """

    schema: ClassVar[str]
    stand_in: ClassVar[type["Operator"] | None] = None
    compute: ClassVar[Callable[..., Tensors]]
    results: ClassVar[Callable[..., Results]]
    setup_context: ClassVar[Callable[..., None]]
    backward: ClassVar[Callable[..., Any]]
    tangent: ClassVar[Callable[..., Any]]

    _overload: ClassVar[Any]
    _count: ClassVar[int]
    _record: ClassVar[Callable[..., Tensors]]

    def __init_subclass__(cls) -> None:
        if "schema" not in vars(cls):
            return
        name = _library.define(cls.schema)
        cls._overload = getattr(torch.ops.pivotsolve, name).default
        cls._count = len(cls._overload._schema.returns)
        cls._record = _autograd_function(cls.stand_in or cls, cls._count)
        kernels = {"CPU": cls._on_device, "CUDA": cls._on_device, "Autograd": cls._on_autograd}
        for key, kernel in kernels.items():
            # The compiler must not look inside when it falls back to running an operator eagerly.
            _library.impl(name, torch._disable_dynamo(functools.partial(kernel)), key)
        torch.library.register_fake(cls._overload, lambda *x: _returned(cls.empty(*x)), lib=_library)
        torch.library.register_vmap(cls._overload, cls._on_vmap, lib=_library)

    @classmethod
    def run(cls, *arguments: Any) -> Tensors:
        if not are_plain(arguments):
            return cls._dispatch(*arguments)
        if is_recorded(arguments):
            return cls._record(*arguments, (cls.stand_in or cls).compute)
        return cls.compute(*arguments)

    @classmethod
    def write(cls, out: Tensors, *arguments: Any) -> None:
        """Compute into a tensor for each result, with any strides. All tensors are plain."""
        cls.compute(*arguments, out=out if out[0].is_cuda else tuple(x.numpy() for x in out))
        torch.autograd.graph.increment_version(out)  # so that a backward pass that saved one is refused

    @classmethod
    def empty(cls, *arguments: Any) -> Tensors:
        """Tensors laid out as the results are."""
        return tuple(arguments[0].new_empty(shape, dtype=dtype) for shape, dtype in cls.results(*arguments))

    @classmethod
    def run_mapped(cls, *arguments: Any) -> Tensors:
        """`run`, where the first axis of every tensor is the one that vmap maps, or has length 1."""
        return cls.run(*arguments)

    @classmethod
    def _dispatch(cls, *arguments: Any) -> Tensors:
        results = cls._overload(*arguments)
        return tuple(results) if cls._count > 1 else (results,)

    @classmethod
    def _on_device(cls, *arguments: Any) -> Any:
        return _returned(below_autograd(cls.compute, *arguments))

    @classmethod
    def _on_autograd(cls, *arguments: Any) -> Any:
        """Serves autograd, forward mode, and each level of nested `torch.func` transforms in turn."""
        modes = is_grad_enabled(), forward_ad._is_fwd_grad_enabled()

        def below(operator: type[Operator], *arguments: Any) -> Tensors:
            # An autograd function turns both modes off, but the outer transforms have yet to see the call.
            with (
                torch.set_grad_enabled(modes[0]),
                forward_ad._set_fwd_grad_enabled(modes[1]),
                torch._C._AutoDispatchBelowAutograd(),
            ):
                return operator._dispatch(*arguments)

        if not any(isinstance(x, Tensor) and is_differentiated(x) for x in arguments):
            return _returned(below(cls, *arguments))
        with enable_single_level_autograd_function():
            return _returned(cls._record(*arguments, functools.partial(below, cls.stand_in or cls)))

    @classmethod
    def _on_vmap(cls, info: Any, in_dims: tuple[int | None, ...], *arguments: Any) -> Any:
        """The mapped axis becomes one more batch axis. A matrix that is not mapped is factored once."""
        leading = [
            x if not isinstance(x, Tensor) else x[None] if dim is None else x.movedim(dim, 0)
            for x, dim in zip(arguments, in_dims, strict=True)
        ]
        results = cls.run_mapped(*leading)
        dims = [0 if x.shape[0] == info.batch_size else None for x in results]
        results = tuple(x[0] if dim is None else x for x, dim in zip(results, dims, strict=True))
        return _returned(results), _returned(dims)


def _autograd_function(operator: type[Operator], count: int) -> Callable[..., Tensors]:
    """A function that records the derivatives of the first `count` results.

    It takes the operator's arguments, and then the function that computes the results from them.
    """

    def forward(ctx: Any, *arguments: Any) -> Tensors:
        inputs, compute = arguments[:-1], arguments[-1]
        outputs: Tensors = compute(*inputs)
        operator.setup_context(ctx, inputs, outputs)
        ctx.was_plain = compute is operator.compute
        return outputs[:count]

    # Autocast is off in both derivatives, since the kernels take no half precision.
    def backward(ctx: Any, *grads: Tensor | None) -> Any:
        with torch._C._DisableAutocast():
            if ctx.was_plain:
                return *operator.backward(ctx, *grads), None
            # Compiled code may have tangents that `are_plain` cannot see. Under a mode, nothing is plain.
            with torch.overrides.BaseTorchFunctionMode():
                return *operator.backward(ctx, *grads), None

    def jvp(ctx: Any, *tangents: Tensor | None) -> Any:
        # torch turns forward mode off in here, which would make jacfwd(jacfwd(f)) zero without a word.
        with torch._C._DisableAutocast(), forward_ad._set_fwd_grad_enabled(True):
            saved = [x if x is None else forward_ad.unpack_dual(x, level=0).primal for x in ctx.saved_tensors]
            return operator.tangent(ctx, saved, *tangents[:-1])[:count]

    methods = {method.__name__: staticmethod(method) for method in (forward, backward, jvp)}
    function: Any = type(operator.__name__, (torch.autograd.Function,), methods)
    # `Function.apply` would hand the call to `torch.func`, which has been here already or is not running.
    record: Callable[..., Tensors] = super(torch.autograd.Function, function).apply
    return record


def below_autograd(kernel: Callable[..., Tensors], *arguments: Any, **options: Any) -> Tensors:
    with torch.no_grad(), forward_ad._set_fwd_grad_enabled(False):
        return kernel(*arguments, **options)


def are_plain(arguments: tuple[Any, ...]) -> bool:
    """Whether the tensors are ordinary memory, and no compiler, tracer, mode or transform is watching."""
    if (
        is_dynamo_compiling()
        or _is_tracing()
        or _has_torch_function(arguments)
        or _len_torch_dispatch_stack()
        or _are_functorch_transforms_active()
        or forward_ad._current_level >= 0
    ):
        return False
    for x in arguments:
        if type(x) in _PLAIN_TYPES:
            if not (x.is_cuda or x.is_cpu) or not _has_storage(x) or x._is_zerotensor():
                return False
        elif type(x) not in _OPTION_TYPES:
            return False
    return True


def is_recorded(arguments: tuple[Any, ...]) -> bool:
    """Whether autograd records a call with these plain tensors and options."""
    for x in arguments:
        if type(x) in _PLAIN_TYPES and x.requires_grad:
            return bool(is_grad_enabled())
    return False


def is_differentiated(x: Tensor) -> bool:
    # The level is named because compiled code enters forward mode without telling `forward_ad`.
    return (x.requires_grad and is_grad_enabled()) or forward_ad.unpack_dual(x, level=0).tangent is not None


def save(ctx: Any, *tensors: Tensor | None) -> None:
    """For either mode."""
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*tensors)
    ctx.save_for_forward(*tensors)


def as_tensors(results: tuple[Any, ...]) -> Tensors:
    """The results of `nonblocking`, which are NumPy's for CPU tensors."""
    if isinstance(results[0], Tensor):
        return results
    return tuple(torch.from_numpy(np.asarray(result)) for result in results)


def _returned(results: Sequence[Any]) -> Any:
    """An operator returns a single result bare."""
    return tuple(results) if len(results) > 1 else results[0]
