"""torch.linalg, with its LU-based functions on pivotsolve's kernels. docs/frameworks.md is the manual."""

from typing import Any

try:
    import torch as _torch
    from torch import linalg as _original

    if _torch.__version__ < (2, 7):
        raise ImportError(
            f"pivotsolve.torch needs torch 2.7 or later, not {_torch.__version__}. Upgrade torch"
        )

    from ._banded import solve_banded
    from ._linalg import (
        det,
        inv,
        inv_ex,
        lu_factor,
        lu_factor_ex,
        lu_solve,
        slogdet,
        solve,
        solve_ex,
        solve_triangular,
    )
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"pivotsolve.torch needs PyTorch ({error}). Run `pip install torch`", name=error.name
    ) from error

__all__ = [
    "det",
    "inv",
    "inv_ex",
    "lu_factor",
    "lu_factor_ex",
    "lu_solve",
    "slogdet",
    "solve",
    "solve_banded",
    "solve_ex",
    "solve_triangular",
]


def __getattr__(name: str) -> Any:
    """Every other public name is torch.linalg's."""
    if name.startswith("_"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_original, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *(name for name in dir(_original) if not name.startswith("_"))})
