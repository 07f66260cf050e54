"""Arrays in and out by DLPack, which orders the two libraries' streams without making the host wait."""

from typing import Any

from ...errors import DeviceError
from ..views import c_strides
from . import INSTALL
from .queue import Queue

try:
    from cuda.core import Buffer
    from cuda.core.utils import StridedMemoryView
except ImportError as error:  # torch brings cuda-bindings, the extra's other half
    raise DeviceError(f"exchanging CUDA arrays by DLPack needs cuda-core. Run {INSTALL}") from error


def borrow(queue: Queue, array: Any) -> Any:
    """A view whose `ptr` is ready for the queue's next command, and valid while the view lives."""
    return StridedMemoryView.from_dlpack(array, stream_ptr=int(queue.handle))


def export(queue: Any, pointer: int, array: Any, stream: int | None, options: dict[str, Any]) -> Any:
    """The array's capsule. `stream` is the consumer's: None for the default, -1 for none."""
    context = queue.context
    if stream != -1:
        context.open_queue(stream or 0).follow(queue)
    strides = None  # JAX wants none for C order
    if array.strides != c_strides(array.shape, array.dtype.itemsize):
        strides = tuple(stride // array.dtype.itemsize for stride in array.strides)
    with context.current():
        buffer = Buffer.from_handle(pointer, max(array.nbytes, 1), owner=array)
        view = StridedMemoryView.from_buffer(buffer, array.shape, strides, dtype=array.dtype)
        return view.__dlpack__(stream=-1, **options)
