"""pivotsolve.torch beside torch.linalg."""

import functools

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import BLOCKED, CAPTURE, SINGULAR

torch = pytest.importorskip("torch")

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


def test_operators_describe_themselves_truly(random):
    a, b, operators = (
        random(1, 3, 3, dtype=torch.complex128).mT,
        random(2, 3, 2, dtype=torch.complex128),
        torch.ops.pivotsolve,
    )
    lu, piv, _ = operators.lu_factor(a)
    for operator, arguments in {
        operators.solve: (a, b.mT, "right"),
        operators.factor_and_solve: (a, b[..., 0], "vectors"),
        operators.inv: (a,),
        operators.lu_factor: (random(4, 3),),
        operators.lu_solve: (lu, piv, None, True, b.mT, "right"),
        operators.det: (a,),
        operators.slogdet: (a,),
        operators.adjugate: (a, False),
        operators.near_adjugate: (a.detach(),),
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


def test_out(random):
    a, b, x = random(3, 3), random(3), random(0)
    assert ours.solve(a, b, out=x) is x
    assert_close(x, theirs.solve(a, b))
    out = random(3, 3), torch.empty(3, dtype=torch.int32, device=a.device)
    assert ours.lu_factor(a, out=out).pivots is out[1]
    assert_close(out, tuple(theirs.lu_factor(a)))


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
