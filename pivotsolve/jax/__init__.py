"""JAX's LU-based functions, with their derivatives. docs/frameworks.md is the manual."""

from typing import Any

try:
    import jax as _jax
    import jax.numpy.linalg as _numpy
    import jax.scipy.linalg as _scipy

    if _jax.__version_info__ < (0, 7, 2):
        raise ImportError(f"pivotsolve.jax needs JAX 0.7.2 or later, not {_jax.__version__}. Upgrade JAX")

    from ._banded import solve_banded, tridiagonal_solve
    from ._linalg import det, inv, lu_factor, lu_solve, slogdet, solve, solve_triangular
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"pivotsolve.jax needs JAX ({error}). Run `pip install jax`", name=error.name
    ) from error

__all__ = [
    "det",
    "inv",
    "lu_factor",
    "lu_solve",
    "slogdet",
    "solve",
    "solve_banded",
    "solve_triangular",
    "tridiagonal_solve",
]


def __getattr__(name: str) -> Any:
    """Any other name is `jax.numpy.linalg`'s, or else `jax.scipy.linalg`'s."""
    for original in (_numpy, _scipy):
        if not name.startswith("_") and hasattr(original, name):
            return getattr(original, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *(name for name in dir(_numpy) + dir(_scipy) if not name.startswith("_"))})
