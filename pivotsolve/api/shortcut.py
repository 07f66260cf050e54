"""The commonest systems as views, with a minimum of Python.

The general path, with its conversions, broadcasting and streaming, takes the interpreter as long as a GPU
needs for 100,000 small systems. This one gives the same views for operands that need none of that.
"""

import functools
from typing import Any

import numpy as np
import pyopencl as cl
from pyopencl.array import Array as DeviceArray

from ..algorithms import gesv
from ..arrays.layouts import Strided, view_in_place, with_unit_axes
from ..arrays.operands import Shape, pair, solve_type
from ..arrays.placement import Placement, array_of, site_of
from ..runtime import transfer
from ..runtime.devices import DeviceLike, matches
from ..runtime.stream import ALL_CLEAR, Stream, stream_for, stream_on
from ..runtime.views import Layout, View, new_view

SMALL = 64 * 64  # entries of a host matrix whose solve is mostly overhead
_QUEUE = cl.event_info.COMMAND_QUEUE


def solve_unchecked(a: DeviceArray, b: DeviceArray, strategy: str, device: DeviceLike) -> DeviceArray | None:
    """x, wrapped as an array while the device works; or None, also on trouble, to take the long way."""
    known = _layouts(a.offset, a.shape, a.strides, a.dtype, b.offset, b.shape, b.strides, b.dtype)
    if known is None or (stream := _own_stream(a, b, device)) is None:
        return None
    executable = stream.executable_of(gesv.solve, known[1:], (strategy, False, False, False))
    if executable.strategies != ("workgroup",):  # a team may time out
        return None

    def wrap(buffers: list[Any]) -> DeviceArray:
        slot, layout = executable.outputs[0]
        return array_of(stream, stream.queue, new_view((buffers[slot], *layout)), known[0], stream.latest)

    x, status = stream.play(executable, [a.base_data, b.base_data], wrap)
    return x if status is ALL_CLEAR else None


def _own_stream(a: DeviceArray, b: DeviceArray, device: DeviceLike) -> Stream | None:
    """The stream that runs on the operands' queue, if they wait for no other and `device` agrees."""
    queue = a.queue
    if queue is None or b.queue is not queue or (isinstance(device, cl.CommandQueue) and device is not queue):
        return None
    for event in a.events + b.events:
        if event.get_info(_QUEUE) != queue:
            return None
    stream = stream_on(queue)
    agrees = device is None or device is stream.device or matches(stream.device, device)
    return stream if agrees and stream.queue is queue else None


def prepare(a: Any, b: Any, device: DeviceLike) -> tuple[Placement, Shape, View, View, object] | None:
    """The site, the result's shape, a and b; and any upload under way, to hold until the solve has ended."""
    kind = type(a)
    if type(b) is not kind:
        return None
    if kind is DeviceArray:
        known = _layouts(a.offset, a.shape, a.strides, a.dtype, b.offset, b.shape, b.strides, b.dtype)
        if known is None:
            return None
        a_data, b_data, uploads = a.base_data, b.base_data, None
        stream = _own_stream(a, b, device)
        site = Placement(stream, a.queue) if stream else site_of(device, a.dtype, a, b)
    elif kind is np.ndarray and b.size <= a.size <= SMALL and a.ndim == 2 and a.flags.forc and b.flags.forc:
        known = _layouts(0, a.shape, a.strides, a.dtype, a.nbytes, b.shape, b.strides, b.dtype)
        if known is None:
            return None
        site = Placement(stream_for(device, a.dtype.char in "dD"), None)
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
