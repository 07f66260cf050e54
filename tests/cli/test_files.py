"""Files are read right or refused with the cause, and written whole."""

import errno
import gzip
import os

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from numpy.testing import assert_array_equal

from pivotsolve.files import check_output, read_matrix, read_rhs, write_arrays, write_matrix
from pivotsolve.testing import random_matrix

A = np.array([[1.5, -2], [250, 4]])
BANNER = "%%MatrixMarket matrix coordinate real general\n"
MTX = BANNER + "2 2 4\n1 1 1.5\n1 2 -2\n2 1 250\n2 2 4\n"


@pytest.mark.parametrize(
    "text",
    [
        MTX,
        MTX.rstrip(),
        MTX.upper(),
        "\ufeff\n  " + MTX.replace("\n", " \r\n\r\n"),
        MTX.replace("250", "+2.5D+02").replace("-2", "-.2e1"),
        MTX.replace(" ", "\t").replace("\n", "\n % remark\n"),
    ],
)
def test_untidy_matrix_market(save, text):
    assert_array_equal(read_matrix(save("a.mtx", text)), A)
    assert_array_equal(read_matrix(save("a.MTX.gz", gzip.compress(text.encode()))), A)


@pytest.mark.parametrize(
    ("kind", "body", "expected"),
    [
        ("array real general", "2 2\n1\n2\n3\n4", [[1, 3], [2, 4]]),
        ("array integer symmetric", "2 2\n1\n2\n3", [[1, 2], [2, 3]]),
        ("array real skew-symmetric", "2 2\n5", [[0, -5], [5, 0]]),
        ("array complex hermitian", "2 2\n1 0\n2 3\n4 0", [[1, 2 - 3j], [2 + 3j, 4]]),
        ("coordinate pattern symmetric", "2 2 2\n1 1\n2 1", [[1, 1], [1, 0]]),
        ("coordinate real skew-symmetric", "2 2 1\n1 2 5", [[0, 5], [-5, 0]]),
        ("coordinate complex hermitian", "2 2 1\n2 1 2 3", [[0, 2 - 3j], [2 + 3j, 0]]),
        ("coordinate integer general", f"1 2 2\n1 1 {10**20}\n1 2 2.5", [[1e20, 2.5]]),
        ("coordinate double general", "1 2 0", [[0, 0]]),
    ],
)
def test_matrix_market_variants(save, kind, body, expected):
    assert_array_equal(read_matrix(save("a.mtx", f"%%MatrixMarket matrix {kind}\n{body}")), expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MTX.replace("1.5", "1,5"), "line 3: .*commas"),
        (MTX.replace("1.5", "1.5x"), "line 3: expected 'row column value'"),
        (MTX.replace("1.5", "1.5 7"), "line 3: expected"),
        (MTX.replace("1 1 1.5", "0 1 1.5"), "line 3: .*start at 1"),
        (MTX.replace("250", "1e-400"), "line 5: '1e-400' is too small"),
        (MTX.replace("general", "symmetric"), "line 5: .*one triangle"),
        (MTX.replace("general", "skew-symmetric"), "line 3: .*zero diagonal"),
        (MTX.replace("real", "rational"), "line 1: 'rational'"),
        (MTX.replace("2 2 4", "2 2 5", 1), "truncated: it declares 5 entries but holds 4"),
        (MTX.replace("2 2 4", "2 2", 1), "line 2: expected 'rows columns entries'"),
        (MTX.replace("250", "0." + "0" * 400 + "1"), "line 5: .*too small"),
        (MTX.replace("250", "2e"), "line 5: expected"),
        (MTX.replace("250", "2-5"), "line 5: expected"),
        (MTX.replace("2 2 4\n", f"2 2 {10**17}\n", 1), "truncated"),
        ("%%MatrixMarket matrix array real symmetric\n2 2\n1\n\n2\n", "declares 3 entries but holds 2"),
        ("%%MatrixMarket matrix array real skew-symmetric\n2 2\n1\n2\n", "line 4: .*more entries"),
        ("%%MatrixMarket matrix array real general\n2 1\n1 2\n3\n", "line 3: expected 'value'"),
        (MTX + "1 1 1\n", "line 7: .*more entries"),
        (BANNER, "truncated"),
        ("", "line 1: expected a banner"),
    ],
)
def test_bad_matrix_market(save, text, message):
    with pytest.raises(ValueError, match=rf"a\.mtx: .*{message}"):
        read_matrix(save("a.mtx", text))


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-2\n250,4",
        "\ufeff1.5, -2,\r\n\r\n,,\r\n250, 4,\r\n",
        "1,5;-2\n250;4\n",
        "1.5;-2\n250;4\n",
        "1,5\t-2\n250\t4\n",
        "1,5 -2\n250,0 4\n",
        '"1,5","-2"\n"250","4"\n',
        "# remark\n  1.5 \t \N{MINUS SIGN}2\n 2.5D+02   4\n",
        "Test matrix 3\nx1 x2\n1.5 -2\n250 4\n",
        "sep=;\nLoads, 2024;\nx;y\n1,5;-2\n250;4\n",
        ",1.5,-2\n,250,4\n",
        ",0,1\n0,1.5,-2\n1,250,4\n",
        '"","V1","V2"\n"1",1.5,-2\n"2",250,4\n',
        "Größe,Maß\n1.5,-2\n250,4\n".encode("cp1252"),
    ],
)
def test_untidy_text(save, text):
    assert_array_equal(read_matrix(save("a.csv", text)), A)


