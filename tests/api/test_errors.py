"""Each mistake gets an error that says what to do."""

import dataclasses
import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse
from numpy.linalg import LinAlgError
from numpy.testing import assert_allclose
from support import SINGULAR, M, V, X

import pivotsolve as ps
from pivotsolve.runtime import devices
from pivotsolve.runtime.devices import find_device
from pivotsolve.runtime.targets import stream_for

SOLVERS = {
    "solve": ps.solve,
    "solve_report": ps.solve_report,
    "factor": lambda a, b, **options: ps.factor(a, **options).solve(b),
    "lu_solve": lambda a, b, **options: ps.lu_solve((a, [0, 1, 2]), b, **options),
}
OF_ONE_MATRIX = [ps.inv, ps.det, ps.slogdet, ps.lu, ps.lu_factor, ps.factor]
each_solver = pytest.mark.parametrize("solve", SOLVERS.values(), ids=SOLVERS)
each_function = pytest.mark.parametrize("function", [lambda a, **kw: ps.solve(a, V, **kw), *OF_ONE_MATRIX])


@each_solver
@pytest.mark.parametrize(
    ("a", "b", "message"),
    [
        (np.ones((3, 4)), V, r"square.*\(3, 4\).*lu_factor.*lstsq"),
        (M, np.ones(4), "4 rows where 3 are needed"),
        (M, np.ones((2, 3)), r"b\[\.\.\., None\]"),
        (M, 1.0, "incompatible shapes"),
        ([M, M], np.ones((3, 3, 1)), "do not broadcast"),
        (V, V, "square|two-dimensional"),
        ([[1, 2, 3], [4, 5]], V, "not a rectangular array"),
    ],
)
def test_wrong_shapes(solve, a, b, message):
    with pytest.raises(ValueError, match=message):
        solve(a, b)


@pytest.mark.parametrize("value", [[["1", "2"], ["3", "4"]], [[None]], None, np.eye(2, dtype=object)])
@each_function
def test_what_is_not_numbers(function, value):
    with pytest.raises(TypeError, match="a has dtype"):
        function(value)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize(
    "function", [lambda a: ps.solve(a, V), ps.inv, ps.det, ps.lu, ps.lu_factor, ps.factor]
)
def test_a_matrix_that_is_not_finite(function, bad):
    a = M.copy()
    a[2, 1] = bad
    for place in (np.asarray, ps.to_device):
        with pytest.raises(ValueError, match=rf"infs or NaNs, but a\[2, 1\] is {bad}$"):
            function(place(a))
        with pytest.raises(ValueError, match=rf"a\[1, 0, 2, 1\] is {bad}, in member \(1, 0\) of the batch"):
            function(place(np.array([[M, M], [a, a]])))


@pytest.mark.parametrize("name", ["solve", "factor", "lu_solve"])
def test_a_right_hand_side_that_is_not_finite(name, strategy):
    with pytest.raises(ValueError, match=r"b\[1\] is inf"):
        SOLVERS[name](M + np.eye(3), [1, np.inf, 3], strategy=strategy)


@pytest.mark.parametrize("name", ["solve", "lu_solve"])
def test_a_device_right_hand_side_that_is_not_finite(name):
    a, b = ps.to_device(M + np.eye(3)), np.array([1, np.inf, 3])
    with pytest.raises(ValueError, match=r"b\[1\] is inf$"):
        SOLVERS[name](a, ps.to_device(b))
    with pytest.raises(ValueError, match=r"b\[1, 1, 0\] is inf, in member 1 "):
        SOLVERS[name](a, ps.to_device(np.array([V, b])[..., None]))


def test_a_singular_matrix_gets_advice():
    with pytest.raises(LinAlgError, match="lstsq"):
        ps.inv(SINGULAR)
    with pytest.raises(LinAlgError, match="solve_report"):
        ps.solve([M, SINGULAR], V)


