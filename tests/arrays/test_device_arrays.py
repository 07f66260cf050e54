"""pyopencl arrays as operands: any geometry, dtype, context and queue."""

import functools
import threading

import numpy as np
import pyopencl as cl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pyopencl.array import Array
from support import BLOCKED, M, V, X, device_view

import pivotsolve as ps
from pivotsolve.runtime import transfer
from pivotsolve.runtime.devices import find_device
from pivotsolve.testing import assert_lu, assert_solves, random_matrix

pytestmark = pytest.mark.opencl
OUT_OF_ORDER = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE


@pytest.fixture(scope="module")
def context():
    return cl.Context([find_device(None).cl_device])


@st.composite
def views(draw, values):
    """`values` inside a larger array of NaN, with any order of axes, steps and offset."""
    order = draw(st.permutations(range(values.ndim)))
    steps = [draw(st.sampled_from([1, 1, 2, -1, -3])) for _ in order]
    margins = [draw(st.integers(0, 3)) for _ in order]
    lengths = [
        size * abs(step) + margin for size, step, margin in zip(values.shape, steps, margins, strict=True)
    ]
    base = np.full([lengths[axis] for axis in order], np.nan, values.dtype)
    view = base.transpose(np.argsort(order))[tuple(slice(margin, None) for margin in margins)]
    view = view[tuple(slice(None, None, step) for step in steps)]
    view[...] = values
    return view


@pytest.mark.parametrize("n", [3, BLOCKED])
@given(data=st.data())
def test_any_offset_and_strides(n, data):
    batch = data.draw(st.sampled_from([(), (2,), (2, 3), (2, 1)]))
    b_shape = data.draw(st.sampled_from([(n,), (n, 1), (n, 5), (*batch, n, 2), (2, 1, 1, n, 2)]))
    a, b = data.draw(views(random_matrix((*batch, n, n)))), data.draw(views(random_matrix(b_shape, seed=1)))
    (on_a, whole_a), (on_b, whole_b) = device_view(a), device_view(b)
    before = whole_a.get(), whole_b.get()
    assert_solves(a, ps.solve(on_a, on_b, check=data.draw(st.booleans())).get(), b)
    assert_solves(a, ps.factor(on_a).solve(on_b).get(), b)
    lu, piv = ps.lu_factor(on_a)
    assert_lu(a, lu, piv)
    lu, _ = device_view(data.draw(views(lu.get())))
    assert_solves(a, ps.lu_solve((lu, piv), on_b).get(), b)
    assert_array_equal(whole_a.get(), before[0])
    assert_array_equal(whole_b.get(), before[1])


def test_zero_strides(strategy):
    a, b = np.broadcast_to(M, (4, 3, 3)), np.broadcast_to(V[:, None].copy(), (4, 3, 2))
    x = ps.solve(device_view(a)[0], device_view(b)[0], overwrite_a=True, check=False, strategy=strategy)
    assert_solves(a, x, b)


def test_a_misaligned_field_of_records():
    records = np.zeros((3, 3), [("flag", np.uint8), ("value", np.float64)])
    records["value"] = M
    assert_allclose(ps.solve(device_view(records["value"])[0], V).get(), X)


@pytest.mark.parametrize(
    ("a_type", "b_type"), [("?", "d"), ("b", "B"), ("q", "d"), ("f", "d"), ("d", "D"), ("F", "d")]
)
def test_dtypes_are_promoted_as_on_the_host(a_type, b_type):
    a, b = M.astype(a_type), V.astype(b_type)
    a[0, 2] = 0
    a[2, 0] = 0
    x, expected = ps.solve(ps.to_device(a), ps.to_device(b)), ps.solve(a, b)
    assert x.dtype == expected.dtype
    assert_array_equal(x.get(), expected)


@pytest.mark.parametrize("dtype", [np.float16, np.longdouble])
def test_dtypes_that_opencl_lacks(dtype):
    with pytest.raises(TypeError, match="convert to float32 or float64"):
        ps.solve(ps.to_device(M.astype(dtype)), V)


