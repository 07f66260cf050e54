"""XLA's own launches of our kernels: what is lowered for an imagined H100, and what a real card computes."""

import functools
import re
from unittest import mock

import bands
import cards
import numpy as np
import pytest

from pivotsolve import FallbackWarning
from pivotsolve.runtime.plan import NULL, Launch
from pivotsolve.runtime.targets import stream_for
from pivotsolve.strategies import selftest
from pivotsolve.tuning.settings import override

jax = pytest.importorskip("jax")

import jax.numpy as jnp  # noqa: E402
from test_jax import assert_close, both, ours, random  # noqa: E402

from pivotsolve.jax import _callback, _launches  # noqa: E402

TARGET = "__gpu$xla.gpu.ptx"  # internal to XLA. If it is renamed or changes, the tests marked cuda fail
CALLBACK = "xla_buffer_python_gpu_callback"
ALLOWED = [jax.export.DisabledSafetyCheck.custom_call(TARGET)]


@pytest.fixture(autouse=True)
def _fresh_programs():
    with jax.enable_x64(True):
        yield
    _launches.card.cache_clear()
    jax.clear_caches()


@pytest.fixture
def imagined():
    """Stands in for the card and for NVRTC, whose part .ci/nvrtc.py checks. Gives the calls of the latter."""
    jax.clear_caches()
    with (
        mock.patch.object(_launches, "card_for", return_value=cards.Imagined(cards.H100)),
        mock.patch.object(selftest, "_examine", return_value=""),
        mock.patch("pivotsolve.runtime.cuda.entries._ptx", return_value="shared_vectors[4001]") as compiled,
    ):
        yield compiled


@pytest.fixture
def imitated(monkeypatch):
    """Runs each custom call's launch on the test's device, from nothing but what XLA would be given."""
    stream, kernels = stream_for(None), []

    def entry(kernel, count, pointers, capability):
        kernels.append((kernel, count, pointers))
        return len(kernels) - 1, "", 0

    def launch(name, groups, types, aliases, *operands):
        kernel, count, pointers = kernels[name]
        results = [
            np.full(x.size * x.dtype.itemsize, 0x7F, np.uint8).view(x.dtype).reshape(x.shape) for x in types
        ]
        for operand, result in aliases.items():
            results[result] = np.array(operands[operand])
        arrays = [*map(np.array, operands), *results]
        assert len(arrays) == count
        buffers = [None, *(stream.allocate(x.nbytes) for x in arrays[1:])]
        for buffer, array in zip(buffers[1:], arrays[1:], strict=True):
            stream.queue.write(buffer, 0, array.ravel(), True)
        stream.context.compile([kernel])
        slots, job = tuple(place or NULL for place in pointers), tuple(arrays[0].view(np.int64).tolist())
        stream.context.instantiate([Launch(kernel, groups, slots, job)]).enqueue(stream.queue, buffers, {})
        for buffer, result in zip(buffers[len(operands) :], results, strict=True):
            stream.queue.read(result.reshape(-1), buffer, 0)
        return results

    def ffi_call(target, types, input_output_aliases):
        def run(*operands, name, grid_x, **_):
            one = functools.partial(launch, name, int(grid_x), types, input_output_aliases)
            return jax.pure_callback(one, types, *operands)

        return run

    jax.clear_caches()
    monkeypatch.setattr(_launches.entries, "entry", entry)
    monkeypatch.setattr(jax.ffi, "ffi_call", ffi_call)
    monkeypatch.setattr(_launches, "card_for", lambda context: stream.target)
    monkeypatch.setattr(_callback, "call", lambda *_: pytest.fail("a plan kept the callback"))
    with jax.default_device(jax.devices("cpu")[0]):
        yield stream.target


def custom_calls(function, *shapes):
    operands = [jax.ShapeDtypeStruct(shape, np.float64) for shape in shapes]
    text = jax.jit(function).trace(*operands).lower(lowering_platforms=("cuda",)).as_text()
    return [line for line in text.splitlines() if "stablehlo.custom_call" in line]


def everything(linalg, a, b):
    def loss(a, b):
        x = linalg.solve(a, b) + linalg.lu_solve(linalg.lu_factor(a), b) + linalg.inv(a) @ b
        return jnp.sin(x).sum() + linalg.slogdet(a)[1].sum()

    return jax.value_and_grad(loss, (0, 1))(a, b)


