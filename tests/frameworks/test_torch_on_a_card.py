"""The torch adapter's CUDA branch without a card: CPU tensors say that they are on the imitation's first."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import SINGULAR, M, V, X

import pivotsolve as ps
from pivotsolve.runtime.programs import Recipe
from pivotsolve.testing import assert_lu, random_matrix

torch = pytest.importorskip("torch")
imitation = pytest.importorskip("imitation", reason="needs cuda-bindings", exc_type=ImportError)
pytestmark = pytest.mark.opencl
driver = imitation.driver
NO_WAIT = {"check": False, "errors": "nan"}


@pytest.fixture
def card(driver, monkeypatch):
    """`stream` is the current one. `made` has every tensor that was allocated, since launches run late."""
    from pivotsolve.arrays import torch as adapter

    card = SimpleNamespace(stream=77, made=[], adapter=adapter)

    def empty(shape, strides, dtype):
        card.made.append(torch.empty_strided(shape, strides, dtype=dtype).fill_(99))
        return card.made[-1]

    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    monkeypatch.setattr(torch.Tensor, "get_device", lambda tensor: 0)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda card: None)
    monkeypatch.setattr(adapter, "_current_card", lambda: 0)
    monkeypatch.setattr(adapter, "_current_stream", lambda _: card.stream)
    monkeypatch.setattr(adapter, "_empty", empty)
    adapter._placement.cache_clear()
    yield card
    driver.finish()
    adapter._placement.cache_clear()


def test_a_repeated_call_is_one_launch_on_the_current_stream_into_a_tensor_of_torchs(
    driver, card, monkeypatch
):
    a, b, other = map(torch.tensor, (M, V, 2 * V))
    first = ps.solve(a, b, **NO_WAIT)
    monkeypatch.setattr(card.adapter, "describe", None)  # the geometry is known now
    card.stream = 78
    driver.launched_on.clear()
    card.made.clear()
    second = ps.solve(a, other, **NO_WAIT)
    assert driver.launched_on == [(0, 78)]
    assert second is card.made[0] and (second == 99).all()
    driver.finish()
    assert_allclose([first.numpy(), second.numpy()], [X, 2 * X])


def test_naming_the_tensors_device_keeps_the_short_way_and_another_is_refused(driver, card, monkeypatch):
    a, b = map(torch.tensor, (M, V))
    ps.solve(a, b)
    with pytest.raises(ValueError, match="conflicts"):
        ps.solve(a, b, device="cpu")
    monkeypatch.setattr(card.adapter, "describe", None)
    assert_allclose(ps.solve(a, b, device="gpu").numpy(), X)


def test_views_of_one_shape_are_told_apart(driver, card):
    flat, b = torch.tensor(np.append(M, [1.0, 5])), torch.tensor(V)
    for a in [flat[start : start + 9].view(3, 3) for start in (0, 1, 2)] * 2:
        for view in (a, a.T):
            x = ps.solve(view, b)
            driver.finish()
            assert_allclose(view @ x, V)


@pytest.mark.parametrize("options", [{}, NO_WAIT], ids=["checked", "not waiting"])
def test_out_is_written_in_place_and_may_be_b(driver, card, options):
    a, b, wide = torch.tensor(M), torch.tensor(V), torch.zeros(3, 2, dtype=torch.float64)
    for out in (torch.zeros_like(b), torch.zeros_like(b), wide[:, 1], b):
        version = out._version
        assert ps.solve(a, b, out=out, **options) is out
        driver.finish()
        assert_allclose(out, X)
        assert out._version > version
    assert not wide[:, 0].any()


@pytest.mark.parametrize("out", [None, "b"])
def test_an_answer_that_needs_repair_gets_it(driver, card, out):
    host, x = np.array([[1, 1e14, 0], [1, 1e-3, 0], [0, 0, 1]]), np.array([1 / 3, 1 / 7, 1])
    a, b = torch.tensor(host), torch.tensor(host @ x)
    unchecked = ps.solve(a, b, check=False)
    repaired = ps.solve(a, b, out=out and b)
    driver.finish()
    assert not np.allclose(unchecked, x)
    assert_allclose(repaired, x, rtol=1e-14)


def test_a_singular_matrix_raises_or_gives_nan_and_the_next_call_is_right(driver, card):
    singular, a, b = map(torch.tensor, (SINGULAR, M, V))
    for _ in range(2):
        with pytest.raises(np.linalg.LinAlgError, match="singular"):
            ps.solve(singular, b)
        results = ps.solve(singular, b, **NO_WAIT), ps.solve(a, b)
        driver.finish()
        assert_allclose([x.numpy() for x in results], [np.nan * X, X])


def test_the_drop_in_layer_and_its_gradients(driver, card, monkeypatch):
    from pivotsolve import torch as linalg

    # torch's own operations run at once, and so must the launches between them.
    monkeypatch.setattr(imitation.Stream, "add", lambda stream, action, after=None: action())
    a, b = (torch.tensor(values, requires_grad=True) for values in (M, V))

    def results(module):
        x = module.solve(a, b)
        with torch.no_grad():
            lu, pivots = module.lu_factor(a)
            others = (
                lu,
                pivots,
                module.lu_solve(lu, pivots, b[:, None]),
                module.inv(a),
                *module.solve_ex(a, b),
            )
        return x.detach(), *torch.autograd.grad(x @ x, (a, b)), *others

    for _ in range(2):
        driver.launched_on.clear()
        for ours, theirs in zip(results(linalg), results(torch.linalg), strict=True):
            torch.testing.assert_close(ours, theirs)
        assert set(driver.launched_on) == {(0, 77)}
    assert_array_equal(linalg.solve_ex(torch.tensor(SINGULAR), b.detach()).info, 3)


@pytest.mark.parametrize("inner", [(), (2,)], ids=["one batch axis", "two"])
def test_new_batch_sizes_are_neither_described_nor_recorded(driver, card, monkeypatch, inner):
    scales = torch.arange(1.0, 801, dtype=torch.float64).view(-1, *[1] * len(inner), 1, 1)
    a = (scales * torch.tensor(M)).expand(-1, *inner, 3, 3).contiguous()
    b = torch.tensor(V)[:, None].expand(800, *inner, 3, 1).contiguous()
    a[790, ..., 1] = 0
    for members in (600, 601):
        ps.solve(a[:members], b[:members])
    with monkeypatch.context() as patch:
        patch.setattr(card.adapter, "describe", None)
        patch.setattr(Recipe, "record", None)
        found = [ps.solve(a[:members], b[:members]) for members in (700, 602, 600, 700)]
    for x, members in zip(found, (700, 602, 600, 700), strict=True):
        assert_allclose(x * scales[:members], np.broadcast_to(X[:, None], (members, *inner, 3, 1)))
    with pytest.raises(np.linalg.LinAlgError, match=r"member \(?790"):
        ps.solve(a, b)
    with pytest.raises(ValueError, match="do not broadcast"):
        ps.solve(a[:700], b[:701])


def test_a_first_axis_that_is_no_batch_is_not_resized(driver, card):
    tall = torch.tensor(random_matrix((7, 3)))
    for rows in range(2, 8):
        assert_lu(tall[:rows].numpy(), *(part.numpy() for part in ps.lu_factor(tall[:rows])))


def test_a_broadcast_operand_is_not_resized_with_the_batch(driver, card):
    a, b = torch.tensor(M).repeat(4, 1, 1), torch.ones(4, dtype=torch.float64)
    for _ in range(2):
        ps.solve(a[:3], b[:3])
    with pytest.raises(ValueError, match="4 rows where 3 are needed"):
        ps.solve(a, b)


def test_an_out_that_does_not_fit_is_refused_every_time(driver, card):
    a, b = map(torch.tensor, (M, V))
    for _ in range(2):
        with pytest.raises(ValueError, match="the result is float64 of shape"):
            ps.solve(a, b, out=b[:2].clone())


def test_a_tensor_of_a_rocm_build_is_told_to_come_as_a_host_array(card, monkeypatch):
    monkeypatch.setattr(torch.version, "hip", "6.4")
    with pytest.raises(ps.DeviceError, match=r"Pass tensor.cpu\(\): OpenCL"):
        ps.solve(torch.tensor(M), torch.tensor(V))


def test_a_tensor_without_memory_is_refused_even_after_a_plain_one_of_its_shape(driver, card, monkeypatch):
    """As a DTensor, whose data pointer is null."""
    a = torch.tensor(M)
    ps.inv(a)
    monkeypatch.setattr(torch.Tensor, "data_ptr", lambda tensor: 0)
    monkeypatch.setattr(imitation.Stream, "add", None)  # a launch would crash the process
    with pytest.raises(TypeError, match="no memory of its own"):
        ps.inv(a)


def test_rectangular_systems_of_several_batch_sizes(driver, card):
    a, b = torch.tensor([[1.0, 2, 1], [2, 4, 0]], dtype=torch.float64), torch.tensor([[4.0], [6]]).double()
    for batch in [(), (2,), (3,), (4,), (0,)]:
        many, sides = a.expand(*batch, 2, 3).contiguous(), b.expand(*batch, 2, 1).contiguous()
        form, x = ps.echelon(many), ps.solve_rectangular(many, sides)
        driver.finish()
        assert_array_equal(form.rank.numpy(), np.full(batch, 2, np.int32), strict=True)
        assert_allclose(many @ x, sides)
