"""The adapter for CuPy arrays."""

import functools
import sys
from collections.abc import Sequence
from typing import Any

import cupy

from ..runtime.devices import DeviceLike
from ..runtime.memory import CallersPool
from ..runtime.stream import Stream, Wrap
from ..runtime.views import ALIGNMENT, Shape, View
from . import cuda
from .operands import GLANCES, Glance
from .placement import Placement
from .strided import Strided

if int(cupy.__version__.partition(".")[0]) < 13:
    raise ImportError(f"pivotsolve needs CuPy 13 or later, not {cupy.__version__}. Upgrade CuPy")


def describe(array: Any) -> Strided:
    return cuda.strided(array.data.ptr, array.shape, array.strides, array.dtype, array, _THIS)


def glance(arrays: Sequence[Any]) -> Glance:
    if not all([type(x) is cupy.ndarray and x.data.ptr % ALIGNMENT == 0 for x in arrays]):
        return None
    geometry = tuple([(x.shape, x.strides, x.dtype) for x in arrays])
    return geometry, Placement(*place(arrays, None, None), _THIS), [(x.data.ptr, x) for x in arrays]


def is_writable(array: Any) -> bool:
    return True


def place(arrays: Sequence[Any], device: DeviceLike, home: Stream | None) -> tuple[Stream, Wrap]:
    card = cuda.one_card([array.data.device_id for array in arrays], home)
    return _stream(card, cupy.cuda.get_current_stream(card)), _wrap


@functools.lru_cache(maxsize=64)
def _stream(card: int, own: Any) -> Stream:
    cuda.refuse_rocm(cupy.cuda.runtime.is_hip, "array.get()")

    def allocate(size: int) -> tuple[int, Any]:
        # CuPy's pool serves whichever card and stream are current. Asking takes less time than entering.
        if cupy.cuda.runtime.getDevice() == card and cupy.cuda.get_current_stream(card).ptr == own.ptr:
            memory = cupy.cuda.alloc(int(size))
        else:
            with cupy.cuda.Device(card), own:
                memory = cupy.cuda.alloc(int(size))
        if not isinstance(memory.mem, cupy.cuda.MemoryAsync):  # of which the graph itself takes care
            keep_if_capturing(own.ptr, memory)
        return memory.ptr, memory

    stream = cuda.callers_stream(card, own.ptr, CallersPool(allocate))
    from ..runtime.cuda.graphs import keep_if_capturing  # only now is the extra known to be there

    return stream


def _wrap(view: View, shape: Shape) -> Any:
    pointer, memory = view.data
    if isinstance(memory, cupy.ndarray):  # an overwritten operand
        memory = memory.data
    return cupy.ndarray(
        shape, view.dtype, memory + (pointer - memory.ptr + view.offset * view.dtype.itemsize)
    )


_THIS = sys.modules[__name__]
GLANCES[cupy.ndarray] = glance
