"""Dense Ax=b on any OpenCL device."""
