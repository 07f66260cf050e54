"""The environment variables that every call reads."""

import os
from collections.abc import Callable
from typing import Any


def _reader(name: str) -> Callable[[], str]:
    """os.environ.get raises and catches an exception for an unset name, which a small solve would notice."""
    environ: Any = os.environ
    key, data = environ.encodekey(name), environ._data
    return lambda: os.environ.get(name, "") if key in data else ""


device = _reader("PIVOTSOLVE_DEVICE")
strategy = _reader("PIVOTSOLVE_STRATEGY")
memory_limit = _reader("PIVOTSOLVE_MEMORY_LIMIT")
backend = _reader("PIVOTSOLVE_BACKEND")
