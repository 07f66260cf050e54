"""Determinants and their derivatives in torch and JAX, beside exact arithmetic."""

import functools
import os

import numpy as np
import pytest
import rational
from numpy.testing import assert_allclose, assert_array_equal

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # the other tests need the GPU's memory too

SHIFT = np.diag(np.ones(6), 1)


class Torch:
    def __init__(self):
        self.torch = pytest.importorskip("torch")
        self.device = "cuda" if self.torch.cuda.is_available() else "cpu"
        self.jacrev, self.jacfwd = self.torch.func.jacrev, self.torch.func.jacfwd
        from pivotsolve.torch import det, slogdet

        self.det, self.slogdet = det, slogdet

    def each(self, function, batch):
        return self.torch.func.vmap(function)(self.torch.as_tensor(batch, device=self.device)).cpu().numpy()


class Jax:
    def __init__(self):
        self.jax = pytest.importorskip("jax")
        self.jacrev, self.jacfwd = self.jax.jacrev, self.jax.jacfwd
        from pivotsolve.jax import det, slogdet

        self.det, self.slogdet = det, slogdet

    def each(self, function, batch):
        with self.jax.enable_x64(True):
            return np.asarray(self.jax.jit(self.jax.vmap(function))(batch))


@pytest.fixture(params=[Torch, Jax], scope="module")
def ours(request):
    return request.param()


def of_every_rank(n, count=40):
    """Small integers with many zeros, so that zero pivots come anywhere and in any number."""
    random = np.random.default_rng(n)
    left, right = random.integers(-3, 4, (2, count, n, n)) * (random.random((2, count, n, n)) < 0.7)
    ranks = np.arange(count) % (n + 1)
    return (left * (np.arange(n) < ranks[:, None, None]) @ right).astype(float)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_hard_matrices(ours, dtype):
    a = rational.hard_matrices(60, 4, dtype, seed=1)
    rational.assert_slogdets(a, [ours.each(lambda a, i=i: ours.slogdet(a)[i], a) for i in range(2)])

    a = np.array([x for x in a if rational.slogdet(x)[0]])
    expected = np.array([rational.cofactors(x) / rational.minors(x)() for x in a], float) * a
    found = ours.each(ours.jacrev(lambda a: ours.slogdet(a)[1]), a) * a  # for relative changes of the entries
    conditions = abs(expected).sum((1, 2))
    assert (abs(found - expected).max((1, 2)) < 100 * np.finfo(dtype).eps * conditions**2).all()


def test_the_ends_of_the_range(ours):
    assert_allclose(ours.each(ours.det, np.float32([[[1e25, 1e25], [1e-25, 2e-25]]])), 1, rtol=1e-6)
    infinite = np.diag(np.float32([1, np.inf, 2]))[None]
    assert [ours.each(lambda a, i=i: ours.slogdet(a)[i], infinite) for i in range(2)] == [1, np.inf]
    assert_array_equal(
        ours.each(ours.jacrev(lambda a: ours.slogdet(a)[1]), infinite)[0], np.diag([1, 0, 0.5])
    )


@pytest.mark.parametrize(
    "batch", [[1e-25 * np.eye(2), 1e20 * np.eye(2)], [np.diag([1e-8, 1e-8, 1e-8, 0])], [SHIFT, SHIFT.T]]
)
def test_the_gradient_is_the_cofactors_in_single_precision(ours, batch):
    a = np.float32(batch)
    expected = np.array([rational.cofactors(x) for x in a], float)
    assert_allclose(ours.each(ours.jacrev(ours.det), a), expected, rtol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_gradient_at_every_rank_and_in_any_units(ours, dtype):
    a = of_every_rank(4)
    rows, cols = 2.0 ** np.random.default_rng(0).integers(-12, 12, (2, len(a), 4, 1))
    units = rows * cols.mT
    found = ours.each(ours.jacrev(ours.det), (a * units).astype(dtype))
    found = found * units / (rows * cols).prod(1, keepdims=True)
    expected = np.array([rational.cofactors(x) for x in a], float)
    assert (abs(found - expected).max((1, 2)) <= 100 * np.finfo(dtype).eps * abs(a).max((1, 2)) ** 3).all()


@pytest.mark.parametrize(("n", "dtype", "mode"), [(2, np.float64, "jacrev"), (4, np.float32, "jacfwd")])
def test_the_hessian_at_every_rank(ours, n, dtype, mode):
    a = np.tile(of_every_rank(n), (3, 1, 1)).astype(dtype)
    random = np.random.default_rng(0)
    a[:80] += (
        random.standard_normal((80, n, n)) * 2.0 ** random.integers(-60, -20, (80, 1, 1)) * (a[:80] == 0)
    )
    a[-1, :2, :2] = [[1, 2], [2, 4]]
    a[-2] = np.diag([1, 1e-20, 1, 1][:n])
    found = ours.each(getattr(ours, mode)(ours.jacrev(ours.det)), a)
    errors = abs(found - [rational.hessian(x) for x in a]).max((1, 2, 3, 4))
    assert (errors <= 100 * np.finfo(dtype).eps * abs(a).max((1, 2)) ** (n - 2) + 1e-36).all()


def test_the_hessian_where_zeros_and_equal_rows_both_lower_the_rank(ours):
    a = np.array([[0, 0, 2, 4, 0], [10, 4, 8, -4, 10], [-2, 0, -2, 0, -3], [0, 0, 2, 4, 0], [0, 0, 1, 2, 0]])
    scales = 2.0 ** np.reshape([0, -300, 300], (3, 1, 1))
    found = ours.each(ours.jacfwd(ours.jacrev(ours.det)), a * scales)
    assert_allclose(found / scales[..., None, None] ** 3, [rational.hessian(a)] * 3, atol=1e-11)


def test_third_derivatives_are_right_or_at_a_low_rank_not_finite(ours):
    a = of_every_rank(3, 20)
    third = functools.reduce(lambda f, d: d(f), [ours.jacrev, ours.jacfwd, ours.jacfwd], ours.det)
    signs = np.cross(np.eye(3)[:, None], np.eye(3))
    for rank, found in zip(np.linalg.matrix_rank(a), ours.each(third, a), strict=True):
        if rank >= 2 or np.isfinite(found).any():
            assert_allclose(found, np.einsum("ikm,jln->ijklmn", signs, signs), atol=1e-12)
