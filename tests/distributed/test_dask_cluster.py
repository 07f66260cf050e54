"""pivotsolve.dask on one cluster of two worker processes, on loopback."""

import contextlib
import os
import signal
from pathlib import Path
from types import SimpleNamespace

import dask
import dask.array as da
import numpy as np
import pytest
import scipy.linalg
from distributed import Client, LocalCluster, WorkerPlugin, get_task_stream
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import LinAlgWarning

import pivotsolve as ps
from pivotsolve.dask.workers import _lowest_free_seat, device_of_worker
from pivotsolve.files import read_matrix
from pivotsolve.runtime.targets import stream_for
from pivotsolve.testing import assert_lu, assert_solves, random_matrix, wilkinson

FOLDER = os.environ.get("PIVOTSOLVE_MATRICES")


@pytest.fixture(scope="module", autouse=True)
def client(tmp_path_factory):
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=2,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        local_directory=tmp_path_factory.mktemp("workers"),
    )
    with cluster, Client(cluster) as client:
        yield client


@st.composite
def uneven_chunks(draw, shape):
    cuts = [draw(st.sets(st.integers(0, length), max_size=3)) for length in shape]
    return tuple(
        tuple(np.diff(sorted({0, n, *inner})).tolist()) for n, inner in zip(shape, cuts, strict=True)
    )


@settings(max_examples=settings.default.max_examples // 5)
@given(st.data())
def test_agrees_with_scipy_in_any_chunking(data):
    width = data.draw(st.integers(33, 50))
    n = width * data.draw(st.integers(1, 2)) + data.draw(st.integers(33, width))
    a = random_matrix(n, seed=data.draw(st.integers(0, 999)))
    lead = data.draw(st.integers(1, n // 2))
    a[:lead, :lead] = 0  # a singular leading block
    b = random_matrix((n, data.draw(st.integers(1, 6))), seed=1)
    chunked, right = (da.from_array(array, chunks=data.draw(uneven_chunks(array.shape))) for array in (a, b))
    options = {
        "panel_width": width,
        "strategy": data.draw(st.sampled_from(["auto", "relaunch", "workgroup"])),
    }

    factors = ps.dask.lu_factor(chunked, **options)
    lu, piv, *solutions = dask.compute(
        *factors, ps.dask.lu_solve(factors, right, **options), ps.dask.solve(chunked, right, **options)
    )
    assert_lu(a, lu, piv)
    for x in (*solutions, scipy.linalg.lu_solve((lu, piv), b)):
        assert_solves(a, x, b)


@pytest.mark.skipif(not FOLDER, reason="PIVOTSOLVE_MATRICES is not set")
@pytest.mark.parametrize("name", ["west0067", "impcol_a", "west0479", "bp_1200", "west0989"])
def test_real_matrices_that_need_pivoting(name, recwarn):
    a = read_matrix(Path(FOLDER, f"{name}.mtx"))
    b = a.sum(axis=1)
    assert (a.diagonal() == 0).any()
    x = ps.dask.solve(da.from_array(a, chunks=300), b, panel_width=max(len(a) // 3 + 1, 34))
    assert_solves(a, x.compute(), b)
    assert not [warning for warning in recwarn if warning.category is LinAlgWarning]


def test_panels_fit_the_workers_limit_and_both_work(client):
    def set_limit(text):
        os.environ["PIVOTSOLVE_MEMORY_LIMIT"] = text
        stream_for(None).memory.peak = 0

    a, b = random_matrix(392), np.ones(392)
    client.run(set_limit, str(a.nbytes // 4))  # the client has none
    try:
        with get_task_stream() as log:
            x = ps.dask.solve(da.from_array(a, chunks=(392, 100)), b, check=False).compute()
        peaks = client.run(lambda: stream_for(None).memory.peak)
    finally:
        client.run(set_limit, "")
    assert_solves(a, x, b)
    assert 0 < max(peaks.values()) <= a.nbytes // 4
    assert len({task["worker"] for task in log.data if "update_panel" in str(task["key"])}) == 2


def test_a_stack():
    a, b = random_matrix((40, 8, 8)), random_matrix((40, 8, 2), seed=1)
    assert_solves(a, ps.dask.solve(da.from_array(a, chunks=(7, 8, 8)), b).compute(), b)
    a[30, :, 0] *= 1e-30
    with pytest.warns(LinAlgWarning, match="member 30 of the batch has rcond"):
        ps.dask.solve(da.from_array(a, chunks=(7, 8, 8)), b).compute()


def test_errors_and_warnings_reach_the_client():
    a, b = wilkinson(200), np.cos(np.arange(200))
    with pytest.warns(LinAlgWarning, match="is inaccurate.*pivot growth"):
        ps.dask.solve(a, b, panel_width=100).compute()
    a[:, 150] = 0
    with pytest.raises(np.linalg.LinAlgError, match="exactly zero in column 150 "):
        ps.dask.solve(a, b, panel_width=100).compute()


def devices_of_workers(client):
    """By the empty name, which is part of every device's."""
    return [
        client.submit(lambda: device_of_worker("").index, workers=[worker], pure=False).result()
        for worker in client.nthreads()
    ]


def test_workers_spread_over_the_devices(client):
    assert sorted(devices_of_workers(client)) == [0, 1 % len(ps.devices())]


def test_survives_a_worker_killed_in_mid_factorization(client, tmp_path):
    note = tmp_path / "killed"

    class DiesOnce(WorkerPlugin):
        updates = 0

        def transition(self, key, start, finish, **_):
            self.updates += "update_panel" in str(key) and start == "executing"
            if self.updates == 5:
                with contextlib.suppress(FileExistsError):
                    note.touch(exist_ok=False)
                    os.kill(os.getpid(), signal.SIGKILL)

    a, b = random_matrix(6 * 40), np.ones(6 * 40)
    before, devices = set(client.nthreads()), devices_of_workers(client)
    client.register_plugin(DiesOnce())
    x = ps.dask.solve(da.from_array(a, chunks=100), b, panel_width=40, check=False).compute()
    assert note.exists() and len(before - set(client.nthreads())) == 1
    assert_solves(a, x, b)

    client.wait_for_workers(2, timeout=60)
    assert sorted(devices_of_workers(client)) == sorted(devices)  # the replacement takes the idle device


def test_workers_with_their_own_order_of_gpus_each_take_the_first():
    """As dask-cuda starts them."""
    workers = {name: SimpleNamespace(host="node", extra={}) for name in "abcd"}
    scheduler = SimpleNamespace(workers=workers)
    orders = {"a": "0,1", "b": "1,0", "c": "0,1", "d": "1,0"}
    gpus = [order.split(",")[_lowest_free_seat(name, order, scheduler)] for name, order in orders.items()]
    assert gpus == ["0", "1", "1", "0"]
