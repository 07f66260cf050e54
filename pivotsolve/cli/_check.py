"""The command `check`."""

import functools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from .. import files
from ..bench.libraries import FAMILIES
from ..bench.progress import progress
from ..errors import DeviceError
from ..files import protect
from ..runtime.device import Device, no_float64
from ..runtime.devices import find_device
from ..strategies import resolve
from ..tuning.profiles import DTYPES, dtypes_of
from . import _gate as gate
from . import _options as options
from . import _own_solver as own_solver
from . import _report as report
from ._cases import Case, Examiner, Limits, Result, cases_of, run
from ._output import NUMERICAL_FAILURE, printable


def check(
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="FILES", help="Your own matrices, to check as well.")
    ] = None,
    only_files: Annotated[bool, typer.Option("--only-files", help="Leave out the built-in cases.")] = False,
    max_cond: Annotated[
        float | None, typer.Option(help="Fail a file that is singular, or has a larger condition number.")
    ] = None,
    max_backward_error: Annotated[
        float | None, typer.Option(help="Fail a file that is singular, or is solved with a larger error.")
    ] = None,
    solver: Annotated[
        str | None, typer.Option(metavar="MODULE:FUNCTION", help="Check your own x = function(a, b) instead.")
    ] = None,
    positive_definite: Annotated[
        bool, typer.Option("--positive-definite", help="Use built-in cases that suit a Cholesky solver.")
    ] = False,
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
    row_labels: options.RowLabels = None,
    pages: options.Pages = None,
) -> None:
    """Test pivotsolve or your own solver against SciPy, on hard matrices and on your files: a gate for CI."""
    paths, limits = list(dict.fromkeys(paths or [])), _limits(max_cond, max_backward_error)
    if junit_xml:
        protect.require_report(junit_xml)
        protect.require_no_input(junit_xml, paths)
    if not paths and (only_files or limits != Limits()):
        raise ValueError("--only-files, --max-cond and --max-backward-error need at least one file")
    if only_files and positive_definite:
        raise ValueError("--positive-definite chooses the built-in cases, which --only-files leaves out")
    if solver and (strategy or device):
        raise ValueError("--strategy and --device are for pivotsolve's own solver, so not with --solver")
    dtypes = [str(each) for each in dict.fromkeys(dtype or DTYPES)]
    reading = files.Options(decimal=decimal, header=header, row_labels=row_labels, pages=pages)
    own = [cases_of(path, name, reading, dtypes, limits) for path in paths]
    built_in = [] if only_files else [Case(*each) for each in gate.built_in(dtypes, positive_definite)]

    examiners: dict[str, Examiner]
    if solver:
        target, excuses = None, {}
        examiners = {solver: functools.partial(own_solver.examine, solver=own_solver.load(solver))}
        built_in = [case for case in built_in if case.a.shape[-2] == case.a.shape[-1]]
    else:
        target = find_device(device)
        strategies = [resolve(each, (), np.dtype(float)) for each in strategy or FAMILIES]
        examiners = {
            each: functools.partial(gate.examine, strategy=each, device=target) for each in strategies
        }
        excuses = _missing(target, dtypes, bool(dtype)) | _unsafe(target, strategies, bool(strategy))

    cases = built_in + [case for group in own for case in group]
    results: list[Result] = []
    with progress(len(cases)) as show:
        if target:
            show("building kernels", 0)
            shapes = [(case.a.shape, case.dtype) for case in built_in if case.dtype not in excuses]
            gate.build_ahead(shapes, [each for each in examiners if each not in excuses], target)
        for done, case in enumerate(cases):
            show(f"{case.dtype}: {printable(case.label)}", done)
            results += run(case, examiners, excuses, needs_square=bool(solver))

    of_files = results[len(built_in) * len(examiners) :]
    summary = [report.file_result(case, [r for r in of_files if r.case == case.label]) for case, *_ in own]
    if junit_xml:
        report.write_junit(junit_xml, results, target.name if target else str(solver))
    if as_json:
        report.print_as_json(results, summary, target.name if target else None)
    else:
        report.print_for_people(results, summary, f"{target.name} ({target.platform})" if target else "")
    statuses = {result.status for result in results}
    if "failed" in statuses or "passed" not in statuses:
        raise typer.Exit(NUMERICAL_FAILURE)


def _limits(cond: float | None, backward_error: float | None) -> Limits:
    for flag, limit, least in (("--max-cond", cond, 1), ("--max-backward-error", backward_error, 0)):
        if limit is not None and not least <= limit < math.inf:
            raise ValueError(f"{flag} must be finite and at least {least}, not {limit:g}")
    return Limits(cond, backward_error)


def _missing(device: Device, dtypes: Sequence[str], named: bool) -> dict[str, str]:
    """What the device cannot do is reported as skipped, unless it was asked for by name."""
    missing = [each for each in dtypes if each not in dtypes_of(device)]
    if named and missing:
        raise no_float64(device)
    return dict.fromkeys(missing, f"{device.name} has no double precision")


def _unsafe(device: Device, strategies: Sequence[str], named: bool) -> dict[str, str]:
    unsafe = gate.unsafe_strategies(device, strategies)
    if named and unsafe:
        raise DeviceError(
            "; ".join(f"{each} is not safe on {device.name}: {why}" for each, why in unsafe.items())
        )
    return unsafe
