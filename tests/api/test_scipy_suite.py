"""SciPy's own installed tests of its LU functions, run on ours.

They are imported, not copied. The classes below inherit them; a fixture swaps the functions.
"""

import warnings

import hypothesis
import numpy as np
import pytest
from scipy.linalg import LinAlgWarning
from support import shrunken

import pivotsolve as ps
from pivotsolve.testing import assert_lu, assert_solves

_profile = hypothesis.settings.get_current_profile_name()
with warnings.catch_warnings(action="ignore", category=pytest.PytestUnknownMarkWarning):
    from scipy.linalg.tests import test_basic, test_decomp_lu
hypothesis.settings.load_profile(_profile)  # importing them loads SciPy's

FUNCTIONS = ("solve", "inv", "det", "lu", "lu_factor", "lu_solve", "solve_triangular", "solve_banded")

# docs/api.md gives the reasons, under "Differences from SciPy".
NO_CHOLESKY = 'assume_a="pos" solves a matrix that is not positive definite'
ROUNDING = "demands LAPACK's very rounding error in an entry that should be zero"
EXPECTED_FAILURES = {
    "TestSolve.test_posdef_not_posdef": NO_CHOLESKY,
    "TestInv.test_posdef_not_posdef": NO_CHOLESKY,
    "TestInv.test_wrong_assume_a": "an unknown assume_a is a ValueError, not a KeyError",
    "TestLUFactor.test_hrectangular": ROUNDING,
    "TestLUFactor.test_hrectangular_complex": ROUNDING,
}


@pytest.fixture
def ours(request, monkeypatch):
    for module in (test_basic, test_decomp_lu):
        for name in set(FUNCTIONS) & set(vars(module)):
            monkeypatch.setattr(module, name, getattr(ps, name))
    if reason := EXPECTED_FAILURES.get(f"{request.cls.__name__}.{request.node.originalname}"):
        request.applymarker(pytest.mark.xfail(reason=reason, strict=reason != ROUNDING))
    with shrunken(small=3):  # each further size would be another kernel to compile
        yield


@pytest.mark.usefixtures("ours")
class TestSolve(test_basic.TestSolve):
    test_overwrite_args = None  # this and the two below demand that results alias their inputs


@pytest.mark.usefixtures("ours")
class TestSolveTriangular(test_basic.TestSolveTriangular):
    pass


@pytest.mark.usefixtures("ours")
class TestSolveBanded(test_basic.TestSolveBanded):
    pass


@pytest.mark.usefixtures("ours")
class TestInv(test_basic.TestInv):
    test_overwrite_a = None


@pytest.mark.usefixtures("ours")
class TestDet(test_basic.TestDet):
    test_overwrite_a = None


@pytest.mark.usefixtures("ours")
class TestLU(test_decomp_lu.TestLU):
    pass


@pytest.mark.usefixtures("ours")
class TestLUFactor(test_decomp_lu.TestLUFactor):
    pass


@pytest.mark.usefixtures("ours")
class TestLUSolve(test_decomp_lu.TestLUSolve):
    pass


def test_what_happens_where_scipys_tests_are_expected_to_fail():
    indefinite, b = np.diag([1.0, -2, 3]), np.ones(3)
    assert_solves(indefinite, ps.solve(indefinite, b, assume_a="pos"), b)
    assert_solves(indefinite, ps.inv(indefinite, assume_a="pos"), np.eye(3))
    with pytest.raises(ValueError, match="not a recognized matrix structure"):
        ps.inv(indefinite, assume_a="kaboom")
    for wide in (np.arange(1, 13.0).reshape(3, 4), 1j * np.arange(1, 13).reshape(3, 4)):
        with warnings.catch_warnings(action="ignore", category=LinAlgWarning):
            assert_lu(wide, *ps.lu_factor(wide))
