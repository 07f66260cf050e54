"""`accelerate`: other libraries' own functions, served by pivotsolve. docs/accelerate.md is the manual.

A module for each library has `install(patches, module)`, which says what is replaced and by what.
"""

from .switch import Switch, accelerate

__all__ = ["Switch", "accelerate"]
