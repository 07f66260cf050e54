"""Name the format of a file that could not be read, and say how to convert it."""

import re
from pathlib import Path

from ._common import HARWELL_BOEING, MARKET

SEARCHED = 4096  # bytes at the start of the file

_SPREADSHEET = "a spreadsheet. Save the sheet as CSV"
_TORCH = "a PyTorch file. Load it with torch.load, and save the tensor with numpy.save"
_ZIP = rb"PK\x03\x04"

# How a file starts, what it then is, and the extensions under which that is read. The first match counts.
SIGNATURES: list[tuple[bytes, str, tuple[str, ...]]] = [
    (_ZIP + rb".*(\[Content_Types\]\.xml|xl/|docProps/|_rels/|opendocument\.spreadsheet)", _SPREADSHEET, ()),
    (rb"\xd0\xcf\x11\xe0", _SPREADSHEET, ()),
    (_ZIP + rb".*data\.pkl|\x80\x02\x8a\x0a\x6c\xfc", _TORCH, ()),
    (_ZIP + rb".{26}[^\0]*\.npy", "a NumPy archive. Give it the extension .npz", (".npz",)),
    (_ZIP, "a zip archive. Unpack it", (".npz",)),
    (rb"BZh[1-9]1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf", "compressed, but not with gzip. Unpack it", ()),
    (rb"\x93NUMPY", "a NumPy array. Give it the extension .npy", (".npy",)),
    (rb"\x80[\x02-\x05]", "a Python pickle, which is unsafe to load. Save the array with numpy.save", ()),
    (
        rb'.{4}\0{4}\{\s*"',
        "a safetensors file. Load it with safetensors.numpy.load_file, and save it with numpy.savez",
        (),
    ),
    (rb"\x89HDF", "an HDF5 file. Load the dataset with h5py, and save it with numpy.save", ()),
    (rb"PAR1", "a Parquet file. Load it with pandas.read_parquet, and save it as CSV", ()),
    (rb"MATLAB \d\.\d MAT-file", "a MATLAB file. Give it the extension .mat", (".mat",)),
    (rb"Octave-1-[LB]", "Octave's binary format. In Octave, save the file with -v7", ()),
    (
        rb"\x1f\x8b",
        "compressed with gzip. If it is text, add .gz to its name. After Octave's save -z, save the file "
        "with -v7 instead; after R's save or saveRDS, use write.csv",
        (".gz",),
    ),
    (rb"(.*\n)?[ \t]*```", "Markdown with a code fence. Keep only the lines between the ``` marks", ()),
    (
        rb"\s*(\w+ *= *)?[\w.]*\(?\[[\s\[]*[-+]?[\d.]+[^\]]*\d",
        "a list in brackets, as in JSON, Python or MATLAB. Write a row on each line, without brackets",
        (),
    ),
    (rb"\s*%%?MatrixMarket", "a Matrix Market file. Give it the extension .mtx", MARKET),
    (
        rb"([^\n]*\n){2}(?i:[rcpi][urszh][ae]) +\d+ +\d+ +\d+[^\n]*\n *\(",
        "a Harwell-Boeing file. Give it the extension .hb",
        HARWELL_BOEING,
    ),
]


def foreign_format(path: Path) -> str:
    """What the file is and what to do about it; empty if it is what its name says, or is not recognised."""
    if not path.is_file():  # a pipe cannot be read again
        return ""
    if path.name.lower().endswith((".tar", ".tar.gz", ".tgz")):  # as SuiteSparse's downloads do
        return "this is a tar archive. Unpack it"
    with path.open("rb") as file:
        start = file.read(SEARCHED)
    for signature, description, extensions in SIGNATURES:
        if re.match(signature, start, re.DOTALL):
            return "" if path.suffix.lower() in extensions else f"this is {description}"
    return ""
