"""`out=` receives the result, wherever it lies."""

from functools import partial

import numpy as np
import pyopencl.array
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import BLOCKED, SINGULAR, M, V, X, device_view

import pivotsolve as ps
from pivotsolve.api import nonblocking
from pivotsolve.runtime.targets import stream_for
from pivotsolve.testing import random_matrix, wilkinson

SOLVERS = {
    "solve": lambda a: partial(ps.solve, a),
    "unchecked": lambda a: partial(ps.solve, a, check=False, errors="nan"),
    "mixed": lambda a: partial(ps.solve, a, precision="mixed"),
    "lu_solve": lambda a: partial(ps.lu_solve, ps.lu_factor(a)),
    "kept": lambda a: ps.factor(a).solve,
}
each_solver = pytest.mark.parametrize("solver", SOLVERS.values(), ids=SOLVERS)
each_place = pytest.mark.parametrize("place", [np.array, ps.to_device], ids=["host", "device"])


def host(array):
    return array if isinstance(array, np.ndarray) else array.get()


@each_solver
@each_place
@pytest.mark.parametrize(("a_shape", "b_shape"), [((3, 3), (3,)), ((BLOCKED,) * 2, (2, BLOCKED, 9))])
def test_out_gets_the_same_bits_and_may_be_b(solver, place, a_shape, b_shape):
    solve, b = solver(place(random_matrix(a_shape))), place(random_matrix(b_shape, seed=1))
    expected = host(solve(b))
    for out in (place(np.full(b_shape, np.nan)), b):
        assert solve(b, out=out) is out
        assert_array_equal(host(out), expected)


@pytest.mark.opencl
def test_out_may_be_a_sub_buffer_of_b():
    a, b = ps.to_device(random_matrix(BLOCKED)), random_matrix(BLOCKED, seed=1)
    start = a.queue.device.mem_base_addr_align // 8
    whole = pyopencl.array.to_device(a.queue, np.append(b, np.zeros(start // b.itemsize)))
    out = pyopencl.array.Array(a.queue, b.shape, b.dtype, data=whole.data.get_sub_region(start, b.nbytes))
    ps.solve(a, whole[: b.size].reshape(b.shape), out=out)
    assert_array_equal(out.get(), ps.solve(a, b).get())


@each_place
def test_the_inverse_may_replace_the_matrix(place):
    a = place(M)
    assert ps.inv(a, out=a) is a
    assert_array_equal(host(a), ps.inv(M))


@pytest.mark.parametrize(
    "part", [np.s_[1, :2, :2, :3, :2], np.s_[0, 1:, ::2, 1:, ::-2], np.s_[1, 1:, 1:, 1:, 1:]]
)
def test_only_the_entries_of_a_view_are_written(part):
    a, b = random_matrix((2, 2, 3, 3)), random_matrix((2, 2, 3, 2), seed=1)
    expected = np.zeros((2, 3, 3, 4, 3))
    out, whole = device_view(expected[part])
    ps.solve(ps.to_device(a), ps.to_device(b), out=out)
    expected[part] = ps.solve(a, b)
    assert_array_equal(whole.get().view(float), expected.ravel())


def test_a_contiguous_out_costs_no_launch_and_no_memory(monkeypatch):
    a, b, stream = ps.to_device(M), ps.to_device(V), stream_for(None)
    out, whole = device_view(np.zeros(9)[4:7])
    ps.solve(a, b, out=out)
    monkeypatch.setattr(stream.queue, "trace", trace := [])
    monkeypatch.setattr(stream.memory, "allocate", None)
    ps.solve(a, b, out=out, check=False, errors="nan")
    monkeypatch.undo()
    assert [name for name, _ in trace] == ["small_solve"]
    assert_allclose(whole.get().view(float), [0, 0, 0, 0, *X, 0, 0])


@pytest.mark.parametrize("options", [{}, {"equilibrate": True}])
@pytest.mark.parametrize("into_b", [False, True])
def test_a_repaired_solution_reaches_out(options, into_b):
    a, x = wilkinson(64), np.cos(np.arange(64))
    b = ps.to_device(a @ x)
    out = b if into_b else ps.to_device(0 * x)
    ps.solve(ps.to_device(a), b, out=out, **options)
    assert_allclose(out.get(), x, rtol=0, atol=1e-12)


@each_place
def test_b_survives_a_singular_matrix(place):
    with pytest.raises(np.linalg.LinAlgError):
        ps.solve(place(SINGULAR), b := place(V), out=b)
    assert_array_equal(host(b), V)


@each_place
def test_an_out_that_does_not_fit_is_refused(place):
    a, b, other = place(M), place(V), np.array if place is ps.to_device else ps.to_device
    for out, error, message in [
        (place(np.zeros(4)), ValueError, r"shape \(4,\), but the result is float64 of shape \(3,\)"),
        (place(np.zeros(3, "f")), ValueError, "out is float32"),
        (other(V), TypeError, "out must be a"),
        ([0.0, 0, 0], TypeError, "not list"),
    ]:
        with pytest.raises(error, match=message):
            ps.solve(a, b, out=out)
    repeated = np.broadcast_to(np.zeros(1), 3)
    with pytest.raises(ValueError, match="cannot be written"):
        ps.solve(a, b, out=repeated if place is np.array else device_view(repeated)[0])


@each_place
@pytest.mark.parametrize("columns", [0, 1])
def test_the_frameworks_pass_an_out_for_each_result(place, columns):
    a, b = place(np.stack([M, SINGULAR])), place(np.ones((2, 3, columns)))
    expected = nonblocking.solve(a, b, keep_factors=True, pivot_base=1)
    out = tuple(place(np.full(x.shape, 7, x.dtype)) for x in expected)
    nonblocking.solve(a, b, keep_factors=True, pivot_base=1, out=out)
    for given, x in zip(out, expected, strict=True):
        assert_array_equal(host(given), host(x))
    assert host(out[1]).tolist() == [0, 3]
    assert_array_equal(host(out[3])[0], ps.lu_factor(M)[1] + 1)
