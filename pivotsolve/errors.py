"""The error and the warning that NumPy and SciPy have no counterpart for."""

import contextlib
import os
import sys
import warnings
from collections.abc import Iterator
from contextvars import ContextVar

_held: ContextVar[list[tuple[str, type[Warning]]] | None] = ContextVar("held", default=None)


class DeviceError(RuntimeError):
    """There is no such device, or it cannot do what was asked.

    Examples
    --------
    >>> import pivotsolve as ps
    >>> try:
    ...     ps.solve([[2, 1], [4, 4]], [4, 12], device="abacus")
    ... except ps.DeviceError as error:
    ...     print(error)  # doctest: +ELLIPSIS
    device='abacus' matches no device. The devices are 0: ...
    """


class FallbackWarning(RuntimeWarning):
    """A slower way was taken: persistent timed out, or a kernel failed to build. The result is right.

    Examples
    --------
    Make it an error, as a benchmark should:

    >>> import warnings
    >>> import pivotsolve as ps
    >>> with warnings.catch_warnings(action="error", category=ps.FallbackWarning):
    ...     ps.solve([[2, 1], [4, 4]], [4, 12])
    array([1., 2.])
    """


def warn(message: str, category: type[Warning]) -> None:
    """Warn from the first line outside this package, however deep the call."""
    if (held := _held.get()) is not None:
        held.append((message, category))
        return
    package = os.path.dirname(__file__) + os.sep
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextlib.contextmanager
def holding_warnings() -> Iterator[list[tuple[str, type[Warning]]]]:
    """Collect this thread's calls of `warn`. `warnings.catch_warnings` would take every thread's."""
    held: list[tuple[str, type[Warning]]] = []
    token = _held.set(held)
    try:
        yield held
    finally:
        _held.reset(token)
