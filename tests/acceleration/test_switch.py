"""Turning the switch on and off, its report, and the `run` command."""

import inspect
import pickle
import py_compile
import subprocess
import sys
from types import ModuleType

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose
from support import SINGULAR, M, V, X

import pivotsolve as ps
from pivotsolve.acceleration import _numpy, _scipy, rules


def test_names_that_were_imported_before_or_after_are_replaced_and_restored(monkeypatch):
    original, ufuncs = scipy.linalg.solve, np.linalg._linalg._umath_linalg
    monkeypatch.setitem(sys.modules, "library", library := ModuleType("library"))
    library.early, library.of_numpy = scipy.linalg.solve, np.linalg.solve
    with ps.accelerate("scipy", "numpy", always=True) as switch:
        library.late = held = scipy.linalg.solve
        assert pickle.loads(pickle.dumps(held)) is held
        assert (inspect.signature(held), held.__doc__) == (inspect.signature(original), original.__doc__)
        assert np.linalg.solve is library.of_numpy
        assert_allclose([solve(M, V) for solve in (library.early, library.late, library.of_numpy)], [X] * 3)
    assert library.early is library.late is scipy.linalg.solve is original
    assert np.linalg._linalg._umath_linalg is ufuncs
    assert_allclose(held(M, V), X)
    assert switch.taken == {"scipy.linalg.solve": 2, "numpy.linalg.solve": 1}


def test_the_newest_switch_is_in_charge_and_any_order_of_undoing_restores():
    original = scipy.linalg.inv
    first, second = ps.accelerate("scipy", "numpy", always=True), ps.accelerate("scipy")
    scipy.linalg.inv(M), np.linalg.inv(M)
    third = ps.accelerate("scipy", always=True)
    second.undo(), third.undo()
    scipy.linalg.inv(M)
    first.undo(), first.undo()
    assert scipy.linalg.inv is original
    assert first.taken == {"numpy.linalg.inv": 1, "scipy.linalg.inv": 1}
    assert second.declined == {"scipy.linalg.inv": 1}


def test_the_report_has_counts_and_reasons_and_our_failures_go_to_the_original(monkeypatch):
    def broken(*_, **__):
        raise ps.DeviceError("the card has gone")

    with ps.accelerate("scipy", always=True) as switch:
        scipy.linalg.det(M), scipy.linalg.det(SINGULAR.tolist())
        monkeypatch.setitem(_scipy._FUNCTIONS, "solve", broken)
        assert_allclose(scipy.linalg.solve(M, V), X)
    *table, last = str(switch).splitlines()
    assert table == [
        "function               taken  declined  why",
        "scipy.linalg.det           1         1  not a NumPy array (1)",
        "scipy.linalg.solve         0         1  the card has gone (1)",
    ]
    assert last.startswith("Compiling and loading kernels took")


def test_a_library_that_cannot_be_patched_is_left_alone_and_named(monkeypatch):
    monkeypatch.setitem(_numpy._UFUNCS, "renamed", ps.inv)
    with ps.accelerate("numpy", always=True) as switch:
        assert_allclose(np.linalg.solve(M, V), X)
    assert "numpy was left alone" in str(switch)
    with pytest.raises(ValueError, match="not 'pytorch'"):
        ps.accelerate("pytorch")


def test_no_library_is_imported_until_the_program_does_so():
    script = """
import sys, numpy, pivotsolve
switch = pivotsolve.accelerate()
print([name for name in ("torch", "jax", "cupy", "scipy.linalg") if name in sys.modules])
from scipy.linalg import inv
inv(numpy.eye(2))
print(*switch.declined)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\nscipy.linalg.inv\n"


PROGRAM = """
import sys, warnings
print(__name__, __file__, __spec__ and __spec__.name, sys.argv, sys.path[0], input())
import numpy
from scipy.linalg import inv
print(inv(numpy.array([[0.0, 2, 0], [4, 0, 0], [0, 0, 1]]))[0, 1])
warnings.warn("careful")
if __spec__:
    sys.exit(7)
raise ValueError("its own")
"""


@pytest.mark.parametrize("program", [["folder/program.py"], ["-m", "folder.program"]], ids=" ".join)
def test_run_is_python_with_the_switch_on(tmp_path, program):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/program.py").write_text(PROGRAM)
    ours, theirs = (
        subprocess.run(
            [sys.executable, *command, *program, "--help", "--", "--json", "-m", "a b"],
            cwd=tmp_path,
            input="typed",
            capture_output=True,
            text=True,
        )
        for command in (["-m", "pivotsolve", "run", "--report", "--always"], [])
    )
    assert (ours.returncode, ours.stdout) == (theirs.returncode, theirs.stdout)
    assert ours.stdout.endswith("0.25\n")
    assert ours.stderr.startswith(theirs.stderr)
    assert "scipy.linalg.inv 1 0" in " ".join(ours.stderr.split())


SHOW = """
import sys, atexit, secrets, folder.other
print(sorted(globals()), __file__, sys.path[0], secrets.KEY, sys.excepthook is sys.__excepthook__)
atexit.register(lambda: print(repr(sys.last_value)))
import numpy, scipy.linalg
try:
    scipy.linalg.inv(numpy.ones((2, 3)))
except ValueError:
    raise KeyboardInterrupt
"""


@pytest.mark.parametrize(
    "program", [["folder/../show.py"], ["show.pyc"], ["-m", "folder.show"]], ids=" ".join
)
def test_run_gives_pythons_globals_modules_and_traceback(tmp_path, program):
    (tmp_path / "folder").mkdir()
    texts = {"show": SHOW, "folder/show": SHOW, "folder/other": "", "secrets": "KEY, randbits = 'own', int"}
    for name, text in (texts | {"folder/__init__": "import sys; print(sys.argv)"}).items():
        (tmp_path / f"{name}.py").write_text(text)
    py_compile.compile(tmp_path / "show.py", tmp_path / "show.pyc")
    installed = "import sys; sys.path[0] = 'bin'; from pivotsolve.cli import main; main()"
    ours, theirs = (
        subprocess.run([*start, *program], cwd=tmp_path, capture_output=True, text=True)
        for start in ([sys.executable, "-c", installed, "run"], [sys.executable])
    )
    assert (ours.returncode, ours.stdout, ours.stderr) == (theirs.returncode, theirs.stdout, theirs.stderr)
    assert ours.stdout.endswith("own True\nKeyboardInterrupt()\n")


def test_run_names_a_missing_script(run):
    assert run("run", "absent.py")[::2] == (2, "error: absent.py: No such file or directory\n")


@pytest.mark.parametrize(
    ("count", "n", "taken"),
    [
        (1, 4, set()),
        (16384, 9, set()),
        (1, 128, {"solve", "inv", "lu", "lu_factor"}),
        (10**6, 4, {"solve", "inv", "lu_solve", "tridiagonal_solve"}),
        (1, 4096, set(rules.CARD_SIZES)),
    ],
)
def test_a_card_takes_the_calls_that_gain_more_than_microseconds(count, n, taken):
    assert {name for name in rules.CARD_SIZES if not rules.against_card(name, n, count * n * n)} == taken
