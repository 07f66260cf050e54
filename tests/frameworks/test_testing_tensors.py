"""`pivotsolve.testing` takes tensors in whatever state a model leaves them."""

import numpy as np
import pytest
import scipy.linalg
from support import M, V, X

from pivotsolve.testing import assert_lu, assert_solves, backward_error

torch = pytest.importorskip("torch")


@pytest.mark.parametrize(
    "tensor",
    [
        lambda array: torch.tensor(array, requires_grad=True),
        lambda array: torch.nn.Parameter(torch.tensor(array)) * 1,
        lambda array: torch.tensor(array + 0j).conj(),
        lambda array: torch.tensor(-1j * array).conj().imag,
    ],
    ids=["leaf", "result", "conjugated", "negated"],
)
def test_tensors_are_judged_by_their_values(tensor):
    a, x, b = map(tensor, (M, X, V))
    lu, piv = scipy.linalg.lu_factor(M)
    assert_solves(a, x, b)
    assert_lu(a, tensor(lu), torch.tensor(piv))
    np.testing.assert_allclose(backward_error(a, x + 1, b), 11 / (7 * 9))
    with pytest.raises(AssertionError, match="does not solve"):
        assert_solves(a, x + 1, b)
