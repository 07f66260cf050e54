"""What the layers rely on when their arrays are on a device."""

import numpy as np
import pytest

import pivotsolve as ps
from pivotsolve.api import nonblocking
from pivotsolve.runtime.targets import stream_for
from pivotsolve.testing import random_matrix


@pytest.mark.parametrize("shape", [(2, 3, 3), (2, 0, 0)])
def test_determinants_keep_the_precision_of_the_matrix(shape):
    a = random_matrix(shape, np.float32)
    results = nonblocking.det(ps.to_device(a))
    for result, expected in zip(results, (*np.linalg.slogdet(a), np.linalg.det(a)), strict=True):
        np.testing.assert_allclose(result.get(), expected, rtol=1e-4, strict=True)


def test_one_lu_broadcasts_against_many_pivots():
    lu, piv = ps.lu_factor(random_matrix((2, 3, 3), np.float64))
    b = np.ones((1, 3, 1))
    (x,) = nonblocking.lu_solve(*map(ps.to_device, (lu[:1], piv, b)))
    np.testing.assert_allclose(x.get(), ps.lu_solve((lu[[0, 0]], piv), b), strict=True)


@pytest.mark.parametrize(("a_batch", "b_batch"), [((3,), (3,)), ((), (3,)), ((2,), ()), ((1,), (0,))])
def test_stacks_of_vectors(a_batch, b_batch):
    a, b = random_matrix((*a_batch, 3, 3), np.float64), np.random.default_rng(0).normal(size=(*b_batch, 3))
    expected = np.linalg.solve(a, b[..., None])[..., 0]
    x, _, lu, piv = nonblocking.solve(ps.to_device(a), ps.to_device(b), True, vectors=True, pivot_base=1)
    out = ps.to_device(np.zeros_like(expected))
    nonblocking.lu_solve(lu, piv, ps.to_device(b), vectors=True, pivot_base=1, out=(out,))
    for result in (x, out):
        np.testing.assert_allclose(result.get(), expected, strict=True)


@pytest.mark.parametrize("keep_factors", [False, True])
def test_a_system_without_right_hand_sides_is_factored_once(keep_factors, monkeypatch):
    a, b = ps.to_device(np.array([[[1.0, 2], [2, 4]], [[1, 2], [3, 4]]])), ps.to_device(np.ones((2, 2, 0)))
    monkeypatch.setattr(stream_for(None).queue, "trace", trace := [])
    _, info, *factors = nonblocking.solve(a, b, keep_factors, pivot_base=1)
    assert [name for name, _ in trace].count("small_solve") == 1
    assert info.get().tolist() == [2, 0]
    for kept, fresh in zip(factors, nonblocking.lu_factor(a, pivot_base=1), strict=False):
        np.testing.assert_array_equal(kept.get(), fresh.get())
