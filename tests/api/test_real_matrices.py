"""Matrices from applications: some built here, and SuiteSparse's if PIVOTSOLVE_MATRICES names a folder."""

import functools
import os
from pathlib import Path

import numpy as np
import pytest
import scipy.io
from numpy.linalg import LinAlgError
from scipy.linalg import LinAlgWarning

import pivotsolve as ps
from pivotsolve.testing import assert_lu, assert_solves

FOLDER = os.environ.get("PIVOTSOLVE_MATRICES")
needs_files = pytest.mark.skipif(not FOLDER, reason="PIVOTSOLVE_MATRICES is not set")

RCOND = {  # in the 1-norm
    "494_bus": 2.570e-07,
    "arc130": 9.260e-11,
    "bp_1200": 2.891e-09,
    "impcol_a": 2.298e-08,
    "olm500": 1.316e-06,
    "watt_2": 7.277e-13,
    "west0067": 3.335e-03,
    "west0479": 7.031e-13,
    "west0989": 1.761e-13,
    "young1c": 1.913e-03,
}
RECTANGULAR = ["ash219", "lp_afiro"]


@functools.lru_cache(maxsize=1)
def system(name):
    a = scipy.io.mmread(Path(FOLDER, f"{name}.mtx")).toarray()
    return a, a.sum(axis=1)


@needs_files
def test_every_file_has_an_expected_outcome():
    assert {path.stem for path in Path(FOLDER).glob("*.mtx")} == {*RCOND, *RECTANGULAR, "cryg2500", "gent113"}


@needs_files
@pytest.mark.parametrize("name", RCOND)
def test_solved_without_a_warning(name, strategy):
    a, b = system(name)
    assert_solves(a, ps.solve(a, b, strategy=strategy), b)
    if len(a) <= 500:
        assert_lu(a, *ps.lu_factor(a, strategy=strategy))


@needs_files
@pytest.mark.parametrize("name", RCOND)
def test_rcond(name):
    assert 1 / 3 < ps.factor(system(name)[0]).rcond() / RCOND[name] < 3


@needs_files
@pytest.mark.parametrize("name", RECTANGULAR)
@pytest.mark.filterwarnings("ignore::scipy.linalg.LinAlgWarning")
def test_rectangular_ones_are_factored_but_not_solved(name, strategy):
    a, b = system(name)
    with pytest.raises(ValueError, match="square"):
        ps.solve(a, b, strategy=strategy)
    assert_lu(a, *ps.lu_factor(a, strategy=strategy))


@needs_files
def test_an_ill_conditioned_one_warns(strategy):
    a, b = system("cryg2500")
    with pytest.warns(LinAlgWarning, match="ill-conditioned"):
        x = ps.solve(a, b, strategy=strategy)
    assert_solves(a, x, b)


@needs_files
def test_a_singular_one_raises_or_warns(strategy):
    a, b = system("gent113")
    with pytest.raises((LinAlgError, LinAlgWarning), match=r"singular|ill-conditioned"):
        ps.solve(a, b, strategy=strategy)
    assert ps.solve_report(a, b, strategy=strategy).rcond < np.finfo(float).eps


def built(name, side=18):
    """Discretised equations on a square grid."""
    step = np.eye(side, k=1) - np.eye(side)
    gradient = np.vstack([np.kron(step, np.eye(side)), np.kron(np.eye(side), step)])
    laplacian = gradient.T @ gradient
    if name == "convection":  # so strong that the diagonal is the smallest entry
        return 1e-3 * laplacian + np.kron(np.eye(side), step - step.T)
    if name == "helmholtz":
        return laplacian - (2 + 1e-3j) * np.eye(side**2)
    return np.block([[0 * laplacian, gradient.T], [gradient, 1e-4 * np.eye(len(gradient))]])


@pytest.mark.parametrize("name", ["convection", "helmholtz", "saddle point"])
def test_built_ones_are_solved_and_their_rcond_is_right(name, strategy):
    a = built(name)
    b = a.sum(axis=1)
    report = ps.solve_report(a, b, strategy=strategy)
    assert report.ok and 0.9 < report.rcond * np.linalg.cond(a, 1) < 3
    assert_solves(a, report.x, b)
