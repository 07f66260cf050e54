"""`pivotsolve check`, as a gate on pivotsolve, on the user's files and on the user's solver."""

import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from support import BLOCKED, SINGULAR, M, V

import pivotsolve as ps
from pivotsolve.cli import _gate
from pivotsolve.runtime import devices
from pivotsolve.testing import random_matrix

QUICK_CHECK = ("check", "--dtype", "float64", "--strategy", "workgroup")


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
    monkeypatch.setattr(_gate, "built_in", lambda *_: [("only", "float64", random_matrix(BLOCKED))])
    status, out, _ = run("check", "--dtype", "float64")
    assert status == 0 and "skipped: it read stale data" in out and "2 passed, 1 skipped" in out
    assert run("check", "--strategy", "persistent").status == 2


BROKEN = """
import sys
from pivotsolve.cli import main
from pivotsolve.runtime import source

file, old, new, *arguments = sys.argv[1:]
read_file = source.read_file
assert old in read_file(file)
source.read_file = lambda name: read_file(name).replace(old, new) if name == file else read_file(name)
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


def test_each_file_has_a_line_and_a_case_with_its_figures(run):
    np.save("zero.npy", 0 * M)
    arguments = (*QUICK_CHECK, "--only-files", "a.csv", "zero.npy", "--junit-xml", "report.xml")
    status, out, _ = run(*arguments)
    assert status == 0 and "zero.npy: passed; 3 x 3, float64, cond inf" in out
    document = run(*arguments, "--json").json
    assert [result["case"] for result in document["results"]] == ["a.csv", "zero.npy"]
    cond, error = (document["files"][0][figure] for figure in ("cond", "backward_error"))
    assert 1 / 3 <= cond / np.linalg.cond(M, 1) <= 1 + 1e-12 and 0 <= error < 1e-15
    figures = f"cond {cond:.3g}, backward error {error:.3g}"
    assert f"a.csv: passed; 3 x 3, float64, {figures}" in out
    assert ElementTree.parse("report.xml").findtext(".//testcase[@name='a.csv']/system-out") == figures


@pytest.mark.parametrize(
    ("a", "limit", "message"),
    [
        (M, "--max-cond 100 --max-backward-error 1e-14", ""),
        (M, "--max-cond 2", "is over --max-cond 2"),
        (np.stack([M, np.diag([1, 1, 1e-5])]), "--max-cond 100", "cond 1e+05 is over"),
        (random_matrix(BLOCKED), "--max-backward-error 1e-25", "is over --max-backward-error 1e-25"),
        (0 * M, "--max-cond 1e300", "singular"),
        (SINGULAR, "--max-backward-error 1", "singular"),
        (np.diag([1, 1, 1e-20]), "--max-backward-error 1", "singular to working precision"),
        (np.diag([1, 1, 1e-20]), "--max-cond 1e21", ""),
        (M[:2], "--max-cond 100", "the limits cannot be tested: m.npy is not square"),
    ],
)
def test_limits(run, a, limit, message):
    np.save("m.npy", a)
    result = run(*QUICK_CHECK, "--only-files", "m.npy", *limit.split(), "--json")
    verdict = (1, "failed") if message else (0, "passed")
    assert (result.status, result.json["files"][0]["status"]) == verdict
    assert message in result.json["results"][0]["message"]


def test_limits_bind_a_file_in_its_own_precision_and_no_built_in_case(run):
    np.save("double.npy", random_matrix(BLOCKED))
    np.save("single.npy", random_matrix(BLOCKED, np.float32))
    limit = ("--max-backward-error", "1e-14", "--json")
    document = run(
        "check", "double.npy", "single.npy", "--only-files", *limit, "--solver", "scipy.linalg:solve"
    ).json
    verdicts = [(file["dtype"], file["status"]) for file in document["files"]]
    assert verdicts == [("float64", "passed"), ("float32", "failed")]
    document = run(*QUICK_CHECK, "a.csv", "--max-cond", "100", "--json").json
    assert document["failed"] == 0 and "singular" in [result["case"] for result in document["results"]]


def test_a_dtype_that_would_lose_entries_is_skipped_and_skipping_all_is_no_pass(run):
    np.save("tiny.npy", M * 1e-50)
    status, out, _ = run("check", "tiny.npy", "--only-files", "--dtype", "float32", "--strategy", "workgroup")
    assert status == 1 and "tiny.npy: skipped" in out and "smallest entries do not fit in float32" in out


@pytest.fixture
def own_solver(run, monkeypatch):
    """Checks a solver with this body, in float64."""

    def check(body, *arguments):
        Path("mine.py").write_text(
            f"import sys, warnings, numpy as np, scipy.linalg as la\ndef solve(a, b):\n    {body}\n"
        )
        monkeypatch.setattr(devices, "devices", list)  # it needs no OpenCL
        return run("check", "--solver", "mine:solve", "--dtype", "float64", "--json", *arguments)

    yield check
    sys.modules.pop("mine", None)


def test_pivotsolve_passes_as_a_users_solver(run):
    result = run("check", "a.csv", "--solver", "pivotsolve:solve", "--dtype", "float64", "--json")
    assert (result.status, result.json["failed"], result.json["skipped"]) == (0, 0, 0)
    assert {"wilkinson", "batch", "a.csv"} <= {each["case"] for each in result.json["results"]}


def test_the_hard_cases_catch_a_solver_that_never_warns(own_solver):
    result = own_solver("return np.linalg.solve(a, b)")
    messages = {each["case"]: each["message"] for each in result.json["results"]}
    assert result.status == 1 and messages["random"] == messages["singular"] == messages["batch"] == ""
    assert "does not solve" in messages["wilkinson"] and "silent" in messages["hilbert"]


ALL_DTYPES = ("--dtype", "float32", "--dtype", "complex128", "--dtype", "complex64")


@pytest.mark.parametrize(
    ("body", "failing"),
    [
        ("return la.cho_solve(la.cho_factor(a), b)", set()),
        ("return la.cho_solve(la.cho_factor(a, lower=True), b)", set()),
        ("return la.solve(a, b, assume_a='pos')", set()),
        ("return la.cho_solve(la.cho_factor(a.T), b)", {"complex128", "complex64"}),
        (
            "return la.cho_solve(la.cho_factor(a + 1e-4 * np.eye(len(a))), b)",
            {"float64", "float32", "complex128", "complex64"},
        ),
    ],
)
def test_positive_definite_cases_pass_a_right_cholesky_solver_only(own_solver, body, failing):
    result = own_solver(body, "--positive-definite", *ALL_DTYPES)
    failed = {each["dtype"] for each in result.json["results"] if each["status"] != "passed"}
    assert result.status == int(bool(failed))
    assert failed == failing


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("print('solving'); x = np.linalg.solve(a, b); a[:] = b[:] = 1; return x", ""),
        ("assert b.tolist() == [7, 3, 11]; return [1, 2, 3]", ""),
        ("return np.linalg.solve(a, b) + 1e-9", "does not solve"),
        ("return np.float32([1, 2, 3.0000002])", "does not solve"),
        ("return b * np.nan", "x is nan"),
        ("warnings.warn('unsure'); return np.linalg.solve(a, b)", "UserWarning: unsure"),
        ("raise np.linalg.LinAlgError('singular')", "without trouble"),
        ("return {}['x']", "raised KeyError"),
        ("sys.exit(0)", "raised SystemExit"),
        ("pass", "returned NoneType"),
        ("return np.linalg.solve(a, b), 0", "must return x"),
    ],
)
def test_a_users_solver_on_a_users_system(own_solver, body, message):
    np.savez("system.npz", a=M, b=V)
    result = own_solver(body, "system.npz", "--only-files")
    (case,) = result.json["results"]
    assert (result.status, case["strategy"]) == (1 if message else 0, "mine:solve")
    assert message in case["message"]
