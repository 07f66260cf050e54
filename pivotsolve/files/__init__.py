"""Read and write matrices, in the format that the file's extension names.

| extension | format |
|---|---|
| .mtx, .mm | Matrix Market |
| .npy, .npz | NumPy, and `scipy.sparse.save_npz`; never unpickled |
| .mat | MATLAB, up to -v7 |
| .hb, .rb, .rua and its kin | Harwell-Boeing; input only |
| .csv, .tsv, .txt, .dat | delimited text; also what any other extension is read as |

All but the binary formats may be gzipped, with a further .gz. Errors are `ValueError`, `MemoryError` and
`OSError`. They name the file, the line where there is one, the cause, and the command's option that helps.
"""

from ._atomic import check_destination, replacing
from ._common import Options
from ._read import read_matrix, read_rhs, read_system
from ._values import converted, require_finite
from ._write import check_output, write_arrays, write_matrix

__all__ = [
    "Options",
    "check_destination",
    "check_output",
    "converted",
    "read_matrix",
    "read_rhs",
    "read_system",
    "replacing",
    "require_finite",
    "write_arrays",
    "write_matrix",
]
