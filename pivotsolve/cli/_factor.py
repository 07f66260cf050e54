"""The command `factor`."""

import time
from pathlib import Path
from typing import Annotated, cast

import numpy as np
import typer

from .. import files
from ..api import diagnostics, factorization
from ..bench.progress import progress
from ..files import protect
from ..runtime.devices import find_device
from ..strategies import Strategy
from . import _options as options
from ._matrices import prepared, summary
from ._options import Precision
from ._output import complain, print_fields, print_json


def factor(
    a_path: options.Matrix,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="A .npz or .mat file. Default: A's name with .lu.npz, here."),
    ] = None,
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
        a = prepared(a, a_path, Precision.single if single else None)
        show(f"factoring on {target.name}", 0)
        start = time.perf_counter()
        factors = factorization.factor(a, check=False, strategy=cast(Strategy, strategy), device=target)
        lu, piv, info = factors.lu.get(), factors.piv.get(), factors.info
        seconds = time.perf_counter() - start
    if not np.isfinite(lu).all():
        raise np.linalg.LinAlgError(
            f"the factors overflow {lu.dtype}, so nothing was written. Scale the matrix"
        )
    files.write_arrays(output, {"lu": lu, "piv": piv})
    document, fields = summary(a.shape, lu.dtype, target, factors.strategy, seconds)
    if as_json:
        print_json(document | {"info": info, "output": str(output)})
    else:
        print_fields(fields | {"lu, piv": f"written to {output}; piv is a sequence of swaps, counted from 0"})
    if info.any():
        complain("warning", diagnostics.zero_pivot(np.asarray(info), a.shape[:-2]))
