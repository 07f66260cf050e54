"""The library's own kind of array in CUDA memory."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ..runtime.stream import Stream
from ..runtime.views import Array, Shape, View, c_strides
from .layouts import download_whole, gathered
from .strided import Strided

DLPACK_MEMORY = 2  # its kDLCUDA


class CudaArray:
    """An array in CUDA memory. Indexing gives views, and `get()` or `numpy.asarray` a copy on the host.

    `torch.from_dlpack`, `cupy.from_dlpack` and JAX's take it without a copy.
    """

    def __init__(self, stream: Stream, entries: Strided) -> None:
        self.shape, self.strides, self.dtype = entries.shape, entries.strides, entries.dtype
        self.ndim, self.size, self.nbytes = entries.ndim, entries.size, entries.size * entries.dtype.itemsize
        self._stream, self._entries = stream, entries

    def __repr__(self) -> str:
        return f"<CudaArray of {self.shape} {self.dtype} on {self._stream.device.name}>"

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("an array without axes has no length")
        return self.shape[0]

    def __getitem__(self, key: Any) -> "CudaArray":
        key = key if isinstance(key, tuple) else (key,)
        for index in key:
            if type(index) not in (int, slice, type(None), type(...)) and not isinstance(index, np.integer):
                raise TypeError(
                    f"a CudaArray takes integers, slices, None and ..., not {type(index).__name__}"
                )
        whole = as_strided(np.empty(0, []), self.shape, self.strides)  # of entries that take no bytes
        part = whole[key if ... in key else (*key, ...)]  # an array, also of a single entry
        entries = self._entries._replace(shape=part.shape, strides=part.strides)
        offset = entries.offset + part.ctypes.data - whole.ctypes.data
        return CudaArray(self._stream, entries._replace(offset=offset))

    @property
    def T(self) -> "CudaArray":
        return CudaArray(self._stream, self._entries.transpose(tuple(range(self.ndim))[::-1]))

    def get(self) -> Array:
        """A copy on the host."""
        return download_whole(self._stream, self._entries)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a CudaArray is on the card, so NumPy can only have a copy of it")
        return np.asarray(self.get(), dtype)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        queue: Any = self._stream.queue
        return {
            "version": 3,
            "data": (self._export() if self.size else 0, False),
            "shape": self.shape,
            "strides": self.strides,
            "typestr": self.dtype.str,
            "stream": int(queue.handle),
        }

    def __dlpack_device__(self) -> tuple[int, int | None]:
        return DLPACK_MEMORY, self._stream.device.cuda_ordinal

    def __dlpack__(self, *, stream: int | None = None, copy: bool | None = None, **options: Any) -> Any:
        from ..runtime.cuda import dlpack

        array = self
        if copy or (copy is None and min(self.strides, default=0) < 0):  # torch aborts on a negative stride
            packed = gathered(self._stream, self._entries, self.dtype, (1, 1, self.size))
            array = wrap(self._stream, packed, self.shape)
        return dlpack.export(self._stream.queue, array._export(), array, stream, options)

    def _export(self) -> int:
        """The address, for a library that may use it on any stream."""
        from ..runtime.cuda.pool import Block

        pointer, owner = self._entries.data
        if isinstance(owner, Block):
            owner.exported = True
        return int(pointer + self._entries.offset)


def wrap(stream: Stream, view: View, shape: Shape) -> CudaArray:
    size = view.dtype.itemsize
    return CudaArray(
        stream, Strided(view.data, view.offset * size, shape, c_strides(shape, size), view.dtype)
    )
