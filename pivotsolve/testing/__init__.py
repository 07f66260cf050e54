"""Check solutions and factors, and make matrices that put a solver to the test.

The assertions raise `AssertionError` and need neither pytest nor Hypothesis. `matrices` and `systems`
import Hypothesis when they are called.
"""

from ._factors import assert_lu
from ._generators import hard_matrices, random_matrix, wilkinson
from ._hypothesis import matrices, systems
from ._solutions import assert_solves, backward_error

__all__ = [
    "assert_lu",
    "assert_solves",
    "backward_error",
    "hard_matrices",
    "matrices",
    "random_matrix",
    "systems",
    "wilkinson",
]
