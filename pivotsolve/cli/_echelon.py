"""The command `echelon`."""

import time
from pathlib import Path
from typing import Annotated, cast

import numpy as np
import typer

from .. import files
from ..api import rectangular as rectangular_api
from ..bench.progress import progress
from ..files import protect
from ..runtime.devices import find_device
from ..strategies import Strategy
from . import _options as options
from ._matrices import prepared, shown, summary, warnings_shown
from ._options import Precision
from ._output import print_fields, print_json


def echelon(
    a_path: options.Matrix,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A .npz or .mat file for the form and its pivots.")
    ] = None,
    reduced: Annotated[bool, typer.Option("--reduced", help="Pivots of 1, with zeros above them.")] = False,
    tol: options.Tolerance = None,
    single: options.Single = False,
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
    with warnings_shown() as doubts, progress() as show:
        show("reading", 0)
        a = prepared(
            files.read_matrix(a_path, name=name, **reading), a_path, Precision.single if single else None
        )
        show(f"eliminating on {target.name}", 0)
        start = time.perf_counter()
        form = rectangular_api.echelon(
            a, reduced=reduced, tol=tol, strategy=cast(Strategy, strategy), device=target
        )
        seconds = time.perf_counter() - start
    arrays = {key: np.asarray(getattr(form, key)) for key in names}
    document, fields = summary(a.shape, form.matrix.dtype, target, (), seconds)
    if output:
        files.write_arrays(output, arrays)
        del arrays["matrix"]
    if as_json:
        print_json(document | arrays | {"warnings": doubts} | ({"output": str(output)} if output else {}))
    else:
        fields |= {
            "rank": shown(form.rank),
            "pivot columns": f"{shown(form.pivot_columns)}, counted from 0",
        }
        print_fields(fields | {"matrix": f"written to {output}" if output else shown(form.matrix)})
