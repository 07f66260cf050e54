"""The command `check`."""

import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal, NamedTuple
from xml.etree import ElementTree

import numpy as np
import typer

from .. import files
from ..bench.libraries import FAMILIES
from ..bench.progress import progress
from ..errors import DeviceError
from ..runtime.devices import Device, find_device
from ..runtime.opencl.programs import no_float64
from ..runtime.transfer import Array
from ..strategies import resolve
from ..tuning.profiles import DTYPES, dtypes_of
from . import _gate as gate
from . import _options as options
from ._output import NUMERICAL_FAILURE, print_json, print_table, printable, say

FAILURES_SHOWN = 10


class Result(NamedTuple):
    case: str
    dtype: str
    strategy: str
    status: Literal["passed", "failed", "skipped"]
    message: str = ""
    seconds: float = 0


def check(
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="FILES", help="Your own matrices, to check as well.")
    ] = None,
    junit_xml: Annotated[Path | None, typer.Option(help="Write a JUnit report to this file.")] = None,
    strategy: Annotated[
        list[str] | None, typer.Option(help=f"May be repeated. Default: {', '.join(FAMILIES)}.")
    ] = None,
    dtype: Annotated[
        list[options.DTypeName] | None, typer.Option(help="May be repeated. Default: all.")
    ] = None,
    device: options.Device = None,
    as_json: options.Json = False,
    name: options.Name = None,
    decimal: options.Decimal = None,
    header: options.Header = None,
) -> None:
    """Run every strategy and dtype against SciPy, on hard matrices and on your files: a gate for CI."""
    target = find_device(device)
    strategies = [resolve(each, (), np.dtype(float)) for each in dict.fromkeys(strategy or FAMILIES)]
    dtypes = [str(each) for each in dict.fromkeys(dtype or DTYPES)]
    if junit_xml:
        files.check_destination(junit_xml)
        options.protect_inputs(junit_xml, paths or [])
    own = {str(path): _read(path, name, decimal, header, dtypes) for path in paths or []}

    # What the device cannot do is reported as skipped, unless it was asked for by name.
    missing = {
        each: f"{target.name} has no double precision" for each in dtypes if each not in dtypes_of(target)
    }
    if dtype and missing:
        raise no_float64(target)
    unsafe = gate.unsafe_strategies(target, strategies)
    if strategy and unsafe:
        raise DeviceError(
            "; ".join(f"{each} is not safe on {target.name}: {why}" for each, why in unsafe.items())
        )

    cases = gate.built_in(dtypes)
    shapes = [(a.shape, each) for _, each, a in cases if each not in missing]
    cases += [(label, each, a) for label, a in own.items() for each in dtypes if _suits(a, each, dtypes)]
    results = []
    with progress(len(cases)) as show:
        show("building kernels", 0)
        gate.build_ahead(shapes, [each for each in strategies if each not in unsafe], target)
        for done, (label, each, a) in enumerate(cases):
            show(f"{each}: {printable(label)}", done)
            results += _run(label, each, a, strategies, target, missing | unsafe)

    counts = Counter(result.status for result in results)
    if junit_xml:
        _write_junit(junit_xml, results, target)
    if as_json:
        totals = {status: counts[status] for status in ("passed", "failed", "skipped")}
        print_json({"device": target.name, **totals, "results": [result._asdict() for result in results]})
    else:
        _print(results, dtypes, strategies, target)
    if counts["failed"]:
        raise typer.Exit(NUMERICAL_FAILURE)


def _read(
    path: Path, name: str | None, decimal: str | None, header: bool | None, dtypes: Sequence[str]
) -> Array:
    a = files.read_matrix(path, name=name, decimal=decimal, header=header)
    files.require_finite(a, path)
    if a.size == 0:
        raise ValueError(f"{path}: the matrix is empty")
    if not any(_suits(a, dtype, dtypes) for dtype in dtypes):
        raise ValueError(f"{path}: the matrix is complex, so --dtype must name a complex type")
    return a


def _suits(a: Array, dtype: str, dtypes: Sequence[str]) -> bool:
    """A file is checked as what it is, real or complex; a real one as complex if no real type is wanted."""
    as_complex = a.dtype.kind == "c" or all("complex" in each for each in dtypes)
    return as_complex == ("complex" in dtype)


def _run(
    label: str, dtype: str, matrix: Array, strategies: Sequence[str], device: Device, excuses: dict[str, str]
) -> list[Result]:
    with np.errstate(over="ignore"):
        a = matrix.astype(dtype, copy=False)
    unfit = excuses.get(dtype) or (
        "" if np.isfinite(a).all() else f"its largest entries do not fit in {dtype}"
    )
    reference = None if unfit else gate.reference_for(a)
    results = []
    for strategy in strategies:
        if reference is None or strategy in excuses:
            results.append(Result(label, dtype, strategy, "skipped", unfit or excuses[strategy]))
            continue
        start, message = time.perf_counter(), ""
        try:
            gate.examine(reference, strategy, device)
        except (AssertionError, ValueError, DeviceError) as error:  # the input is known to be good
            message = str(error) or type(error).__name__
        status: Literal["passed", "failed"] = "failed" if message else "passed"
        results.append(Result(label, dtype, strategy, status, message, time.perf_counter() - start))
    return results


def _tally(results: Sequence[Result]) -> str:
    return ", ".join(
        f"{count} {status}" for status, count in sorted(Counter(r.status for r in results).items())
    )


def _print(
    results: Sequence[Result], dtypes: Sequence[str], strategies: Sequence[str], device: Device
) -> None:
    rows = [
        [dtype, *(_tally([r for r in results if (r.dtype, r.strategy) == (dtype, s)]) for s in strategies)]
        for dtype in dtypes
    ]
    print_table(["", *strategies], rows, f"{device.name} ({device.platform})")
    for reason in dict.fromkeys(result.message for result in results if result.status == "skipped"):
        say(f"skipped: {reason}")
    failures = [result for result in results if result.status == "failed"]
    for result in failures[:FAILURES_SHOWN]:
        say(f"FAILED {result.case}, {result.dtype}, {result.strategy}: {result.message}")
    if len(failures) > FAILURES_SHOWN:
        say(f"and {len(failures) - FAILURES_SHOWN} more, which --json and --junit-xml list")
    say(_tally(results))


def _write_junit(path: Path, results: Sequence[Result], device: Device) -> None:
    counts = Counter(result.status for result in results)
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(
        root,
        "testsuite",
        name=printable(f"pivotsolve check on {device.name}"),
        tests=str(len(results)),
        failures=str(counts["failed"]),
        errors="0",
        skipped=str(counts["skipped"]),
        time=f"{sum(result.seconds for result in results):.3f}",
    )
    for case, dtype, strategy, status, message, seconds in results:
        test = ElementTree.SubElement(
            suite, "testcase", classname=f"{strategy}.{dtype}", name=printable(case), time=f"{seconds:.3f}"
        )
        if status != "passed":
            ElementTree.SubElement(
                test, "failure" if status == "failed" else status, message=printable(message)
            )
    ElementTree.indent(root)
    with files.replacing(path) as file:
        ElementTree.ElementTree(root).write(file, encoding="utf-8", xml_declaration=True)
