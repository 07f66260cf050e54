"""How a function is replaced, and how each of its calls is taken or declined."""

import contextlib
import functools
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from types import ModuleType
from typing import Any, NamedTuple, TypeAlias

from ..errors import DeviceError
from .rules import TOO_SMALL

# Takes the original's arguments. Returns the original's result, or to decline the call, the reason as a str.
# It declines by raising too. Until it has a result, it changes none of the arguments.
Server: TypeAlias = Callable[..., Any]
# Tells from the positional arguments, at a glance and without raising, that a call is too small to gain.
Sieve: TypeAlias = Callable[[tuple[Any, ...]], bool]

_serving = ContextVar("serving", default=False)  # a server's own calls go to the originals


class Tally(NamedTuple):
    taken: Counter[str]
    declined: dict[str, defaultdict[str, int]]  # by function, and then by reason


class Patches(contextlib.ExitStack):
    """The changes to one library. Closing undoes them."""

    def __init__(self, tally: Tally, always: bool) -> None:
        super().__init__()
        self._tally, self.always, self._is_on = tally, always, True
        self.callback(setattr, self, "_is_on", False)  # for replacements that the program holds on to

    def served(
        self, name: str, original: Callable[..., Any], server: Server, is_small: Sieve | None = None
    ) -> Callable[..., Any]:
        """A function that offers each call to `server`, and leaves to `original` those that it declines."""
        taken, declined = self._tally.taken, self._tally.declined.setdefault(name, defaultdict(int))
        sieve = None if self.always else is_small

        def call(*args: Any, **kwargs: Any) -> Any:
            if self._is_on and not _serving.get():
                result = TOO_SMALL if sieve and sieve(args) else _attempt(server, args, kwargs)
                if type(result) is not str:
                    taken[name] += 1
                    return result
                declined[result] += 1
            try:
                return original(*args, **kwargs)
            except BaseException as error:  # whose traceback should not show this frame
                error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
                raise

        # `warnings` passes over frames from files of such a name, so the original still names its caller.
        call.__code__ = call.__code__.replace(co_filename="<pivotsolve, hidden as importlib._bootstrap is>")
        return call

    def replace(
        self, servers: Mapping[str, tuple[Callable[..., Any], Server]], is_small: Sieve | None = None
    ) -> None:
        """Replace each original under every name that any module has for it, as after `from x import f`."""
        pairs = [
            (original, functools.wraps(original)(self.served(name, original, server, is_small)))
            for name, (original, server) in servers.items()
        ]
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


def _attempt(server: Server, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    token = _serving.set(True)
    try:
        return server(*args, **kwargs)
    except DeviceError as error:
        return str(error)
    except Exception as error:  # its message names values and shapes, so each call would have its own
        return f"pivotsolve raised {type(error).__name__}"
    finally:
        _serving.reset(token)
