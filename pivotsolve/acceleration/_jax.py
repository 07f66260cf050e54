"""JAX. Its functions are replaced by those of `pivotsolve.jax`, so a call is decided when it is traced."""

import functools
import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any

import jax
import jax.export
import jax.numpy as jnp
import jax.scipy.linalg
import numpy as np

from ..jax import _banded, _factors, _launches, _linalg
from ..runtime import cuda
from . import rules
from .patches import Patch, Patches

_CLOSED_FORMS = {"det": 3, "slogdet": 2}  # the orders up to which JAX has formulas, which XLA fuses
_SHORT_SYSTEM = 128  # rows of a tridiagonal one, which gains whatever the batch


def install(patches: Patches, _: ModuleType) -> None:
    servers = {}
    for module, names in (
        (jnp.linalg, ("solve", "inv", "det", "slogdet")),
        (jax.scipy.linalg, ("solve", "inv", "det", "lu", "lu_factor", "lu_solve", "solve_triangular")),
    ):
        for name in names:
            original, ours = getattr(module, name), _lu if name == "lu" else getattr(_linalg, name)
            serve = functools.partial(_serve, patches.always, name, inspect.signature(original), ours)
            servers[f"{module.__name__}.{name}"] = original, serve
    serve = functools.partial(_serve_tridiagonal, patches.always)
    servers["jax.lax.linalg.tridiagonal_solve"] = jax.lax.linalg.tridiagonal_solve, serve
    # What has been traced holds the functions of its time.
    patches.callback(jax.clear_caches)
    patches.replace(Patch(name, *pair) for name, pair in servers.items())
    jax.clear_caches()


def _serve(
    always: bool,
    name: str,
    signature: inspect.Signature,
    ours: Callable[..., Any],
    /,
    *args: Any,
    **kwargs: Any,
) -> Any:
    given = signature.bind(*args, **kwargs).arguments
    a = given["lu_and_piv"][0] if name == "lu_solve" else given["a"]
    if reason := _against_operands(a, given.get("b", a)):
        return reason
    if given.get("assume_a") == "pos" or given.get("method") == "qr":
        return "another factorization was asked for"
    return ours(*args, **kwargs) if always else _against(name, a) or ours(*args, **kwargs)


def _serve_tridiagonal(always: bool, /, dl: Any, d: Any, du: Any, b: Any, **options: Any) -> Any:
    if reason := _against_operands(dl, d, du, b):
        return reason
    if not always and (reason := _against("tridiagonal_solve", d)):
        return reason
    if not always and d.shape[-1] > max(_SHORT_SYSTEM, d.size // d.shape[-1]):
        return "JAX is faster for a few long systems"
    return _banded.tridiagonal_solve(dl, d, du, b, **options)


def _against_operands(*operands: Any) -> str:
    if not all(isinstance(x, jax.Array | np.ndarray) for x in operands):
        return "not an array"
    if any(jax.export.is_symbolic_dim(length) for x in operands for length in x.shape):
        return "a shape is symbolic"
    # JAX's result would then be weakly typed too, which decides the dtype of what is computed from it.
    return "weakly typed" if all(jax.typeof(x).weak_type for x in operands) else ""


def _against(name: str, a: Any) -> str:
    """A trace does not show the batch of `vmap` or the steps of a loop, so size alone is no objection."""
    if not _is_on_a_card(a):
        return "not on a CUDA card"
    if not cuda.cards().usable:
        return cuda.cards().trouble
    if a.shape[-1] <= _CLOSED_FORMS.get(name, 1):
        return rules.TOO_SMALL
    return "" if _launches.card() else rules.against_card(name, a.shape[-1], a.size)


def _is_on_a_card(a: Any) -> bool:
    """A traced array does not know its device, and is taken to be on the default one."""
    is_placed = isinstance(a, jax.Array) and not isinstance(a, jax.core.Tracer)
    device = next(iter(a.devices())) if is_placed else jax.config.jax_default_device or jax.default_backend()
    return getattr(device, "platform", device) in ("gpu", "cuda")


@functools.partial(jax.jit, static_argnames=("permute_l", "overwrite_a", "check_finite"))
def _lu(a: Any, permute_l: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    rows, _ = a.shape  # the original takes no batch
    lu, piv = _linalg.lu_factor(a)
    (l, u), order = _factors.triangles(lu), _factors.row_order(piv, rows)[:, 0]
    return (l[jnp.argsort(order)], u) if permute_l else (jnp.eye(rows, dtype=lu.real.dtype)[:, order], l, u)
