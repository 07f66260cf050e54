"""The `pivotsolve` command, as a user meets it."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from support import BLOCKED, SINGULAR, M, V, X

import pivotsolve as ps
from pivotsolve.cli._output import printable
from pivotsolve.files import protect, read_matrix
from pivotsolve.runtime import devices
from pivotsolve.testing import assert_lu, assert_solves, random_matrix, wilkinson


def test_solve_shows_its_findings(run):
    status, out, err = run("solve", "a.csv", "b.csv")
    assert (status, err) == (0, "")
    for text in (
        devices.find_device(None).name,
        "workgroup",
        "time",
        "rcond",
        "backward error",
        "[1. 2. 3.]",
    ):
        assert text in out


def test_solve_without_b_says_so(run):
    assert "b = A·1" in run("solve", "a.csv").out
    document = run("solve", "a.csv", "--json").json
    assert (document["b"], document["ok"]) == ("ones", True)
    assert_allclose(document["x"], 1)
    assert 1 <= document["rcond"] * np.linalg.cond(M, 1) * (1 + 1e-12) <= 3


def test_solve_writes_every_bit(run, strategy):
    ab = random_matrix((BLOCKED, BLOCKED + 2))
    scipy.io.mmwrite("ab.mtx", ab)
    document = run("solve", "ab.mtx", "--augmented", "-o", "x.csv", "--strategy", strategy, "--json").json
    assert document["strategy"] == [strategy]
    a, b = ab[:, :BLOCKED], ab[:, BLOCKED:]
    assert_array_equal(np.loadtxt("x.csv", delimiter=","), ps.solve(a, b, strategy=strategy))


def test_solve_a_batch_in_single_precision(run):
    a = np.stack([M, 2 * M])
    np.savez("system.npz", stiffness=a, load=V)
    names = ("--name", "stiffness", "--rhs-name", "load")
    assert (
        run("solve", "system.npz", "system.npz", *names, "--precision", "single", "-o", "x.npy").status == 0
    )
    assert np.load("x.npy").dtype == np.float32
    assert_solves(a.astype(np.float32), np.load("x.npy"), V)


def test_complex_numbers_in_json_are_pairs(run):
    np.save("b.npy", V * (1 + 2j))
    assert_allclose(run("solve", "a.csv", "b.npy", "--json").json["x"], np.stack([X, 2 * X], axis=1))


def test_options_settle_an_ambiguous_file(run):
    Path("ab.txt").write_text("0\t1\t2\t3\n0\t2,000\t1\t7\n4\t1\t-1\t3\n2\t-3\t5\t11\n")
    assert "decimals or thousands" in run("solve", "ab.txt", "--augmented", "--header").err
    assert_allclose(
        run("solve", "ab.txt", "--augmented", "--header", "--decimal", ",", "--json").json["x"], X
    )


def test_a_singular_matrix_fails_and_keeps_the_old_output(run):
    np.save("singular.npy", SINGULAR)
    Path("x.csv").write_text("old")
    status, _, err = run("solve", "singular.npy", "b.csv", "-o", "x.csv")
    assert status == 1 and "singular" in err
    assert Path("x.csv").read_text() == "old"


def test_ill_conditioning_warns_and_inaccuracy_fails(run):
    np.save("ill.npy", np.diag([1, 1, 1e-20]))
    result = run("solve", "ill.npy", "--json")
    assert (result.status, result.json["ok"]) == (0, False)
    assert "warning: An ill-conditioned" in result.err

    np.savez("growth.npz", a=wilkinson(200), b=wilkinson(200) @ np.cos(np.arange(200)))
    status, _, err = run("solve", "growth.npz", "growth.npz")
    assert status == 1 and "pivot growth" in err


@pytest.mark.parametrize("shape", [(BLOCKED, 40), (40, BLOCKED)])
def test_factor_writes_scipys_form(run, shape):
    a = random_matrix(shape)
    np.save("m.npy", a)
    assert [run("factor", "m.npy").status for _ in range(2)] == [0, 0]
    assert_lu(a, **np.load("m.lu.npz"))


def test_factor_warns_of_a_zero_pivot(run):
    np.save("singular.npy", SINGULAR)
    result = run("factor", "singular.npy", "-o", "f.mat", "--json")
    assert (result.status, result.json["info"]) == (0, 3) and "column 2" in result.err
    assert scipy.io.loadmat("f.mat")["lu"][2, 2] == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("solve", "Missing argument"),
        ("solve gone.mtx", "gone.mtx: No such file"),
        ("solve [red]a:smile:\x1b.csv", r"[red]a:smile:\x1b.csv: No such file"),
        ("solve wide.csv", "add --augmented"),
        ("solve a.csv --augmented", "more columns than rows"),
        ("solve wide.csv b.csv --augmented", "takes one file"),
        ("solve a.csv wide.csv", "needs 3 rows"),
        ("solve a.csv slip.csv", "slip.csv: line 1: 'O' is taken as a header"),
        ("factor slip.csv --no-header", "line 1, column 1: 'O'"),
        ("solve nan.csv", "nan.csv: entry (2, 1), counted from 1, is nan"),
        ("solve largest.csv", "A·1 overflows float64"),
        ("solve large.csv --precision single", "do not fit in float32"),
        (
            "solve a.csv tiny.csv --precision single",
            "entry (1), counted from 1, is 1e-50, and would become 0",
        ),
        ("factor tiny.csv --single", "smallest entries do not fit in float32"),
        ("solve a.csv --rhs-name b", "only .npz and binary .mat files"),
        ("solve a.csv --decimal x", "--decimal must be"),
        ("solve a.csv --precision half", "half"),
        ("solve a.csv -o loop.csv", "loop.csv: Too many levels of symbolic links"),
        ("solve a.csv --strategy fast", "unknown strategy 'fast'"),
        ("solve a.csv --device nonesuch", "device='nonesuch' matches no device"),
        ("solve a.csv -o x.xlsx", "must end in"),
        ("solve a.csv -o gone/x.csv", "No such folder"),
        ("solve a.csv b.csv -o ./b.csv", "is an input"),
        ("solve huge.mtx", "GiB"),
        ("factor a.csv -o f.csv", ".npz, .mat"),
        ("check nan.csv", "is nan"),
        ("check --strategy fast", "unknown strategy"),
        ("check --junit-xml gone/report.xml", "No such folder"),
        ("check --only-files", "at least one file"),
        ("check a.csv --only-files --positive-definite", "which --only-files leaves out"),
        ("check --max-cond 10", "at least one file"),
        ("check a.csv --max-cond nan", "--max-cond must be finite"),
        ("check a.csv --max-backward-error -1", "at least 0"),
        ("check --solver solve", "module:function"),
        ("check --solver nonesuch:solve", "No module named 'nonesuch'"),
        ("check --solver numpy:pi", "not a function"),
        ("check --solver numpy.linalg:solve --strategy auto", "not with --solver"),
        ("bench --plot plot.doc", ".png"),
        ("tune --seconds 0", "seconds must be positive"),
    ],
)
def test_a_mistake_gives_a_message_and_status_2(run, arguments, message):
    Path("wide.csv").write_text("1,2,3\n4,5,6")
    Path("slip.csv").write_text("O\n3\n11")
    Path("nan.csv").write_text("1,2\nnan,4")
    Path("tiny.csv").write_text("1e-50\n2e-50\n3e-50")
    Path("loop.csv").symlink_to("loop.csv")
    Path("largest.csv").write_text("1e308,1e308\n1,2")
    Path("large.csv").write_text("1e300")
    Path("huge.mtx").write_text("%%MatrixMarket matrix coordinate real general\n9999999 9999999 1\n1 1 1")
    status, out, err = run(*arguments.split())
    assert (status, out) == (2, "")
    assert message in err
    result = run(*arguments.split(), "--json")
    assert (result.status, result.json["ok"]) == (2, False)
    assert message in printable(result.json["error"])


def test_a_b_in_the_file_is_used(run):
    scipy.io.savemat("system.mat", {"A": M, "b": V})
    np.savez("system.npz", A=M, b=V)
    problem = {"name": "HB/small", "id": 7, "A": scipy.sparse.csc_array(M), "b": V[:, None], "aux": {"c": X}}
    scipy.io.savemat("collection.mat", {"Problem": problem})
    for path in ("system.mat", "system.npz", "collection.mat"):
        document = run("solve", path, "--json").json
        assert (document["b"], document["warnings"]) == ("file", [])
        assert_allclose(document["x"], X)
    assert "from collection.mat (Problem.b)" in run("solve", "collection.mat").out
    np.save("twice.npy", 2 * V)
    assert_allclose(run("solve", "system.mat", "twice.npy", "--json").json["x"], 2 * X)


def test_a_b_by_another_name_is_pointed_out(run):
    scipy.io.savemat("system.mat", {"K": M, "load": V, "count": 3})
    result = run("solve", "system.mat", "--name", "K", "--json")
    assert result.json["b"] == "ones" and "also holds load." in result.json["warnings"][0]
    assert "--rhs-name" in result.err
    assert_allclose(run("solve", "system.mat", "--name", "K", "--rhs-name", "load", "--json").json["x"], X)


def test_options_settle_row_labels_and_pages(run):
    Path("indexed.csv").write_text("i,b\n0,7\n1,3\n2,11\n")
    assert "--row-labels" in run("solve", "a.csv", "indexed.csv").err
    assert_allclose(run("solve", "a.csv", "indexed.csv", "--row-labels", "--json").json["x"], X)
    scipy.io.savemat("pages.mat", {"A": np.stack([M, 2 * M], axis=2)})
    assert "--pages last" in run("solve", "pages.mat", "b.csv").err
    assert_allclose(run("solve", "pages.mat", "b.csv", "--pages", "last", "--json").json["x"], [X, X / 2])


def test_half_precision_is_widened_before_b_is_made(run):
    np.save("half.npy", np.array([[2048, 1, 0], [1, 1.001, 0], [0, 0, 1]], np.float16))
    assert_allclose(run("solve", "half.npy", "--json").json["x"], 1, rtol=1e-6)


def test_a_negligible_entry_may_become_zero_but_not_in_silence(run):
    np.save("tail.npy", np.where(M == 0, 1e-50, M))
    result = run("solve", "tail.npy", "b.csv", "--precision", "single", "--json")
    assert result.status == 0 and "entry (1, 1), counted from 1, is 1e-50" in result.json["warnings"][0]
    assert_allclose(result.json["x"], X, rtol=1e-5)


def test_json_names_the_singular_member(run):
    np.save("batch.npy", np.stack([M, SINGULAR, M]))
    result = run("solve", "batch.npy", "--json", "-o", "x.npy")
    assert (result.status, result.json["ok"], result.json["singular"]) == (1, False, [[1]])
    assert "member 1 of the batch" in result.json["error"] and "solve_report" not in result.out + result.err
    assert not Path("x.npy").exists()


@pytest.mark.parametrize(
    "arguments",
    [
        "check --junit-xml a.csv b.csv",
        "check --junit-xml build.xml",
        "tune -o a.csv",
        "tune -o package.json",
        "bench --plot paper.pdf",
        "factor a.csv -o system.npz",
        "solve a.csv -o b.csv",
        "solve a.csv --rectangular -o b.csv",
        "solve matrix.npy -o b.csv",
        "solve a.csv b.csv -o system.npz",
        "solve a.csv b.csv -o matrix.npy",
        "solve a.csv b.csv -o link.npy",
        "solve a.csv b.csv -o notes.txt",
        "solve a.csv b.csv -o loads.csv",
        "solve matrix.npy b.csv -o a.csv",
    ],
)
def test_no_output_replaces_another_kind_of_file(run, arguments):
    np.savez("system.npz", A=M, b=V, x=X)
    np.save("matrix.npy", M)
    Path("link.npy").symlink_to("matrix.npy")
    texts = {"build.xml": "<project/>", "package.json": "{}", "paper.pdf": "%PDF-1.4", "notes.txt": "to do"}
    for name, text in (texts | {"loads.csv": "load\n7\n3\n11"}).items():
        Path(name).write_text(text)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, _, err = run(*arguments.split())
    assert status == 2 and "would be lost" in err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("suffix", ["csv", "mtx.gz", "npy", "npz", "mat"])
def test_a_solution_replaces_an_earlier_one(run, suffix):
    np.save("two.npy", np.stack([V, 2 * V], axis=1))
    Path(f"x.{suffix}").touch()
    for b in ("two.npy", "b.csv", "a.csv", "a.csv"):
        assert run("solve", "a.csv", b, "-o", f"x.{suffix}").status == 0
    assert_allclose(read_matrix(f"x.{suffix}"), np.eye(3), atol=1e-15)


def test_devices(run):
    listed = run("devices", "--json").json
    assert [entry["name"] for entry in listed] == [device.name for device in ps.devices()]
    assert listed[devices.find_device(None).index]["persistent"] is True
    assert "safe, with the" in run("devices").out


def test_devices_says_how_to_get_a_runtime(run, monkeypatch):
    monkeypatch.setattr(devices, "devices", list)
    status, _, err = run("devices")
    assert status == 2 and "pivotsolve[cpu]" in err and "PoCL" in err


def test_bench_times_every_strategy_and_plots(run):
    document = run("bench", "--max-n", "16", "--plot", "plot.svg", "--json").json
    assert document["faults"] == []
    for name in ("auto", "relaunch", "persistent", "workgroup", "scipy"):
        assert document["ms"][name]["16"] > 0
        assert name in Path("plot.svg").read_text()
    protect.require_plot(Path("plot.svg"))  # a second run may replace it


def test_tune_saves_where_it_is_told(run):
    status, out, err = run("tune", "-o", "profile.json", "--seconds", "1e-9")
    assert status == 0 and "PIVOTSOLVE_PROFILE" in out and "too few" in err
    assert json.loads(Path("profile.json").read_text())["version"] == 1
    assert run("tune", "-o", "profile.json", "--seconds", "1e-9").status == 0


def test_python_dash_m():
    output = subprocess.check_output([sys.executable, "-m", "pivotsolve", "--version"], text=True)
    assert output == f"pivotsolve {ps.__version__}\n"
