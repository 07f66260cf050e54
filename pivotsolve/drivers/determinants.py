"""Determinants, with a second attempt where the factors may have left the type's range."""

import numpy as np

from ..algorithms.factors import PARTS, determinant
from ..algorithms.geequ import scale_matrix
from ..runtime.stream import Result, Stream
from ..runtime.views import View
from .factoring import factor


def improved(stream: Stream, a: View, first: Result, strategy: str) -> Result:
    """`first`, the determinants of a; but from the equilibrated matrices where those give safer pivots.

    Lines of ordinary size are left alone, so that the other members of a batch come out the same. An inf
    that is alone in its row and its column is scaled like a huge number.
    """
    if not first.status.inaccurate:
        return first
    scaled = stream.run(scale_matrix, [a], np.finfo(a.dtype).maxexp // 4, 1)
    factors = factor(stream, scaled["a"], strategy, overwrite=True)
    powers, earlier = (scaled["row_powers"], scaled["col_powers"]), [first[name] for name in PARTS]
    return stream.run(determinant, (factors["lu"], factors["piv"], *powers, *earlier))