def test_launches_pass_their_buffers_on(imitated):
    assert _launches._objection(imitated, jax.devices("cpu")[0]) == ""
    with jax.enable_x64(False):  # which the threads of a callback do not inherit
        assert_close(*both(lambda f: f, everything, *random((2, 3, 3), (2, 3, 20), dtype="f")), 1e-3)


@pytest.mark.parametrize(("side", "long_band"), [(1, np.inf), (2, np.inf), (2, 0)])
def test_band_systems_are_launched_by_xla(imitated, side, long_band):
    ab, b = bands.random_band(side, side, 22, (2,)), np.ones((2, 22, 1))
    with jax.enable_x64(False), override(long_band=long_band, resident=2):
        x = np.asarray(ours.solve_banded((side, side), ab, b))
    assert bands.backward_error(side, side, ab, x, b) < 5


def test_a_small_solve_is_one_launch_by_xla(imagined):
    (call,) = custom_calls(ours.solve, (1000, 16, 16), (1000, 16, 1))
    assert TARGET in call
    assert 'name = "pivotsolve_small_solve"' in call
    assert "shared_mem_bytes = 64000 : i32" in call
    parameters = re.search(r"KERNEL pivotsolve_small_solve\((.*?)\)", imagined.call_args[0][0])[1]
    assert parameters.count("*") == call.rpartition(" : (")[2].count("tensor<")


def test_a_new_batch_size_needs_no_new_ptx(imagined):
    for members in (1000, 1500):
        custom_calls(ours.solve, (members, 8, 8), (members, 8, 1))
    first, second = imagined.call_args_list
    assert first == second


def test_later_launches_write_where_earlier_ones_did(imagined):
    calls = custom_calls(ours.solve, (40, 40), (40, 500))
    assert len(calls) > 1
    assert all(TARGET in call for call in calls)
    assert ["output_operand_alias<" in call for call in calls] == [False] + [True] * (len(calls) - 1)


def test_a_long_plan_keeps_the_callback(imagined):
    (call,) = custom_calls(ours.solve, (2048, 2048), (2048,))
    assert CALLBACK in call


def test_a_small_program_and_its_gradient_export(imagined):
    operands = jax.ShapeDtypeStruct((9, 8, 8), np.float64), jax.ShapeDtypeStruct((9, 8, 1), np.float64)
    program = jax.jit(functools.partial(everything, ours))
    exported = jax.export.export(program, platforms=["cuda"], disabled_checks=ALLOWED)(*operands)
    assert set(re.findall(r'custom_call @"?([^"(]+)', exported.mlir_module())) >= {TARGET}


@pytest.mark.cuda
@pytest.mark.parametrize(("batch", "n", "columns"), [(1, 3, 1), (700, 16, 1), (5, 32, 40), (600, 100, 2)])
def test_xla_launches_the_kernels_to_the_same_bits(batch, n, columns):
    def results():
        jax.clear_caches()
        with mock.patch.object(_callback, "run", wraps=_callback.run) as run:
            solved = [ours.solve(a, b), ours.inv(a), ours.lu_solve(factors := ours.lu_factor(a), b), *factors]
            return jax.device_get([*solved, ours.det(a)]), run.call_count

    a, b = random((batch, n, n), (batch, n, columns))
    launched, callbacks = results()
    assert callbacks == 0
    assert_close(launched[0], np.linalg.solve(a, b), 1e-6)
    with mock.patch.object(_launches, "card_for", return_value=None):
        called_back, callbacks = results()
    assert callbacks == 5
    assert_close(launched, called_back, 0)


@pytest.mark.cuda
def test_an_exported_program_runs():
    a, b = random((700, 16, 16), (700, 16, 1))
    stored = jax.export.export(ours.solve, disabled_checks=ALLOWED)(a, b)
    assert_close(stored.call(a, b), np.linalg.solve(a, b), 1e-6)


@pytest.mark.cuda
def test_an_xla_without_the_custom_call_gets_the_callback():
    a, b = random((700, 16, 16), (700, 16, 1))
    _launches.card.cache_clear()
    jax.clear_caches()
    with mock.patch.object(_launches, "TARGET", "gone"), pytest.warns(FallbackWarning, match="gone"):
        assert_close(ours.solve(a, b), np.linalg.solve(a, b), 1e-6)
