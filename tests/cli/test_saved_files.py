"""Files as R, pandas, Octave, MATLAB, Fortran and C++ save them: read right, or refused with the remedy."""

import bz2
import gzip
import io
import lzma
import pickle
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from support import M, V, X

from pivotsolve.files import read_matrix, read_rhs

ROWS = " 0 2 1\n 4 1 -1\n 2 -3 5\n"


def octave(name, kind, body, sizes="# rows: 3\n# columns: 3\n"):
    return f"# Created by Octave 9.2.0\n# name: {name}\n# type: {kind}\n{sizes}{body}\n\n"


@pytest.mark.parametrize(
    "text",
    [
        '"V1" "V2" "V3"\n"1" 0 2 1\n"2" 4 1 -1\n"3" 2 -3 5\n',
        '"x"\t"y"\t"z"\n"7"\t0\t2\t1\n"2"\t4\t1\t-1\n"5"\t2\t-3\t5\n',
        '"1" 0 2 1\n"2" 4 1 -1\n"3" 2 -3 5\n',
        "V1 V2 V3\n1 0 2 1\n2 4 1 -1\n3 2 -3 5\n",
        '"";"V1";"V2";"V3"\n"1";0;2,0;1\n"2";4;1;-1\n"3";2;-3;5\n',
        "equation,x,y,z\nmass,0,2,1\nforce,4,1,-1\nheat,2,-3,5\n",
        "  c1 c2 c3\np 0 2 1\nq 4 1 -1\nr 2 -3 5\n",
    ],
)
@pytest.mark.parametrize("row_labels", [None, True])
def test_row_labels_that_show_are_dropped(save, text, row_labels):
    assert_array_equal(read_matrix(save("a.txt", text), row_labels=row_labels), M)


@pytest.mark.parametrize(
    "text", ['"x"\n"1" 7\n"2" 3\n"3" 11\n', ",0\n0,7\n1,3\n2,11\n", "k,b\np,7\nq,3\nr,11"]
)
def test_row_labels_of_b_are_dropped(save, text):
    assert_array_equal(read_rhs(save("b.txt", text), 3), V)


@pytest.mark.parametrize(
    "text",
    [
        "i,b\n0,7\n1,3\n2,11\n",
        "id,b\n9,7\n4,3\n6,11\n",
        "node,b\n10,7\n20,3\n35,11\n",
        "x\n1 7\n2 3\n3 11\n",
        "0,7\n1,3\n2,11\n",
        "0\t7\n1\t3\n2\t11\n",
        "1 7.0\n2 3.0\n3 11.0\n",
    ],
)
def test_a_b_with_what_may_be_an_index_is_refused_until_told(save, text):
    path = save("b.csv", text)
    with pytest.raises(ValueError, match=r"line [12]: .*--row-labels"):
        read_rhs(path, 3)
    assert_array_equal(read_rhs(path, 3, row_labels=True), V)
    assert_array_equal(read_rhs(path, 3, row_labels=False, decimal=".")[:, 1], V)


@pytest.mark.parametrize("header", ["year,x,y,z", "Unnamed: 0,x,y,z", "x,y,z"])
def test_a_matrix_with_what_may_be_an_index_is_refused_until_told(save, header):
    path = save("a.csv", f"{header}\n2021,0,2,1\n2022,4,1,-1\n2023,2,-3,5\n")
    with pytest.raises(ValueError, match=r"line 2: .*'2021, 2022, 2023'.*--row-labels or --no-row-labels"):
        read_matrix(path)
    assert_array_equal(read_matrix(path, row_labels=True), M)
    assert read_matrix(path, row_labels=False).shape == (3, 4)


@pytest.mark.parametrize("heading", ["", "x y z\n", "Test matrix\n"])
@pytest.mark.parametrize("row_labels", [None, True])
def test_a_square_matrix_keeps_a_first_column_that_counts(save, heading, row_labels):
    path = save("a.txt", f"{heading}1 2 1\n2 1 -1\n3 -3 5\n")
    assert read_matrix(path, row_labels=row_labels)[:, 0].tolist() == [1, 2, 3]


def test_row_labels_moved_to_the_end_are_refused(save):
    path = save("b.csv", '"x",""\n7.5,"1"\n3,"2"\n11,"3"\n')
    with pytest.raises(ValueError, match="line 2: the last column has no name and counts"):
        read_rhs(path, 3)
    assert read_rhs(path, 3, row_labels=False).shape == (3, 2)


