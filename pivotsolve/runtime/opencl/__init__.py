"""The OpenCL backend."""

from pyopencl import CommandQueue
from pyopencl import Device as Handle

from .context import adopt, open_context
from .discovery import describe, discover
from .quirks import pci_address

__all__ = ["CommandQueue", "Handle", "adopt", "describe", "discover", "open_context", "pci_address"]
