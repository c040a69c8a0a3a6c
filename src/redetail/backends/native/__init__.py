"""The native CPU back end: stand-ins that run on the C++ kernels of `native/`, with packed weights."""
