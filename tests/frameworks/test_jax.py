"""pivotsolve.jax beside jax.numpy.linalg and jax.scipy.linalg."""

import functools
import importlib
import os
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import BLOCKED, SINGULAR

from pivotsolve.testing import random_matrix

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # the other tests need the GPU's memory too
jax = pytest.importorskip("jax")

import jax.numpy as jnp  # noqa: E402
from jax.test_util import check_grads  # noqa: E402

import pivotsolve.jax as ours  # noqa: E402
from pivotsolve.jax import _lowering  # noqa: E402

DENSE = set(ours.__all__) - {"solve_banded", "tridiagonal_solve"}  # those are in test_banded_derivatives.py
theirs = SimpleNamespace(
    **{name: getattr(jax.scipy.linalg if "_" in name else jnp.linalg, name) for name in DENSE}
)
BATCHES = st.sampled_from([(), (1,), (3,), (2, 1)])
SYMBOLIC = jax.ShapeDtypeStruct(jax.export.symbolic_shape("members, 3, 3"), np.float32)
PIVOTS = np.array([2, 2, 2], np.int32)


@pytest.fixture(autouse=True, params=sorted({"cpu", jax.default_backend()}))
def _on_each_device(request):
    with jax.default_device(jax.devices(request.param)[0]), jax.enable_x64(True):
        yield


def random(*shapes, dtype=np.float64):
    return tuple(random_matrix(shape, dtype, seed=seed) for seed, shape in enumerate(shapes))


