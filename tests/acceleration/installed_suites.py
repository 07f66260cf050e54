"""NumPy's and SciPy's own installed tests, with every call that can be served taken.

They are imported, not copied. The classes below inherit them. They take too long for `make test`, so this
file is run only when it is named, as CI does.
"""

import warnings

import hypothesis
import pytest
from support import shrunken

import pivotsolve as ps

_profile = hypothesis.settings.get_current_profile_name()
with warnings.catch_warnings(action="ignore", category=pytest.PytestUnknownMarkWarning):
    from numpy.linalg.tests import test_linalg
    from scipy.linalg.tests import test_basic, test_decomp_lu
hypothesis.settings.load_profile(_profile)  # importing them loads SciPy's


@pytest.fixture(scope="class", autouse=True)
def _switch():
    with ps.accelerate("numpy", "scipy", always=True) as switch, shrunken(small=3):
        yield
    assert switch.taken


class TestNumpySolve(test_linalg.TestSolve):
    pass


class TestNumpyInv(test_linalg.TestInv):
    pass


class TestNumpyDet(test_linalg.TestDet):
    pass


class TestSolve(test_basic.TestSolve):
    pass


class TestSolveTriangular(test_basic.TestSolveTriangular):
    pass


class TestSolveBanded(test_basic.TestSolveBanded):
    pass


class TestInv(test_basic.TestInv):
    pass


class TestDet(test_basic.TestDet):
    pass


class TestLU(test_decomp_lu.TestLU):
    pass


class TestLUFactor(test_decomp_lu.TestLUFactor):
    # These demand LAPACK's very rounding error in an entry that should be zero.
    test_hrectangular = test_hrectangular_complex = None


class TestLUSolve(test_decomp_lu.TestLUSolve):
    pass
