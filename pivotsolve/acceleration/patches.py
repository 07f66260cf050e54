"""How a function is replaced, and how each of its calls is taken or declined."""

import contextlib
import functools
import sys
from collections import Counter
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from types import ModuleType
from typing import Any, NamedTuple, TypeAlias

from ..errors import DeviceError

# Takes the original's arguments. Returns the original's result, or to decline the call, the reason as a str.
# It declines by raising too. Until it has a result, it changes none of the arguments.
Server: TypeAlias = Callable[..., Any]

_serving = ContextVar("serving", default=False)  # a server's own calls go to the originals


class Tally(NamedTuple):
    taken: Counter[str]
    declined: Counter[str]
    reasons: Counter[tuple[str, str]]  # by function and reason


class Patches(contextlib.ExitStack):
    """The changes to one library. Closing undoes them."""

    def __init__(self, tally: Tally, always: bool) -> None:
        super().__init__()
        self._tally, self.always, self._is_on = tally, always, True
        self.callback(setattr, self, "_is_on", False)  # for replacements that the program holds on to

    def served(self, name: str, original: Callable[..., Any], server: Server) -> Callable[..., Any]:
        """A function that offers each call to `server`, and leaves to `original` those that it declines."""
        taken, declined, reasons = self._tally

        def call(*args: Any, **kwargs: Any) -> Any:
            if self._is_on and not _serving.get():
                token = _serving.set(True)
                try:
                    result = server(*args, **kwargs)
                except Exception as error:
                    result = _reason(error)
                finally:
                    _serving.reset(token)
                if type(result) is not str:
                    taken[name] += 1
                    return result
                declined[name] += 1
                reasons[name, result] += 1
            return original(*args, **kwargs)

        # `warnings` passes over frames from files of such a name, so the original still names its caller.
        call.__code__ = call.__code__.replace(co_filename="<pivotsolve, hidden as importlib._bootstrap is>")
        return call

    def replace(self, servers: Mapping[str, tuple[Callable[..., Any], Server]]) -> None:
        """Replace each original under every name that any module has for it, as after `from x import f`."""
        pairs = [
            (original, functools.wraps(original)(self.served(name, original, server)))
            for name, (original, server) in servers.items()
        ]
        _rebind(pairs)
        self.callback(_rebind, [(new, old) for old, new in pairs])


def _rebind(pairs: list[tuple[Any, Any]]) -> None:
    replacements = {id(old): new for old, new in pairs}
    for module in list(sys.modules.values()):
        if issubclass(type(module), ModuleType):
            names = object.__getattribute__(module, "__dict__")  # without waking a lazy module
            names.update({k: replacements[id(v)] for k, v in list(names.items()) if id(v) in replacements})


def _reason(error: Exception) -> str:
    """Other messages name values and shapes, so each call would have a reason of its own."""
    return str(error) if isinstance(error, DeviceError) else f"pivotsolve raised {type(error).__name__}"