def test_a_value_of_b_that_passes_for_a_second_heading_is_named(save):
    with pytest.raises(ValueError, match="line 2: 'about 1' is taken as a header"):
        read_rhs(save("b.csv", "load\nabout 1\n2\n3\n"), 3)


def test_complex_text(save):
    assert_array_equal(read_matrix(save("a.csv", "1+2i,(3-4j)\n5,-6j")), [[1 + 2j, 3 - 4j], [5, -6j]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,x\n3,4\n5,6", "line 1, column 2: 'x' is not a number"),
        ("O,2\n3,4\n5,6", "line 1, column 1: 'O'"),
        ("NA,NA\n3,4", "line 1, column 1: 'NA'"),
        ("#DIV/0!,2\n3,4", "line 1, column 1: '#DIV/0!'"),
        ("1,2,3\n\n4,,6", "line 3, column 2: the cell is empty"),
        ("1,2\n3,4,5", "line 2: 3 values, but line 1 has 2"),
        ("1,2\n3,4\nTotal,6", "line 3, column 1"),
        ("1,5;2\n1.234;4", "line 2, column 1: .*decimal mark"),
        ("1,234\t2\n3\t4", "line 1: .*decimals or thousands"),
        ("1.234;2\n3;4", "line 1: .*decimals or thousands"),
        ("x,y,z\n1,2,\n3,4,", "line 2: the header names 3 columns"),
        ("x,y,z\n1,,2\n3,,4", "line 2: .*'y' has no values"),
        ("1,,2\n3,5,4", "line 1, column 2: the cell is empty"),
        ("k,x\np,1\nq,2,3\nr,4", "line 3: 2 values, but line 2 has 1"),
        ("k,x,y\np,NA,NA\nq,1,2\nr,3,4", "line 2, column 2: 'NA'"),
        ("1+2j,(5)", r"column 2: '\(5\)' is not a number"),
        ("７\n3", "line 1, column 1"),
        ("1e-400,2", "line 1, column 1: '1e-400' is too small"),
        ("1+1e-400i,2", "too small"),
        ("3,0;4,0\n(1,5);(2,5)", r"line 2, column 1: '\(1,5\)' is not a number"),
        ("2 1 | 4\n1 3 | 7", r"line 1, column 1: .*only '\|' separates numbers"),
        ("1_0,2", "'1_0' is not a number"),
        ("0,1\n1.5,-2\n250,4", "line 1: .*column numbers"),
        ("a,b\n", "line 1: expected numbers"),
        ("\n", "no numbers"),
        (MTX, "extension .mtx"),
        ("1,2".encode("utf-16"), "UTF-8"),
    ],
)
def test_bad_text(save, text, message):
    with pytest.raises(ValueError, match=rf"a\.csv: .*{message}"):
        read_matrix(save("a.csv", text))


