"""The `run` command: a Python program under `accelerate`, started as `python` would start it."""

import atexit
import builtins
import os
import pkgutil
import runpy
import sys
from dataclasses import dataclass
from importlib.machinery import PathFinder, SourceFileLoader, SourcelessFileLoader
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
        try:
            self._execute()
        except SystemExit:
            raise
        except BaseException as error:
            _hide_our_frames(error)
            raise
        sys.exit(0)

    def _execute(self) -> None:
        """`runpy`'s public functions would take `__main__` away before the program's threads have ended."""
        name, path = self.arguments[0], os.path.join(os.getcwd(), self.arguments[0])
        sys.argv = ["-m" if self.is_module else name, *self.arguments[1:]]
        main: Any = ModuleType("__main__")
        sys.modules["__main__"], main.__annotations__, main.__builtins__ = main, {}, builtins
        is_archive = not self.is_module and pkgutil.get_importer(path) is not None  # a folder or a zip file
        folder = (
            os.getcwd() if self.is_module else path if is_archive else os.path.dirname(os.path.realpath(path))
        )
        if not sys.flags.safe_path:
            del sys.path[0]
        if is_archive or not sys.flags.safe_path:
            sys.path.insert(0, folder)
            _forget_modules_shadowed_by(folder)
        if self.is_module or is_archive:
            run_as_main = vars(runpy)["_run_module_as_main"]  # what `python` calls
            run_as_main(name if self.is_module else "__main__", self.is_module)
        else:
            main.__file__, main.__cached__ = path, None
            if path.endswith(".pyc"):
                main.__loader__ = SourcelessFileLoader("__main__", path)
                code = main.__loader__.get_code("__main__")
            else:
                main.__loader__ = SourceFileLoader("__main__", path)
                code = compile(main.__loader__.get_data(path), path, "exec", dont_inherit=True)
            exec(code, vars(main))


def _forget_modules_shadowed_by(folder: str) -> None:
    """The program must get its own `secrets.py`, say, though we have loaded another module of that name."""
    shadowed = {
        name
        for name, module in list(sys.modules.items())
        if "." not in name
        and (own := PathFinder.find_spec(name, [folder]))
        and own.origin
        and (loaded := module.__spec__)
        and loaded.has_location
        and os.path.realpath(own.origin) != os.path.realpath(str(loaded.origin))
    }
    for name in list(sys.modules):
        if name.partition(".")[0] in shadowed:
            del sys.modules[name]


def _hide_our_frames(error: BaseException) -> None:
    """The interpreter will set the exit status and call the hook, which gets only the program's frames."""
    hook, frames = sys.excepthook, error.__traceback__
    while frames and frames.tb_frame.f_globals is globals():
        frames = frames.tb_next

    def report(*_: object) -> None:
        sys.excepthook = hook
        hook(type(error), error.with_traceback(frames), frames)

    sys.excepthook = report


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
