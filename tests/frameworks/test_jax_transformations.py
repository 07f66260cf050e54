"""pivotsolve.jax beside JAX's own functions, under composed transformations, on several CPU devices."""

import functools
import random
import re
from unittest import mock

import numpy as np
import pytest
from hypothesis import settings

jax = pytest.importorskip("jax")

import jax.numpy as jnp  # noqa: E402
from jax import lax  # noqa: E402
from jax.scipy.sparse.linalg import gmres  # noqa: E402
from jax.sharding import AxisType, NamedSharding  # noqa: E402
from jax.sharding import PartitionSpec as P  # noqa: E402
from test_jax import assert_close, both, ours, theirs  # noqa: E402

from pivotsolve.jax import _callback  # noqa: E402

COLLECTIVE = r"all-gather|all-reduce|all-to-all|collective-permute"
FUNCTIONS = {  # of a module, a 3 x 3 matrix and a 3 x 2 one, or of batches. Each result has b's shape
    "solve": lambda linalg, a, b: linalg.solve(a, b),
    "inv": lambda linalg, a, b: linalg.inv(a) @ b,
    "det": lambda linalg, a, b: linalg.det(a)[..., None, None] * b / 50,
    "slogdet": lambda linalg, a, b: linalg.slogdet(a)[1][..., None, None] * b,
    "triangle": lambda linalg, a, b: linalg.solve_triangular(a + 3 * np.eye(3), b, "T", lower=True),
    "lu_solve": lambda linalg, a, b: linalg.lu_solve(linalg.lu_factor(a), b),
    "lu_solve, transposed": lambda linalg, a, b: linalg.lu_solve(linalg.lu_factor(a), b, trans=1),
}


@pytest.fixture(autouse=True)
def _on_the_cpu():
    with jax.default_device(jax.devices("cpu")[0]), jax.enable_x64(True):
        yield


@pytest.fixture
def members():
    """The number of matrices in each call of a kernel."""
    seen, run = [], _callback.run

    def spy(kernel, context, outputs, *operands):
        seen.append(operands[0].shape[0])
        run(kernel, context, outputs, *operands)

    jax.clear_caches()
    with mock.patch.object(_callback, "run", spy):
        yield seen


def mesh_of(kind=AxisType.Auto, **sizes):
    devices = jax.devices("cpu")[: np.prod(list(sizes.values()))]
    return jax.make_mesh(tuple(sizes.values()), tuple(sizes), (kind,) * len(sizes), devices=devices)


def system(*batch):
    """Well conditioned, and in need of pivoting."""
    generator = np.random.default_rng(len(batch))
    a = generator.uniform(-1, 1, (*batch, 3, 3)) + 4 * np.roll(np.eye(3), 1, 0)
    return a, generator.uniform(-1, 1, (*batch, 3, 2))


def put(mesh, x, *spec):
    return jax.device_put(x, NamedSharding(mesh, P(*spec)))


# Each transformation takes a function from (a, b) to an array like b, and gives another.


def _several(mapped, a, b):
    """Two different members for each operand that is mapped."""
    return [jnp.stack([x, 1.25 * x + 0.125]) if m else x for x, m in zip((a, b), mapped, strict=True)]


def _mapped(choose):
    return choose.choice([(True, True), (True, False), (False, True)])


def vmap(f, choose):
    mapped, axis = _mapped(choose), choose.choice([0, 1, 2])

    def g(a, b):
        operands = [jnp.moveaxis(x, 0, axis) if x.ndim == 3 else x for x in _several(mapped, a, b)]
        first, second = jax.vmap(f, [axis if m else None for m in mapped])(*operands)
        return first + 2 * second

    return g


def shard_map(f, choose):
    mapped = _mapped(choose)

    def part(*operands):
        return f(*[x[0] if m else x for x, m in zip(operands, mapped, strict=True)])[None]

    def g(a, b):
        specs = tuple(P("x") if m else P() for m in mapped)
        parts = jax.shard_map(part, mesh=mesh_of(x=2), in_specs=specs, out_specs=P("x"))
        first, second = parts(*_several(mapped, a, b))
        return first + 2 * second

    return g


def grad(f, choose):
    which = choose.choice([(0,), (1,), (0, 1)])

    def g(a, b):
        gradients = jax.grad(lambda a, b: jnp.sin(f(a, b)).sum(), which)(a, b)
        return sum(x @ b if x.shape == a.shape else x for x in gradients)

    return g


def jvp(f, choose):
    return choose.choice(
        [
            lambda a, b: sum(jax.jvp(lambda a: f(a, b), [a], [jnp.cos(a)])),
            lambda a, b: sum(jax.jvp(lambda b: f(a, b), [b], [jnp.cos(b)])),
            lambda a, b: sum(jax.jvp(f, [a, b], [jnp.cos(a), jnp.cos(b)])),
        ]
    )


def scan(f, choose):
    def g(a, b):
        start = b + 0 * a[:, :2]  # the carry must vary over the axes that a does
        return lax.scan(lambda y, _: (jnp.tanh(f(a, y)), None), start, length=2)[0]

    return g


def jit(f, choose):
    return choose.choice([jax.jit, jax.checkpoint])(f)


