"""The options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from ..strategies import NAMES

_READING = "Reading files"


class DTypeName(StrEnum):
    float64 = "float64"
    float32 = "float32"
    complex128 = "complex128"
    complex64 = "complex64"


class Precision(StrEnum):
    single = "single"
    double = "double"
    mixed = "mixed"


class PageOrder(StrEnum):
    first = "first"
    last = "last"


Matrix = Annotated[
    Path,
    typer.Argument(
        metavar="A", help="Matrix Market, Harwell-Boeing, .npy, .npz, .mat, CSV or text.", show_default=False
    ),
]
Single = Annotated[bool, typer.Option("--single", help="Convert A to single precision.")]
Device = Annotated[
    str | None,
    typer.Option(help="An index, part of a name, gpu or cpu. Default: PIVOTSOLVE_DEVICE, or the first."),
]
Strategy = Annotated[
    str | None, typer.Option(help=f"{', '.join(NAMES)}. Default: PIVOTSOLVE_STRATEGY, or auto.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document instead of a table.")]
Name = Annotated[
    str | None, typer.Option(help="Which array of a .npz or .mat file is A.", rich_help_panel=_READING)
]
RhsName = Annotated[
    str | None, typer.Option(help="Which array of a .npz or .mat file is B.", rich_help_panel=_READING)
]
Decimal = Annotated[
    str | None, typer.Option(help="The decimal mark of text files: '.' or ','.", rich_help_panel=_READING)
]
Header = Annotated[
    bool | None,
    typer.Option(
        "--header/--no-header",
        help="Whether the first line of text files is a header or the size, and not a row.",
        rich_help_panel=_READING,
    ),
]
RowLabels = Annotated[
    bool | None,
    typer.Option(
        "--row-labels/--no-row-labels",
        help="Whether the first column of text files labels the rows.",
        rich_help_panel=_READING,
    ),
]
Pages = Annotated[
    PageOrder | None,
    typer.Option(help="Which axis of a .mat file's array counts its matrices.", rich_help_panel=_READING),
]
Tolerance = Annotated[
    float | None, typer.Option(help="A pivot must be larger than this. Default: what rounding could leave.")
]
