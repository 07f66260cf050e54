"""SciPy's own installed tests of its LU functions, run on ours.

They are imported, not copied. The classes below inherit them; a fixture swaps the functions.
"""

import math
import warnings

import hypothesis
import pytest
from support import shrunken

import pivotsolve as ps

_profile = hypothesis.settings.get_current_profile_name()
with warnings.catch_warnings(action="ignore", category=pytest.PytestUnknownMarkWarning):
    from scipy.linalg.tests import test_basic, test_decomp_lu
hypothesis.settings.load_profile(_profile)  # importing them loads SciPy's

FUNCTIONS = ("solve", "inv", "det", "lu", "lu_factor", "lu_solve")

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


def test_the_expected_failures_are_at_most_one_in_a_hundred():
    cases = {
        f"{suite.__name__}.{name}": math.prod(
            len(mark.args[1]) for mark in getattr(test, "pytestmark", []) if mark.name == "parametrize"
        )
        for suite in (TestSolve, TestInv, TestDet, TestLU, TestLUFactor, TestLUSolve)
        for name in dir(suite)
        if name.startswith("test_") and (test := getattr(suite, name))
    }
    assert sum(cases[name] for name in EXPECTED_FAILURES) <= 0.01 * sum(cases.values())