def test_every_function_answers_on_the_device():
    a = np.stack([M, M.T])
    calls = [
        lambda a: [ps.solve(a, V), ps.solve(M, a), ps.solve(a, V, transposed=True), ps.solve_report(a, V).x],
        lambda a: [ps.solve(a, V, assume_a="sym"), ps.inv(a), ps.det(a), ps.det(a[0]), *ps.slogdet(a)],
        lambda a: [*ps.lu_factor(a), ps.lu_solve(ps.lu_factor(a), V), ps.factor(M).solve(a)],
        lambda a: [*ps.lu(a), *ps.lu(a, permute_l=True), *ps.lu(a, p_indices=True)],
    ]
    resident = ps.to_device(a)
    for call in calls:
        for result, expected in zip(call(resident), call(a), strict=True):
            assert isinstance(result, Array)
            assert result.queue == resident.queue
            assert result.events
            assert_array_equal(result.get(), expected, strict=True)


def test_results_are_ordinary_pyopencl_arrays():
    x = ps.solve(ps.to_device(M), np.stack([V, 2 * V], axis=1))
    assert x.flags.c_contiguous
    assert_allclose(x.copy().get(), np.stack([X, 2 * X], axis=1))
    assert_allclose(x[1].get(), [2, 4])
    assert_allclose(x.reshape(6).get(), [1, 2, 2, 4, 3, 6])


def test_the_matrix_stays_on_the_device(monkeypatch, strategy):
    a, b = random_matrix(BLOCKED), random_matrix((BLOCKED,), seed=1)
    on_a, on_b = ps.to_device(a), ps.to_device(b)
    ps.solve(on_a, on_b, strategy=strategy)  # a first call may run a self-test
    with monkeypatch.context() as patch:
        patch.delattr(transfer, "read")
        patch.delattr(transfer, "write")
        x = ps.solve(on_a, on_b, strategy=strategy)
    assert_solves(a, x, b)


@pytest.mark.parametrize("place", [np.array, ps.to_device], ids=["host", "device"])
@pytest.mark.parametrize("options", [{}, {"overwrite_a": True, "overwrite_b": True, "check": False}])
@pytest.mark.parametrize("m", [3, BLOCKED])
def test_an_augmented_system(strategy, place, options, m):
    values = random_matrix((m, m + 2))
    ab = place(values)
    x = ps.solve(ab[:, :m], ab[:, m:], strategy=strategy, **options)
    assert type(x) is type(ab)
    assert_solves(values[:, :m], x, values[:, m:])
    with pytest.raises(ValueError, match=r"ab\[:, :m\], ab\[:, m:\].*lu_factor.*scipy.linalg.lstsq"):
        ps.solve(ab, values[:, 0])


@pytest.mark.parametrize("layout", [np.s_[:, 1:-1, 2:], np.s_[0, :-2, :-2], np.s_[::-1, 2:, :1:-1]])
def test_overwriting_touches_nothing_around_the_matrix(strategy, layout):
    base, b = random_matrix((2, BLOCKED + 2, BLOCKED + 2)), np.ones(BLOCKED)
    a, outside = base[layout], np.ones(base.shape, bool)
    outside[layout] = False
    options = {"overwrite_a": True, "strategy": strategy}
    for solve in (
        lambda a: ps.solve(a, b, check=False, **options),
        lambda a: ps.solve(a, b, **options),
        lambda a: ps.factor(a, **options).solve(b),
        lambda a: ps.lu_solve(ps.lu_factor(a, check_finite=False, **options), b),
        lambda a: ps.inv(a, check=False, **options).get() @ b,
    ):
        resident, whole = device_view(a)
        assert_solves(a, solve(resident), b)
        assert_array_equal(whole.get().view(float)[outside.ravel()], base[outside])


def test_overwriting_reuses_the_buffer():
    a = random_matrix(BLOCKED)
    resident = ps.to_device(a)
    f = ps.factor(resident, overwrite_a=True, check=False, strategy="relaunch")
    assert f.lu.base_data == resident.base_data
    assert_lu(a, resident, f.piv)


