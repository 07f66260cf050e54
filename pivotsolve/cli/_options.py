"""The options that several commands share."""

from collections.abc import Iterable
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
        "--header/--no-header", help="Whether text files start with a header.", rich_help_panel=_READING
    ),
]


def protect_inputs(output: Path, inputs: Iterable[Path | None]) -> None:
    if output.exists() and any(path and output.samefile(path) for path in inputs):
        raise ValueError(f"{output} is an input, and would be lost. Name another file for the output")
