"""The Triton engine. Only `layer` and the modules in `kernels` import Triton."""
