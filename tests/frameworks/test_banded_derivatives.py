"""The banded functions of pivotsolve.torch and pivotsolve.jax."""

import functools

import numpy as np
import pytest
from bands import dense, random_band
from numpy.testing import assert_allclose

import pivotsolve as ps
from pivotsolve.testing import assert_solves, random_matrix

CASES = [  # l and u, the matrices' batch, b's shape, and the dtype
    ((1, 1), (2,), (2, 4, 2), np.float64),
    ((2, 1), (2,), (4,), np.complex128),
    ((0, 5), (), (2, 4, 1), np.float64),
]


def operands(widths, batch, shape, dtype):
    return np.nan_to_num(random_band(*widths, 4, batch, dtype)), random_matrix((*shape, 1), dtype, seed=1)[
        ..., 0
    ]


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def jax():
    with (jax := pytest.importorskip("jax")).enable_x64():
        yield jax


def tensors(torch, *arrays):
    device = "cuda" if torch.cuda.is_available() else "cpu"
    return [torch.tensor(x, device=device, requires_grad=True) for x in arrays]


@pytest.mark.parametrize("case", CASES)
def test_torch_has_derivatives_of_both_modes_and_orders(torch, case):
    solve, (ab, b) = functools.partial(ps.torch.solve_banded, case[0]), operands(*case)
    inputs = tensors(torch, ab, b)
    assert_solves(dense(*case[0], ab), solve(*inputs).numpy(force=True), b)
    assert torch.autograd.gradcheck(solve, inputs, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(solve, inputs, check_fwd_over_rev=True, fast_mode=True)


def test_torch_maps_and_compiles(torch):
    solve = functools.partial(ps.torch.solve_banded, (2, 1))
    ab, b = tensors(torch, *operands((2, 1), (3,), (3, 4), np.float64))
    expected = solve(ab, b[..., None])[..., 0]
    torch.testing.assert_close(torch.vmap(solve)(ab, b), expected)
    torch.testing.assert_close(torch.vmap(solve, (None, 0))(ab[0], b), solve(ab[0], b.T).T)
    torch.testing.assert_close(torch.func.jacrev(solve)(ab[0], b[0]), torch.func.jacfwd(solve)(ab[0], b[0]))
    compiled = torch.compile(
        lambda ab, b: solve(ab, b[..., None])[..., 0], backend="aot_eager", fullgraph=True
    )
    torch.testing.assert_close(*(torch.autograd.grad(x.sum(), (ab, b)) for x in (compiled(ab, b), expected)))


def test_torch_promotes_and_names_what_is_wrong(torch):
    ab = torch.tensor([[[0.0, 1], [0, 0], [1, 0]], [[0, 2], [1, 4], [2, 0]]])
    x = ps.torch.solve_banded((1, 1), ab, torch.tensor([1.0, 2], dtype=torch.float64))
    assert x.dtype == torch.float64 and x[0].tolist() == [2, 1] and x[1].isnan().all()
    with pytest.raises(ValueError, match="4 rows, one for each diagonal"):
        ps.torch.solve_banded((1, 2), ab, torch.ones(2))


@pytest.mark.parametrize("case", CASES)
def test_jax_has_the_derivatives_of_the_dense_solve(jax, case):
    (l, u), (ab, b) = case[0], operands(*case)
    basis = dense(l, u, np.eye((l + u + 1) * 4).reshape(-1, l + u + 1, 4)).reshape(l + u + 1, 4, 4, 4)

    def reference(ab, b):
        return jax.numpy.linalg.solve(jax.numpy.tensordot(ab, basis, 2), b)

    def derivatives(solve):
        gradient = jax.grad(lambda *x: (abs(solve(*x)) ** 2).sum(), (0, 1))
        return jax.tree.leaves(jax.jit(lambda *x: (solve(*x), jax.jvp(gradient, x, (x[0] + 1, x[1]))))(ab, b))

    ours = derivatives(functools.partial(ps.jax.solve_banded, [l, u]))
    for found, expected in zip(ours, derivatives(reference), strict=True):
        assert_allclose(found, expected, rtol=1e-9, atol=1e-11)


def test_jax_tridiagonal_solve_is_the_original_with_pivoting(jax):
    dl, d, du = random_matrix((3, 2, 6))
    dl[:, 0], du[:, -1], b = 0, 0, random_matrix((2, 6, 3), seed=1)

    def with_gradients(solve):
        x, backward = jax.vjp(solve, dl, d + 5, du, b)
        return x, *backward(b)

    both = map(with_gradients, (ps.jax.tridiagonal_solve, jax.lax.linalg.tridiagonal_solve))
    for found, expected in zip(*both, strict=True):
        assert_allclose(found, expected, rtol=1e-11, atol=1e-14)
    x = jax.vmap(ps.jax.tridiagonal_solve)(dl, 0 * d, du, b)
    assert_solves(dense(1, 1, np.stack([dl, 0 * d, du], -2)).mT, np.asarray(x), b)
    assert np.isnan(ps.jax.tridiagonal_solve(0 * dl, 0 * d, du, b)).all()


def test_jax_promotes_and_names_what_is_wrong(jax):
    assert ps.jax.solve_banded((0, 0), [[2, 4]], [1, 1]).tolist() == [0.5, 0.25]
    with pytest.raises(ValueError, match="b needs 2 rows"):
        ps.jax.solve_banded((0, 0), np.ones((1, 2)), np.ones(3))
