"""The `pivotsolve` command. docs/cli.md describes it."""

import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import numpy as np
import typer

from .. import __version__
from ..errors import DeviceError
from ._bench import bench
from ._check import check
from ._devices import devices, tune
from ._output import BAD_INPUT, NUMERICAL_FAILURE, complain
from ._solve import factor, solve

__all__ = ["main"]

_app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode="markdown"
)
for _command in (solve, factor, devices, check, bench, tune):
    _app.command()(_command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"pivotsolve {__version__}")
        raise typer.Exit


@_app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Solve dense Ax = b by Gaussian elimination with partial pivoting, on any OpenCL device.

    The exit status is 0 for success, 1 for a numerical failure, and 2 for bad usage or input.
    """


def main(arguments: Sequence[str] | None = None) -> None:
    """Always ends in `SystemExit`."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: complain("warning", str(message))
        try:
            _app(arguments, prog_name="pivotsolve")
        except (OSError, ValueError, TypeError, MemoryError, DeviceError) as error:
            named = isinstance(error, OSError) and error.filename and f"{error.filename}: {error.strerror}"
            complain("error", named or str(error) or "out of memory")
            sys.exit(NUMERICAL_FAILURE if isinstance(error, np.linalg.LinAlgError) else BAD_INPUT)
