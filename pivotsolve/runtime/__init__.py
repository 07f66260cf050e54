"""OpenCL underneath the solver: devices, programs, memory, launches and transfers."""
