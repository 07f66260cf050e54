"""The same hard systems through every function that has the matrix, against exact arithmetic.

The answer is as good as `solve`'s, or there is a warning.
"""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.linalg import LinAlgError
from numpy.testing import assert_allclose
from rational import reduced_form
from scipy.linalg import block_diag
from support import numerical_warnings, shrunken

import pivotsolve as ps
from pivotsolve.testing import backward_error, random_matrix, wilkinson

GROWN = 14  # the order of the matrices with growth, and so their condition number


def on_device(a, b):
    return ps.factor(ps.to_device(a)).solve(ps.to_device(b)).get()


DOORS = {
    "solve": ps.solve,
    "equilibrated": lambda a, b: ps.solve(a, b, equilibrate=True),
    "mixed": lambda a, b: ps.solve(a, b, precision="mixed"),
    "mixed, equilibrated": lambda a, b: ps.solve(a, b, precision="mixed", equilibrate=True),
    "many columns": lambda a, b: ps.solve(a, np.tile(b[:, None], 9))[:, -1],
    "kept": lambda a, b: ps.factor(a).solve(b),
    "kept on the device": on_device,
    "kept, transposed": lambda a, b: ps.factor(a.T).solve(b, trans=1),
    "kept, equilibrated": lambda a, b: ps.factor(a, equilibrate=True).solve(b),
    "kept, mixed": lambda a, b: ps.factor(a, precision="mixed").solve(b),
    "rectangular": ps.solve_rectangular,
    "dask": lambda a, b: ps.dask.solve(a, b, panel_width=4).compute(scheduler="sync"),
}
each_door = pytest.mark.parametrize("door", DOORS.values(), ids=DOORS)


@pytest.fixture(autouse=True)
def small_blocks():
    with shrunken(small=3):
        yield


def exact_solution(a, b):
    """By elimination in fractions; None for a singular matrix."""
    rows, columns = reduced_form(np.column_stack([a, b]))
    return list(rows[:, -1]) if columns == list(range(len(a))) else None


