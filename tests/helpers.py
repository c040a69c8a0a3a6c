import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import pyvips
import torch
from PIL import Image
from safetensors.torch import load_file

from redetail.backends import DTYPES, prepare
from redetail.backends.choice import native_backend
from redetail.backends.native.library import instruction_sets
from redetail.backends.pytorch import TorchBackend
from redetail.networks import build
from redetail.networks.atd.presets import ATD_U, TINY
from redetail.networks.darts.config import AlignedConfig, BlenderConfig, DARTSConfig
from redetail.weights.card import Card
from redetail.weights.format import write_weights

ROOT = Path(__file__).parents[1]
SAMPLE = ROOT / "samples" / "coffee.png"
COMMAND = [sys.executable, "-m", "redetail"]
SMALL = replace(TINY, scale=2, width=16, depths=(2,), heads=1, entries=8, ratio=1.5)
SMALL_UNET = replace(ATD_U, width=8, depths=(2, 1, 1, 2), window=(4, 4, 2, 2), entries=(6,) * 4)
SMALL_DARTS = DARTSConfig(width=16, heads=4, residual_blocks=2, window=4)
_BLOCKS = {"width": 16, "heads": 4, "window": 4, "closable": True, "like_with_like": True}
SMALL_ALIGNED = AlignedConfig(**_BLOCKS, base=replace(SMALL, scale=4))
SMALL_BLENDER = BlenderConfig(**_BLOCKS, depth=1)
ENGINES = ["torch", *instruction_sets()]
CASES = [
    "cvpr-community-x4", "cvpr-edge-x1", "cvpr-light-x4", "journal-classical-x3", "journal-edge-x2",
    "journal-light-x2", "journal-real-x4", "journal-unet-colour", "journal-unet-grey",
]  # fmt: skip

needs_native = pytest.mark.skipif(not instruction_sets(), reason="the native engine was not compiled")


def prepared(network, engine, precision="fp32", **options):
    """`engine` is "plain", "torch" or an instruction set."""
    backend = TorchBackend(DTYPES[precision]) if engine == "torch" else native_backend(engine, precision)
    return network if engine == "plain" else prepare(network, backend, **options)


def conformance_case(shared, name):
    folder = shared / "conformance" / name
    expected = load_file(folder / "expected.safetensors")
    return next(folder.glob("checkpoint.*")), expected["input"].float(), expected["output"].float()


def stirred(network, amount=0.1):
    """Weights far from their start, so that no branch is silent."""
    with torch.no_grad():
        for parameter in network.parameters():
            parameter.add_(torch.randn_like(parameter), alpha=amount * (parameter.requires_grad or parameter.ndim > 1))
    return network


def saved_model(path, config, stir=0.0):
    torch.manual_seed(0)
    write_weights(path, stirred(build(config), stir), Card("upscale" if config.scale > 1 else "restore"))
    return path


def photo(height=24, width=32, top=110, left=150):
    return np.array(Image.open(SAMPLE))[top : top + height, left : left + width]


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return path


def deep(pixels):
    """A 16-bit libvips image."""
    return pyvips.Image.new_from_array(pixels).copy(interpretation="rgb16" if pixels.ndim == 3 else "grey16")


def load_with_vips(path):
    return pyvips.Image.new_from_buffer(path.read_bytes(), "")


def difference(a, b):
    assert np.shape(a) == np.shape(b)
    return np.abs(np.asarray(a, float) - np.asarray(b, float))


def tree(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def decibels(found, truth, peak=255):
    return 10 * np.log10(peak**2 / max((difference(found, truth) ** 2).mean(), 1e-12))
