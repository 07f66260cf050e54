"""Matrices whose determinants are hard for elimination, and their minors in exact arithmetic."""

import functools
import math
from fractions import Fraction

import numpy as np

KINDS = ("dense", "tiny", "sparse", "lower", "upper", "wild")


def hard_matrices(count, n, dtype, seed=0):
    """Each kind in turn, with units by row, by column, or both. Some are singular for their zeros."""
    random, reach = np.random.default_rng(seed), np.finfo(dtype).maxexp - 48
    batch = random.standard_normal((count, n, n))
    for index, a in enumerate(batch):
        kind, widest = KINDS[index % len(KINDS)], random.choice([12, 30, reach // 2])
        holes = random.random((n, n)) < 0.4
        a[holes] *= {"tiny": 2.0**-30, "sparse": 0, "wild": 0}.get(kind, 1)
        a[:] = {"lower": np.tril, "upper": np.triu}.get(kind, np.asarray)(a)
        shapes = (
            [(n, n)] * 2 if kind == "wild" else [[(n, 1)], [(1, n)], [(n, 1), (1, n)]][random.integers(3)]
        )
        a[:] = np.ldexp(a, sum(random.integers(-widest, widest, shape) for shape in shapes))
    return batch.astype(dtype)


def minors(a):
    """A function that gives the determinant of real `a` without some rows and columns. By Laplace's rule."""
    entries = [[Fraction(x) for x in row] for row in a.tolist()]

    @functools.cache
    def of(rows, cols):
        terms = (
            (-1) ** k * entries[rows[0]][j] * of(rows[1:], cols[:k] + cols[k + 1 :])
            for k, j in enumerate(cols)
        )
        return sum(terms) if rows else Fraction(1)

    def without(rows=(), cols=()):
        return of(*(tuple(i for i in range(len(a)) if i not in gone) for gone in (rows, cols)))

    return without


def cofactors(a):
    minor, lines = minors(a), range(len(a))
    return np.array([[(-1) ** (i + j) * minor([i], [j]) for j in lines] for i in lines])


def hessian(a):
    """Of the determinant, as floats."""
    minor, result = minors(a), np.zeros(a.shape * 2)
    for i, j, k, l in np.ndindex(result.shape):
        if i != k and j != l:
            result[i, j, k, l] = (-1) ** (i + j + k + l + ((i < k) != (j < l))) * minor([i, k], [j, l])
    return result


def slogdet(a):
    """The sign, the logarithm, and the condition number for relative changes of the entries."""
    if not (exact := minors(a)()):
        return 0, -np.inf, 0
    terms = cofactors(a) * [[Fraction(x) for x in row] for row in a.tolist()]
    power = exact.numerator.bit_length() - exact.denominator.bit_length()
    log = math.log(abs(exact) / Fraction(2) ** power) + power * math.log(2)
    return (1 if exact > 0 else -1), log, float(abs(terms / exact).sum())


def assert_slogdets(batch, *results):
    """Each pair of signs and logarithms is as good as a change of each entry by some ε allows."""
    signs, logs, conditions = np.transpose([slogdet(a) for a in batch])
    regular = signs != 0
    allowed = (100 * conditions + 2 * abs(logs)) * np.finfo(batch.dtype).eps
    for found_signs, found_logs in np.asarray(results, float):
        np.testing.assert_array_equal(found_signs, signs)
        np.testing.assert_array_equal(found_logs[~regular], -np.inf)
        np.testing.assert_array_less(abs(found_logs[regular] - logs[regular]), allowed[regular])


def reduced_form(a):
    """The reduced echelon form of a real matrix, in fractions, and its pivot columns."""
    rows, columns = np.array([[Fraction(entry) for entry in row] for row in np.asarray(a).tolist()]), []
    for j in range(rows.shape[1]):
        r = len(columns)
        if (candidates := np.flatnonzero(rows[r:, j])).size:
            rows[[r, r + candidates[0]]] = rows[[r + candidates[0], r]]
            pivot = rows[r] / rows[r, j]
            rows -= np.outer(rows[:, j], pivot)
            rows[r] = pivot
            columns.append(j)
    return rows, columns
