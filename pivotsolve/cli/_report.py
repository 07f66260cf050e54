"""The findings of `pivotsolve check`: for people, as JSON and as JUnit."""

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np

from .. import files
from ._cases import Case, Result
from ._output import print_json, print_table, printable, say

FAILURES_SHOWN = 10


class FileResult(NamedTuple):
    """A file's verdict over all of its cases, and the worst figures in its own precision."""

    path: str
    shape: tuple[int, ...]
    dtype: str
    status: str
    cond: float
    backward_error: float


def file_result(case: Case, results: Sequence[Result]) -> FileResult:
    """From the case that stands for a file, and all of the file's results."""
    status = min(result.status for result in results)  # failed, else passed, else skipped
    measured = [
        (r.cond, r.backward_error) for r in results if r.dtype == case.dtype and r.status != "skipped"
    ]
    cond, error = np.max(measured or [(math.nan, math.nan)], axis=0).tolist()
    return FileResult(case.label, case.a.shape, case.dtype, status, cond, error)


def print_as_json(results: Sequence[Result], own: Sequence[FileResult], device: str | None) -> None:
    counts = Counter(result.status for result in results)
    totals = {status: counts[status] for status in ("passed", "failed", "skipped")}
    lists = {"files": [file._asdict() for file in own], "results": [result._asdict() for result in results]}
    print_json({"device": device, **totals, **lists})


def print_for_people(results: Sequence[Result], own: Sequence[FileResult], title: str) -> None:
    strategies = list(dict.fromkeys(result.strategy for result in results))
    rows = [
        [dtype, *(_tally([r for r in results if (r.dtype, r.strategy) == (dtype, s)]) for s in strategies)]
        for dtype in dict.fromkeys(result.dtype for result in results)
    ]
    print_table(["", *strategies], rows, title)
    for path, shape, dtype, status, cond, error in own:
        facts = [" x ".join(map(str, shape)), dtype, _figures(cond, error)]
        say(f"{path}: {status}; {', '.join(filter(None, facts))}")
    for reason in dict.fromkeys(result.message for result in results if result.status == "skipped"):
        say(f"skipped: {reason}")
    failures = [result for result in results if result.status == "failed"]
    for result in failures[:FAILURES_SHOWN]:
        say(f"FAILED {result.case}, {result.dtype}, {result.strategy}: {result.message}")
    if len(failures) > FAILURES_SHOWN:
        say(f"and {len(failures) - FAILURES_SHOWN} more, which --json and --junit-xml list")
    say(_tally(results))


def _tally(results: Sequence[Result]) -> str:
    return ", ".join(
        f"{count} {status}" for status, count in sorted(Counter(r.status for r in results).items())
    )


def _figures(cond: float, error: float) -> str:
    named = {"cond": cond, "backward error": error}
    return ", ".join(f"{name} {value:.3g}" for name, value in named.items() if not math.isnan(value))


def write_junit(path: Path, results: Sequence[Result], subject: str) -> None:
    counts = Counter(result.status for result in results)
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(
        root,
        "testsuite",
        name=printable(f"pivotsolve check on {subject}"),
        tests=str(len(results)),
        failures=str(counts["failed"]),
        errors="0",
        skipped=str(counts["skipped"]),
        time=f"{sum(result.seconds for result in results):.3f}",
    )
    for case, dtype, strategy, status, message, seconds, cond, error in results:
        test = ElementTree.SubElement(
            suite, "testcase", classname=f"{strategy}.{dtype}", name=printable(case), time=f"{seconds:.3f}"
        )
        if status != "passed":
            ElementTree.SubElement(
                test, "failure" if status == "failed" else status, message=printable(message)
            )
        if figures := _figures(cond, error):
            ElementTree.SubElement(test, "system-out").text = figures
    ElementTree.indent(root)
    with files.replacing(path) as file:
        ElementTree.ElementTree(root).write(file, encoding="utf-8", xml_declaration=True)
