"""torch's and JAX's arrays in the host's memory are NumPy's to us."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import M, V, X

import pivotsolve as ps


def test_torch():
    torch = pytest.importorskip("torch")
    a = torch.tensor(M)
    assert_allclose(ps.solve(a, V), X, strict=True)
    assert_allclose(ps.solve((a * 1j).conj().imag, V), -X)
    with pytest.raises(TypeError, match=r"requires gradients.*pivotsolve\.torch"):
        ps.solve(torch.nn.Parameter(a), V)
    with pytest.raises(TypeError, match="sparse"):
        ps.solve(a.to_sparse(), V)


def test_jax():
    jax = pytest.importorskip("jax")
    a = jax.device_put(M.astype(np.float32), jax.devices("cpu")[0])
    assert type(ps.inv(a)) is np.ndarray
    with pytest.raises(TypeError, match=r"pivotsolve\.jax"):
        jax.jit(ps.inv)(a)