@pytest.mark.parametrize("name", ["a.mtx", "a.csv"])
def test_a_large_file_is_read_in_bulk_and_a_late_fault_is_found(save, tmp_path, monkeypatch, name):
    a = random_matrix(100)
    a[0, :2], a[-1, -1] = (0, 1e-150), 12345.5
    write_matrix(tmp_path / name, a)
    with monkeypatch.context() as patch:
        patch.delattr("pivotsolve.files._market._checked_lines")
        patch.delattr("pivotsolve.files._cells._by_cells")
        assert_array_equal(read_matrix(tmp_path / name), a)
    text = (tmp_path / name).read_text()
    with pytest.raises(ValueError, match=rf"line {text.count(chr(10))}\b"):
        read_matrix(save(name, text.rstrip() + "x\n"))


def test_options_settle_ambiguity(save):
    assert_array_equal(read_matrix(save("a.tsv", "1,234\t2"), decimal=","), [[1.234, 2]])
    numbered = save("a.csv", "0,1\n1.5,-2\n250,4")
    assert_array_equal(read_matrix(numbered, header=True), A)
    assert_array_equal(read_matrix(numbered, header=False), [[0, 1], *A])
    titled = save("a.csv", "Loads\n0,1\n1.5,-2\n250,4")
    assert_array_equal(read_matrix(titled, header=True), A)
    assert_array_equal(read_matrix(titled, header=False), [[0, 1], *A])
    assert_array_equal(read_rhs(save("b.csv", "1,5"), 2), [1, 5])
    b = save("b.csv", "1,5\n2,5\n")
    with pytest.raises(ValueError, match=r"line 1: .*decimal comma"):
        read_rhs(b, 2)
    assert_array_equal(read_rhs(b, 2, decimal=","), [1.5, 2.5])
    assert_array_equal(read_rhs(b, 2, decimal="."), [[1, 5], [2, 5]])


@pytest.mark.parametrize("text", ["7,3,11", "7\n3\n11\n", "b\n7\n3\n11", "7 3 11", "7,0;3;11"])
def test_b_is_a_row_or_a_column(save, text):
    assert read_rhs(save("b.txt", text), 3).tolist() == [7, 3, 11]
    with pytest.raises(ValueError, match="needs 4 rows"):
        read_rhs(save("b.txt", text), 4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64, np.complex128])
@pytest.mark.parametrize("suffix", ["npy", "npz", "mat", "mtx", "mtx.gz", "csv", "tsv", "txt", "csv.gz"])
def test_round_trip_is_exact(tmp_path, suffix, dtype):
    a = random_matrix((4, 3), dtype)
    a[0] = np.finfo(dtype).max, np.finfo(dtype).smallest_subnormal, np.nan
    path = tmp_path / f"a.{suffix}"
    write_matrix(path, a)
    assert_array_equal(read_matrix(path), a)
    write_matrix(path, a[:, 0])
    assert_array_equal(read_rhs(path, 4), a[:, 0])
    assert os.listdir(tmp_path) == [path.name]


@pytest.mark.parametrize("suffix", ["npz", "mat"])
def test_named_arrays(tmp_path, suffix):
    path = tmp_path / f"f.{suffix}"
    write_arrays(path, {"A": A, "b": [1, 2]})
    assert_array_equal(read_matrix(path), A)
    assert_array_equal(read_rhs(path, 2), np.array([1.0, 2.0]), strict=True)
    write_arrays(path, {"lu": A, "piv": [1, 1]})
    assert_array_equal(read_matrix(path, name="lu"), A)
    with pytest.raises(ValueError, match=r"several arrays \(lu, piv\)"):
        read_matrix(path)
    with pytest.raises(ValueError, match="no numeric array named 'u'"):
        read_matrix(path, name="u")


