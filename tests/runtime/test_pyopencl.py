"""Each private part of pyopencl that the package relies on, and the loader's list of runtimes."""

import importlib.metadata
import os
import subprocess
import sys

import numpy as np
import pyopencl as cl
import pytest
from pyopencl.array import Array

from pivotsolve.runtime.devices import find_device

pytestmark = pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")

WORDS = np.arange(4, dtype=np.int64)


@pytest.fixture(scope="module")
def queue():
    context = cl.Context([find_device(None).cl_device])
    yield cl.CommandQueue(context)


@pytest.fixture
def buffer(queue):
    return cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, WORDS.nbytes)


def test_enqueue_write_buffer_and_enqueue_read_buffer(queue, buffer):
    out = np.zeros(3, np.int64)
    cl._cl._enqueue_write_buffer(queue, buffer, WORDS.tobytes(), is_blocking=False).wait()
    cl._cl._enqueue_read_buffer(queue, buffer, out, 8)
    assert out.tolist() == [1, 2, 3]


def test_set_arg_buf(queue, buffer):
    text = "typedef struct { long a, b; } J; kernel void k(global long *out, J j) { *out = j.a - j.b; }"
    kernel, out = cl.Kernel(cl.Program(queue.context, text).build("-w"), "k"), np.zeros(4, np.int64)
    kernel.set_arg(0, buffer)
    kernel._set_arg_buf(1, np.array([9, 2], np.int64).tobytes())
    cl.enqueue_nd_range_kernel(queue, kernel, (1,), (1,))
    cl.enqueue_copy(queue, out, buffer)
    assert out[0] == 7


def test_the_fast_array_constructor(queue, buffer):
    cl.enqueue_copy(queue, buffer, WORDS)
    private = {"_fast": True, "_size": 3, "_context": queue.context, "_queue": queue}
    array = Array(None, (3,), WORDS.dtype, data=buffer, offset=8, strides=(8,), events=[], **private)
    assert (array.get().tolist(), array.queue, array.context) == ([1, 2, 3], queue, queue.context)


def test_pyopencl_no_cache(queue, tmp_path, monkeypatch):
    monkeypatch.setattr(cl, "_PYOPENCL_NO_CACHE", True)  # raises if there is no such name
    cl.Program(queue.context, "kernel void k() {}").build("-w", cache_dir=str(tmp_path))
    assert not list(tmp_path.iterdir())


def test_the_callers_own_query_finds_the_runtime_from_pip(tmp_path):
    if not list(importlib.metadata.distributions(name="intel-opencl-rt")):
        pytest.skip("the cpu extra is not installed")
    script = "import pivotsolve, pyopencl; print(pyopencl.get_platforms(), len(pivotsolve.devices()))"
    environment = {key: value for key, value in os.environ.items() if not key.startswith("OCL_ICD")}
    environment["OCL_ICD_VENDORS"] = str(tmp_path)
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert "Intel" in printed and printed.split()[-1] != "0"
