"""How a function is replaced, and how each of its calls is taken or declined."""

import contextlib
import functools
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from types import ModuleType
from typing import Any, NamedTuple, TypeAlias

from ..errors import DeviceError
from .rules import TOO_SMALL

# Takes the original's arguments. Returns the original's result, or to decline the call, the reason as a str.
# It declines by raising too. Until it has a result, it changes none of the arguments.
Server: TypeAlias = Callable[..., Any]
# Tells from the positional arguments, at a glance, that a call is too small to gain. If it raises, since
# they are not the usual arrays, the server decides.
Sieve: TypeAlias = Callable[[tuple[Any, ...]], bool]

_serving = ContextVar("serving", default=False)  # a server's own calls go to the originals


class Patch(NamedTuple):
    name: str  # in the report
    original: Callable[..., Any]
    server: Server
    is_small: Sieve | None = None


class Tally(NamedTuple):
    taken: Counter[str]
    declined: dict[str, defaultdict[str, int]]  # by function, and then by reason


class Patches(contextlib.ExitStack):
    """The changes to one library. Closing undoes them."""

    def __init__(self, tally: Tally, always: bool) -> None:
        super().__init__()
        self._tally, self.always, self._is_on = tally, always, True
        self.callback(setattr, self, "_is_on", False)  # for replacements that the program holds on to

    def served(self, patch: Patch) -> Callable[..., Any]:
        """A function that offers each call to the server, and leaves to the original what that declines."""
        name, original, server, is_small = patch
        taken, declined = self._tally.taken, self._tally.declined.setdefault(name, defaultdict(int))
        sieve = is_small if is_small and not self.always else lambda _: False

        def offer(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            """The server's result, or None."""
            if _serving.get():
                return None
            if type(result := _attempt(server, args, kwargs)) is str:
                declined[result] += 1
                return None
            taken[name] += 1
            return result

        def call(*args: Any, **kwargs: Any) -> Any:
            """A loop of tiny calls feels every step that is added here."""
            if self._is_on:
                try:
                    small = sieve(args)
                except Exception:
                    small = False
                if small:
                    declined[TOO_SMALL] += 1
                elif (result := offer(args, kwargs)) is not None:
                    return result
            try:
                return original(*args, **kwargs)
            except BaseException as error:  # whose traceback should not show this frame
                error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
                raise

        # `warnings` passes over frames from files of such a name, so the original still names its caller.
        call.__code__ = call.__code__.replace(co_filename="<pivotsolve, hidden as importlib._bootstrap is>")
        return call

    def replace(self, functions: Iterable[Patch]) -> None:
        """Replace each original under every name that any module has for it, as after `from x import f`."""
        pairs = [(each.original, functools.wraps(each.original)(self.served(each))) for each in functions]
        for old, new in pairs:  # a jitted function has methods, such as `lower`
            vars(new).update({key: getattr(old, key) for key in dir(old) if not key.startswith("_")})
        _rebind(pairs)
        self.callback(_rebind, [(new, old) for old, new in pairs])


def _rebind(pairs: list[tuple[Any, Any]]) -> None:
    replacements = {id(old): new for old, new in pairs}
    for module in list(sys.modules.values()):
        if issubclass(type(module), ModuleType):
            names = object.__getattribute__(module, "__dict__")  # without waking a lazy module
            names.update({k: replacements[id(v)] for k, v in list(names.items()) if id(v) in replacements})


def unserved(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a function, and leave all the calls that it makes to the originals."""
    token = _serving.set(True)
    try:
        return function(*args, **kwargs)
    finally:
        _serving.reset(token)


def _attempt(server: Server, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    try:
        return unserved(server, *args, **kwargs)
    except DeviceError as error:
        return str(error)
    except Exception as error:  # its message names values and shapes, so each call would have its own
        return f"pivotsolve raised {type(error).__name__}"
