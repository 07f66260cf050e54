"""Arrays of more than 2³¹ entries. They need 20 GB on the host, and 60 on the device: run `-m huge`."""

import numpy as np
import pytest

import pivotsolve as ps
from pivotsolve.testing import assert_solves, random_matrix

pytestmark = pytest.mark.huge


@pytest.fixture(autouse=True)
def released():
    yield
    ps.release_memory()


def test_one_matrix(strategy):
    n = 46_341
    a, b = np.zeros((n, n), np.float32), np.arange(1, n + 1, dtype=np.float32)
    a[np.arange(n), np.arange(n)[::-1]] = 1
    assert a.size > 2**31
    assert np.array_equal(ps.solve(a, b, strategy=strategy), b[::-1])


@pytest.mark.parametrize(("repeats", "n"), [(2055, 32), (129, 128)])
def test_a_batch_from_the_host_and_on_the_device(monkeypatch, repeats, n):
    # The same matrices over and over, with right-hand sides scaled by powers of two, which is exact.
    distinct = 1021
    a = random_matrix((distinct, n, n), np.float32, cond=10)
    b = random_matrix((distinct, n, 1), np.float32, seed=1)
    scales = np.exp2(np.arange(repeats, dtype=np.float32) % 61)[:, None, None, None]
    all_a, all_b = np.broadcast_to(a, (repeats, *a.shape)).copy(), b * scales
    assert all_a.size > 2**31

    resident = ps.solve(ps.to_device(all_a), all_b).get()
    monkeypatch.setenv("PIVOTSOLVE_MEMORY_LIMIT", str(all_a.nbytes // 4))
    streamed = ps.solve(all_a, all_b)
    assert_solves(a, resident[0], b)
    assert np.array_equal(resident, resident[0] * scales)
    assert np.array_equal(streamed, resident)


@pytest.mark.cuda
def test_through_cuda_a_matrix_and_its_copy_may_fill_the_card():
    torch = pytest.importorskip("torch")
    a = torch.randn(60_000, 60_000, dtype=torch.float64, device="cuda")
    b = a.sum(dim=1)
    assert (ps.solve(a, b) - 1).abs().max() < 1e-5