@pytest.mark.parametrize("function", [ps.factor, ps.lu_factor, ps.inv, ps.det])
def test_a_refused_matrix_is_not_overwritten(function):
    a = random_matrix(BLOCKED)
    a[-1, -1] = np.inf
    resident = ps.to_device(a)
    with pytest.raises(ValueError, match="infs or NaNs"):
        function(resident, overwrite_a=True, strategy="relaunch")
    assert_array_equal(resident.get(), a)


def test_a_read_only_buffer_is_not_overwritten():
    a, b, queue = random_matrix(BLOCKED), np.ones(BLOCKED), ps.to_device(V).queue
    buffer = cl.Buffer(queue.context, cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR, hostbuf=a)
    resident = Array(queue, a.shape, a.dtype, data=buffer)
    assert_solves(a, ps.solve(resident, b, overwrite_a=True, check=False, strategy="relaunch"), b)
    assert_array_equal(resident.get(), a)


@pytest.mark.parametrize("properties", [0, OUT_OF_ORDER], ids=["in order", "out of order"])
def test_a_foreign_queue(context, properties):
    queue = cl.CommandQueue(context, properties=properties)
    a, b = cl.array.to_device(queue, M), cl.array.to_device(queue, V)
    for x in (ps.solve(a, b), ps.solve(M, b), ps.solve(a, V, device=queue), ps.factor(a).solve(b)):
        assert (x.queue, x.context) == (queue, context)
        assert_allclose(x.get(), X)
    assert_allclose(ps.solve(M, V, device=queue), X)
    assert_allclose(ps.factor(M, device=queue).solve(b).get(), X)
    assert ps.to_device(M, device=queue).queue == queue
    assert ps.factor(M, device=queue).lu.queue == queue


def test_arrays_without_a_queue(context):
    queue = cl.CommandQueue(context)
    a, b = cl.array.to_device(queue, M), cl.array.to_device(queue, V)
    x = ps.solve(a.with_queue(None), b.with_queue(None))
    assert x.context == context
    assert_allclose(x.get(), X)
    assert ps.solve(a.with_queue(None), b).queue == queue
    assert ps.solve(a.with_queue(None), V, device=queue).queue == queue


@pytest.mark.parametrize("check", [True, False])
@pytest.mark.parametrize("known_by", ["its events", "its queue"])
@pytest.mark.parametrize("properties", [0, OUT_OF_ORDER], ids=["in order", "out of order"])
def test_work_waits_for_whatever_produces_an_operand(context, properties, known_by, check):
    queue, producer = cl.CommandQueue(context), cl.CommandQueue(context, properties=properties)
    a, source, b = (cl.array.to_device(queue, array) for array in (M, V, np.zeros(3)))
    ps.solve(a, b, check=check)  # so that no compilation does the waiting
    gate = cl.UserEvent(context)
    copied = cl.enqueue_copy(producer, b.data, source.data, wait_for=[gate])
    if known_by == "its events":
        b.add_event(copied)
    else:
        b = b.with_queue(producer)
    opener = threading.Timer(0.1, gate.set_status, [cl.command_execution_status.COMPLETE])
    opener.start()
    x = ps.solve(a, b, check=check)
    opener.join()
    assert_allclose(x.get(), X)


def test_solving_with_unchecked_factors_does_not_wait_for_a_device_b(context):
    queue = cl.CommandQueue(context)
    f, b = ps.factor(M, check=False, device=queue), cl.array.to_device(queue, V)
    f.solve(b).finish()
    gate = cl.UserEvent(context)
    b.add_event(gate)
    results = []
    caller = threading.Thread(target=lambda: results.append(f.solve(b)))
    caller.start()
    caller.join(20)
    returned_early = bool(results)
    gate.set_status(cl.command_execution_status.COMPLETE)
    caller.join()
    assert returned_early
    assert_allclose(results[0].get(), X)


