"""The `run` command: a Python program under `accelerate`, started as `python` would start it."""

import atexit
import builtins
import os
import pkgutil
import runpy
import sys
from dataclasses import dataclass
from importlib.machinery import SourceFileLoader
from types import ModuleType
from typing import Annotated, Any, NoReturn

import typer

# Everything after the program's name belongs to the program.
SETTINGS = {"allow_interspersed_args": False}


@dataclass
class Program(BaseException):
    """Raised out of the command, so that the program runs clear of its handling of errors and warnings."""

    arguments: list[str]
    is_module: bool
    report: bool
    always: bool

    def run(self) -> NoReturn:
        from ..acceleration import accelerate  # which the other commands need not load

        switch = accelerate(always=self.always)
        if self.report:
            atexit.register(lambda: print(switch, file=sys.__stderr__))
        sys.argv = self.arguments
        try:
            self._execute()
        except Exception as error:
            frames = error.__traceback__
            while frames and frames.tb_frame.f_globals is globals():
                frames = frames.tb_next
            sys.excepthook(type(error), error.with_traceback(frames), frames)
            sys.exit(1)
        sys.exit(0)

    def _execute(self) -> None:
        """`runpy`'s public functions would take `__main__` away before the program's threads have ended."""
        name, path = self.arguments[0], os.path.abspath(self.arguments[0])
        main: Any = ModuleType("__main__")
        sys.modules["__main__"], main.__builtins__ = main, builtins
        is_archive = not self.is_module and pkgutil.get_importer(path) is not None  # a folder or a zip file
        folder = (
            os.getcwd() if self.is_module else path if is_archive else os.path.dirname(os.path.realpath(path))
        )
        if not sys.flags.safe_path:
            del sys.path[0]
        if is_archive or not sys.flags.safe_path:
            sys.path.insert(0, folder)
        if self.is_module or is_archive:
            run_as_main = vars(runpy)["_run_module_as_main"]  # what `python` calls
            run_as_main(name if self.is_module else "__main__", self.is_module)
        else:
            main.__file__, main.__loader__ = path, SourceFileLoader("__main__", path)
            exec(compile(main.__loader__.get_data(path), path, "exec", dont_inherit=True), vars(main))


def run(
    program: Annotated[
        list[str], typer.Argument(metavar="PROGRAM", help="A Python program, and its own arguments.")
    ],
    module: Annotated[bool, typer.Option("-m", help="The program is a module, as for `python -m`.")] = False,
    report: Annotated[
        bool, typer.Option("--report", help="At the end, print what was taken and declined, to stderr.")
    ] = False,
    always: Annotated[
        bool, typer.Option("--always", help="Take every call that can be served, even if that is slower.")
    ] = False,
) -> None:
    """Run a Python program, with pivotsolve serving its torch, JAX, CuPy, NumPy and SciPy.

    The streams and the exit status are the program's.
    """
    if not module:
        os.stat(program[0])
    raise Program(program, module, report, always)
