"""The commands `solve`, `echelon` and `factor`."""

import time
import warnings
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import typer

from .. import files
from ..algorithms.checks import error_limit
from ..api import diagnostics, factorization, solvers
from ..api import rectangular as rectangular_api
from ..bench.progress import progress
from ..files import protect
from ..runtime.device import Device
from ..runtime.devices import find_device
from ..runtime.views import Array
from . import _options as options
from ._output import NUMERICAL_FAILURE, complain, in_flags, print_fields, print_json, print_json_error


class Precision(StrEnum):
    single = "single"
    double = "double"
    mixed = "mixed"


Matrix = Annotated[
    Path,
    typer.Argument(metavar="A", help="Matrix Market, .npy, .npz, .mat, CSV or text.", show_default=False),
]
Single = Annotated[bool, typer.Option("--single", help="Convert A to single precision.")]


def solve(
    a_path: Matrix,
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
        Precision | None, typer.Option(help="mixed factors in single and refines. Default: the files' own.")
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
    with progress() as show, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RuntimeWarning)
        show("reading", 0)
        a = _prepared(files.read_matrix(a_path, name=name, augmented=augmented, **reading), a_path, precision)
        a, b = _split(a, a_path, augmented, rectangular)
        if not (b_path or augmented):
            rhs_name = rhs_name or files.rhs_beside(a_path, name, a.shape[-2])
            b_path = a_path if rhs_name else None
        if b_path:
            b = _prepared(files.read_rhs(b_path, a.shape[-2], name=rhs_name, **reading), b_path, precision)
        elif output and not augmented:
            protect.require_unused(output)

        show(f"solving on {target.name}", 0)
        start = time.perf_counter()
        if rectangular:
            x = rectangular_api.solve_rectangular(a, b, tol=tol, strategy=strategy, device=target)
            seconds, findings = time.perf_counter() - start, _Findings(x, (), {}, {})
        else:
            mixed = "mixed" if precision is Precision.mixed else None
            arguments: dict[str, Any] = {"strategy": strategy, "device": target, "precision": mixed}
            report = solvers.solve_report(a, b, **arguments)
            seconds, findings = time.perf_counter() - start, _findings(report)
            if not (report.ok.all() or np.any(report.info)):
                solvers.solve(
                    a, b, **arguments
                )  # a report has only figures; this puts the trouble into words
    doubts = _complain_of(caught)

    x, source = findings.x, "augmented" if augmented else "file" if b_path else "ones"
    document, fields = _summary(a.shape, x.dtype, target, findings.strategies, seconds)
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
    fields["b"] = f"{' x '.join(map(str, b.shape))}, from {b_path or f'the last columns of {a_path}'}"
    fields["b"] += f" ({rhs_name})" if rhs_name else ""
    if source == "ones":
        distance = np.abs(x - 1).max(initial=0)
        fields["b"] = f"none was given, so b = A·1; the largest |x - 1| is {distance:.3g}"
    if as_json:
        print_json(document | ({"output": str(output)} if output else {"x": x}))
    else:
        print_fields(fields | {"x": f"written to {output}" if output else _shown(x)})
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
    return _Findings(report.x, report.strategy, document, fields, report.info)


def echelon(
    a_path: Matrix,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A .npz or .mat file for the form and its pivots.")
    ] = None,
    reduced: Annotated[bool, typer.Option("--reduced", help="Pivots of 1, with zeros above them.")] = False,
    tol: options.Tolerance = None,
    single: Single = False,
    strategy: options.Strategy = None,
    device: options.Device = None,
    as_json: options.Json = False,
    name: options.Name = None,
    decimal: options.Decimal = None,
    header: options.Header = None,
    row_labels: options.RowLabels = None,
    pages: options.Pages = None,
) -> None:
    """Bring any m×n matrix to row echelon form, and show its rank and pivot columns."""
    names = ("matrix", "rank", "pivot_columns")
    if output:
        files.check_output(output, several=True)
        protect.require_no_input(output, [a_path])
        protect.require_arrays(output, *names)
    target = find_device(device)
    reading = files.Options(decimal=decimal, header=header, row_labels=row_labels, pages=pages)
    with progress() as show, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RuntimeWarning)
        show("reading", 0)
        a = _prepared(
            files.read_matrix(a_path, name=name, **reading), a_path, Precision.single if single else None
        )
        show(f"eliminating on {target.name}", 0)
        start = time.perf_counter()
        form = rectangular_api.echelon(a, reduced=reduced, tol=tol, strategy=strategy, device=target)
        seconds = time.perf_counter() - start
    doubts, arrays = _complain_of(caught), {key: np.asarray(getattr(form, key)) for key in names}
    document, fields = _summary(a.shape, form.matrix.dtype, target, (), seconds)
    if output:
        files.write_arrays(output, arrays)
        del arrays["matrix"]
    if as_json:
        print_json(document | arrays | {"warnings": doubts} | ({"output": str(output)} if output else {}))
    else:
        fields |= {
            "rank": _shown(form.rank),
            "pivot columns": f"{_shown(form.pivot_columns)}, counted from 0",
        }
        print_fields(fields | {"matrix": f"written to {output}" if output else _shown(form.matrix)})


