"""torch.linalg's LU-based functions, with their derivatives. docs/frameworks.md is the manual."""

try:
    from ._linalg import det, inv, inv_ex, lu_factor, lu_factor_ex, lu_solve, slogdet, solve, solve_ex
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"pivotsolve.torch needs PyTorch ({error}). Run `pip install torch`", name=error.name
    ) from error

__all__ = ["det", "inv", "inv_ex", "lu_factor", "lu_factor_ex", "lu_solve", "slogdet", "solve", "solve_ex"]
