"""The CUDA backend: the same kernel files, compiled by NVRTC and launched through the driver API.

It is an extra, so this file imports the others only when they are needed.
"""

import functools
from typing import TYPE_CHECKING, NamedTuple

from ...errors import DeviceError
from ..device import Device

if TYPE_CHECKING:
    from .context import Context

INSTALL = "`pip install 'pivotsolve[cuda12]'` or `[cuda13]`, whichever CUDA your other libraries use"


class Cards(NamedTuple):
    usable: list[tuple[tuple[int, int], Device]]  # each with its PCI domain and bus
    trouble: str  # why a card is not among them


@functools.cache
def cards() -> Cards:
    try:
        from .discovery import discover

        return discover()
    except ImportError:
        return Cards([], f"the CUDA backend is not installed. Run {INSTALL}")
    except (DeviceError, RuntimeError, OSError) as error:  # the last two for a library that is missing
        return Cards([], f"CUDA cannot start: {error}")


def open_context(device: Device) -> "Context":
    from .context import Context

    return Context(device)


def card_of(pointer: int) -> int:
    """The ordinal. An empty array may have no pointer, and is then on any card."""
    if not (pointer and cards().usable):
        return 0
    from .driver import call, cu

    return int(
        call(cu.cuPointerGetAttribute, cu.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, pointer)
    )