def factor(
    a_path: Matrix,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="A .npz or .mat file. Default: A's name with .lu.npz, here."),
    ] = None,
    single: Single = False,
    strategy: options.Strategy = None,
    device: options.Device = None,
    as_json: options.Json = False,
    name: options.Name = None,
    decimal: options.Decimal = None,
    header: options.Header = None,
    row_labels: options.RowLabels = None,
    pages: options.Pages = None,
) -> None:
    """Factor any m×n matrix, and write `lu` and `piv` as SciPy's `lu_factor` returns them."""
    output = output or Path(Path(a_path.name.removesuffix(".gz")).stem + ".lu.npz")
    files.check_output(output, several=True)
    protect.require_no_input(output, [a_path])
    protect.require_arrays(output, "lu", "piv")
    target = find_device(device)
    reading = files.Options(decimal=decimal, header=header, row_labels=row_labels, pages=pages)
    with progress() as show:
        show("reading", 0)
        a = files.read_matrix(a_path, name=name, **reading)
        a = _prepared(a, a_path, Precision.single if single else None)
        show(f"factoring on {target.name}", 0)
        start = time.perf_counter()
        factors = factorization.factor(a, check=False, strategy=strategy, device=target)
        lu, piv, info = factors.lu.get(), factors.piv.get(), factors.info
        seconds = time.perf_counter() - start
    if not np.isfinite(lu).all():
        raise np.linalg.LinAlgError(
            f"the factors overflow {lu.dtype}, so nothing was written. Scale the matrix"
        )
    files.write_arrays(output, {"lu": lu, "piv": piv})
    document, fields = _summary(a.shape, lu.dtype, target, factors.strategy, seconds)
    if as_json:
        print_json(document | {"info": info, "output": str(output)})
    else:
        print_fields(fields | {"lu, piv": f"written to {output}; piv is a sequence of swaps, counted from 0"})
    if info.any():
        complain("warning", diagnostics.zero_pivot(np.asarray(info), a.shape[:-2]))


def _prepared(array: Array, path: Path, precision: Precision | None) -> Array:
    """Finite, and in the precision asked for."""
    files.require_finite(array, path)
    if precision is None:
        return array
    real, complex_ = "fF" if precision is Precision.single else "dD"
    return files.converted(array, complex_ if array.dtype.kind == "c" else real, path)


def _split(array: Array, path: Path, augmented: bool, rectangular: bool) -> tuple[Array, Array]:
    """A, and the b that goes with it unless another file holds one."""
    m, n = array.shape[-2:]
    unknowns = n - augmented if rectangular else m
    if augmented and not 0 < unknowns < n:
        advice = "" if rectangular else ". If only its last column is b, add --rectangular"
        needs = "a column besides b" if rectangular else "more columns than rows"
        raise ValueError(f"{path} is {m} x {n}, but [A | B] needs {needs}{advice}")
    if not augmented and n != unknowns:
        advice = "If it holds [A | B], add --augmented. " if n > m else ""
        raise ValueError(
            f"{path} is {m} x {n}, and only a square matrix has one solution. {advice}--rectangular, "
            "`pivotsolve echelon` and `pivotsolve factor` take any shape"
        )
    with np.errstate(over="ignore"):  # the solve refuses it
        b = array[..., unknowns:] if augmented else array.sum(axis=-1, keepdims=True)
    return array[..., :unknowns], b[:, 0] if b.shape == (m, 1) else b


def _complain_of(caught: list[warnings.WarningMessage]) -> list[str]:
    doubts = list(dict.fromkeys(in_flags(str(warning.message)) for warning in caught))
    for doubt in doubts:
        complain("warning", doubt)
    return doubts


def _shown(array: Array) -> str:
    return np.array2string(np.asarray(array), max_line_width=64, precision=8, threshold=24)


def _summary(
    shape: tuple[int, ...], dtype: np.dtype[Any], device: Device, strategies: tuple[str, ...], seconds: float
) -> tuple[dict[str, Any], dict[str, str]]:
    """What all commands report: for JSON, and for people."""
    document = {
        "shape": shape,
        "dtype": dtype.name,
        "device": device.name,
        "strategy": strategies,
        "seconds": seconds,
    }
    return document, {
        "A": f"{' x '.join(map(str, shape))}, {dtype}",
        "device": f"{device.name} ({device.platform})",
        **({"strategy": ", ".join(strategies)} if strategies else {}),
        "time": f"{seconds:.3g} s, with transfers and loading the kernels",
    }
