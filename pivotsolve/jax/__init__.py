"""JAX's LU-based functions, with their derivatives. docs/frameworks.md is the manual."""

try:
    from ._linalg import det, inv, lu_factor, lu_solve, slogdet, solve
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"pivotsolve.jax needs JAX ({error}). Run `pip install jax`", name=error.name
    ) from error

__all__ = ["det", "inv", "lu_factor", "lu_solve", "slogdet", "solve"]