def test_bare_numbers_keep_a_first_column_that_counts(save):
    assert read_matrix(save("ab.txt", "1 2 1 7\n2 1 -1 3\n3 -3 5 11\n")).shape == (3, 4)
    assert read_rhs(save("b.txt", "1 4\n2 5\n3 6\n"), 3).shape == (3, 2)


@pytest.mark.parametrize("text", ["row,col,value\n0,0,2\n1,1,3\n2,2,5\n", "1 1 2\n2 1 3\n1 2 5\n2 2 7\n"])
def test_triplets_are_no_matrix(save, text):
    with pytest.raises(ValueError, match=r"triplets.*\.mtx"):
        read_matrix(save("a.txt", text))
    assert read_matrix(save("a.txt", text), row_labels=False).shape[1] == 3


@pytest.mark.parametrize("name", ["A.txt", "A.mat"])
@pytest.mark.parametrize(
    "text",
    [
        octave("A", "matrix", ROWS),
        "".join("".join(f"{value:16.7e}" for value in row) + "\r\n" for row in M),  # MATLAB's -ascii
        "# name: bridge\n# type: stiffness\n" + ROWS,
    ],
)
def test_text_is_read_even_if_called_mat(save, name, text):
    assert_array_equal(read_matrix(save(name, text)), M)


@pytest.mark.parametrize("name", ["A.txt", "A.mat"])
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (octave("A", "sparse matrix", "1 1 2\n2 2 3\n3 3 5", "# nnz: 3\n# rows: 3\n"), "this sparse matrix"),
        (octave("A", "diagonal matrix", "2\n3\n5"), "this diagonal matrix"),
        (octave("A", "double_range", "1 3 1", "# base, limit, increment\n"), "this double_range"),
        (octave("A", "int32 matrix", " 1 2\n 7\n 3", "# ndims: 2\n"), "this int32 matrix"),
        (octave("A", "matrix", ROWS) + octave("b", "matrix", " 7 3 11"), "several variables"),
    ],
)
def test_other_octave_text_is_refused_with_the_save_command(save, name, text, cause):
    with pytest.raises(ValueError, match=rf"{cause}.* save -v7 file\.mat A"):
        read_matrix(save(name, text))


def test_octaves_binary_format_is_refused(save):
    with pytest.raises(ValueError, match="save the file with -v7"):
        read_matrix(save("A.mat", b"Octave-1-L\0" + bytes(range(200))))


@pytest.mark.parametrize("shape", [(3, 3, 5), (3, 3, 3), (3, 4, 5), (3, 3, 2, 2)])
def test_the_order_of_pages_is_never_guessed(tmp_path, shape):
    path, a = tmp_path / "a.mat", np.arange(np.prod(shape), dtype=float).reshape(shape)
    scipy.io.savemat(path, {"A": a})
    with pytest.raises(ValueError, match=r"MATLAB's pages come last.*--pages last.*--pages first"):
        read_matrix(path)
    assert_array_equal(read_matrix(path, pages="first"), a)
    page = (1,) * (len(shape) - 2)
    assert_array_equal(read_matrix(path, pages="last")[page], a[:, :, *page])


def test_a_batch_that_can_only_come_first_needs_no_option(tmp_path):
    path, a, b = tmp_path / "a.mat", np.stack([M] * 5), np.ones((5, 3, 2))
    scipy.io.savemat(path, {"A": a, "b": b, "Ab": np.concatenate([a, b], axis=2)})
    assert_array_equal(read_matrix(path), a)
    assert_array_equal(read_rhs(path, 3), b)
    assert read_matrix(path, name="Ab", augmented=True).shape == (5, 3, 5)


def test_a_struct_of_the_suitesparse_collection(tmp_path):
    path, sparse = tmp_path / "a.mat", scipy.sparse.csc_array(M)
    problem = {"title": "small", "id": 7, "A": sparse, "Zeros": 0 * sparse, "aux": {"c": V}}
    scipy.io.savemat(path, {"Problem": problem})
    assert_array_equal(read_matrix(path), M)
    scipy.io.savemat(path, {"Problem": problem, "K": 2 * M})
    assert_array_equal(read_matrix(path), 2 * M)
    assert_array_equal(read_matrix(path, name="Problem.A"), M)
    scipy.io.savemat(path, {"model": {"id": 7, "parts": {"K": M}}})
    with pytest.raises(ValueError, match="nested structs are not searched"):
        read_matrix(path)


