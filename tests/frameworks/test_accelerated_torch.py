"""torch's own samples for its operators, with the switch and without. On a card, they run there."""

import warnings

import hypothesis
import pytest

import pivotsolve as ps
from pivotsolve.runtime.devices import find_device

torch = pytest.importorskip("torch")
pytest.importorskip("expecttest", reason="torch's samples need expecttest")
_profile = hypothesis.settings.get_current_profile_name()
from torch.testing._internal.opinfo.definitions.linalg import op_db  # noqa: E402
from torch.utils._pytree import tree_leaves  # noqa: E402

hypothesis.settings.load_profile(_profile)  # importing the samples loads torch's

DEVICE = "cuda" if torch.cuda.is_available() and "cuda" in find_device(None).backends else "cpu"
NAMES = ["solve", "inv", "det", "slogdet", "lu", "lu_factor", "lu_solve", "solve_triangular"]
NAMES += ["solve_ex", "inv_ex", "lu_factor_ex"]
OPS = {op.name.removeprefix("linalg."): op for op in op_db if not op.variant_test_name}
A = [[1.0, 2, 0, 1, 3], [5, 3, 1, 0, 2], [0, 2, 9, 4, 1], [2, 8, 1, 1, 0], [1, 0, 3, 7, 2]]
linalg = torch.linalg


def matrix(**options):
    return torch.tensor(A, dtype=torch.float64, device=DEVICE, **options)


def steps(x):
    return [step for step, size in zip(x.stride(), x.shape, strict=True) if size > 1 and x.numel()]


def compare(function, rtol=1e-7):
    """Returns the switch."""
    theirs = function()
    with ps.accelerate("torch", always=True) as switch:
        ours = function()
    assert type(ours) is type(theirs)
    torch.testing.assert_close(ours, theirs, rtol=rtol, atol=rtol, equal_nan=True)
    assert list(map(steps, tree_leaves(ours))) == list(map(steps, tree_leaves(theirs)))
    assert switch.taken or switch.declined
    assert "raised" not in str(switch)
    return switch


def with_gradients(function, *args, **kwargs):
    inputs = [x for x in args if isinstance(x, torch.Tensor) and x.requires_grad]
    results = tree_leaves(function(*args, **kwargs))
    # Not the complex sine: it grows so fast that the gradient's small entries would be rounding errors.
    parts = [x.real + 2 * x.imag if x.is_complex() else x for x in results if x.requires_grad]
    loss = sum(x.sin().sum() for x in parts)
    gradients = torch.autograd.grad(loss, inputs, allow_unused=True) if inputs else ()
    return *results, *(x.contiguous() for x in gradients if x is not None)


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128], ids=str)
@pytest.mark.parametrize("name", NAMES)
def test_torchs_samples_and_their_gradients(name, dtype):
    op = OPS[name]
    samples = list(op.sample_inputs(DEVICE, dtype, requires_grad=True))

    def results():
        return [with_gradients(op, x.input, *x.args, **x.kwargs) for x in samples]

    switch = compare(results)
    servable = [x for x in samples if all(t.numel() for t in (x.input, *x.args)) and x.kwargs.get("pivot", 1)]
    if DEVICE == "cuda" and dtype.is_complex and name in ("lu", "lu_factor", "lu_factor_ex"):
        servable = [x for x in servable if x.input.ndim == 2]  # cuBLAS has another rule for pivots
    assert switch.taken[f"torch.linalg.{name.removesuffix('_ex')}"] >= len(servable) > 0


def test_a_batched_sample_of_each_operator_and_its_gradients_under_inductor():
    def is_batched(x):
        return (
            x.input.ndim == 3 and all(t.numel() > 4 for t in (x.input, *x.args)) and x.kwargs.get("pivot", 1)
        )

    samples = [next(filter(is_batched, OPS[n].sample_inputs(DEVICE, torch.float64, True))) for n in NAMES[:8]]
    calls = [(getattr(linalg, n), 1 + len(x.args), x.kwargs) for n, x in zip(NAMES, samples, strict=False)]
    operands = [t.detach().requires_grad_(t.requires_grad) for x in samples for t in (x.input, *x.args)]

    def everything(*operands):
        results = []
        for function, count, options in calls:
            results.append(function(*operands[:count], **options))
            operands = operands[count:]
        return results

    theirs = with_gradients(everything, *operands)
    with ps.accelerate("torch", always=True) as switch:
        compiled = torch.compile(everything, fullgraph=True)
        compiled(*operands)
        switch.taken.clear()
        ours = with_gradients(compiled, *operands)
    torch.testing.assert_close(ours, theirs)
    assert len(switch.taken) == 8 and not switch.declined


def test_other_spellings():
    a = matrix()
    switch = compare(lambda: (a.inverse(), torch.det(a), torch.logdet(a @ a.T), linalg.matrix_power(a, -1)))
    assert switch.taken == {"torch.linalg.inv": 2, "torch.linalg.det": 1, "torch.linalg.slogdet": 1}


