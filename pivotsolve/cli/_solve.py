"""The command `solve`."""

import time
from pathlib import Path
from typing import Annotated, Any, NamedTuple, cast

import numpy as np
import typer

from .. import files
from ..algorithms.checks import error_limit
from ..api import diagnostics, solvers
from ..api import rectangular as rectangular_api
from ..bench.progress import progress
from ..files import protect
from ..runtime.devices import find_device
from ..runtime.views import Array
from ..strategies import Strategy
from . import _options as options
from ._matrices import prepared, shown, summary, warnings_shown
from ._options import Precision
from ._output import NUMERICAL_FAILURE, complain, print_fields, print_json, print_json_error


def solve(
    a_path: options.Matrix,
    b_path: Annotated[
        Path | None,
        typer.Argument(metavar="B", help="The right-hand sides. Default: a b in A's file, or A·1."),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Where to write x; the extension names the format.")
    ] = None,
    augmented: Annotated[bool, typer.Option("--augmented", help="The one m×n file holds [A | B].")] = False,
    rectangular: Annotated[
        bool,
        typer.Option(
            "--rectangular", help="A has any shape or rank; with --augmented, b is the last column."
        ),
    ] = False,
    tol: options.Tolerance = None,
    precision: Annotated[
        Precision | None,
        typer.Option(
            help="single and double convert the input. mixed factors in single and refines. "
            "Default: the files' own, with mixed where the card gains from it."
        ),
    ] = None,
    strategy: options.Strategy = None,
    device: options.Device = None,
    as_json: options.Json = False,
    name: options.Name = None,
    rhs_name: options.RhsName = None,
    decimal: options.Decimal = None,
    header: options.Header = None,
    row_labels: options.RowLabels = None,
    pages: options.Pages = None,
) -> None:
    """Solve Ax = b, and show how far to trust x."""
    if augmented and (b_path or rhs_name):
        raise ValueError("--augmented takes one file, with one array that holds both A and B")
    if tol is not None and not rectangular:
        raise ValueError("--tol goes with --rectangular")
    if rectangular and precision is Precision.mixed:
        raise ValueError("--precision mixed needs a square system, so it does not go with --rectangular")
    if output:
        files.check_output(output)
        protect.require_no_input(output, [a_path, b_path])
    target = find_device(device)
    reading = files.Options(decimal=decimal, header=header, row_labels=row_labels, pages=pages)
    with warnings_shown() as doubts, progress() as show:
        show("reading", 0)
        if augmented:
            a, b = _read_augmented(a_path, name, reading, rectangular, precision)
            source, origin = "augmented", f"the last columns of {a_path}"
        else:
            a, given, b_name = files.read_system(
                a_path, b_path, name=name, rhs_name=rhs_name, square=not rectangular, **reading
            )
            a = prepared(a, a_path, precision)
            if not rectangular:
                _require_square(a, a_path)
            b = _times_ones(a) if given is None else prepared(given, b_path or a_path, precision)
            source = "ones" if given is None else "file"
            origin = f"{b_path or a_path} ({b_name})" if b_name else str(b_path or a_path)
        if output and source == "ones":
            protect.require_unused(output)

        show(f"solving on {target.name}", 0)
        start = time.perf_counter()
        if rectangular:
            x = rectangular_api.solve_rectangular(
                a, b, tol=tol, strategy=cast(Strategy, strategy), device=target
            )
            seconds, findings = time.perf_counter() - start, _Findings(x, (), {}, {})
        else:
            mixed: Any = precision and ("mixed" if precision is Precision.mixed else "full")
            report = solvers.solve_report(
                a, b, strategy=cast(Strategy, strategy), device=target, precision=mixed
            )
            seconds, findings = time.perf_counter() - start, _findings(report)
            if not np.any(report.info):
                diagnostics.warn_numerical(report.message)

    x = findings.x
    document, fields = summary(a.shape, x.dtype, target, findings.strategies, seconds)
    document |= {"b": source, "ok": not doubts, **findings.document, "warnings": doubts}
    if np.any(findings.info):
        message = diagnostics.zero_pivot(np.asarray(findings.info), np.shape(findings.info))
        message += " --rectangular finds a solution if there is one."
        if as_json:
            print_json_error(message, **document, singular=np.argwhere(findings.info))
        complain("error", message)
        raise typer.Exit(NUMERICAL_FAILURE)

    if output:
        protect.require_solution(output, x.shape)
        files.write_matrix(output, x)
    fields |= findings.fields
    fields["b"] = f"{' x '.join(map(str, b.shape))}, from {origin}"
    if source == "ones":
        distance = np.abs(x - 1).max(initial=0)
        fields["b"] = f"none was given, so b = A·1; the largest |x - 1| is {distance:.3g}"
    if as_json:
        print_json(document | ({"output": str(output)} if output else {"x": x}))
    else:
        print_fields(fields | {"x": f"written to {output}" if output else shown(x)})
    if not document.get("backward_error", 0) < error_limit(x.dtype, a.shape[-1]):
        raise typer.Exit(NUMERICAL_FAILURE)


class _Findings(NamedTuple):
    x: Array
    strategies: tuple[str, ...]
    document: dict[str, Any]
    fields: dict[str, str]
    info: Any = 0


def _findings(report: diagnostics.Report) -> _Findings:
    rcond, error = report.rcond.min(initial=1), report.backward_error.max(initial=0)
    document = {"rcond": rcond, "backward_error": error}
    document |= {"refinements": report.refinements.max(initial=0), "ok": report.ok.all()}
    worst = " (the worst of the batch)" if report.x.ndim > 2 else ""
    fields = {"rcond": f"{rcond:.3g}{worst}", "backward error": f"{error:.3g}{worst}"}
    document["precision"] = report.precision
    if report.precision == "mixed":
        fields["precision"] = "mixed: factored in single, and refined to double"
    return _Findings(report.x, report.strategy, document, fields, report.info)


def _read_augmented(
    path: Path, name: str | None, reading: files.Options, rectangular: bool, precision: Precision | None
) -> tuple[Array, Array]:
    array = prepared(files.read_matrix(path, name=name, augmented=True, **reading), path, precision)
    m, n = array.shape[-2:]
    unknowns = n - 1 if rectangular else m
    if not 0 < unknowns < n:
        advice = "" if rectangular else ". If only its last column is b, add --rectangular"
        needs = "a column besides b" if rectangular else "more columns than rows"
        raise ValueError(f"{path} is {m} x {n}, but [A | B] needs {needs}{advice}")
    return array[..., :unknowns], _vector_if_one(array[..., unknowns:])


def _require_square(a: Array, path: Path) -> None:
    m, n = a.shape[-2:]
    if m != n:
        advice = "If it holds [A | B], add --augmented. " if n > m else ""
        raise ValueError(
            f"{path} is {m} x {n}, and only a square matrix has one solution. {advice}--rectangular, "
            "`pivotsolve echelon` and `pivotsolve factor` take any shape"
        )


def _times_ones(a: Array) -> Array:
    with np.errstate(over="ignore", invalid="ignore"):
        b = a.sum(axis=-1, keepdims=True)
    if not np.isfinite(b).all():
        raise ValueError(f"no b was given, and A·1 overflows {a.dtype}. Give a b, or scale the matrix")
    return _vector_if_one(b)


def _vector_if_one(b: Array) -> Array:
    return b[:, 0] if b.shape[1:] == (1,) else b