@st.composite
def hard_systems(draw, dtype):
    """A well-conditioned system, with rows, columns and b times powers of two; and the columns' powers."""
    kind, seed = (
        draw(st.sampled_from(["dense", "dense", "growth", "lower", "upper"])),
        draw(st.integers(0, 999)),
    )
    n, info = GROWN if kind == "growth" else draw(st.sampled_from([3, 6])), np.finfo(dtype)
    low, high, rng = info.minexp - info.nmant + 8, info.maxexp - 3, np.random.default_rng(seed)
    # A triangle does not show its columns' units, so it cannot be scaled from the whole range without loss.
    widest = [high // 3] if kind in ("lower", "upper") else [high, high - low]
    spreads = st.sampled_from([0, 0, info.nmant // 2, info.nmant - 4, *widest])
    across = draw(spreads)
    down = min(draw(spreads), high - low - across)
    room = high - across - down
    base = draw(st.sampled_from([low, room]) | st.integers(low, room))
    rows, columns = base + rng.integers(down + 1, size=n), rng.integers(across + 1, size=n)
    shifts = low - rows.min(), high - rows.max()
    shift = draw(st.sampled_from([0, *shifts]) | st.integers(*shifts))
    q, y = random_matrix(n, cond=3, seed=seed), rng.uniform(-1, 1, n)
    if kind != "dense":
        triangle = np.tril(q, -1) + np.eye(n)
        q = {"growth": wilkinson(n) * rng.uniform(0.9, 1, n), "lower": triangle, "upper": triangle.T}[kind]
    return (
        np.ldexp(q, rows[:, None] + columns).astype(dtype),
        np.ldexp(y, rows + shift).astype(dtype),
        columns,
    )


def answer(door, a, b):
    """None if it comes with a warning, or does not come."""
    try:
        with numerical_warnings() as texts:
            x = door(a, b)
    except LinAlgError:
        return None
    return None if texts else x


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@settings(max_examples=2 * settings().max_examples)
@given(data=st.data())
def test_right_or_warned_of(dtype, data):
    a, b, columns = data.draw(hard_systems(dtype))
    exact, weights = exact_solution(a, b), [Fraction(2) ** int(power) for power in columns]
    is_triangle, tiny = not (a[0, -1] and a[-1, 0]), float(np.finfo(dtype).smallest_normal)
    assume(not (is_triangle and exact and min(map(abs, exact)) < tiny))  # it may underflow unnoticed there
    answers = {name: answer(door, a, b) for name, door in DOORS.items()}
    assert ps.solve_report(a, b).ok == (answers["solve"] is not None)

    def miss(x):
        """Each unknown counts in its column's units, so that no component hides behind a larger one."""
        return max(abs(Fraction(float(p)) - q) * w for p, q, w in zip(x, exact, weights, strict=True))

    for name, x in answers.items():
        if x is None:
            continue
        assert exact and np.isfinite(x).all(), name
        condition = GROWN if len(a) == GROWN else 3
        rounding = Fraction(100 * condition * float(np.finfo(dtype).eps))
        # Only equilibration promises every unknown its own units. `solve` promises those of the largest.
        allowed = rounding * max(abs(y) * w for y, w in zip(exact, weights, strict=True))
        if name == "solve" or (answers["solve"] is None and "equilibrated" not in name):
            allowed = rounding * max(map(abs, exact)) * max(weights)
        elif "equilibrated" not in name:
            allowed = max(allowed, 30 * miss(answers["solve"]))
        assert miss(x) <= allowed, name


@each_door
@pytest.mark.parametrize(
    ("a", "b", "x"),
    [
        ([[1, 1e14], [1, 1e-3]], [1 / 3 + 1e14 / 7, 1 / 3 + 1e-3 / 7], [1 / 3, 1 / 7]),
        ([[3, 4e-9], [5, 7e-9]], [6, 7], [14, -9e9]),
        ([[1, 1e20, 1e20], [1, 2, 1], [1, 1, 3]], [5e20, 8, 12], [1, 2, 3]),
    ],
    ids=["a large equation", "a small column", "a zero pivot from units"],
)
def test_units_cost_no_digits(door, a, b, x):
    with numerical_warnings() as texts:
        assert_allclose(door(np.array(a), np.array(b, float)), x, rtol=1e-14)
    # The transpose's factors have no zero pivot, and a tiny rcond.
    assert door is DOORS["kept, transposed"] or all("depends on the units" in text for text in texts)


@pytest.mark.parametrize("name", ["solve", "mixed", "kept", "kept, transposed", "rectangular", "dask"])
def test_a_second_attempt_that_loses_an_entry_is_not_vouched_for(name):
    """The first block has a zero pivot as given. Equilibrated, the second loses the entry that makes x[5]."""
    a = block_diag([[1, 1e20, 1e20], [1, 2, 1], [1, 1, 3]], [[1, 0, 0], [0, 1, 0], [1e-170, 1e170, 1e-175]])
    x = answer(DOORS[name], a, np.eye(6)[3])
    assert x is None or x[5] == pytest.approx(-1e5)


@each_door
def test_a_triangle_with_subnormal_entries(door):
    q, x = np.tril(random_matrix(6, cond=3), -1) + np.eye(6), np.cos(np.arange(6))
    rows, columns = np.array([0, -5, -7, -12, -11, -17]) - 124, np.array([1, 0, 3, 16, 12, 18])
    a, b = np.ldexp(q, rows[:, None] + columns).astype("f"), np.ldexp(q @ x, rows).astype("f")
    exact = np.array(exact_solution(a, b), float)
    assert_allclose(np.ldexp(door(a, b), columns), np.ldexp(exact, columns), rtol=0, atol=1e-5)


@each_door
def test_growth_is_repaired(door):
    a, b = wilkinson(26), np.cos(np.arange(26))
    assert backward_error(a, door(a, b), b) < np.finfo(float).eps


@pytest.mark.parametrize("name", [name for name in DOORS if "equilibrated" in name])
def test_equilibration_hides_no_equation(name):
    x = DOORS[name](np.array([[2e30, 1, 0], [2e60, 0, 1], [3e90, 0, 0]]), np.ones(3))
    assert_allclose(x, [1 / 3e90, 1, 1], rtol=1e-14)


@pytest.mark.parametrize("door", [ps.solve, DOORS["kept"], DOORS["equilibrated"]])
def test_other_units_make_no_singular_matrix_regular(door):
    rng = np.random.default_rng(0)
    for _ in range(40):
        a = rng.integers(-9, 10, (3, 2)) @ rng.integers(-9, 10, (2, 3)) * 2.0 ** rng.integers(-60, 60, (3, 1))
        assert answer(door, a, np.ones(3)) is None