@pytest.mark.parametrize("seed", range(min(settings().max_examples, 300)))
def test_random_compositions_follow_jax(seed):
    def composed(f):
        choose = random.Random(seed)
        for transform in choose.sample([vmap, vmap, shard_map, grad, grad, jvp, scan, jit], 3):
            f = transform(f, choose)
        return f

    function = list(FUNCTIONS.values())[seed % len(FUNCTIONS)]
    assert_close(*both(composed, function, *system()))


def test_second_derivatives_survive_a_scan():
    def integrate(linalg, a, b):
        def step(y, _):
            return jnp.tanh(
                sum(FUNCTIONS[name](linalg, a + y[0, 0], b) for name in ("solve", "det", "slogdet"))
            ), None

        return lax.scan(step, b, length=2)[0].sum()

    assert_close(*both(lambda f: jax.grad(lambda a, b: jax.grad(f)(a, b).sum()), integrate, *system()))


def test_the_gradient_in_a_replicated_weight_is_summed_once():
    @functools.partial(jax.shard_map, mesh=mesh_of(x=2), in_specs=(P(), P("x")), out_specs=P())
    def loss(w, a):
        return lax.psum((w * ours.inv(a)).sum(), "x")

    assert jax.jit(jax.grad(loss))(1.0, np.stack([np.eye(2), 10 * np.eye(2)])) == pytest.approx(2.2)


@pytest.mark.parametrize("specs", [(P("x"), P()), (P(), P("x"))], ids=["a", "b"])
def test_gradients_through_a_scan_under_shard_map(specs):
    def loss(linalg, a, b):
        def part(a, b):
            step = lambda y, _: (jnp.tanh(sum(f(linalg, a, y) for f in FUNCTIONS.values())), None)  # noqa: E731
            return lax.psum(lax.scan(step, linalg.solve(a, b), length=2)[0].sum(), "x")

        return jax.shard_map(part, mesh=mesh_of(x=2), in_specs=specs, out_specs=P())(a, b)

    assert_close(*both(lambda f: jax.grad(f, (0, 1)), loss, *system(2)))


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
def test_a_sharded_batch_stays_sharded(kind, members):
    def gradients(linalg, a, b):
        def loss(a, b):
            return sum(jnp.sin(f(linalg, a, b)) for f in FUNCTIONS.values()).sum()

        return jax.grad(loss, (0, 1))(a, b)

    expected = jax.jit(functools.partial(gradients, theirs))(*system(2, 6))
    with jax.set_mesh(mesh := mesh_of(kind, x=2, y=2)):
        a, b = (put(mesh, x, "y", "x") for x in system(2, 6))
        program = jax.jit(functools.partial(gradients, ours)).lower(a, b).compile()
        results = program(a, b)
    assert_close(results, expected)
    assert all(x.sharding.is_equivalent_to(a.sharding, 4) for x in results)
    assert not re.search(COLLECTIVE, program.as_text())
    assert set(members) == {3}


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
def test_one_matrix_meets_sharded_right_hand_sides(kind, members):
    a, b, mesh = system()[0], system(8)[1], mesh_of(kind, x=4)
    with jax.set_mesh(mesh):
        program = jax.jit(jax.vmap(ours.solve, (None, 0))).lower(a, sharded := put(mesh, b, "x")).compile()
        x = program(a, sharded)
    assert_close(x, np.linalg.solve(a, b))
    assert not re.search(COLLECTIVE, program.as_text())
    assert members == [1] * 4


def test_sharded_rows_and_uneven_parts_are_gathered():
    (a, b), mesh = system(4), mesh_of(x=2, y=2)

    def solve(a, b):
        return lax.with_sharding_constraint(ours.solve(a[:3], b[:3]), NamedSharding(mesh, P("x"))).sum(0)

    x = jax.jit(solve)(put(mesh, a, "x"), put(mesh, b, "x", None, "y"))
    assert_close(x, np.linalg.solve(a, b)[:3].sum(0))


def test_shard_map_over_a_part_of_the_mesh():
    (a, b), mesh = system(2, 2), mesh_of(x=2, y=2)
    solve = jax.shard_map(ours.solve, mesh=mesh, in_specs=P("x"), out_specs=P("x"), axis_names={"x"})
    assert_close(jax.jit(solve)(put(mesh, a, "x", "y"), put(mesh, b, "x", "y")), np.linalg.solve(a, b))


def test_solves_transpose_in_b():
    def transposed(linalg, a, b):
        def linear(b):
            tangent = jax.jvp(lambda a: linalg.solve(a, b), [a], [jnp.cos(a)])[1]
            return tangent + sum(f(linalg, a, b) for f in FUNCTIONS.values())

        return jax.linear_transpose(linear, b)(jnp.cos(a[..., :2]))

    assert_close(*both(lambda f: f, transposed, system(2)[0], system()[1]))
    assert_close(gmres(lambda v: ours.solve(2 * np.eye(2), v), jnp.ones(2))[0], np.full(2, 2.0))
    with pytest.raises(TypeError, match="linear only in b"):
        jax.linear_transpose(lambda a: ours.solve(a, np.ones(3)), np.eye(3))(np.ones(3))


def test_operations_run_without_jit():
    a, b = system()
    with jax.disable_jit():
        assert_close(ours.solve(a, b), np.linalg.solve(a, b))
