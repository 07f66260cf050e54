"""Dense Ax = b by Gaussian elimination with partial pivoting, on any GPU.

Start with `solve`, which takes the arguments of `scipy.linalg.solve`. `factor` keeps factors on the device,
and `accelerate` serves the solves inside other libraries. The modules `torch` and `jax` have differentiable
functions, `dask` solves matrices larger than the device, and `testing` has assertions and hard matrices.
"""

import importlib
from typing import TYPE_CHECKING, Any

from .api.banded import solve_banded
from .api.choice import choose
from .api.decompositions import det, lu, lu_factor, slogdet
from .api.diagnostics import Report
from .api.factorization import Factorization, factor
from .api.rectangular import echelon, solve_rectangular
from .api.solvers import inv, lu_solve, solve, solve_report
from .api.triangular import solve_triangular
from .arrays.placement import to_device
from .errors import DeviceError, FallbackWarning
from .runtime.device import Device
from .runtime.devices import devices
from .runtime.targets import release_memory

if TYPE_CHECKING:
    from . import dask as dask
    from . import jax as jax
    from . import testing as testing
    from . import torch as torch
    from .acceleration import accelerate
    from .bench.tuner import tune
else:  # hidden from type checkers, which would accept any name

    def __getattr__(name: str) -> Any:
        if name in ("testing", "dask", "torch", "jax"):
            return importlib.import_module(f".{name}", __name__)
        if name == "accelerate":
            return importlib.import_module(".acceleration", __name__).accelerate
        if name == "tune":
            return importlib.import_module(".bench.tuner", __name__).tune
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__version__ = "0.2.0"

__all__ = [
    "Device",
    "DeviceError",
    "Factorization",
    "FallbackWarning",
    "Report",
    "accelerate",
    "choose",
    "det",
    "devices",
    "echelon",
    "factor",
    "inv",
    "lu",
    "lu_factor",
    "lu_solve",
    "release_memory",
    "slogdet",
    "solve",
    "solve_banded",
    "solve_rectangular",
    "solve_report",
    "solve_triangular",
    "to_device",
    "tune",
]
