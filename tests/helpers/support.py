"""Helpers for the tests of the API."""

import contextlib
import warnings
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pyopencl as cl
import pyopencl.array
import pytest
from scipy.linalg import LinAlgWarning

import pivotsolve as ps
from pivotsolve.runtime import transfer
from pivotsolve.runtime.devices import find_device, matches
from pivotsolve.runtime.targets import stream_for, target_of
from pivotsolve.tuning.settings import Tiling, override

DTYPES = [np.float32, np.float64, np.complex64, np.complex128]
M = np.array([[0.0, 2, 1], [4, 1, -1], [2, -3, 5]])
V = np.array([7.0, 3, 11])
X = np.array([1.0, 2, 3])
SINGULAR = np.array([[2.0, 1, 3], [1, 3, 2], [4, 2, 6]])

# By default, torch's capture forbids CUDA calls in every thread, and JAX has threads that keep making them.
CAPTURE = {"capture_error_mode": "thread_local"}

# Every exact size up to 32 is a kernel to compile, so the tests keep to few sizes and dtypes:
# 3 for the kernels of small matrices, and this one for the blocked driver, or on a GPU the medium kernels.
BLOCKED = 70

# The sizes at which a CPU runs a GPU's kernels. Tests share them, and so what is compiled.
TILING = Tiling(rows=32, cols=16, warp_rows=16, warp_cols=16, depth=8, stages=2)
PORTABLE = {
    "medium": range(0),
    "threads": TILING.threads,
    "tall_threads": 0,
    "group_rows": TILING.threads,
    "width": 8,
    "round": 4,
    "outer": 24,
    "tail": 32,
    "block": 32,
    "deep": TILING,
    "wide": TILING,
    "thin": TILING,
    "split": TILING._replace(depth=16),
}


def shrunken(**changes):
    """Block sizes at which a tiny matrix crosses every boundary; from 33 rows a panel takes a team."""
    sizes = {"width": 4, "outer": 8, "tail": 8, "group_rows": 4, "block": 8, "small": 0, "medium": range(0)}
    sizes |= {"exact_rows": 0, "mixed_from": 0}  # it is treated as a large one
    if find_device(None).kind != "cpu":
        sizes |= {"threads": 32, "width": 8, "outer": 16, "tail": 16}  # the narrowest that looks ahead
    return override(**sizes | changes)


@contextlib.contextmanager
def portable_kernels(**changes):
    """The kernels of a GPU without vendor code."""
    device = find_device(None)
    if device.kind == "cpu" and matches(device, "pocl"):
        pytest.skip("PoCL needs minutes to compile a GPU's barriers for a CPU, where they are never used")
    with override(style="portable", **changes):
        yield


def gpu_kernels(**changes):
    """At shrunken block sizes: a GPU's own, and on a CPU the portable ones."""
    if find_device(None).kind != "cpu":
        return shrunken(**changes)
    return portable_kernels(**PORTABLE | {"small": 0} | changes)


@contextlib.contextmanager
def arriving():
    """Any host matrix is worked on while it is uploaded. Yields the blocks of columns that were sent."""
    write, blocks = transfer._Staging.write, []

    def watched(staging, buffer, lines, *place):
        blocks.append(lines)
        return write(staging, buffer, lines, *place)

    with (
        mock.patch.object(stream_for(None).context, "has_own_memory", True),
        mock.patch.object(transfer._Staging, "write", watched),
        mock.patch.object(transfer, "ARRIVING_FROM", 1),
        override(concurrent=True),
    ):
        yield blocks


@contextlib.contextmanager
def held_back(queue):
    """What is put on the queue inside the block starts when the block ends."""
    gate = cl.UserEvent(queue.context)
    cl.enqueue_barrier(queue, wait_for=[gate])
    try:
        yield
    finally:
        gate.set_status(cl.command_execution_status.COMPLETE)


def on_gpu(*values):
    """Parameters that a CPU would take too long to compile for."""
    return pytest.param(*values, marks=pytest.mark.gpu)


@contextlib.contextmanager
def numerical_warnings():
    """Yields a list that afterwards holds the text of every LinAlgWarning."""
    texts = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield texts
    texts += [str(warning.message) for warning in caught if warning.category is LinAlgWarning]


def device_view(view):
    """A device array with the offset and strides that a NumPy view has in its base, and that base."""
    base = view if view.base is None else view.base
    whole = ps.to_device(base.ravel("K").view(np.uint8))
    offset = view.ctypes.data - base.ctypes.data
    if interface := getattr(whole, "__cuda_array_interface__", None):
        geometry = {"shape": view.shape, "strides": view.strides, "typestr": view.dtype.str}
        interface |= geometry | {"data": (interface["data"][0] + offset, False)}
        return SimpleNamespace(__cuda_array_interface__=interface, base=whole), whole
    array = pyopencl.array.Array(
        whole.queue, view.shape, view.dtype, data=whole.base_data, offset=offset, strides=view.strides
    )
    return array, whole


def opencl_context():
    return target_of(find_device(None), "opencl").context.handle
