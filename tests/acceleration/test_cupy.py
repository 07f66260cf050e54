"""CuPy under the switch, against itself."""

import random
import warnings

import numpy as np
import pytest
from support import SINGULAR, M, V

import pivotsolve as ps

cupy = pytest.importorskip("cupy")
linalg = pytest.importorskip("cupyx.scipy.linalg")
pytestmark = pytest.mark.cuda

STACKED = {
    "cupy.linalg.solve": lambda a, b: np.linalg.solve(a, b),
    "cupy.linalg.inv": lambda a, b: cupy.linalg.inv(a),
    "cupy.linalg.det": lambda a, b: cupy.linalg.det(a),
    "cupy.linalg.slogdet": lambda a, b: cupy.linalg.slogdet(a),
}
CALLS = STACKED | {
    "cupyx.scipy.linalg.lu_factor": lambda a, b: (*linalg.lu_factor(a), *linalg.lu(a)),
    "cupyx.scipy.linalg.lu_solve": lambda a, b: linalg.lu_solve(linalg.lu_factor(a), b, 2),
    "cupyx.scipy.linalg.solve_triangular": lambda a, b: linalg.solve_triangular(a + 7, b, "C", lower=True),
}


@pytest.mark.parametrize("dtype", "dF")
@pytest.mark.parametrize("name", CALLS)
def test_results_and_layouts_are_cupys(name, dtype):
    a, b = cupy.asarray(M + 1j * M.T if dtype == "F" else M, dtype), cupy.asarray(V, dtype)
    cases = [(a, b), (a.T, a[:, :2]), (a, a.T)] + [(cupy.stack([a, a.T]),) * 2] * (name in STACKED)
    expected = [CALLS[name](*case) for case in cases]
    with ps.accelerate("cupy", always=True) as switch:
        results = [CALLS[name](*case) for case in cases]
    assert switch.taken[name] >= len(cases) and not switch.declined, switch
    for pair in zip(results, expected, strict=True):
        for ours, theirs in zip(*pair, strict=True) if type(pair[1]) is tuple else [pair]:
            assert (type(ours), ours.dtype, ours.strides) == (type(theirs), theirs.dtype, theirs.strides)
            cupy.testing.assert_allclose(ours, theirs, atol=1e-5, rtol=1e-5)


def test_errors_and_warnings_are_cupys():
    import cupyx

    singular, b = cupy.asarray(SINGULAR), cupy.asarray(V)
    with ps.accelerate("cupy", always=True) as switch:
        with pytest.warns(RuntimeWarning, match="Diagonal number 3"):
            linalg.lu_factor(singular)
        with pytest.raises(ValueError, match=r"infs or NaNs$"):
            linalg.lu_factor(singular * np.nan)
        with pytest.raises(ValueError, match="must have"):
            cupy.linalg.solve(singular, b[:2])
        with pytest.raises(AttributeError):
            linalg.lu_solve((cupy.eye(3), np.arange(3, dtype="i")), b)
        with cupyx.errstate(linalg="raise"), pytest.raises(np.linalg.LinAlgError, match="cuSOLVER"):
            cupy.linalg.solve(singular, b)
    assert not switch.taken


@pytest.mark.parametrize("entry", [0, np.inf, np.nan])
@pytest.mark.parametrize("name", STACKED)
def test_singular_and_non_finite_matrices_get_cupys_answer(name, entry):
    a, b = cupy.diag(cupy.asarray([entry, 2.0, 4])), cupy.asarray(V)
    expected = cupy.asarray(STACKED[name](a, b))
    with ps.accelerate("cupy", always=True):
        cupy.testing.assert_allclose(cupy.asarray(STACKED[name](a, b)), expected)


LAYOUTS = [
    lambda x: cupy.asarray(x),
    lambda x: cupy.asarray(x.T.copy()).T,
    lambda x: cupy.asarray(x[..., ::-1].copy())[..., ::-1],
    lambda x: cupy.asarray(x.repeat(2, -1))[..., ::2],
]


def outcome(call, operands, layouts):
    """The error or the results' forms, with the warnings; and the values of the results and operands."""
    operands = [lay_out(x) for lay_out, x in zip(layouts, operands, strict=True)]
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            results = call(*operands)
        except Exception as error:
            return repr(error), []
    results = list(results) if isinstance(results, tuple) else [results]
    forms = [(type(x), x.dtype, x.shape, x.flags.c_contiguous, x.flags.f_contiguous) for x in results]
    warned = [str(w.message) for w in caught if w.category is RuntimeWarning]
    return (forms, warned), [x.get() for x in results + operands]


@pytest.mark.parametrize("name", CALLS)
def test_random_shapes_layouts_and_bad_entries_get_cupys_outcome(name):
    choose, generator, cases = random.Random(0).choice, np.random.default_rng(0), []
    for _ in range(150):
        batch = choose([(), (), (2,), (1,), (0,)]) if name in STACKED else ()
        n = choose([0, 1, 3, 3, 3, 3])
        a = generator.random((*batch, n, n + choose([0] * 9 + [1])))
        a[..., :n] += 8 * np.eye(n)[::-1]
        a[..., :1, :] *= choose([1] * 6 + [0, np.inf, np.nan])
        b = generator.random(choose([(*batch, n, 2)] * 3 + [(*batch, n, 1), (n,), (n + 1,)]))
        cases.append(((a, b.astype(choose("dddddf"))), (choose(LAYOUTS), choose(LAYOUTS))))
    expected = [outcome(CALLS[name], *case) for case in cases]
    with ps.accelerate("cupy", always=True) as switch:
        for case, (facts, values) in zip(cases, expected, strict=True):
            ours = outcome(CALLS[name], *case)
            assert ours[0] == facts, case
            for x, y in zip(ours[1], values, strict=True):
                np.testing.assert_allclose(x, y, rtol=1e-9, atol=1e-12, err_msg=str(case))
    assert switch.taken[name] and switch.declined[name], switch
