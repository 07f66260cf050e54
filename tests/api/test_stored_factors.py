"""Pickled and copied factors. Running this file writes the stored example of the current version."""

import copy
import pickle
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from numpy.linalg import LinAlgError
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import LinAlgWarning
from support import BLOCKED, SINGULAR, M, V, X

import pivotsolve as ps
from pivotsolve.api import storage
from pivotsolve.drivers import mixed
from pivotsolve.testing import assert_solves, random_matrix, wilkinson

DATA = Path(__file__).parents[1] / "data"
COPIES = {"pickle": lambda f: pickle.loads(pickle.dumps(f)), "copy": copy.copy, "deepcopy": copy.deepcopy}
each_copy = pytest.mark.parametrize("duplicate", COPIES.values(), ids=COPIES)


@each_copy
@pytest.mark.parametrize("shape", [(2, 3, 3), (BLOCKED, BLOCKED), (2, 0, 0)])
@pytest.mark.parametrize("options", [{}, {"check": False}, {"precision": "mixed"}, {"equilibrate": True}])
def test_a_copy_gives_the_same_answers(duplicate, shape, options):
    f, b = ps.factor(random_matrix(shape), **options), np.ones(shape[-1])
    g = duplicate(f)
    assert (g.shape, g.dtype, g.strategy) == (f.shape, f.dtype, f.strategy)
    for ask in (
        lambda h: h.lu.get(),
        lambda h: h.piv.get(),
        lambda h: h.solve(b, trans=1),
        lambda h: h.solve(ps.to_device(b)).get(),
        lambda h: (h.info, h.rcond(), *h.slogdet()),
    ):
        assert_array_equal(ask(g), ask(f), strict=True)


@each_copy
def test_a_copy_raises_and_warns_as_the_original(duplicate):
    with pytest.raises(LinAlgError, match="member 1"):
        duplicate(ps.factor([M, SINGULAR])).solve(V)
    with pytest.warns(LinAlgWarning, match="ill-conditioned"):
        duplicate(ps.factor(np.diag([1, 1e-20, 1]))).solve(V)
    x = duplicate(ps.factor([M, SINGULAR, M * np.nan], errors="nan")).solve(V)
    assert_allclose(x, [X, X * np.nan, X * np.nan])


@each_copy
def test_a_copy_falls_back_to_double_on_its_own(duplicate):
    a = random_matrix(3, cond=1e9)
    with mock.patch.object(mixed, "is_worth_keeping", return_value=True):
        f = ps.factor(a, precision="mixed")
    assert_solves(a, (g := duplicate(f)).solve(V), V)
    assert (f.lu.dtype, g.lu.dtype, duplicate(g).lu.dtype) == (np.float32, np.float64, np.float64)


@pytest.mark.opencl
def test_a_deep_copy_does_not_share_an_overwritten_matrix():
    a = ps.to_device(M)
    g = copy.deepcopy(ps.factor(a, overwrite_a=True, strategy="relaunch"))
    a.set(np.eye(3))
    assert_allclose(g.solve(V), X)


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_file_of_each_version(version):
    f = pickle.loads((DATA / f"factors-v{version}.pickle").read_bytes())
    assert_allclose(f.solve(V), [X, X * 2.0**-600], rtol=1e-14)
    assert f.lu.dtype == np.float32
    assert_allclose(f.slogdet(), np.linalg.slogdet([M, M * 2.0**600]))


@each_copy
def test_entries_that_scaling_loses_are_kept(duplicate):
    a = [[1, 1e300, 0], [0, 1e-300, 1e300], [0, 0, 1]]
    assert_allclose(duplicate(ps.factor(a, equilibrate=True)).slogdet(), (1, np.log(1e-300)))


def test_checked_factors_that_were_stored_without_their_matrix():
    """Version 1 allows that."""
    state = ps.factor([np.eye(BLOCKED), wilkinson(BLOCKED)]).__getstate__()
    del state["arrays"]["matrix"]
    (f := object.__new__(ps.Factorization)).__setstate__(state)
    with pytest.warns(LinAlgWarning, match="member 1.*pivot growth"):
        assert_array_equal(f.solve(np.ones(BLOCKED))[0], np.ones(BLOCKED))


@pytest.mark.parametrize(
    "damage",
    [
        lambda state: state.update(shape=(2, 4, 4)),
        lambda state: state.update(shape=(3, 3)),
        lambda state: state.update(dtype="complex128"),
        lambda state: state.update(dtype="int64"),
        lambda state: state.pop("arrays"),
        lambda state: state["arrays"].pop("col_powers"),
        lambda state: state["arrays"]["piv"].fill(3),
        lambda state: state["arrays"]["piv"].fill(-1),
        lambda state: state["arrays"].update(piv=state["arrays"]["piv"].astype(np.int64)),
        lambda state: state["arrays"].update(matrix=state["arrays"]["matrix"][:1]),
    ],
)
def test_damaged_factors_are_refused(damage):
    damage(state := ps.factor([M, M], equilibrate=True).__getstate__())
    with mock.patch.object(ps.Factorization, "__getstate__", return_value=state):
        stored = pickle.dumps(ps.factor(M))
    with pytest.raises(ValueError, match="damaged"):
        pickle.loads(stored)


def test_a_newer_version_is_refused(monkeypatch):
    with monkeypatch.context() as newer:
        newer.setattr(storage, "VERSION", 99)
        stored = pickle.dumps(ps.factor(M))
    with pytest.raises(ValueError, match=r"version 99.*Upgrade"):
        pickle.loads(stored)


if __name__ == "__main__":
    example = ps.factor([M, M * 2.0**600], precision="mixed", equilibrate=True)
    (DATA / f"factors-v{storage.VERSION}.pickle").write_bytes(pickle.dumps(example, protocol=4))
