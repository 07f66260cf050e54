"""Band matrices in SciPy's storage, and what they stand for."""

import numpy as np

from pivotsolve.testing import random_matrix


def _places(l, u, n):
    """The row of the matrix for each entry of its storage, the column, and whether it is no corner."""
    d, j = np.indices((l + u + 1, n))
    return (i := j + d - u), j, (i >= 0) & (i < n)


def dense(l, u, ab):
    i, j, inside = _places(l, u, n := ab.shape[-1])
    a = np.zeros((*ab.shape[:-2], n, n), ab.dtype)
    a[..., i[inside], j[inside]] = ab[..., inside]
    return a


def stored(l, u, a):
    """The corners hold NaN, which shows if they are read."""
    i, j, inside = _places(l, u, n := a.shape[-1])
    return np.where(inside, a[..., i.clip(0, n - 1), j], np.nan)


def random_band(l, u, n, batch=(), dtype=np.float64, seed=0):
    """Random triangles are nearly singular, so lopsided bands get a heavier diagonal."""
    ab = random_matrix((*batch, l + u + 1, n), dtype, seed=seed)
    if l != u:
        ab[..., u, :] += (l + u) * np.sign(ab[..., u, :])
    return np.where(_places(l, u, n)[2], ab, np.nan)


def toeplitz(diagonals, n):
    """From the highest diagonal to the lowest."""
    return np.repeat(np.array(diagonals, float)[:, None], n, axis=1)


def backward_error(l, u, ab, x, b):
    """The worst ‖b − A x‖₁ / (‖A‖₁ ‖x‖₁) in units of ε, without the dense matrix. x and b have columns."""
    ab = np.where(_places(l, u, n := ab.shape[-1])[2], ab, 0).astype(np.promote_types(ab.dtype, "d"))
    product = np.zeros((*x.shape[:-2], l + u + n, x.shape[-1]), ab.dtype)
    for d in range(l + u + 1):
        product[..., d : d + n, :] += ab[..., d, :, None] * x
    residual, norm = abs(b - product[..., u : u + n, :]).sum(-2), abs(ab).sum(-2).max(-1)[..., None]
    return (residual / norm / abs(x).sum(-2)).max() / np.finfo(x.dtype).eps
