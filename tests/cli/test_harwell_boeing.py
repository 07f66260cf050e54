"""Harwell-Boeing files as Fortran writes them: fields of a fixed width, on lines of 80 columns."""

import gzip
import os
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from support import M, V, X

from pivotsolve.files import read_matrix, read_system

FOLDER = os.environ.get("PIVOTSOLVE_MATRICES")
FORMATS = "(3I1)           (5i1)           (1P,2D11.4)         (3E11.4)"


def cards(numbers, spelling, per_line):
    fields = [format(number, spelling) for number in numbers]
    return ["".join(fields[i : i + per_line]) for i in range(0, len(fields), per_line)]


def columns(matrix, per_line, pattern=False):
    sparse = scipy.sparse.csc_array(matrix)
    values = [] if pattern else cards(sparse.data.view(float), "11.4E", per_line)
    return cards(sparse.indptr + 1, "d", 3), cards(sparse.indices + 1, "d", 5), values


def harwell_boeing(kind, stored, b=None, b_kind="F"):
    """A file in which the indices touch, and so do negative values."""
    parts = [*columns(stored, 2, pattern=kind[0] == "P"), []]
    if b is not None:
        full = cards(b.T.ravel().view(float), "11.4E", 3)
        parts[3] = full if b_kind[0] == "F" else [line for part in columns(b, 3) for line in part]
    counts = "".join(f"{count:14}" for count in (sum(map(len, parts)), *map(len, parts)))
    sizes = "".join(f"{size:14}" for size in (*stored.shape, np.count_nonzero(stored), 0))
    header = [f"{'A small matrix':72}SMALL", counts, f"{kind:14}{sizes}", FORMATS]
    if b is not None:
        header.append(f"{b_kind:14}{b.shape[1]:14}{np.count_nonzero(b) if b_kind[0] == 'M' else 0:14}")
    return "".join(f"{line:80}\n" for part in (header, *parts) for line in part)


RUA = harwell_boeing("RUA", M)
L, Z = np.tril(M, -1), np.tril(M, -1) * (1 - 2j)


@pytest.mark.parametrize(
    ("kind", "stored", "expected"),
    [
        ("RUA", M, M),
        ("RRA", M[:2], M[:2]),
        ("RSA", np.tril(M), np.tril(M) + L.T),
        ("RZA", L, L - L.T),
        ("CUA", M * (1 - 2j), M * (1 - 2j)),
        ("CSA", Z + np.eye(3), Z + Z.T + np.eye(3)),
        ("CHA", Z + np.eye(3), Z + Z.conj().T + np.eye(3)),
        ("PUA", M, M != 0),
    ],
)
def test_every_type(save, kind, stored, expected):
    assert_array_equal(read_matrix(save(f"a.{kind}", harwell_boeing(kind, stored))), expected)


def test_other_writers(save, tmp_path):
    scipy.io.hb_write(tmp_path / "a.hb", scipy.sparse.csc_array(M))
    title, counts, *rest = RUA.lower().splitlines()
    numbered = [f"{line[:72]}{number:08}" for number, line in enumerate(rest[2:])]
    for path in (
        tmp_path / "a.hb",
        save("a.rb", "\r\n".join([title, counts[:56], *map(str.rstrip, rest)])),
        save("cards.rua", "\n".join(["", counts, *rest[:2], *numbered])),
        save("a.rua.gz", gzip.compress(RUA.replace("E+", "D+").encode())),
    ):
        assert_array_equal(read_matrix(path), M)


@pytest.mark.parametrize("b_kind", ["F", "FGX", "M"])
@pytest.mark.parametrize(("kind", "scale"), [("RRA", 1.0), ("CRA", 1 + 1j)])
def test_right_hand_sides(save, kind, scale, b_kind):
    b = np.array([[7, 0], [-3, -11]]) * scale
    system = read_system(save("a.hb", harwell_boeing(kind, M[:2] * scale, b, b_kind)))
    assert_array_equal(system.a, M[:2] * scale)
    assert_array_equal(system.b, b)


def test_the_command_uses_the_files_b(run):
    Path("a.rua").write_text(harwell_boeing("RUA", M, V[:, None]))
    document = run("solve", "a.rua", "--json").json
    assert document["b"] == "file"
    assert_allclose(document["x"], X)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("RUA", "RUE", "unassembled"),
        ("RUA", "RSA", "one triangle"),
        ("RUA", "XUA", "line 3: .*a type such as RUA"),
        ("(5i1)", "(1X,5I1)", "line 4: .*one repeated field"),
        ("136", "163", "pointers must rise"),
        ("23123", "23124", "line 7: expected a row index from 1 to 3, found '4'"),
        ("4.0000E+00", "4.0000X+00", "line 9: '4.0000X.00' is not a number"),
        ("4.0000E+00", "         4", "line 9: .*move the decimal point"),
        ("4.0000E+00", "    4.0000", "line 9: .*move the decimal point"),
    ],
)
def test_a_fault_is_named(save, old, new, message):
    with pytest.raises(ValueError, match=message):
        read_matrix(save("a.rua", RUA.replace(old, new)))


def test_every_truncation_is_an_error(save):
    text = "".join(f"{line.rstrip()}\n" for line in harwell_boeing("RUA", M, V[:, None]).splitlines())
    for size in range(len(text) - 1):
        with pytest.raises(ValueError, match=r"a\.rua: "):
            read_matrix(save("a.rua", text[:size]))


def test_under_another_name_it_is_recognised(save):
    with pytest.raises(ValueError, match=r"Harwell-Boeing file. Give it the extension \.hb"):
        read_matrix(save("a.txt", RUA))


@pytest.mark.skipif(not FOLDER, reason="PIVOTSOLVE_MATRICES is not set")
def test_files_of_the_collections():
    for name in ("arc130.rua", "lp_afiro.rra"):
        path = Path(FOLDER, name)
        assert_array_equal(read_matrix(path), scipy.io.mmread(path.with_suffix(".mtx")).toarray())
    assert read_system(Path(FOLDER, "lp_afiro.rra")).b[-2:].tolist() == [310, 300]
    grid = read_matrix(Path(FOLDER, "g20.rua"))
    assert (grid.diagonal() == 4).all() and (grid == grid.T).all() and (grid == -1).sum() == 1520
