"""The commonest systems as views, with a minimum of Python.

The general path, with its conversions, broadcasting and streaming, takes the interpreter as long as a GPU
needs for 100,000 small systems. This one gives the same views for operands that need none of that.
"""

import functools
from typing import Any, TypeAlias

import numpy as np
from pyopencl.array import Array as DeviceArray

from .layouts import Strided, view_in_place, with_unit_axes
from .operands import Shape, pair, solve_type
from .placement import Site, site_of
from .runtime import transfer
from .runtime.devices import DeviceLike
from .runtime.stream import stream_for, stream_on
from .runtime.views import View, new_view

SMALL = 64 * 64  # entries of a host matrix whose solve is mostly overhead

Layout: TypeAlias = tuple[Any, ...]  # a View without its buffer


def prepare(a: Any, b: Any, device: DeviceLike) -> tuple[Site, Shape, View, View, object] | None:
    """The site, the result's shape, a and b; and any upload under way, to hold until the solve has ended."""
    kind = type(a)
    if type(b) is not kind:
        return None
    if kind is DeviceArray:
        known = _layouts(a.offset, a.shape, a.strides, a.dtype, b.offset, b.shape, b.strides, b.dtype)
        if known is None:
            return None
        a_data, b_data, uploads, queue = a.base_data, b.base_data, None, a.queue
        settled = device is None and queue is not None and b.queue is queue
        for event in a.events + b.events:
            settled = settled and event.command_queue == queue
        stream = stream_on(queue) if settled else None
        site = Site(stream, queue) if stream and stream.queue is queue else site_of(device, a, b)
    elif kind is np.ndarray and b.size <= a.size <= SMALL and a.ndim == 2 and a.flags.forc and b.flags.forc:
        known = _layouts(0, a.shape, a.strides, a.dtype, a.nbytes, b.shape, b.strides, b.dtype)
        if known is None:
            return None
        site = Site(stream_for(device), None)
        a_data, uploads = transfer.start_small_write(site.stream, a.tobytes("A") + b.tobytes("A"))
        b_data = a_data
    else:
        return None
    return site, known[0], new_view((a_data, *known[1])), new_view((b_data, *known[2])), uploads


@functools.lru_cache(maxsize=512)
def _layouts(*geometry: Any) -> tuple[Shape, Layout, Layout] | None:
    """From the offset, shape, strides and dtype of a and then of b."""
    a, b = Strided(None, *geometry[:4]), Strided(None, *geometry[4:])
    usable = a.dtype == b.dtype and a.dtype.char in "fdFD" and a.dtype == solve_type(a.dtype, a.dtype)
    if not usable or len(a.shape) < 2 or not b.shape:
        return None
    pairing = pair(a.shape, b.shape)
    if 0 in pairing.shape or not a.shape[:-2] == pairing.b_shape[:-2] == pairing.batch:
        return None
    views = view_in_place(a, pairing.split), view_in_place(with_unit_axes(b, pairing.b_shape), pairing.split)
    return (pairing.shape, views[0][1:], views[1][1:]) if views[0] and views[1] else None
