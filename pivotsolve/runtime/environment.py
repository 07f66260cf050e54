"""The environment variables that every call reads.

`os.environ.get` raises and catches an exception for a name that is not set, which costs a small solve a
tenth of its time. Changes to `os.environ` reach the C library, so that is asked instead.
"""

import ctypes
import os

_getenv = ctypes.PyDLL("ucrtbase" if os.name == "nt" else None).getenv
_getenv.restype = ctypes.c_char_p


def variable(name: bytes) -> str:
    """Empty if it is not set."""
    value = _getenv(name)
    return os.fsdecode(value) if value else ""
