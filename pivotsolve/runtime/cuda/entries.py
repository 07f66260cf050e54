"""Kernels as PTX for a launcher that can pass only pointers, such as XLA.

The kernel becomes a device function, which a new entry point calls. The Job is read from memory, so one
text serves every shape of a size class, and the driver assembles it once.
"""

import re
from typing import NamedTuple

from ..programs import building
from ..source import Kernel, source
from ..views import ALIGNMENT

_ENTRY = """
struct AnyPointer {{
    void *address;
    template <class Type> __device__ operator Type *() const {{ return (Type *)address; }}
}};
struct AnyJob {{
    const void *address;
    template <class Type> __device__ operator const Type &() const {{ return *(const Type *)address; }}
}};
KERNEL {name}(const void *restrict job, {parameters}) {{ {function}({arguments}, AnyJob{{job}}); }}
"""


class Entry(NamedTuple):
    name: str
    ptx: str
    shared_bytes: int  # of the dynamic kind


def entry(kernel: Kernel, count: int, pointers: tuple[int | None, ...], capability: int) -> Entry:
    """It takes `count` pointers, the Job's first. `pointers` has the place among them of each of the
    kernel's buffers, or None for a null one."""
    name, text = f"pivotsolve_{kernel.name}", source(kernel.file, kernel.defines)
    # A Job that is passed by value is loaded all at once, which takes a third more registers.
    text = re.sub(r"^(KERNEL [^{]*?)(\w+) job\)", r"\1const \2 &job)", text, flags=re.M)
    text = re.sub(r"^KERNEL ", "INLINE void ", text, flags=re.M)
    text += _ENTRY.format(
        name=name,
        function=kernel.name,
        parameters=", ".join(f"void *buffer{place}" for place in range(1, count)),
        arguments=", ".join(f"AnyPointer{{buffer{place}}}" if place else "nullptr" for place in pointers),
    )
    # The launcher's next kernel may not be one that waits for this, so it must not be let in early.
    ptx = re.sub(r"griddepcontrol\.\w+;", "", _ptx(text, capability))
    vectors = re.search(r"shared_vectors\[(\d+)\]", ptx)  # see RESERVE_SHARED in kernels/common/dialect.h
    return Entry(name, ptx, (int(vectors[1]) - 1) * ALIGNMENT if vectors else 0)


def _ptx(text: str, capability: int) -> str:
    from . import compiler  # which needs the extra

    with building.running():
        return compiler.ptx(text, capability)