@pytest.mark.parametrize("place", [np.asarray, ps.to_device], ids=["host", "device"])
def test_factors_that_cannot_be_used(place):
    lu, piv = place(np.triu(M) + np.eye(3)), np.arange(3)
    with pytest.raises(LinAlgError, match="column 1 "):
        ps.lu_solve((place(np.diag([1.0, 0, 1])), place(piv)), V)
    for bad, message in [
        (piv - 1, "between 0 and 2"),
        (piv + 2**32, "between 0 and 2"),
        (piv[:2], r"needs \(3,\)"),
        (np.stack([piv, piv]), r"needs \(3,\)"),
        (piv * 1.0, "integers"),
    ]:
        with pytest.raises(ValueError, match=message):
            ps.lu_solve((lu, place(bad)), V)


@pytest.mark.parametrize("factors", [M, None, (M,)])
def test_lu_solve_without_a_pair_of_factors(factors):
    with pytest.raises(TypeError, match=r"pair \(lu, piv\)"):
        ps.lu_solve(factors, V)


@each_function
@pytest.mark.parametrize("unknown", ["fastest", "persistent:magic", "", 3, lambda shape, dtype: None])
def test_an_unknown_strategy(function, unknown):
    with pytest.raises(ValueError, match=r"unknown strategy.*relaunch.*persistent.*workgroup"):
        function(M, strategy=unknown)


@each_function
@pytest.mark.parametrize("unknown", ["abacus", 99, -1])
def test_an_unknown_device(function, unknown):
    with pytest.raises(ps.DeviceError, match="matches no device") as caught:
        function(M, device=unknown)
    assert all(device.name in str(caught.value) for device in ps.devices())


@pytest.mark.parametrize(
    ("variable", "error"),
    [
        ("PIVOTSOLVE_STRATEGY", ValueError),
        ("PIVOTSOLVE_DEVICE", ps.DeviceError),
        ("PIVOTSOLVE_MEMORY_LIMIT", ValueError),
    ],
)
def test_a_bad_environment_variable_is_named(monkeypatch, variable, error):
    monkeypatch.setenv(variable, "abacus")
    with pytest.raises(error, match=variable):
        ps.solve(M, V)


@pytest.mark.opencl
def test_every_way_to_name_the_device():
    device = find_device(None)
    for name in (device, device.index, str(device.index), device.cl_device):
        assert ps.to_device(V, device=name).queue.device == device.cl_device
    for name in (device.kind, device.name[:8].upper()):
        assert ps.to_device(V, device=name).queue.device.type == device.cl_device.type
    with pytest.raises(TypeError, match="device must be"):
        ps.solve(M, V, device=1.5)


def test_bad_options():
    with pytest.raises(ValueError, match="mixed"):
        ps.solve(M, V, precision="half")
    with pytest.raises(ValueError, match="upper triangular"):
        ps.solve(M, V, assume_a="triangular")
    with pytest.raises(ValueError, match="trans must be"):
        ps.factor(M).solve(V, trans="T")
    with pytest.raises(NotImplementedError, match="trans=1 or 2"):
        ps.solve(M * 1j, V, transposed=True)


@pytest.mark.opencl
def test_a_device_without_double_precision():
    device = dataclasses.replace(find_device(None), float64=False)
    single = M.astype(np.float32), V.astype(np.float32)
    assert_allclose(ps.solve(*single, device=device), X, rtol=1e-5)
    for call in (
        lambda: ps.solve(M, V, device=device),
        lambda: ps.solve(M, V, device=device, precision="mixed"),
        lambda: ps.det(M * 1j, device=device),
        lambda: ps.factor(single[0], device=device).solve(V),
        lambda: ps.solve(ps.to_device(M, device), ps.to_device(V, device)),
        lambda: ps.inv(ps.to_device(M.astype(int), device)),
    ):
        with pytest.raises(ps.DeviceError, match=r"no double precision.*float32"):
            call()


