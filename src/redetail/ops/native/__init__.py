"""The native CPU engine: the C++ kernels of `native/`, behind the same operations as the PyTorch engine."""