def test_the_compiler_does_not_look_inside_an_eager_call():
    graphs = []

    @torch.compile(backend=lambda graph, _: graphs.append(graph) or graph)
    def function(a):
        return torch.compiler.disable(lambda x: x.inverse(), recursive=False)(a)

    with ps.accelerate("torch", always=True) as switch:
        torch.testing.assert_close(function(matrix()), matrix().cpu().inverse().to(DEVICE))
    assert switch.taken and not graphs


def test_vmap_forward_mode_second_derivatives_and_export():
    class Module(torch.nn.Module):
        def forward(self, a):
            return linalg.solve(a, a.cos()).sum() + linalg.slogdet(a)[1] + a.inverse().sum() + a.det()

    a, module = matrix(), Module()
    for function in (
        lambda: torch.vmap(module)(torch.stack([a, a.T + 1])),
        lambda: torch.func.jacfwd(module)(a).contiguous(),
        lambda: torch.autograd.functional.hvp(module, a, a.T)[1].contiguous(),
        lambda: torch.export.export(module, (a,)).module()(a),
        torch.inference_mode()(lambda: module(a)),
    ):
        assert len(compare(function).taken) >= 4


def test_conjugated_triangles_keep_their_layout():
    a, b = matrix() + 1j * matrix().T, matrix() + 2j
    for view in (a.conj(), a.mH, a.expand(2, 5, 5).mH):
        for left in (True, False):
            assert compare(lambda: linalg.solve_triangular(view, b, upper=True, left=left)).taken  # noqa: B023


@pytest.mark.parametrize("size", [(0,), (5, 5)])
def test_out(size):
    a = matrix()

    def results():
        x, y, lu, det = (a.new_zeros(shape) for shape in (size, size, size, ()))
        pivots, b = torch.empty(0, dtype=torch.int32, device=DEVICE), a.cos()
        assert linalg.solve(a, b, out=x) is x
        linalg.inv(a, out=y), linalg.lu_factor(a, out=(lu, pivots)), linalg.det(a, out=det)
        linalg.solve_triangular(a, b, upper=False, out=b)
        assert b._version
        return x, y, lu, pivots, det, b

    assert compare(results).taken.total() == 5


@pytest.mark.parametrize(
    "call",
    [
        lambda a: linalg.solve(a.triu(1), a),
        lambda a: linalg.inv(a.triu(1)),
        lambda a: linalg.inv_ex(a.tril(-1), check_errors=True),
        lambda a: linalg.lu_factor(torch.stack([a, 0 * a])),
        lambda a: linalg.solve(a, a[:2]),
        lambda a: linalg.solve(a, a.float()),
        lambda a: linalg.inv(a[:2]),
        lambda a: linalg.det(a.long()),
        lambda a: linalg.inv(a, out=a.float()),
        lambda a: linalg.inv(a.requires_grad_(), out=a.detach().clone()),
    ],
)
def test_errors_are_torchs(call):
    with pytest.raises(RuntimeError) as theirs:
        call(matrix())
    with ps.accelerate("torch", always=True), pytest.raises(RuntimeError) as ours:
        call(matrix())
    assert (ours.type, str(ours.value)) == (theirs.type, str(theirs.value))


@pytest.mark.parametrize("entry", [0, torch.inf, torch.nan])
def test_singular_and_non_finite_members(entry):
    a = torch.stack([matrix(), torch.diag(matrix()[1] + 1)])
    a[1, 0, 0] = entry
    lu, pivots, _ = linalg.lu_factor_ex(a)
    compare(lambda: (*linalg.inv_ex(a), *linalg.solve_ex(a, a[0]), linalg.det(a), *linalg.slogdet(a)))
    compare(lambda: (linalg.solve_triangular(a, a[0], upper=True), linalg.lu_solve(lu, pivots, a[0])))
    compare(lambda: (*linalg.lu_factor_ex(a), *linalg.lu(a)))


def test_switching_is_silent_and_undone_and_leaves_the_cpu_alone():
    before = torch._C._dispatch_dump("aten::linalg_inv_ex")
    with warnings.catch_warnings(action="error"), ps.accelerate("torch", always=True):
        assert torch._C._dispatch_dump("aten::linalg_inv_ex") != before
    with ps.accelerate("torch") as switch:
        matrix().cpu().inverse()
    assert not switch.taken and not switch.declined
    assert torch._C._dispatch_dump("aten::linalg_inv_ex") == before


@pytest.mark.cuda
def test_a_card_takes_large_calls_declines_tiny_ones_and_can_capture():
    a, graph = matrix().repeat(2**18, 1, 1), torch.cuda.CUDAGraph()
    with ps.accelerate() as switch:
        small = a[0].inverse()
        linalg.inv_ex(a)
        with torch.cuda.graph(graph):
            inverse = linalg.inv_ex(a).inverse
    a *= 2
    graph.replay()
    torch.testing.assert_close(inverse[-1], small / 2)
    assert (switch.taken, switch.declined) == ({"torch.linalg.inv": 2}, {"torch.linalg.inv": 1})
