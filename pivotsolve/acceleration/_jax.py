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
from ..jax._fallback import finite_or_else
from ..runtime import cuda
from . import rules
from .patches import Patch, Patches, unserved

_CLOSED_FORMS = {"det": 3, "slogdet": 2}  # the orders up to which JAX has formulas, which XLA fuses
_OPERANDS = "a", "lu_and_piv", "d", "dl", "du", "b"  # the parameters that hold arrays, the matrix first
_SHORT_SYSTEM = 128  # rows of a tridiagonal one, which gains whatever the batch


def install(patches: Patches, _: ModuleType) -> None:
    functions = []
    for module, names in (
        (jnp.linalg, ("solve", "inv", "det", "slogdet")),
        (jax.scipy.linalg, ("solve", "inv", "det", "lu", "lu_factor", "lu_solve", "solve_triangular")),
        (jax.lax.linalg, ("tridiagonal_solve",)),
    ):
        for name in names:
            original = getattr(module, name)
            serve = functools.partial(_serve, patches.always, name, original, inspect.signature(original))
            functions.append(Patch(f"{module.__name__}.{name}", original, serve))
    # What has been traced holds the functions of its time.
    patches.callback(jax.clear_caches)
    patches.replace(functions)
    jax.clear_caches()


def _serve(
    always: bool,
    name: str,
    original: Callable[..., Any],
    signature: inspect.Signature,
    /,
    *args: Any,
    **kwargs: Any,
) -> Any:
    options = signature.bind(*args, **kwargs).arguments
    given = {key: options.pop(key) for key in _OPERANDS if key in options}
    operands, tree = jax.tree.flatten(given)
    numbers = [x[0] if key == "lu_and_piv" else x for key, x in given.items()]  # all but the pivots
    if reason := _against_operands(*numbers):
        return reason
    if options.get("assume_a") == "pos" or options.get("method") == "qr":
        return "another factorization was asked for"
    if not always and (reason := _against(name, numbers[0], numbers[-1])):
        return reason
    ours = {"lu": _lu, "tridiagonal_solve": _banded.tridiagonal_solve}.get(name) or getattr(_linalg, name)
    return finite_or_else(
        ours(*args, **kwargs),
        lambda *arrays: unserved(original, **tree.unflatten(arrays), **options),
        *operands,
    )


def _against_operands(*operands: Any) -> str:
    if not all(isinstance(x, jax.Array | np.ndarray) for x in operands):
        return "not an array"
    if any(jax.export.is_symbolic_dim(length) for x in operands for length in x.shape):
        return "a shape is symbolic"
    # JAX's result would then be weakly typed too, which decides the dtype of what is computed from it.
    return "weakly typed" if all(jax.typeof(x).weak_type for x in operands) else ""


def _against(name: str, a: Any, b: Any) -> str:
    """A trace does not show the batch of `vmap` or the steps of a loop, so size alone is no objection.

    A small triangle is the exception: it gains less than the wait for `finite_or_else` costs.
    """
    if not _is_on_a_card(a):
        return "not on a CUDA card"
    if not cuda.cards().usable:
        return cuda.cards().trouble
    if a.shape[-1] <= _CLOSED_FORMS.get(name, 1):
        return rules.TOO_SMALL
    if name == "tridiagonal_solve" and a.shape[-1] > max(_SHORT_SYSTEM, a.size // a.shape[-1]):
        return "JAX is faster for a few long systems"
    is_traced = any(isinstance(x, jax.core.Tracer) for x in (a, b))
    if is_traced and name != "solve_triangular" and _launches.card():
        return ""
    return rules.against_card(name, a.shape[-1], max(a.size, b.size))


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