def assert_close(result, expected, tolerance=1e-9):
    assert jax.tree.structure(result) == jax.tree.structure(expected)
    for x, y in zip(jax.tree.leaves(result), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(np.asarray(x), np.asarray(y), tolerance, tolerance, strict=True)


def lu_solve(trans):
    return lambda linalg, lu, b: linalg.lu_solve((lu, PIVOTS), b, trans)


# A function of a module and some arrays, and the shapes of those.
CASES = {
    "solve": (lambda linalg, a, b: linalg.solve(a, b), (2, 3, 3), (1, 3, 2)),
    "solve, vector": (lambda linalg, a, b: linalg.solve(a, b), (3, 3), (3,)),
    "inv": (lambda linalg, a: linalg.inv(a), (3, 3)),
    "det": (lambda linalg, a: linalg.det(a), (2, 3, 3)),
    "slogdet": (lambda linalg, a: tuple(linalg.slogdet(a)), (3, 3)),
    "lu_factor, wide": (lambda linalg, a: linalg.lu_factor(a)[0], (3, 4)),
    "lu_factor, tall": (lambda linalg, a: linalg.lu_factor(a)[0], (2, 4, 3)),
    "lu_solve": (lu_solve(0), (3, 3), (2, 3, 1)),
    "triangle": (lambda linalg, a, b: linalg.solve_triangular(a, b), (2, 3, 3), (3,)),
    "triangle, adjoint": (
        lambda linalg, a, b: linalg.solve_triangular(a, b, "C", True, True),
        (3, 3),
        (2, 3, 2),
    ),
    "lu_solve, adjoint": (lu_solve(2), (3, 3), (3, 2)),
}


def single_matrix(linalg, a):
    return linalg.inv(a), linalg.det(a), linalg.slogdet(a), linalg.lu_factor(a)


def everything(linalg, a, b):
    x = linalg.solve(a, b) + linalg.lu_solve(linalg.lu_factor(a), b, trans=1)
    return jnp.sin(linalg.inv(a) @ x).sum() + linalg.slogdet(a).logabsdet + jnp.tanh(linalg.det(a))


def solved(linalg, a, b):
    return jnp.sin(linalg.solve(a, b)).sum()


def both(transform, function, *inputs):
    return [jax.jit(transform(functools.partial(function, linalg)))(*inputs) for linalg in (ours, theirs)]


@pytest.mark.filterwarnings("ignore:.*batched 1D solves:FutureWarning")
@settings(max_examples=settings().max_examples // 4)
@given(BATCHES, BATCHES, st.sampled_from([(3,), (3, 0), (3, 1), (3, 3)]), st.sampled_from([0, 1, 2]))
def test_shapes_follow_jax(a_batch, b_batch, tail, trans):
    a, b = random((*a_batch, 3, 3), (*b_batch, *tail), dtype=np.complex128)
    for call in (
        lambda linalg: linalg.solve(a, b),
        lambda linalg: linalg.lu_solve(linalg.lu_factor(a), b, trans),
        lambda linalg: linalg.solve_triangular(
            a, b, trans, lower=len(a_batch) > 0, unit_diagonal=tail == (3, 1)
        ),
    ):
        try:
            expected = call(theirs)
        except ValueError:
            with pytest.raises(ValueError, match=r"shape|dimension"):
                call(ours)
        else:
            assert_close(call(ours), expected)


@pytest.mark.parametrize("shape", [(2, 0, 0), (0, 3, 3), (2, 3, 3)])
def test_functions_of_one_matrix_follow_jax(shape):
    assert_close(*both(lambda f: f, single_matrix, *random(shape)))


def test_integers_are_promoted_without_double_precision():
    with jax.enable_x64(False):
        a = np.array([[0, 2, 1], [4, 1, -1], [2, -3, 5]])
        assert_close(*both(lambda f: f, single_matrix, a), 1e-5)
        assert_close(ours.solve(a, a[0]), theirs.solve(a, a[0]), 1e-5)


@pytest.mark.parametrize(
    ("assume_a", "lower"), [("gen", False), ("sym", True), ("pos", False), ("pos", True)]
)
def test_solve_takes_the_options_of_scipy(assume_a, lower):
    a, b = random((3, 3), (3, 2), dtype=np.complex128)
    a = a - np.diag(a.diagonal()) + 9 * np.eye(3)  # each triangle stands for another positive definite matrix

    def derivative(solve):
        options = functools.partial(solve, lower=lower, check_finite=False, assume_a=assume_a)
        return jax.jit(lambda a, b: jax.jvp(options, (a, b), (a @ a, b)))(a, b)

    assert_close(derivative(ours.solve), derivative(jax.scipy.linalg.solve))


def test_the_functions_may_replace_their_originals():
    a, b = random((2, 1, 3, 3), (3,))  # shapes that no other test has traced
    with mock.patch.multiple(jax.scipy.linalg, lu_factor=ours.lu_factor, lu_solve=ours.lu_solve):
        assert_close(jax.scipy.linalg.lu_solve(jax.scipy.linalg.lu_factor(a), b), np.linalg.solve(a, b))


def test_an_old_jax_is_named():
    with mock.patch.object(jax, "__version_info__", (0, 6, 1)), pytest.raises(ImportError, match=r"0\.7\.2"):
        importlib.reload(ours)


def test_other_names_are_the_originals():
    assert (ours.norm, ours.cholesky, ours.expm) == (
        jnp.linalg.norm,
        jnp.linalg.cholesky,
        jax.scipy.linalg.expm,
    )
    with pytest.raises(AttributeError, match=r"pivotsolve\.jax.*'nrom'"):
        _ = ours.nrom


@pytest.mark.parametrize("case", CASES)
def test_complex_derivatives_agree_with_differences(case):
    function, *shapes = CASES[case]
    inputs = random(*shapes, dtype=np.complex128)
    check_grads(jax.jit(functools.partial(function, ours)), inputs, order=1, eps=1e-6)


def test_second_derivatives():
    a, b, direction = random((3, 3), (3,), (3, 3))

    def f(a):
        return everything(ours, a, a @ b)

    gradient, step = jax.jit(jax.grad(f)), 1e-6 * direction
    expected = (gradient(a + step) - gradient(a - step)) / 2e-6
    assert_close(jax.jit(lambda a: jax.jvp(jax.grad(f), [a], [direction])[1])(a), expected, 1e-5)
    assert_close(jax.jit(jax.grad(lambda a: jax.jvp(f, [a], [direction])[1]))(a), expected, 1e-5)


def test_the_hessian_of_det_is_traced_under_strict_promotion():
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        assert jax.eval_shape(jax.hessian(ours.det), np.eye(4)).shape == (4, 4, 4, 4)


def test_gradients_of_the_blocked_kernels():
    inputs = random((BLOCKED, BLOCKED), (BLOCKED, 2))
    assert_close(*both(lambda f: jax.grad(f, (0, 1)), solved, *inputs), 1e-6)


def test_vmap_around_grad():
    assert_close(*both(lambda f: jax.vmap(jax.grad(f), (0, None)), everything, *random((2, 3, 3), (3,))))


def test_grad_around_vmap():
    def transform(f):
        return jax.grad(lambda *x: jax.vmap(f, (None, 1))(*x).sum(), (0, 1))

    assert_close(*both(transform, solved, *random((3, 3), (3, 2))))


def test_vmap_over_the_pivots_alone():
    (lu, piv), (b,) = theirs.lu_factor(*random((4, 3, 3))), random((3,))
    assert_close(*both(jax.vmap, lambda linalg, piv: linalg.lu_solve((lu[0], piv), b), piv))


def test_gradient_through_scan_and_checkpoint():
    def integrate(linalg, a, b):
        step = jax.checkpoint(lambda y, _: (jnp.tanh(linalg.solve(a, y)), None))
        return jax.lax.scan(step, b, length=3)[0].sum()

    assert_close(*both(lambda f: jax.grad(f, (0, 1)), integrate, *random((3, 3), (3,))))


def test_a_matrix_is_factored_once_and_kept_only_for_derivatives():
    def calls(function, *inputs):
        """The shapes of each kernel's results."""
        with mock.patch.object(_lowering, "_mapped", wraps=_lowering._mapped) as mapped:
            jax.jit(function).lower(*inputs)
        return [[(len(a), *x.shape) for x in members] for (_, members, a, *_), _ in mapped.call_args_list]

    a, b = random((7, 3, 3), (7, 3, 5))  # shapes that no other test has traced
    assert calls(jax.vmap(ours.solve), a, b) == [[(7, 3, 5), (7,)]]
    gradient = jax.grad(lambda a, b: jax.vmap(ours.solve, (None, 0))(a, b).sum(), (0, 1))
    assert calls(gradient, a[0], b) == [[(1, 3, 35), (1,), (1, 3, 3), (1, 3)], [(1, 3, 35)]]


@pytest.mark.parametrize("columns", [2, 20])
def test_a_bad_column_spoils_only_itself(columns):
    a, b = np.triu(np.ones((3, 3), np.float32)) / 1000, np.ones((2, 3, columns), np.float32)
    b[0, 0, 1], b[1, 2, 0] = np.nan, 1e37
    for x in (ours.solve(a, b), ours.lu_solve(ours.lu_factor(a), b), ours.solve_triangular(a, b)):
        spoilt = ~np.isfinite(x).all(1)
        assert np.argwhere(spoilt).tolist() == [[0, 1], [1, 0]]
        np.testing.assert_allclose(np.asarray(x).mT[~spoilt], [[0, 0, 1000]] * (2 * columns - 2), atol=1e-3)


def test_a_singular_member_raises_nothing():
    a = np.stack([np.eye(3), SINGULAR])
    assert np.isnan(ours.solve(a, np.ones(3))).tolist() == [[False] * 3, [True] * 3]
    assert np.isnan(ours.inv(a)).all(axis=(1, 2)).tolist() == [False, True]
    assert [x.tolist() for x in (ours.det(a), *ours.slogdet(a))] == [[1, 0], [1, 0], [0, -np.inf]]


def test_the_gradient_of_a_zero_determinant_is_the_cofactors():
    a = np.stack([SINGULAR, np.eye(3, k=1), np.diag([1e9, 1e-9, 0]), np.zeros((3, 3))])
    assert_close(jax.vmap(jax.grad(ours.det))(a), np.cross(np.roll(a, -1, 1), np.roll(a, -2, 1)))


@pytest.mark.parametrize(
    ("call", "kind", "text"),
    [
        (lambda a: ours.slogdet(a, method="qr"), NotImplementedError, 'method="qr"'),
        (lambda a: ours.slogdet(a, method="svd"), ValueError, "svd"),
        (lambda a: ours.inv(a.astype(np.float16)), (NotImplementedError, TypeError), "dtype float16"),
        (lambda a: ours.solve(a, a, assume_a="tri"), ValueError, "assume_a"),
        (lambda a: jax.export.export(ours.inv)(SYMBOLIC), NotImplementedError, "fixed shapes"),
        (lambda a: ours.solve_triangular(a, a, trans="X"), ValueError, "trans"),
        (lambda a: ours.inv(a[:2]), ValueError, "shape"),
        (lambda a: ours.solve(a[0], a), ValueError, "two dimensional"),
        (lambda a: ours.lu_solve((a, PIVOTS), a, trans=3), ValueError, "trans"),
    ],
)
def test_bad_input_is_named(call, kind, text):
    with pytest.raises(kind, match=text):
        call(np.eye(3))
