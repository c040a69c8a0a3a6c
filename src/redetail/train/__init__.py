"""Training. All modules but `monitor` and `folders` need only torch, NumPy, Pillow and safetensors."""