def test_no_runtime(tmp_path):
    script = """
import importlib.metadata, sys
sys.modules['cuda'] = None
importlib.metadata.files = lambda name: []  # nor one from pip
import pivotsolve
print(pivotsolve.devices())
try:
    pivotsolve.solve([[1]], [1])
except pivotsolve.DeviceError as error:
    print(error)
"""
    environment = {key: value for key, value in os.environ.items() if not key.startswith("OCL_ICD")}
    environment["OCL_ICD_VENDORS"] = str(tmp_path)
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert done.stdout.startswith("[]\nno OpenCL device"), done
    assert "pip install 'pivotsolve[cpu]'" in done.stdout


@pytest.mark.parametrize("function", [lambda a: ps.solve(a, a[0]), ps.to_device, *OF_ONE_MATRIX])
def test_a_matrix_too_big_for_the_device(function):
    n = int(find_device(None).memory ** 0.5)
    a = np.broadcast_to(1.0, (n, n))  # takes no memory on the host
    with pytest.raises(MemoryError, match=r"too big.*pivotsolve\.dask"):
        function(a)
    assert_allclose(ps.solve(M, V), X)


def test_a_workspace_over_the_memory_limit(monkeypatch):
    a = np.eye(300)
    monkeypatch.setenv("PIVOTSOLVE_MEMORY_LIMIT", str(stream_for(None).memory.in_use() + 1.5 * a.nbytes))
    with pytest.raises(MemoryError, match=r"too big.*limit"):
        ps.solve(a, a[0])
    with pytest.raises(MemoryError, match=r"too big.*limit"):
        ps.solve([a, a], a[0])


@pytest.mark.parametrize("sparse", [scipy.sparse.csr_array, scipy.sparse.coo_matrix])
def test_sparse_input(sparse):
    with pytest.raises(ValueError, match=r"a\.toarray\(\)"):
        ps.solve(sparse(M), V)
    with pytest.raises(ValueError, match=r"b\.toarray\(\)"):
        ps.solve(M, sparse(M))


def test_masked_input():
    with pytest.raises(ValueError, match="filled"):
        ps.solve(np.ma.masked_equal(M, 0), V)


@each_solver
@pytest.mark.parametrize(
    ("a_shape", "b_shape"), [((10**11, 3, 3), (3,)), ((3, 3), (3, 10**11))], ids=["members", "columns"]
)
def test_a_result_too_big_for_the_host_is_refused_at_once(solve, a_shape, b_shape):
    with pytest.raises(MemoryError, match="too big"):
        solve(np.broadcast_to(M, a_shape), np.broadcast_to(1.0, b_shape))


def test_double_precision_goes_to_a_device_that_has_it(monkeypatch):
    capable = find_device(None)
    lacking = dataclasses.replace(capable, index=-2, name="Lacking", float64=False)
    monkeypatch.setenv("PIVOTSOLVE_DEVICE", " ")  # any device, under a name that no other test has looked up
    monkeypatch.setattr(devices, "devices", lambda: [lacking, capable])
    assert_allclose(ps.solve(M, V), X)
    assert_allclose(ps.solve(ps.to_device(M), V).get(), X)
    assert capable.name in repr(ps.factor(M)) and capable.name in ps.choose((3, 3), float).reason
    assert "Lacking" in repr(ps.factor(M.astype(np.float32)))


def test_matrices_of_different_sizes():
    with pytest.raises(ValueError, match="group them by size"):
        ps.inv([np.eye(2), np.eye(3)])


@pytest.mark.parametrize("function", [ps.inv, ps.det, ps.slogdet, ps.lu, ps.lu_factor, ps.factor])
def test_a_batch_whose_results_fit_nowhere_is_refused_at_once(function):
    with pytest.raises(MemoryError, match="too big"):
        function(np.broadcast_to([[2.0, 1], [1, 3]], (10**11, 2, 2)))


@pytest.mark.parametrize("place", [np.asarray, ps.to_device], ids=["host", "device"])
@pytest.mark.parametrize("option", [{"errors": ["nan"]}, {"assume_a": ["gen"]}, {"precision": {"mixed"}}])
def test_a_collection_as_an_option_is_named(place, option):
    with pytest.raises(ValueError, match=f"single value, not {next(iter(option))}="):
        ps.solve(place(np.eye(2)), place(np.ones(2)), **option)
