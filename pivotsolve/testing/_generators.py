"""Seeded random matrices, and the classic hard ones."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy.linalg import expm, hilbert

from ._arrays import Array

DTYPES = (np.float32, np.float64, np.complex64, np.complex128)


def random_matrix(
    shape: int | Sequence[int],
    dtype: DTypeLike = np.float64,
    *,
    cond: float | None = None,
    singular: bool = False,
    positive_definite: bool = False,
    seed: int = 0,
) -> Array:
    """A seeded matrix or batch, by default with standard normal entries (in both parts, if complex).

    Parameters
    ----------
    shape : int or sequence of ints
        (..., m, n), or n for n×n.
    dtype : {float64, float32, complex64, complex128}
    cond : float, optional
        Give each matrix singular values that fall geometrically from 1 to 1/cond.
    singular : bool
        Then zero one of each matrix's first min(m, n) columns, so that a pivot is exactly zero whatever
        the rounding. A positive definite matrix loses that row too.
    positive_definite : bool
        Make exactly Hermitian matrices with those singular values as eigenvalues. `cond` then defaults to
        100, and must stay well under 1/ε.
    seed : int

    Examples
    --------
    >>> import numpy as np
    >>> import pivotsolve as ps
    >>> round(np.linalg.cond(ps.testing.random_matrix(8, cond=1000)))
    1000
    """
    dtype = _checked(dtype)
    shape = (shape, shape) if isinstance(shape, int | np.integer) else tuple(shape)
    if cond is not None and not 1 <= cond < math.inf:
        raise ValueError(f"cond must be finite and at least 1, not {cond}")
    rng = np.random.default_rng(seed)
    if cond is None and not (singular or positive_definite):
        return _normal(rng, shape, dtype)
    if len(shape) < 2:
        raise ValueError(f"cond, singular and positive_definite need a shape (..., m, n), not {shape}")
    *batch, m, n = shape
    k = min(m, n)
    if singular and k == 0:
        raise ValueError(f"a matrix of shape {shape} has no pivots, so it cannot be singular")
    if positive_definite and m != n:
        raise ValueError(f"a positive definite matrix must be square, not of shape {shape}")

    double = np.result_type(dtype, np.float64)
    if positive_definite:
        vectors = np.linalg.qr(_normal(rng, shape, double)).Q
        a: Array = (vectors * np.geomspace(1, 1 / (cond or 100), n)) @ vectors.conj().mT
        a = ((a + a.conj().mT) / 2).astype(dtype, order="C")
    elif cond is None:
        a = _normal(rng, shape, dtype)
    else:
        left, right = (np.linalg.qr(_normal(rng, (*batch, rows, k), double)).Q for rows in (m, n))
        a = ((left * np.geomspace(1, 1 / cond, k)) @ right.mT).astype(dtype)
    if singular:
        column = np.arange(n) == rng.integers(k, size=(*batch, 1, 1))
        np.copyto(a, 0, where=column | column.mT if positive_definite else column)
    return a


def wilkinson(n: int, dtype: DTypeLike = np.float64) -> Array:
    """Wilkinson's matrix, in which every pivot is a tie, and the pivot growth is 2ⁿ⁻¹.

    Parameters
    ----------
    n : int
        The order.
    dtype
        As for `random_matrix`.

    Examples
    --------
    >>> import pivotsolve as ps
    >>> ps.testing.wilkinson(3)
    array([[ 1.,  0.,  1.],
           [-1.,  1.,  1.],
           [-1., -1.,  1.]])
    """
    a: Array = np.eye(n, dtype=_checked(dtype)) - np.tri(n, k=-1, dtype=dtype)
    a[:, -1:] = 1
    return a


def hard_matrices(
    n: int, dtype: DTypeLike = np.float64, *, positive_definite: bool = False
) -> dict[str, Array]:
    """The classic hard matrices, by name.

    Parameters
    ----------
    n : int
        The order.
    dtype
        As for `random_matrix`.
    positive_definite : bool
        Give another set, for solvers such as Cholesky's. They are exactly Hermitian, and positive definite
        as they are stored: "laplacian", "minij", "lehmer", "kms", "shifted_hilbert", "ill_conditioned"
        and "graded".

    Returns
    -------
    dict of (n, n) arrays
        - Exponential pivot growth, which defeats unrefined solves and for large n overflows the factors:
          "wilkinson", "foster", "wright".
        - Ill-conditioned, and soon singular to working precision: "hilbert", "vandermonde", "kahan".
        - Well-conditioned, but a test of the pivot search: "reversed_identity", "hadamard" (all ±1, so
          full of ties), "tiny_diagonal".
        - Badly scaled: "scaled_rows", "scaled_columns".

    Examples
    --------
    >>> import pivotsolve as ps
    >>> ps.testing.hard_matrices(2)["hilbert"]
    array([[1.        , 0.5       ],
           [0.5       , 0.33333333]])
    """
    dtype = _checked(dtype)
    if n < 1:
        raise ValueError(f"n must be at least 1, not {n}")
    if positive_definite:
        return _hard_positive_definite(n, dtype)
    i = np.arange(n)
    normal = random_matrix(n, dtype)
    scales = np.exp2(np.random.default_rng(0).integers(-20, 21, n))
    tiny_diagonal = normal.copy()
    tiny_diagonal[i, i] *= np.finfo(dtype).eps
    with np.errstate(under="ignore"):
        named = {
            "wilkinson": wilkinson(n),
            "foster": _foster(n),
            "wright": _wright(n),
            "hilbert": hilbert(n),
            "vandermonde": np.vander(np.linspace(-1, 1, n), increasing=True),
            "kahan": math.sin(1.2) ** i[:, None] * (np.eye(n) - math.cos(1.2) * np.tri(n, k=-1).T),
            "reversed_identity": np.eye(n)[::-1],
            "hadamard": 1.0 - 2.0 * (np.bitwise_count(i[:, None] & i) % 2),
            "tiny_diagonal": tiny_diagonal,
            "scaled_rows": normal * scales[:, None],
            "scaled_columns": normal * scales,
        }
        return {name: np.ascontiguousarray(a, dtype) for name, a in named.items()}


def _hard_positive_definite(n: int, dtype: np.dtype[Any]) -> dict[str, Array]:
    eps, rng = float(np.finfo(dtype).eps), np.random.default_rng(0)
    i, j = np.ogrid[1 : n + 1, 1 : n + 1]
    reach = int(-math.log2(eps) / 4)
    scales = np.exp2(-rng.integers(reach + 1, size=n))
    named = {
        "laplacian": 2 * np.eye(n) - np.eye(n, k=1) - np.eye(n, k=-1),
        "minij": np.minimum(i, j),
        "lehmer": np.minimum(i, j) / np.maximum(i, j),
        "kms": 0.99 ** abs(i - j),  # Kac, Murdock and Szegő's
        "shifted_hilbert": hilbert(n) + 8 * n * eps * np.eye(n),
        "ill_conditioned": random_matrix(n, dtype, cond=eps**-0.75, positive_definite=True),
        "graded": random_matrix(n, dtype, cond=10, positive_definite=True) * np.outer(scales, scales),
    }
    # Exact phases keep the eigenvalues, and show up a solver that forgets to conjugate.
    phases = rng.choice([1, 1j, -1, -1j], n) if dtype.kind == "c" else np.ones(n)
    with np.errstate(under="ignore"):
        return {name: (a * np.outer(phases, phases.conj())).astype(dtype) for name, a in named.items()}


def _foster(n: int) -> Array:
    """Foster's trapezoid rule for a Volterra integral equation."""
    step, c = 0.6, 6.0
    a = (1 - step / 2) * np.eye(n) - step * np.tri(n, k=-1)
    a[:, 0] = -step / 2
    a[0, 0] = 1
    a[:, -1] -= 1 / c
    return a


def _wright(n: int) -> Array:
    """Wright's multiple shooting for a two-point boundary value problem; an odd n adds a lone unknown."""
    a = np.eye(n)
    even = n - n % 2
    if even >= 4:
        a[:even, :even] -= np.kron(np.eye(even // 2, k=-1), expm(0.3 * np.array([[-1 / 6, 1], [1, -1 / 6]])))
        a[:2, even - 2 : even] = np.eye(2)
    return a


def _checked(dtype: DTypeLike) -> np.dtype[Any]:
    if np.dtype(dtype) not in DTYPES:
        raise TypeError(f"dtype must be float32, float64, complex64 or complex128, not {np.dtype(dtype)}")
    return np.dtype(dtype)


def _normal(rng: np.random.Generator, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    a: Array = np.empty(shape, dtype)
    parts = a.reshape(-1).view(a.real.dtype)
    rng.standard_normal(dtype=parts.dtype, out=parts)
    return a