def test_fortran_drops_the_e_of_a_long_exponent(save):
    assert read_matrix(save("a.dat", "0.1000000-103 -0.25+101")).tolist() == [[1e-104, -2.5e100]]
    market = "%%MatrixMarket matrix array real general\n1 1\n0.1000000-103"
    assert read_matrix(save("a.mtx", market)).tolist() == [[1e-104]]


@pytest.mark.parametrize(
    "text", ["(4,4) (1,-2.5)\n(0,1) (3,0)", "Z\n( 4.0 , 4.0 ), (1, -25e-1)\n(0,+1), (3,0)"]
)
def test_complex_pairs(save, text):
    assert_array_equal(read_matrix(save("a.txt", text)), [[4 + 4j, 1 - 2.5j], [1j, 3]])


@pytest.mark.parametrize("symmetry", ["general", "symmetric"])
def test_repeated_matrix_market_entries_are_summed(tmp_path, symmetry):
    assembled = scipy.sparse.coo_array(([1.0, 2, 3, 4, 7], ([0, 0, 1, 1, 0], [0, 0, 0, 0, 1])), shape=(2, 2))
    scipy.io.mmwrite(tmp_path / "a.mtx", assembled, symmetry=symmetry)
    assert_array_equal(read_matrix(tmp_path / "a.mtx"), [[3, 7], [7, 0]])


@pytest.mark.parametrize("flags", [(), ("--header",)])
@pytest.mark.parametrize(
    "text",
    [
        '"","2020","2021","2022"\n"2020",0,2,1\n"2021",4,1,-1\n"2022",2,-3,5\n',
        '"2020" "2021" "2022"\n"2020" 0 2 1\n"2021" 4 1 -1\n"2022" 2 -3 5\n',
    ],
)
def test_years_as_rs_names_with_a_bare_b(run, text, flags):
    Path("years.csv").write_text(text)
    assert_allclose(run("solve", "years.csv", "b.csv", *flags, "--json").json["x"], X)


@pytest.mark.parametrize("text", ["7\n3\n11", "7,3,11", "2020\n7\n3\n11", "1,2,3\n7,3,11"])
def test_the_header_option_leaves_a_complete_b_whole(save, text):
    assert_array_equal(read_rhs(save("b.csv", text), 3, header=True), V)


@pytest.mark.parametrize(
    "text",
    [
        "0,2,,1\n4,1,,-1\n2,-3,,5\n",
        "x;;y;z\n0;;2,0;1\n4;;1;-1\n2;;-3;5\n",
        "0\t\t2\t1\n4\t\t1\t-1\n2\t\t-3 + 0i\t5\n",
        "x,y,z\nkg,1/s,-\n0,2,1\n4,1,-1\n2,-3,5\n",
        "x,y,z\n[-],[1],(1/m)\n0,2,1\n4,1,-1\n2,-3,5\n",
        "x,y,z\n,m,kg\n0,2,1\n4,1,-1\n2,-3,5\n",
        "Loads\neq,x,y,z\n,m,,\np,0,2,1\nq,4,1,-1\nr,2,-3,5\n",
        "| x | y | z |\n|---|--:|:-:|\n| 0 | 2 | 1 |\n| 4 | 1 | -1 |\n| 2 | -3 | 5 |\n",
        ",x,y,z\nidx,,,\n0,0,2,1\n1,4,1,-1\n2,2,-3,5\n",
    ],
)
def test_empty_columns_and_units_are_passed_over(save, text):
    assert_array_equal(read_matrix(save("a.csv", text)), M)


@pytest.mark.parametrize(
    "text",
    [
        "3\n0 2 1 7\n4 1 -1 3\n2 -3 5 11\n",
        "3 3\n0 2 1 7\n4 1 -1 3\n2 -3 5 11\n",
        "3\n0 2 1\n4 1 -1\n2 -3 5\n7 3 11\n",
        "3\n0 2 1\n4 1 -1\n2 -3 5\n\n7\n3\n11\n",
        "Exercise 4\n3;;;\n0;2,0;1;7\n4;1;-1;3\n2;-3;5;11\n",
    ],
)
@pytest.mark.parametrize("flags", [(), ("--augmented",), ("--header",)])
def test_a_system_under_its_size(run, text, flags):
    Path("system.txt").write_text(text)
    assert_allclose(run("solve", "system.txt", *flags, "--json").json["x"], X)
    assert_array_equal(read_matrix("system.txt"), np.column_stack([M, V]))