@pytest.mark.skipif(np.longdouble("1e-400") == 0, reason="long double is no wider than double")
def test_long_doubles_must_fit(tmp_path):
    np.save(tmp_path / "a.npy", A.astype(np.longdouble))
    assert_array_equal(read_matrix(tmp_path / "a.npy"), A, strict=True)
    for scale, end in (("1e-400", "smallest"), ("1e400", "largest")):
        np.save(tmp_path / "a.npy", A * np.longdouble(scale))
        with pytest.raises(ValueError, match=f"{end} entries do not fit in float64"):
            read_matrix(tmp_path / "a.npy")


def test_sparse_files_are_made_dense_if_they_fit(tmp_path):
    def files(matrix):
        scipy.sparse.save_npz(tmp_path / "a.npz", matrix)
        scipy.io.savemat(tmp_path / "a.mat", {"K": matrix, "note": "text"})
        return tmp_path / "a.npz", tmp_path / "a.mat"

    for path in files(scipy.sparse.csc_array(A)):
        assert_array_equal(read_matrix(path), A)
    for path in files(scipy.sparse.csc_array((10**9, 10**4))):
        with pytest.raises(MemoryError, match="1000000000 x 10000"):
            read_matrix(path)


def test_a_huge_header_is_refused(save, tmp_path):
    with (tmp_path / "a.npy").open("wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**7, 10**7)}
        np.lib.format.write_array_header_1_0(file, header)
    for path in (tmp_path / "a.npy", save("a.mtx", f"{BANNER}{10**7} {10**7} 1\n1 1 1\n")):
        with pytest.raises(MemoryError, match=f"{path.name}: .*10000000 x 10000000"):
            read_matrix(path)


@pytest.mark.parametrize(("suffix", "dump"), [("npy", np.save), ("npz", np.savez)])
def test_pickles_are_refused(tmp_path, suffix, dump):
    dump(tmp_path / f"a.{suffix}", A.astype(object))
    with pytest.raises(ValueError, match="pickled"):
        read_matrix(tmp_path / f"a.{suffix}")


@pytest.mark.parametrize("suffix", ["npy", "npz", "mat", "mtx.gz", "csv.gz"])
def test_every_truncation_is_an_error(save, tmp_path, suffix):
    write_matrix(tmp_path / f"a.{suffix}", A)
    whole = (tmp_path / f"a.{suffix}").read_bytes()
    for size in range(len(whole)):
        with pytest.raises(ValueError, match=f"cut.{suffix}: "):
            read_matrix(save(f"cut.{suffix}", whole[:size]))


def test_unusable_inputs(save, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.mat"):
        read_matrix(tmp_path / "absent.mat")
    with pytest.raises(ValueError, match="save the file with -v7"):
        read_matrix(save("a.mat", b"MATLAB 7.3".ljust(124) + b"\0\2IM"))
    np.save(tmp_path / "v.npy", A[0])
    with pytest.raises(ValueError, match="expected a matrix"):
        read_matrix(tmp_path / "v.npy")


def test_unusable_outputs(tmp_path):
    with pytest.raises(ValueError, match="must end in"):
        check_output(tmp_path / "x.xlsx")
    with pytest.raises(FileNotFoundError, match="No such folder"):
        check_output(tmp_path / "absent" / "x.npy")
    with pytest.raises(ValueError, match=r"several arrays.*\.npz, \.mat"):
        write_arrays(tmp_path / "f.csv", {"lu": A, "piv": [1, 1]})
    with pytest.raises(ValueError, match=r"shape \(2, 2, 2\)"):
        write_matrix(tmp_path / "x.csv", [A, A])
    assert os.listdir(tmp_path) == []


def test_a_failed_write_leaves_the_old_file(save, tmp_path, monkeypatch):
    def disk_full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    path = save("x.csv", "old")
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match=r"No space.*x\.csv"):
        write_matrix(path, A)
    assert path.read_text() == "old"
    assert os.listdir(tmp_path) == ["x.csv"]
