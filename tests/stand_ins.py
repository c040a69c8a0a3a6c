"""Small seeded networks in the layouts of ones that would have to be downloaded."""

import torch
from safetensors.torch import save_file


def seeded_resnet(path, kernels=(3, 3), width=16):
    generator, tensors = torch.Generator().manual_seed(0), {}

    def add(conv, norm, inputs, side):
        tensors[f"{conv}.weight"] = torch.randn(width, inputs, side, side, generator=generator) / (side * inputs**0.5)
        for part, middle in {"weight": 1, "bias": 0.1, "running_mean": 0, "running_var": 1}.items():
            tensors[f"{norm}.{part}"] = middle + (torch.rand(width, generator=generator) - 0.5) / 2

    add("conv1", "bn1", 3, 7)
    for name in (f"layer{stage}.{block}" for stage in (1, 2, 3) for block in (0, 1)):
        for number, side in enumerate(kernels, 1):
            add(f"{name}.conv{number}", f"{name}.bn{number}", width, side)
        if name in ("layer2.0", "layer3.0"):
            add(f"{name}.downsample.0", f"{name}.downsample.1", width, 1)
    save_file(tensors, path)
    return path
