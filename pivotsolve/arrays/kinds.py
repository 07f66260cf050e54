"""The kinds of array, as type checkers see them.

A public function has two overloads: host arrays give a NumPy array, and a device array gives its own type.

The types of torch and JAX do not say where an array lies. One on the CPU is taken for a device array here,
although it is a host array at run time, and gives NumPy results.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Never, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import opencl


class _CudaArray(Protocol):
    """Of torch, CuPy or pivotsolve."""

    @property
    def __cuda_array_interface__(self) -> Any: ...


class _JaxArray(Protocol):
    def block_until_ready(self) -> Any: ...


class _Table(Protocol):
    """Of pandas, Polars or xarray."""

    def to_numpy(self) -> Any: ...


DeviceArray: TypeAlias = _CudaArray | _JaxArray | opencl.Array
# Not NumPy's ArrayLike, which tensors match too.
Host: TypeAlias = NDArray[Any] | np.generic | complex | Sequence[Any] | _Table

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    # Host arrays also match `DeviceT | Host`, and mypy answers Any if the two overloads then disagree. The
    # default makes them agree, and NDArray[Never] lets it fit the bound without admitting any operand.
    DeviceT = TypeVar("DeviceT", bound=DeviceArray | NDArray[Never], default=NDArray[Any])
    ResultT = TypeVar("ResultT", default=Any)  # what a generic result holds
else:
    from typing import TypeVar  # which has no default before Python 3.13

    DeviceT, ResultT = TypeVar("DeviceT"), TypeVar("ResultT")
