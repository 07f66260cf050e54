"""Which switch is in charge of each library, and what it has counted."""

import functools
import importlib
import threading
from collections import Counter
from types import ModuleType
from typing import Literal, Self

import wrapt

from ..runtime.programs import building
from .patches import Patches, Tally

# The modules that are patched, each as soon as it has been imported, and the library that it belongs to.
MODULES = {
    "torch": "torch",
    "jax": "jax",
    "cupy": "cupy",
    "cupyx.scipy.linalg": "cupy",
    "numpy": "numpy",
    "scipy.linalg": "scipy",
}
LIBRARIES = tuple(dict.fromkeys(MODULES.values()))

_lock = threading.RLock()
_switches: list["Switch"] = []  # those that are on, the newest last
_installed: dict[str, tuple["Switch", Patches, ModuleType]] = {}  # by the module's name


class Switch:
    """What `accelerate` returns. Printing it gives a table of the calls, with the reasons for declining.

    As a context manager, it is undone on leaving.

    Attributes
    ----------
    taken, declined : collections.Counter
        The numbers of calls, by the name of the original function.

    Examples
    --------
    >>> import numpy as np
    >>> import pivotsolve as ps
    >>> with ps.accelerate("numpy") as switch:
    ...     x = np.linalg.solve(np.eye(2), np.ones(2))  # too small to gain
    >>> switch.declined
    Counter({'numpy.linalg.solve': 1})
    """

    def __init__(self, libraries: tuple[str, ...], always: bool) -> None:
        self._libraries, self._always = libraries, always
        self._tally = Tally(Counter(), {})
        self.taken: Counter[str] = self._tally.taken
        self._failures: dict[str, str] = {}  # why a module could not be patched
        self._began, self._ended = building.seconds, float("inf")

    @property
    def declined(self) -> Counter[str]:
        return Counter({name: sum(why.values()) for name, why in self._tally.declined.items() if why})

    def undo(self) -> None:
        """Put the originals back. The counts stay.

        Examples
        --------
        >>> import pivotsolve as ps
        >>> switch = ps.accelerate("scipy")
        >>> switch.undo()
        """
        with _lock:
            if self in _switches:
                _switches.remove(self)
                self._ended = building.seconds
            for name, (_, _, module) in list(_installed.items()):
                _refresh(name, module)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.undo()

    def __repr__(self) -> str:
        names = sorted({*self.taken, *self.declined})
        width = max(map(len, ["function", *names]))
        lines = [f"{'function':{width}} {'taken':>9} {'declined':>9}  why"]
        for name in names:
            text = "; ".join(f"{why} ({n})" for why, n in Counter(self._tally.declined[name]).most_common())
            lines.append(f"{name:{width}} {self.taken[name]:9} {self.declined[name]:9}  {text}")
        if not names:
            lines = ["No function that pivotsolve serves was called."]
        lines += [f"{name} was left alone: {why}" for name, why in self._failures.items()]
        seconds = min(building.seconds, self._ended) - self._began
        lines.append(f"Compiling and loading kernels took {seconds:.2f} s. They compile once for a machine.")
        return "\n".join(line.rstrip() for line in lines)


def accelerate(*libraries: Literal["torch", "jax", "cupy", "numpy", "scipy"], always: bool = False) -> Switch:
    """Serve the solves, inverses, determinants and LU factorizations of other libraries, until `undo()`.

    A call is taken only where pivotsolve is faster. Every other call goes to the original.

    Parameters
    ----------
    *libraries : {"torch", "jax", "cupy", "numpy", "scipy"}
        None at all means every one. They may be imported before or after.
    always : bool
        Take every call that can be served, however slow that is. This is for testing.

    Returns
    -------
    Switch
        It counts the calls, and is a context manager. Print it to see why calls were declined.

    Examples
    --------
    >>> import numpy as np
    >>> import pivotsolve as ps
    >>> with ps.accelerate("numpy", always=True) as switch:
    ...     np.linalg.solve([[2.0, 1], [4, 4]], [4.0, 12])
    array([1., 2.])
    >>> switch.taken
    Counter({'numpy.linalg.solve': 1})
    """
    if unknown := [name for name in libraries if name not in LIBRARIES]:
        raise ValueError(
            f"libraries are named as one of {', '.join(map(repr, LIBRARIES))}, not {unknown[0]!r}"
        )
    switch = Switch(libraries or LIBRARIES, bool(always))
    with _lock:
        _switches.append(switch)
    for name, library in MODULES.items():
        if library in switch._libraries:
            wrapt.register_post_import_hook(functools.partial(_refresh, name), name)
    return switch


def _refresh(name: str, module: ModuleType) -> None:
    """Give a module to the newest switch that names its library, or else restore it."""
    with _lock:
        wanted = next((each for each in reversed(_switches) if MODULES[name] in each._libraries), None)
        if name in _installed and _installed[name][0] is not wanted:
            _installed.pop(name)[1].close()
        if wanted is None or name in _installed:
            return
        patches = Patches(wanted._tally, wanted._always)
        _installed[name] = wanted, patches, module
        try:
            importlib.import_module(f"._{MODULES[name]}", __package__).install(patches, module)
        except Exception as error:  # a version that we cannot patch must still import and run
            patches.close()
            wanted._failures[name] = str(error)
