"""The Triton engine. Only `kernels/` and the modules that call it import Triton."""
