"""The `pivotsolve` command, as a user meets it."""

import json
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
import pytest
import scipy.io
from numpy.testing import assert_allclose, assert_array_equal
from support import BLOCKED, SINGULAR, M, V, X

import pivotsolve as ps
from pivotsolve.cli import _gate, main
from pivotsolve.runtime import devices
from pivotsolve.testing import assert_lu, assert_solves, random_matrix, wilkinson

QUICK_CHECK = ("check", "--dtype", "float64", "--strategy", "workgroup")


class Run(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs the command in a folder that holds a.csv and b.csv."""
    monkeypatch.chdir(tmp_path)
    np.savetxt("a.csv", M, delimiter=",")
    np.savetxt("b.csv", V)

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(arguments)
        return Run(stop.value.code, *capsys.readouterr())

    return run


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
    assert_solves(a, np.load("x.npy"), V)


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
    status, _, err = run("solve", "singular.npy", "-o", "x.csv")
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
    assert run("factor", "m.npy").status == 0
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
        ("solve large.csv --precision single", "do not fit in float32"),
        ("solve a.csv --strategy fast", "unknown strategy 'fast'"),
        ("solve a.csv --device nonesuch", "matches no OpenCL device"),
        ("solve a.csv -o x.xlsx", "must end in"),
        ("solve a.csv -o gone/x.csv", "No such folder"),
        ("solve a.csv b.csv -o ./b.csv", "is an input"),
        ("solve huge.mtx", "GiB"),
        ("factor a.csv -o f.csv", ".npz, .mat"),
        ("check nan.csv", "is nan"),
        ("check --strategy fast", "unknown strategy"),
        ("check --junit-xml gone/report.xml", "No such folder"),
        ("bench --plot plot.doc", ".png"),
        ("tune --seconds 0", "positive"),
    ],
)
def test_a_mistake_gives_a_message_and_status_2(run, arguments, message):
    Path("wide.csv").write_text("1,2,3\n4,5,6")
    Path("slip.csv").write_text("O\n3\n11")
    Path("nan.csv").write_text("1,2\nnan,4")
    Path("large.csv").write_text("1e300")
    Path("huge.mtx").write_text("%%MatrixMarket matrix coordinate real general\n9999999 9999999 1\n1 1 1")
    status, out, err = run(*arguments.split())
    assert (status, out) == (2, "")
    assert message in err


def test_devices(run):
    listed = run("devices", "--json").json
    assert [entry["name"] for entry in listed] == [device.name for device in ps.devices()]
    assert listed[devices.find_device(None).index]["persistent"] is True
    assert "safe, with the" in run("devices").out


def test_devices_says_how_to_get_a_runtime(run, monkeypatch):
    monkeypatch.setattr(devices, "devices", list)
    status, _, err = run("devices")
    assert status == 2 and "pivotsolve[cpu]" in err and "PoCL" in err


def test_check_passes_and_reports_as_junit(run):
    name = "<a> & \x01.npy"
    np.save(name, random_matrix(BLOCKED))
    result = run("check", name, "--dtype", "float64", "--junit-xml", "report.xml", "--json")
    assert (result.status, result.json["failed"], result.json["skipped"]) == (0, 0, 0)
    (suite,) = ElementTree.parse("report.xml").getroot()
    assert int(suite.get("tests")) == len(suite) == result.json["passed"]
    own = [case.get("classname") for case in suite if case.get("name") == r"<a> & \x01.npy"]
    assert own == ["relaunch.float64", "persistent.float64", "workgroup.float64"]


def test_check_skips_an_unsafe_strategy_unless_it_is_named(run, monkeypatch):
    monkeypatch.setattr(_gate, "unsupported_reason", lambda *_: "it read stale data")
    monkeypatch.setattr(_gate, "built_in", lambda dtypes: [("only", "float64", random_matrix(BLOCKED))])
    status, out, _ = run("check", "--dtype", "float64")
    assert status == 0 and "skipped: it read stale data" in out and "2 passed, 1 skipped" in out
    assert run("check", "--strategy", "persistent").status == 2


BROKEN = """
import sys
from pivotsolve.cli import main
from pivotsolve.runtime.opencl import programs

file, old, new, *arguments = sys.argv[1:]
read_file = programs.read_file
assert old in read_file(file)
programs.read_file = lambda name: read_file(name).replace(old, new) if name == file else read_file(name)
main(arguments)
"""


def test_a_broken_kernel_fails_check(tmp_path):
    """An error in the tenth digit of one product."""
    fault = ("update/gemv.cl", "+ sum;", "+ sum * (real)1.000000001;")
    command = [sys.executable, "-c", BROKEN, *fault, *QUICK_CHECK, "--junit-xml", "report.xml"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 1 and "FAILED" in result.stdout, result.stderr
    assert ElementTree.parse(tmp_path / "report.xml").findall(".//testcase[@name='random']/failure")


@pytest.mark.parametrize(
    ("function", "spoil", "a", "message"),
    [
        ("lu_factor", lambda r: (r[0] * (1 + 1e-9), r[1]), M, "LU is not PA"),
        ("solve", lambda x: x * (1 + 1e-9), M, "does not solve"),
        ("solve_report", lambda r: ps.Report(**vars(r) | {"ok": np.False_}), M, "would warn"),
        ("solve_report", lambda r: ps.Report(**vars(r) | {"ok": np.True_}), np.diag([1, 1, 1e-20]), "silent"),
    ],
)
def test_the_gate_takes_no_excuse_that_scipy_does_not_need(monkeypatch, function, spoil, a, message):
    right = getattr(_gate, function)
    monkeypatch.setattr(_gate, function, lambda *args, **kwargs: spoil(right(*args, **kwargs)))
    with pytest.raises(AssertionError, match=message):
        _gate.examine(_gate.reference_for(a), "workgroup", devices.find_device(None))


def test_bench_times_every_strategy_and_plots(run):
    document = run("bench", "--max-n", "16", "--plot", "plot.svg", "--json").json
    assert document["faults"] == []
    for name in ("auto", "relaunch", "persistent", "workgroup", "scipy"):
        assert document["ms"][name]["16"] > 0
        assert name in Path("plot.svg").read_text()


def test_tune_saves_where_it_is_told(run):
    status, out, err = run("tune", "-o", "profile.json", "--seconds", "1e-9")
    assert status == 0 and "PIVOTSOLVE_PROFILE" in out and "too few" in err
    assert json.loads(Path("profile.json").read_text())["version"] == 1


def test_python_dash_m():
    output = subprocess.check_output([sys.executable, "-m", "pivotsolve", "--version"], text=True)
    assert output == f"pivotsolve {ps.__version__}\n"
