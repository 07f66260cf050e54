"""torch. Kernels are registered for its own operators, below autograd, `vmap` and the compiler."""

import cmath
import functools
import warnings
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch._C._dynamo import eval_frame

from ..torch import _aten
from ..torch._arguments import DTYPES
from ..torch._operator import are_plain, below_autograd
from . import rules
from .patches import Patch, Patches, Sieve


def install(patches: Patches, _: ModuleType) -> None:
    if not hasattr(torch.library, "get_kernel"):
        raise ImportError(f"accelerate needs torch 2.9 or later, but this is {torch.__version__}")
    library = torch.library.Library("aten", "IMPL")
    patches.callback(library._destroy)

    def register(name: str, operator: Any, key: str, server: Callable[..., Any]) -> None:
        original = torch.library.get_kernel(operator, key).call_boxed
        kernel = patches.served(Patch(f"torch.linalg.{name}", original, server, _sieve(name)))
        skip = eval_frame._FrameAction.SKIP  # the compiler must not look inside an eager call
        eval_frame.set_code_exec_strategy(kernel.__code__, eval_frame._FrameExecStrategy(skip, skip))
        with warnings.catch_warnings(action="ignore"):  # that a kernel is overridden
            library.impl(operator, kernel, key, with_keyset=True)

    for name, ours in _aten.OPERATORS.items():
        serve = functools.partial(_serve, name, ours)
        with_out = getattr(ours.operator, ours.with_out)
        names = [argument.name for argument in with_out._schema.arguments if argument.is_out]
        for device in ["CUDA"] * bool(torch.version.cuda) + ["CPU"] * patches.always:
            register(name, ours.operator.default, device, serve)
            # torch's kernels call each other with `out`. At this key, only the program's own calls arrive.
            register(name, with_out, f"Autograd{device}", functools.partial(_serve_into, serve, names))


def _sieve(name: str) -> Sieve:
    fewest = rules.FEWEST_ON_CARD[name]

    def is_small(args: tuple[Any, ...]) -> bool:
        a, b = args[1], args[-1]  # after the dispatcher's keys
        if a.numel() < fewest and b.numel() < fewest:
            return True
        return bool(rules.against_card(name, a.shape[-1], max(a.numel(), b.numel())))

    return is_small


def _serve(name: str, ours: _aten.Served, _: object, *operands: Tensor, **options: Any) -> Any:
    a = operands[0]
    if not (a.numel() and operands[-1].numel()):
        return rules.TOO_SMALL
    if a.dtype not in DTYPES or operands[-1].dtype is not a.dtype:
        return rules.NOT_FLOATS
    if not options.pop("pivot", True):
        return "pivot=False"
    if name in ("lu", "lu_factor") and a.is_cuda and a.is_complex() and a.ndim > 2:
        return "cuBLAS picks the pivots of a complex batch by another rule than LAPACK"
    check_errors = options.pop("check_errors", False)
    results = below_autograd(ours.kernel, *operands, **options)
    if check_errors and results[-1].any():
        return rules.NOT_FINITE
    # We give NaN where torch may give numbers, as for inf on the diagonal. A graph cannot wait to see that.
    is_captured = a.is_cuda and torch.cuda.is_current_stream_capturing()
    if not (is_captured or cmath.isfinite(results[ours.telling].sum().item())):
        return rules.NOT_FINITE
    return results if len(results) > 1 else results[0]


def _serve_into(serve: Callable[..., Any], names: list[str], keys: object, *args: Any, **kwargs: Any) -> Any:
    out = [kwargs.pop(name) for name in names]
    if not are_plain(tensors := (*args, *out)) or any(x.requires_grad for x in tensors):
        return "out= with derivatives, or while tracing"
    with torch._C._AutoDispatchBelowADInplaceOrView():
        if type(results := serve(keys, *args, **kwargs)) is str:
            return results
    pairs = list(zip(out, results if len(out) > 1 else [results], strict=True))
    if any(
        (x.dtype, x.device) != (y.dtype, y.device) or (x.shape != y.shape and x.numel()) for x, y in pairs
    ):
        return "out has another dtype, device or shape"
    for x, result in pairs:
        if x.shape != result.shape:
            x.resize_(result.shape).as_strided_(result.shape, result.stride())
        x.copy_(result)
    return tuple(out) if len(out) > 1 else out[0]