def test_an_operand_of_another_queue_keeps_its_memory_until_it_has_been_read(context):
    queue, other = cl.CommandQueue(context), cl.CommandQueue(context)
    a, solve = ps.to_device(M, queue), functools.partial(ps.solve, check=False, errors="nan")
    solve(a, b := ps.to_device(V, other)).finish()
    a.add_event(gate := cl.UserEvent(context))
    x = solve(a, b)
    del b
    later = ps.to_device(np.zeros(3), other)
    gate.set_status(cl.command_execution_status.COMPLETE)
    assert_allclose([x.get(), later.get()], [X, np.zeros(3)])


def test_mixed_contexts_are_refused(context):
    queue = cl.CommandQueue(context)
    ours, foreign = ps.to_device(M), cl.array.to_device(queue, V)
    for call in (
        lambda: ps.solve(ours, foreign),
        lambda: ps.solve(ours, V, device=queue),
        lambda: ps.factor(ours).solve(foreign),
    ):
        with pytest.raises(ValueError, match=r"one OpenCL context.*to_device"):
            call()
    assert_allclose(ps.solve(ps.to_device(ours, device=queue), foreign).get(), X)


def test_a_conflicting_device_is_refused():
    device, a = find_device(None), ps.to_device(M)
    assert_allclose(ps.solve(a, V, device=device).get(), X)
    for other in ["cpu" if device.kind == "gpu" else "gpu", *set(ps.devices()) - {device}]:
        with pytest.raises(ValueError, match="conflicts"):
            ps.solve(a, V, device=other)


@pytest.mark.parametrize("value", [M.T, M[::2, ::-1], M.astype(">f4"), [[1, 2]], 2.5, np.empty((0, 3))])
def test_to_device_keeps_values_shape_and_dtype(value):
    resident, expected = ps.to_device(value), np.asarray(value)
    assert_array_equal(resident.get(), expected.astype(expected.dtype.newbyteorder("=")), strict=True)
    assert ps.to_device(resident) is resident


def test_to_device_moves_a_view_between_contexts(context):
    view = random_matrix((4, 5))[::-1, 1::2]
    moved = ps.to_device(device_view(view)[0], device=cl.CommandQueue(context))
    assert moved.context == context
    assert_array_equal(moved.get(), view)


def test_scalars_and_vectors_as_matrices():
    assert_array_equal(ps.solve(ps.to_device(2.0), ps.to_device(V)).get(), V / 2)
    assert_array_equal(ps.solve(ps.to_device(V)[1::2], ps.to_device(6.0)).get(), [2])
    with pytest.raises(ValueError, match="square"):
        ps.solve(ps.to_device(V)[::2], V[:2])


@pytest.mark.parametrize("n", [3, BLOCKED])
def test_an_unchecked_solve_is_whole_and_still_names_a_singular_member(n):
    a, b = random_matrix((2, 3, n, n)), random_matrix((2, 3, n, 2), seed=1)
    on_b = ps.to_device(b)
    x = ps.solve(ps.to_device(a), on_b, check=False)
    assert x.queue == on_b.queue and x.events and x.flags.c_contiguous
    assert_solves(a, x.get(), b)
    a[1, 2, :, 1] = 0
    with pytest.raises(np.linalg.LinAlgError, match=r"member \(1, 2\) .* column 1 "):
        ps.solve(ps.to_device(a), on_b, check=False)
    assert_solves(a[0], ps.solve(ps.to_device(a[0]), on_b[0], check=False).get(), b[0])


def test_naming_the_operands_device(context):
    queue, device = cl.CommandQueue(context), find_device(None)
    a, b = ps.to_device(M, queue), ps.to_device(V, queue)
    for name in (None, queue, device, device.index, device.kind):
        assert_allclose(ps.solve(a, b, check=False, device=name).get(), X)
    other = cl.CommandQueue(context)
    assert ps.solve(a, b, check=False, device=other).queue == other
    with pytest.raises(ValueError, match="conflicts"):
        ps.solve(a, b, check=False, device="cpu" if device.kind == "gpu" else "gpu")
