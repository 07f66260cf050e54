"""Solves beyond one device's memory, as plain Dask graphs. docs/dask.md is the manual."""

try:
    from .linalg import lu_factor, lu_solve, solve
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"pivotsolve.dask needs Dask ({error}). Run `pip install 'pivotsolve[dask]'`", name=error.name
    ) from error

__all__ = ["lu_factor", "lu_solve", "solve"]
