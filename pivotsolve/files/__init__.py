"""Read and write matrices, in the format that the file's extension names.

| extension | format |
|---|---|
| .mtx, .mm | Matrix Market |
| .npy, .npz | NumPy, and `scipy.sparse.save_npz`; never unpickled |
| .mat | MATLAB, up to -v7 |
| .csv, .tsv, .txt, .dat | delimited text; also what any other extension is read as |

Matrix Market and text may be gzipped, with a further .gz. Errors are `ValueError`, `MemoryError` and
`OSError`, and name the file, the line where there is one, and the cause.
"""

from ._atomic import check_destination, replacing
from ._read import read_matrix, read_rhs, require_finite
from ._write import check_output, write_arrays, write_matrix

__all__ = [
    "check_destination",
    "check_output",
    "read_matrix",
    "read_rhs",
    "replacing",
    "require_finite",
    "write_arrays",
    "write_matrix",
]