@pytest.mark.parametrize("size", ["3", "3 3"])
@pytest.mark.parametrize("b", ["3\n7 3 11", "3\n7\n3\n11", "3 1\n7\n3\n11"])
def test_a_matrix_and_a_b_under_their_sizes(save, size, b):
    assert_array_equal(read_matrix(save("a.txt", f"{size}\n{ROWS}")), M)
    assert_array_equal(read_rhs(save("b.txt", b), 3), V)


def test_a_size_as_wide_as_the_rows_is_not_guessed(run):
    Path("m.txt").write_text("2 2\n2 1\n1 3\n")
    for command in (["echelon"], ["factor"], ["check"], ["solve", "--rectangular"]):
        status, _, err = run(*command, "m.txt")
        assert status == 2 and "line 1: '2 2' may be the size" in err
    assert read_matrix("m.txt", header=True).tolist() == [[2, 1], [1, 3]]
    assert read_matrix("m.txt", header=False).shape == (3, 2)
    assert run("solve", "m.txt", "--json").json["shape"] == [2, 2]


def test_numbers_that_only_resemble_a_size_are_kept(save):
    assert read_matrix(save("a.txt", "1 2\n3 4")).tolist() == [[1, 2], [3, 4]]
    assert read_rhs(save("b.txt", "3\n7\n3\n11"), 4).tolist() == [3, 7, 3, 11]
    with pytest.raises(ValueError, match="line 2: 3 values, but line 1 has 1; if that is the size"):
        read_matrix(save("a.txt", f"4\n{ROWS}"))


def zipped(*names):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name in names:
            archive.writestr(name, "content")
    return content.getvalue()


FOREIGN = [
    ("a.xlsx", zipped("[Content_Types].xml", "xl/workbook.xml"), "a spreadsheet. Save the sheet as CSV"),
    ("a.xls", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(99), "a spreadsheet"),
    ("a.pt", zipped("a/data.pkl", "a/data/0"), "a PyTorch file. Load it with torch.load"),
    ("a.safetensors", b"\x38" + bytes(7) + b'{"a":{"dtype":"F64"}}', "a safetensors file"),
    ("a.h5", b"\x89HDF\r\n\x1a\n" + bytes(99), "an HDF5 file.*h5py"),
    ("a.mat", b"\x89HDF\r\n\x1a\n" + bytes(199), "an HDF5 file"),
    ("a.mat", gzip.compress(octave("A", "matrix", ROWS).encode()), "compressed with gzip.*save -z.*-v7"),
    ("a.mtx", gzip.compress(b"%%MatrixMarket"), r"compressed with gzip.*add \.gz"),
    ("a.csv.bz2", bz2.compress(ROWS.encode()), "compressed, but not with gzip"),
    ("a.csv.xz", lzma.compress(ROWS.encode()), "compressed, but not with gzip"),
    ("a.tar.gz", gzip.compress(tarfile.TarInfo("a/a.mtx").tobuf()), "a tar archive"),
    ("a.pkl", pickle.dumps(M), "a Python pickle"),
    ("a.csv", zipped("a.npy"), r"a NumPy archive.*\.npz"),
    ("a.zip", zipped("a.csv"), "a zip archive"),
    ("a.txt", f"The matrix:\n```text\n{ROWS}```\n", "Markdown with a code fence"),
    ("a.json", "[[1, 2],\n [3, 4]]", "a list in brackets"),
    ("a.m", "A = [1 2; 3 4];", "a list in brackets"),
]


@pytest.mark.parametrize(("name", "content", "message"), FOREIGN, ids=[case[0] for case in FOREIGN])
def test_another_format_is_named_with_the_way_to_convert_it(save, name, content, message):
    with pytest.raises(ValueError, match=f"{name}: this is {message}"):
        read_matrix(save(name, content))


def test_text_is_read_whatever_it_is_called(save):
    assert_array_equal(read_matrix(save("export.xls", ROWS)), M)
