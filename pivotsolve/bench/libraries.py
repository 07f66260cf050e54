"""pivotsolve and its peers behind one interface. A peer is called in its fastest way, with no checks."""

import functools
import importlib
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy
import scipy.linalg

from .. import __version__
from ..api import factorization, solvers
from ..api.options import Precision
from ..arrays import placement
from ..runtime.device import NVIDIA, Device
from ..runtime.devices import DeviceLike, find_device
from ..runtime.targets import target_of
from ..runtime.views import Array

FAMILIES = ("relaunch", "persistent", "workgroup")


@dataclass(frozen=True)
class Library:
    version: str
    solve: Callable[[Any, Any], Any]
    inv: Callable[[Any], Any]
    factor: Callable[[Any], Callable[[Any], Any]]  # returns the function that solves with the factors
    put: Callable[[Array], Any] = np.asarray  # to where the library computes
    get: Callable[[Any], Array] = np.asarray  # and back
    wait: Callable[[], object] = lambda: None  # until its queued work is done
    takes_numpy: bool = True


def ours(
    device: DeviceLike,
    strategy: str = "auto",
    check: bool = False,
    precision: Precision = None,
    arrays: str = "opencl",
) -> Library:
    """`arrays` is "torch" for its CUDA tensors, or else the backend to prefer."""
    where: dict[str, Any] = {"device": device, "strategy": strategy, "check": check}
    if arrays == "torch":
        kind = gpu_peers(find_device(device))["torch"]
        put, get, wait = kind.put, kind.get, kind.wait
    else:
        found = find_device(device)
        stream = target_of(found, arrays if arrays in found.backends else found.backends[0]).stream()
        home = placement.place_results(device, np.dtype("f"), stream)
        put, get, wait = home.deliver_host, operator.methodcaller("get"), home.stream.queue.finish
    return Library(
        __version__,
        solve=functools.partial(solvers.solve, precision=precision, **where),
        inv=functools.partial(solvers.inv, **where),
        factor=lambda a: factorization.factor(a, precision=precision, **where).solve,
        put=put,
        get=get,
        wait=wait,
    )


def host_peers() -> dict[str, Library]:
    """`scipy.linalg.solve` always estimates the condition number, so its two halves are timed instead."""

    def factor(a: Array) -> Callable[[Array], Any]:
        factors = scipy.linalg.lu_factor(a, check_finite=False)
        return lambda b: scipy.linalg.lu_solve(factors, b, check_finite=False)

    inv = functools.partial(scipy.linalg.inv, check_finite=False)
    return {
        "scipy": Library(scipy.__version__, lambda a, b: factor(a)(b), inv, factor),
        "numpy": Library(np.__version__, np.linalg.solve, np.linalg.inv, factor),
    }


@functools.cache
def gpu_peers(device: Device) -> dict[str, Library]:
    """Those of torch and CuPy that are installed, if `device` is NVIDIA's. They use CUDA's first GPU."""
    found = {}
    if device.platform == NVIDIA:
        for name, adapt in (("torch", _torch), ("cupy", _cupy)):
            try:
                module = importlib.import_module(name)
            except ImportError:
                continue
            if module.cuda.is_available():
                found[name] = adapt(module)
    return found


def _torch(torch: Any) -> Library:
    def factor(a: Any) -> Callable[[Any], Any]:
        lu, piv, _ = torch.linalg.lu_factor_ex(a)
        return lambda b: torch.linalg.lu_solve(lu, piv, b)

    return Library(
        str(torch.__version__),
        solve=lambda a, b: torch.linalg.solve_ex(a, b)[0],
        inv=lambda a: torch.linalg.inv_ex(a)[0],
        factor=factor,
        put=lambda array: torch.from_numpy(array).cuda(),
        get=lambda tensor: np.asarray(tensor.cpu().numpy()),
        wait=torch.cuda.synchronize,
        takes_numpy=False,
    )


def _cupy(cupy: Any) -> Library:
    def factor(a: Any) -> Callable[[Any], Any]:
        lapack = importlib.import_module("cupyx.scipy.linalg")
        factors = lapack.lu_factor(a, check_finite=False)
        return lambda b: lapack.lu_solve(factors, b, check_finite=False)

    return Library(
        cupy.__version__,
        solve=cupy.linalg.solve,
        inv=cupy.linalg.inv,
        factor=factor,
        put=cupy.asarray,
        get=cupy.asnumpy,
        wait=cupy.cuda.runtime.deviceSynchronize,
        takes_numpy=False,
    )
