"""pivotsolve.torch beside torch.linalg."""

import functools

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import BLOCKED, CAPTURE, SINGULAR

torch = pytest.importorskip("torch")

from torch.autograd import forward_ad  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402
from torch.utils._pytree import tree_leaves, tree_map  # noqa: E402

import pivotsolve.torch as ours  # noqa: E402

theirs, func, assert_close = torch.linalg, torch.func, torch.testing.assert_close
DOUBLES = [torch.float64, torch.complex128]
BATCHES = st.sampled_from([(), (1,), (3,), (2, 1), (2, 3)])


@pytest.fixture(params=["cpu", "cuda"][: 1 + torch.cuda.is_available()])
def device(request):
    torch.manual_seed(0)
    torch.set_num_threads(1)  # on a busy machine, its threads wait for each other far longer than they work
    return request.param


@pytest.fixture
def random(device):
    return functools.partial(torch.randn, dtype=torch.float64, device=device)


@pytest.fixture
def calls():
    """The operators of ours that have run, and the shape of each one's first operand."""
    from torch.utils._python_dispatch import TorchDispatchMode

    class Calls(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
            if operator.namespace == "pivotsolve":
                self.seen.append((operator.name().partition("::")[2], tuple(arguments[0].shape)))
            return operator(*arguments, **keywords or {})

    def calls(function, *arguments):
        mode = Calls()
        mode.seen = []
        with mode:
            function(*arguments)
        return mode.seen

    return calls


def pivots_for(lu):
    return torch.tensor([3, 3, 3], dtype=torch.int32, device=lu.device).expand(lu.shape[:-1])


def lu_solve(**options):
    return lambda linalg, lu, b: linalg.lu_solve(lu, pivots_for(lu), b, **options)


def solve_triangular(**options):
    return lambda linalg, a, b: linalg.solve_triangular(a, b, **options)


# A function of a module and some tensors, and the shapes of those.
CASES = {
    "solve": (lambda linalg, a, b: linalg.solve(a, b), (2, 3, 3), (3, 2)),
    "solve, vector": (lambda linalg, a, b: linalg.solve_ex(a, b).result, (3, 3), (3,)),
    "solve, right": (lambda linalg, a, b: linalg.solve(a, b, left=False), (3, 3), (2, 1, 3)),
    "inv": (lambda linalg, a: linalg.inv(a), (3, 3)),
    "det": (lambda linalg, a: linalg.det(a), (2, 3, 3)),
    "slogdet": (lambda linalg, a: sum(linalg.slogdet(a)), (2, 3, 3)),
    "lu_factor": (lambda linalg, a: linalg.lu_factor(a).LU, (3, 3)),
    "lu_factor, wide": (lambda linalg, a: linalg.lu_factor_ex(a).LU, (3, 4)),
    "lu_factor, tall": (lambda linalg, a: linalg.lu_factor(a).LU, (4, 3)),
    "lu_solve": (lu_solve(), (3, 3), (2, 3, 1)),
    "lu_solve, adjoint": (lu_solve(adjoint=True), (3, 3), (3, 2)),
    "lu_solve, right": (lu_solve(left=False), (3, 3), (2, 3)),
    "lu_solve, right adjoint": (lu_solve(left=False, adjoint=True), (3, 3), (1, 3)),
    "triangle": (solve_triangular(upper=True), (2, 3, 3), (3, 2)),
    "triangle, unit": (solve_triangular(upper=False, unitriangular=True), (3, 3), (2, 3, 1)),
    "triangle, right": (solve_triangular(upper=False, left=False), (3, 3), (2, 3)),
}
each_case = pytest.mark.parametrize("case", CASES)


def prepared(case, random, batch=(), **options):
    function, *shapes = CASES[case]
    inputs = tuple(random((*batch, *shape), **options) for shape in shapes)
    return functools.partial(function, ours), functools.partial(function, theirs), inputs


@given(
    BATCHES, BATCHES, st.sampled_from([(3,), (3, 0), (3, 1), (3, 3)]), st.sampled_from(DOUBLES), st.booleans()
)
def test_shapes_and_layouts_follow_torch(random, a_batch, b_batch, tail, dtype, flipped):
    torch.manual_seed(0)
    a, b = random((*a_batch, 3, 3), dtype=dtype), random((*b_batch, *tail), dtype=dtype)
    a = a.mH if flipped else a
    for name in ("inv", "inv_ex", "det", "slogdet", "lu_factor", "lu_factor_ex"):
        result, expected = getattr(ours, name)(a), getattr(theirs, name)(a.cpu())  # cuBLAS has other pivots
        assert type(result) is type(expected)
        assert_close(result, expected, check_device=False)
    for call in (
        lambda linalg: linalg.solve_ex(a, b),
        lambda linalg: linalg.solve(a, b, left=False),
        lambda linalg: linalg.lu_solve(*theirs.lu_factor(a), b, left=flipped, adjoint=True),
        lambda linalg: linalg.solve_triangular(a, b, upper=flipped),
        lambda linalg: linalg.solve_triangular(a, b, upper=True, left=False, unitriangular=flipped),
    ):
        try:
            expected = call(theirs)
        except RuntimeError:
            with pytest.raises(RuntimeError, match=r"shapes|vectors"):
                call(ours)
        else:
            assert_close(call(ours), expected)


@pytest.mark.parametrize("shape", [(0, 0), (2, 0, 0), (0, 3, 3)])
def test_empty_tensors(random, shape):
    a = random(shape, requires_grad=True)
    for name in ("inv_ex", "det", "slogdet", "lu_factor_ex"):
        assert_close(getattr(ours, name)(a), getattr(theirs, name)(a))
    assert_close(ours.solve_ex(a, a), theirs.solve_ex(a, a))
    assert_close(ours.solve_triangular(a, a, upper=True), a)
    (ours.solve(a, a).sum() + ours.det(a).sum() + ours.lu_solve(*ours.lu_factor(a), a).sum()).backward()
    assert a.grad.shape == shape


@each_case
def test_complex_derivatives_agree_with_differences(random, case):
    function, original, inputs = prepared(case, random, dtype=torch.complex128, requires_grad=True)
    assert_close(function(*inputs), original(*inputs))
    options = {"check_batched_grad": True, "fast_mode": True}
    assert torch.autograd.gradcheck(function, inputs, check_forward_ad=True, **options)
    assert torch.autograd.gradgradcheck(function, inputs, check_fwd_over_rev=True, **options)


@each_case
def test_second_derivatives_in_every_pair_of_modes(random, case):
    function, original, inputs = prepared(case, random)
    first, last = 0, len(inputs) - 1
    expected = torch.autograd.functional.hessian(lambda *x: original(*x).sin().sum(), inputs)
    for outer in (func.jacfwd, func.jacrev):
        for inner in (func.jacfwd, func.jacrev):
            result = outer(inner(lambda *x: function(*x).sin().sum(), last), first)(*inputs)
            assert_close(result, expected[last][first])


@each_case
def test_vmap_agrees_with_a_loop(random, case):
    function, original, inputs = prepared(case, random, batch=(2,))
    for dims in [(0,)] if len(inputs) == 1 else [(0, 0), (0, None), (None, 0)]:
        mixed = [x[0] if dim is None else x for x, dim in zip(inputs, dims, strict=True)]
        members = [[x if dim is None else x[i] for x, dim in zip(mixed, dims, strict=True)] for i in (0, 1)]
        assert_close(func.vmap(function, dims)(*mixed), torch.stack([original(*x) for x in members]))
        gradients = torch.stack([func.grad(lambda *x: original(*x).sum())(*x) for x in members])
        assert_close(func.vmap(func.grad(lambda *x: function(*x).sum()), dims)(*mixed), gradients)
        total = func.grad(lambda *x, dims=dims: func.vmap(function, dims)(*x).sum())(*mixed)
        assert_close(total, gradients.sum(0) if dims[0] is None else gradients)


def test_vmap_over_the_pivots_alone(random):
    (lu, pivots), b = theirs.lu_factor(random(4, 3, 3)), random(3, 1)
    result = func.vmap(ours.lu_solve, (None, 1, None))(lu[0], pivots.T, b)
    assert_close(result, theirs.lu_solve(lu[0].expand(4, 3, 3), pivots, b))


def test_vmap_with_batches_of_different_lengths(random):
    a, b = random(4, 3, 3), random(2, 3, 1)
    x, info = func.vmap(ours.solve_ex, (0, None))(a, b)
    assert_close(x, theirs.solve(a[:, None], b))
    assert info.shape == (4,)
    assert_close(func.vmap(ours.solve, (None, 0))(a, b[..., 0]), theirs.solve(a, b[:, None])[..., 0])


def test_a_matrix_is_factored_once_and_kept_only_for_derivatives(random, calls):
    a, b = random(5, 3, 3), random(5, 3)
    assert calls(func.vmap(ours.solve), a, b) == [("solve", (5, 3, 3))]
    assert calls(func.vmap(ours.solve, (None, 0)), a[0], b) == [("solve", (1, 3, 3))]
    assert calls(torch.no_grad()(ours.solve), a.requires_grad_(), b) == [("solve", (5, 3, 3))]

    def twice():
        (gradient,) = torch.autograd.grad(func.vmap(ours.solve)(a, b).square().sum(), a, create_graph=True)
        gradient.sum().backward()

    assert [name for name, _ in calls(twice)] == ["factor_and_solve"] + 3 * ["lu_solve"]


@pytest.mark.parametrize(("dtype", "n"), [(torch.float32, 3), (torch.float64, BLOCKED)], ids=str)
def test_gradients_of_other_kernels(random, device, dtype, n):
    a = (random(2, n, n, dtype=dtype) + 2 * n**0.5 * torch.eye(n, device=device).flip(0)).requires_grad_()
    b = random(2, n, dtype=dtype, requires_grad=True)

    def loss(linalg):
        return linalg.solve(a, b).sin().sum() + linalg.inv(a).sum() + linalg.slogdet(a).logabsdet.sum()

    assert_close(*(torch.autograd.grad(loss(linalg), (a, b)) for linalg in (ours, theirs)))


def everything(linalg, a, b):
    factors = linalg.lu_factor(a)
    x = linalg.solve(a, b) + linalg.solve_ex(a, b).result + linalg.lu_solve(factors.LU, factors.pivots, b)
    x = linalg.solve_triangular(a, x, upper=True)
    return (linalg.inv(a) @ x).sum() + (linalg.det(a) * linalg.slogdet(a).logabsdet).sum()


def test_compiles_without_a_graph_break(random):
    compiled = torch.compile(everything, fullgraph=True, backend="aot_eager")
    inputs = random(2, 3, 3, requires_grad=True), random(2, 3, 1, requires_grad=True)
    result, expected = compiled(ours, *inputs), everything(theirs, *inputs)
    assert_close(result, expected)
    assert_close(torch.autograd.grad(result, inputs), torch.autograd.grad(expected, inputs))


def test_one_compiled_graph_serves_every_batch(random):
    compiled = torch.compile(lambda a, b: ours.solve(a, b), fullgraph=True, dynamic=True, backend="aot_eager")
    for count, stance in ((4, "default"), (5, "fail_on_recompile")):
        a, b = random(count, 3, 3), random(count, 3)
        with torch.compiler.set_stance(stance):
            assert_close(compiled(a, b), theirs.solve(a, b))


def test_compiles_around_transforms(random):
    def transformed(linalg, a, b):
        gradients = func.vmap(func.grad(lambda a, b: linalg.solve(a, b).sum()))(a, b)
        return gradients, func.jvp(lambda a: linalg.solve(a, b), (a,), (gradients,))

    inputs = random(2, 3, 3), random(2, 3)
    compiled = torch.compile(transformed, fullgraph=True, backend="aot_eager")
    assert_close(compiled(ours, *inputs), transformed(theirs, *inputs))


def recorded_by_export(function, inputs):
    class Module(torch.nn.Module):
        def forward(self, *inputs):
            return function(*inputs)

    return torch.export.export(Module(), inputs).module()


RECORDERS = {
    "export": recorded_by_export,
    "make_fx": lambda function, inputs: make_fx(lambda *x: function(*x))(*inputs),
    "trace": lambda function, inputs: torch.jit.trace(lambda *x: function(*x), inputs, check_trace=False),
}


def tangent_of(function, inputs):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(function(*(forward_ad.make_dual(x, x.cos()) for x in inputs))).tangent


def gradients_of(function, inputs):
    leaves = [x.detach().requires_grad_() for x in inputs]
    return torch.autograd.grad(function(*leaves).sin().sum(), leaves)


@each_case
@pytest.mark.parametrize("recorder", RECORDERS)
@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore:`torch.jit.trace` is deprecated")
def test_a_recorded_graph_has_derivatives(random, case, recorder):
    function, original, examples = prepared(case, random)
    recorded, inputs = RECORDERS[recorder](function, examples), [random(x.shape) for x in examples]
    assert_close(recorded(*inputs), original(*inputs))
    assert_close(gradients_of(recorded, inputs), gradients_of(original, inputs))
    assert_close(tangent_of(recorded, inputs), tangent_of(function, inputs))


@each_case
def test_a_recorded_gradient_has_derivatives(random, case):
    function, original, inputs = prepared(case, random)
    recorded = RECORDERS["make_fx"](func.grad(lambda *x: function(*x).sin().sum()), inputs)
    expected = func.grad(lambda *x: original(*x).sin().sum())
    assert_close(gradients_of(recorded, inputs), gradients_of(expected, inputs))


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_compiled_code_keeps_tangents(random, backend):
    inputs = random(2, 3, 3), random(2, 3, 1)
    ours_only = functools.partial(everything, ours)
    expected = tangent_of(ours_only, inputs)
    torch.compiler.reset()
    assert_close(tangent_of(torch.compile(ours_only, fullgraph=True, backend=backend), inputs), expected)
    assert_close(torch.compile(tangent_of, fullgraph=True, backend=backend)(ours_only, inputs), expected)


def test_a_gradient_taken_in_compiled_code_keeps_tangents(random):
    def forward_over_reverse(linalg, a, b):
        with forward_ad.dual_level():
            dual = forward_ad.make_dual(a, a.cos())
            (gradient,) = torch.autograd.grad(linalg.solve_triangular(dual, b, upper=True).sin().sum(), dual)
            return forward_ad.unpack_dual(gradient).tangent.detach()

    inputs = random(3, 3, requires_grad=True), random(3, 2)
    with torch._dynamo.config.patch(trace_autograd_ops=True):
        result = torch.compile(forward_over_reverse, fullgraph=True, backend="eager")(ours, *inputs)
    assert_close(result, forward_over_reverse(theirs, *inputs))


def test_inductor_keeps_tangents(random):
    """Inductor drops a tangent at any operation of its own, even a view, so a call must be one operator."""
    a, vectors, rows = random(2, 3, 3), random(2, 3), random(1, 3)

    def solves(linalg, a, vectors, rows):
        return linalg.solve(a, vectors), linalg.solve(a, rows, left=False), linalg.inv(a)

    with forward_ad.dual_level():
        duals = [forward_ad.make_dual(x, x.cos()) for x in (a, vectors, rows)]
        results, expected = torch.compile(solves, fullgraph=True)(ours, *duals), solves(theirs, *duals)
        assert_close(*([forward_ad.unpack_dual(x) for x in xs] for xs in (results, expected)))


@each_case
def test_functionalize(random, case):
    function, original, inputs = prepared(case, random)
    assert_close(func.functionalize(function)(*inputs), original(*inputs))
    gradient = func.grad(lambda *x: func.functionalize(function)(*x).sin().sum())
    assert_close(gradient(*inputs), gradients_of(original, inputs)[0])


@each_case
@pytest.mark.parametrize("strategy", ["forward-mode", "reverse-mode"])
def test_vectorized_jacobians(random, case, strategy):
    function, original, inputs = prepared(case, random)
    jacobian = torch.autograd.functional.jacobian
    assert_close(jacobian(function, inputs, vectorize=True, strategy=strategy), jacobian(original, inputs))


@each_case
def test_autocast_computes_in_single_precision(random, device, case):
    function, original, inputs = prepared(case, random, dtype=torch.bfloat16)
    singles = [x.float() for x in inputs]
    with torch.autocast(device, torch.bfloat16):
        results = function(*inputs), gradients_of(function, singles), tangent_of(function, singles)
    expected = function(*singles), gradients_of(function, singles), tangent_of(function, singles)
    assert_close(results, expected, rtol=0, atol=0)
    assert results[0].dtype == original(*singles).dtype


@each_case
def test_tensors_that_are_not_plain_memory(random, case):
    class Tagged(torch.Tensor):
        pass

    function, original, inputs = prepared(case, random)
    expected = original(*inputs)
    tagged = function(*(x.as_subclass(Tagged) for x in inputs))
    assert type(tagged) is Tagged
    assert_close(tagged.as_subclass(torch.Tensor), expected)
    assert function(*(x.to("meta") for x in inputs)).shape == expected.shape
    # The gradient of sgn is a tensor of zeros that has no memory.
    for gradient in gradients_of(lambda *x: function(*x).sgn(), inputs):
        assert not gradient.any()


def profiled(function):
    """The names of the operators that it calls. Unlike a mode, the profiler leaves tensors plain."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        function()
    return [event.name for event in profile.events()]


def test_plain_tensors_skip_the_dispatcher(random):
    a, b = random(2, 3, 3, requires_grad=True), random(2, 3)
    names = profiled(lambda: ours.solve(a, b).sum().backward())
    names += profiled(lambda: ours.lu_solve(*ours.lu_factor(a), a))
    assert not [name for name in names if name.startswith("pivotsolve::")]
    assert not {"aten::add", "aten::sub"} & set(names)  # the kernels count pivots from 1
    assert "pivotsolve::inv" in profiled(lambda: func.vmap(ours.inv)(a))


def test_a_tensor_from_inference_mode_beside_a_dual_one(random):
    with torch.inference_mode():
        b = random(3, 1)
    a = random(3, 3)
    assert_close(*(tangent_of(lambda a, m=m: m.solve(a, b), [a]) for m in (ours, theirs)))
    assert_close(func.vmap(ours.solve, (0, None))(a[None], b)[0], theirs.solve(a, b))


@each_case
def test_a_result_may_be_changed_in_place(random, case):
    function, original, inputs = prepared(case, random, requires_grad=True)
    assert_close(function(*inputs).add_(1), original(*inputs) + 1)


def test_other_names_are_the_originals(random):
    assert ours.norm is theirs.norm
    assert ours.LinAlgError is theirs.LinAlgError
    assert {"norm", "solve"} <= set(dir(ours))
    assert not hasattr(ours, "no_such_function")
    a = random(3, 3)
    compiled = torch.compile(lambda a: ours.norm(ours.inv(a)), fullgraph=True, backend="eager")
    assert_close(compiled(a), theirs.norm(theirs.inv(a)))


def test_operators_describe_themselves_truly(random):
    a, b, operators = (
        random(1, 3, 3, dtype=torch.complex128).mT,
        random(2, 3, 2, dtype=torch.complex128),
        torch.ops.pivotsolve,
    )
    lu, piv, _ = operators.lu_factor_ex(a)
    for operator, arguments in {
        operators.solve: (a, b.mT, "right"),
        operators.factor_and_solve: (a, b[..., 0], "vectors"),
        operators.solve_triangular: (a, True, False, True, b, "left"),
        operators.inv: (a,),
        operators.lu_factor_ex: (random(4, 3),),
        operators.lu_solve: (lu, piv, None, True, b.mT, "right"),
        operators.det: (a,),
        operators.slogdet: (a,),
        operators.adjugate: (a, False),
    }.items():
        assert set(torch.library.opcheck(operator.default, arguments).values()) == {"SUCCESS"}


def test_singular_matrices_do_as_in_torch(random):
    a, b = random(2, 3, 3), random(2, 3)
    a[1, 2] = a[1, :, 2] = 0  # singular however it is rounded
    for call in (
        lambda linalg: linalg.solve(a, b),
        lambda linalg: linalg.solve_ex(a[1], b[1], check_errors=True),
        lambda linalg: func.vmap(linalg.solve)(a, b),
        lambda linalg: linalg.inv(a),
        lambda linalg: linalg.inv_ex(a, check_errors=True),
        lambda linalg: linalg.lu_factor(a),
        lambda linalg: linalg.lu_factor_ex(a, check_errors=True),
    ):
        with pytest.raises(RuntimeError) as expected:
            call(theirs)
        with pytest.raises(expected.type) as raised:
            call(ours)
        assert str(raised.value) == str(expected.value)

    def raises_when_compiled(linalg):  # torch 2.11 drops its own check too
        try:
            torch.compile(lambda a, b: linalg.solve(a, b), fullgraph=True, backend="aot_eager")(a, b)
        except theirs.LinAlgError:
            return True
        return False

    assert raises_when_compiled(ours) == raises_when_compiled(theirs)
    x, info = ours.solve_ex(a, b)
    assert info.tolist() == ours.inv_ex(a).info.tolist() == ours.lu_factor_ex(a).info.tolist() == [0, 3]
    assert x.isnan().tolist() == [[False] * 3, [True] * 3]
    assert_close((ours.det(a), *ours.slogdet(a)), (theirs.det(a), *theirs.slogdet(a)))


@pytest.mark.parametrize(
    "matrix",
    [
        SINGULAR.tolist(),
        [[0, 1, 0], [0, 0, 1], [0, 0, 0]],
        [[1e9, 0, 0], [0, 1e-9, 0], [0, 0, 0]],
        [[0] * 3] * 3,
    ],
)
def test_the_gradient_of_a_zero_determinant_is_the_cofactors(device, matrix):
    a = torch.tensor(matrix, dtype=torch.float64, device=device)
    assert_close(func.grad(ours.det)(a), torch.cross(a.roll(-1, 0), a.roll(-2, 0), dim=1))


@pytest.mark.parametrize("upper", [False, True])
@pytest.mark.parametrize("unit", [False, True])
def test_what_lies_outside_a_triangle_is_ignored(random, upper, unit):
    a, b = random(3, 3), random(3, 2)
    is_read = torch.ones_like(a).triu(int(unit)).bool()
    spoilt = a.where(is_read if upper else is_read.T, torch.nan)
    call = solve_triangular(upper=upper, unitriangular=unit)
    function, original = functools.partial(call, ours), functools.partial(call, theirs)
    assert_close(function(spoilt, b), original(a, b))
    assert_close(gradients_of(function, (spoilt, b)), gradients_of(original, (a, b)))
    assert_close(tangent_of(function, (spoilt, b)), tangent_of(original, (a, b)))
    assert_close(function(a, b.float()), original(a, b.float()))


def test_a_bad_column_spoils_only_itself(device):
    tensor = functools.partial(torch.tensor, dtype=torch.float32, device=device)
    for a, b in (
        (tensor([[2, 1], [1, 3]]), tensor([[1, torch.nan], [1, 1]])),
        (tensor([[1e-3, 0], [0, 1e-3]]), tensor([[1, 1e37], [1, 1]])),
    ):
        for call in (
            lambda linalg, a, b: linalg.solve(a, b),
            lambda linalg, a, b: linalg.solve(a, b.T, left=False).T,
            lambda linalg, a, b: linalg.solve(a.clone().requires_grad_(), b),
            lambda linalg, a, b: linalg.lu_solve(*linalg.lu_factor(a), b),
            solve_triangular(upper=False),
        ):
            x = call(ours, a, b)
            assert_close(x[:, 0], call(theirs, a, b)[:, 0])
            assert not x[:, 1].isfinite().all()


WITH_OUT = {
    "solve": lambda linalg, a, b, **out: linalg.solve(a, b, **out),
    "solve, vectors": lambda linalg, a, b, **out: linalg.solve_ex(a, b[..., 0], **out),
    "solve, right": lambda linalg, a, b, **out: linalg.solve_ex(a, b.mT, left=False, **out),
    "inv": lambda linalg, a, b, **out: linalg.inv(a, **out),
    "inv_ex": lambda linalg, a, b, **out: linalg.inv_ex(a, **out),
    "det": lambda linalg, a, b, **out: linalg.det(a, **out),
    "slogdet": lambda linalg, a, b, **out: linalg.slogdet(a, **out),
    "lu_factor": lambda linalg, a, b, **out: linalg.lu_factor(a, **out),
    "lu_factor_ex": lambda linalg, a, b, **out: linalg.lu_factor_ex(a, **out),
    "lu_solve": lambda linalg, a, b, **out: lu_solve(left=False, adjoint=True, **out)(linalg, a, b.mT),
    "triangle": lambda linalg, a, b, **out: linalg.solve_triangular(a, b, upper=True, **out),
}
OUTS = {
    "contiguous": lambda x: x.new_zeros(x.shape),
    "strided": lambda x: x.new_zeros((*x.shape, 2))[..., 1],
    "conjugated": lambda x: x.new_zeros(x.shape).conj(),
    "empty": lambda x: x.new_zeros(0),
    "of another dtype": lambda x: x.new_zeros(x.shape, dtype=torch.complex64),
}


@pytest.mark.parametrize("case", WITH_OUT)
@pytest.mark.parametrize("kind", OUTS)
def test_out(random, case, kind):
    call = functools.partial(WITH_OUT[case], ours, *(random(2, 3, k, dtype=torch.complex128) for k in (3, 2)))
    expected = call()
    out = tree_map(OUTS[kind], expected)
    result = call(out=tuple(out) if isinstance(out, tuple) else out)
    assert type(result) is type(expected)
    for passed, returned, wanted in zip(*map(tree_leaves, (out, result, expected)), strict=True):
        assert returned is passed
        assert passed._version > 0
        assert_close(passed, wanted.to(passed.dtype))


@pytest.mark.parametrize("case", WITH_OUT)
def test_out_is_written_by_the_kernels(random, case):
    call = functools.partial(WITH_OUT[case], ours, random(2, 3, 3), random(2, 3, 2))
    out = call()
    assert profiled(lambda: call(out=out)).count("aten::copy_") == profiled(call).count("aten::copy_")


def test_out_may_be_an_operand(random):
    a, b = random(2, 3, 3), random(2, 3, 2)
    expected = theirs.solve(a, b), theirs.inv(a)
    ours.solve(a, b, out=b)
    ours.inv(a, out=a)
    assert_close((b, a), expected)


def test_out_of_another_shape_is_resized_with_a_warning(random):
    a, out = random(3, 3), random(5)
    with pytest.warns(UserWarning, match="resized") as caught:
        ours.inv(a, out=out)
        ours.solve(a, a, out=random(5))
    assert [warning.filename for warning in caught] == [__file__] * 2
    assert_close(out, theirs.inv(a))


def test_out_under_the_compiler(random):
    a, b, out = random(2, 3, 3), random(2, 3), random(2, 3)
    torch.compile(lambda: ours.solve(a, b, out=out), fullgraph=True, backend="aot_eager")()
    assert_close(out, theirs.solve(a, b))


@pytest.mark.parametrize(
    ("call", "kind", "text"),
    [
        (lambda a: ours.lu_factor(a, pivot=False), NotImplementedError, "pivot=False"),
        (lambda a: ours.inv(a.tolist()), TypeError, "A must be a Tensor, not list"),
        (lambda a: ours.inv(a.to_sparse()), NotImplementedError, "to_dense"),
        (lambda a: ours.inv(a.half()), RuntimeError, "dtype torch.float16"),
        (lambda a: ours.det(a[0]), RuntimeError, "at least 2 dimensions"),
        (lambda a: ours.slogdet(a[:2]), RuntimeError, "square"),
        (lambda a: ours.solve(a, a.float()), RuntimeError, "same dtype"),
        (lambda a: ours.solve(a, a.to("meta")), RuntimeError, "same device"),
        (lambda a: ours.solve(a, a[:2]), RuntimeError, "3 rows"),
        (lambda a: ours.solve(a.expand(2, 3, 3), a.expand(4, 3, 3)), RuntimeError, "broadcast"),
        (lambda a: ours.lu_solve(a, pivots_for(a).long(), a), RuntimeError, "torch.int32"),
        (lambda a: ours.lu_solve(a.cpu(), pivots_for(a).cpu() - 3, a.cpu()), RuntimeError, "between 1 and 3"),
        (lambda a: ours.inv(a, out=a.int()), RuntimeError, "out is torch.int32"),
        (lambda a: ours.inv(a, out=a[0].expand(3, 3)), RuntimeError, "single memory location"),
        (lambda a: ours.solve_triangular(a, a[0], upper=True), RuntimeError, "at least 2 dimensions"),
        (lambda a: ours.inv_ex(a, out=a), TypeError, "tuple of 2"),
        (lambda a: ours.inv(a.requires_grad_(), out=a.detach()), RuntimeError, "differentiation"),
    ],
)
def test_bad_input_is_named(random, call, kind, text):
    with pytest.raises(kind, match=text):
        call(random(3, 3))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
@pytest.mark.parametrize("n", [3, BLOCKED])
def test_ex_forms_and_their_gradients_can_be_captured(n):
    def step(linalg):
        leaf = a.detach().requires_grad_()
        x = linalg.solve_ex(leaf, b).result + linalg.inv_ex(leaf).inverse @ b
        return x.detach(), linalg.lu_factor_ex(a).LU, *torch.autograd.grad(x.sum(), leaf)

    torch.manual_seed(0)
    a, b = (torch.randn(4, n, k, dtype=torch.float64, device="cuda") for k in (n, 1))
    step(ours)  # compiles
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), **CAPTURE):
        results = step(ours)
    a.normal_()
    graph.replay()
    assert_close(results, step(theirs))
