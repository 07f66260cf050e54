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
from ._echelon import echelon
from ._factor import factor
from ._output import BAD_INPUT, NUMERICAL_FAILURE, complain, print_json_error
from ._run import SETTINGS, Program, run
from ._solve import solve

__all__ = ["main"]

_app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode="markdown"
)
for _command in (solve, echelon, factor, devices, check, bench, tune):
    _app.command()(_command)
_app.command(context_settings=SETTINGS)(run)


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
    """Solve dense Ax = b by Gaussian elimination with partial pivoting, on any GPU.

    The exit status is 0 for success, 1 for a numerical failure, and 2 for bad usage or input.
    """


def main(arguments: Sequence[str] | None = None) -> None:
    """Ends in `SystemExit`, or in the uncaught exception of a program that `run` started."""
    hook = sys.excepthook  # which Typer replaces
    program = _command_line(arguments)
    sys.excepthook = hook
    program.run()


def _command_line(arguments: Sequence[str] | None) -> Program:
    """Only `run` returns. Commands print their JSON last, so after an error there is none yet."""
    as_json = "--json" in (sys.argv[1:] if arguments is None else arguments)
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: complain("warning", str(message))
        try:
            _app(arguments, prog_name="pivotsolve")
            sys.exit()
        except Program as program:
            return program
        except SystemExit as stop:
            usage_error = stop.__context__  # which Typer has shown; its class depends on Typer's version
            if as_json and usage_error and hasattr(usage_error, "format_message"):
                print_json_error(usage_error.format_message())
            raise
        except Exception as error:
            named = isinstance(error, OSError) and error.filename and f"{error.filename}: {error.strerror}"
            message = (
                named or str(error) or ("out of memory" if isinstance(error, MemoryError) else repr(error))
            )
            if as_json:
                print_json_error(message)
            if not isinstance(error, OSError | ValueError | TypeError | MemoryError | DeviceError):
                raise
            complain("error", message)
            sys.exit(NUMERICAL_FAILURE if isinstance(error, np.linalg.LinAlgError) else BAD_INPUT)
