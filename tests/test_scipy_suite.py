"""SciPy's own installed tests of its LU functions, run on ours.

They are imported, not copied. The classes below inherit them; a fixture swaps the functions.
"""

import hypothesis
import pytest

import pivotsolve as ps
from pivotsolve.tuning.settings import override

_profile = hypothesis.settings.get_current_profile_name()
from scipy.linalg.tests import test_basic, test_decomp_lu  # noqa: E402

hypothesis.settings.load_profile(_profile)  # importing them loads SciPy's

FUNCTIONS = ("solve", "inv", "det", "lu", "lu_factor", "lu_solve")

# docs/api.md gives the reasons, under "Differences from SciPy".
NO_CHOLESKY = 'assume_a="pos" solves a matrix that is not positive definite'
EXPECTED_FAILURES = {
    "TestSolve.test_posdef_not_posdef": NO_CHOLESKY,
    "TestInv.test_posdef_not_posdef": NO_CHOLESKY,
    "TestInv.test_wrong_assume_a": "an unknown assume_a is a ValueError, not a KeyError",
}


@pytest.fixture(autouse=True)
def ours(request, monkeypatch):
    for module in (test_basic, test_decomp_lu):
        for name in set(FUNCTIONS) & set(vars(module)):
            monkeypatch.setattr(module, name, getattr(ps, name))
    if reason := EXPECTED_FAILURES.get(f"{request.cls.__name__}.{request.node.originalname}"):
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    with override(small=3):  # each further size would be another kernel to compile
        yield


class TestSolve(test_basic.TestSolve):
    test_overwrite_args = None  # this and the two below demand that results alias their inputs


class TestInv(test_basic.TestInv):
    test_overwrite_a = None


class TestDet(test_basic.TestDet):
    test_overwrite_a = None


class TestLU(test_decomp_lu.TestLU):
    pass


class TestLUFactor(test_decomp_lu.TestLUFactor):
    pass


class TestLUSolve(test_decomp_lu.TestLUSolve):
    pass
