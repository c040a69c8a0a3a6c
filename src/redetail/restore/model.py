"""`redetail.load`, and the model that it gives."""

import os
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from redetail.align.reference import Reference
from redetail.backends import choose_backend, choose_device, prepare
from redetail.errors import require
from redetail.imaging.jpeg import JpegTables
from redetail.networks.base import Network
from redetail.ops.pixels import Pixels
from redetail.restore.guides import Guide, guide_for
from redetail.restore.run import Run, Treatment
from redetail.restore.tiles import Tiling
from redetail.weights.locate import locate
from redetail.weights.reading import read_checkpoint


class Model:
    """A network that is ready for images. Make one with `load`.

    Attributes:
        name: The catalogue name, or the file's name.
        task: "upscale", "reference", "denoise", "dejpeg", or "restore" where the file does not say.
        scale: How many times as large the output is.
        network: An `nn.Module` that takes NCHW in 0..1, of any size. Its output is not clamped.
    """

    def __init__(self, network: Network, name: str, task: str, guarded: bool = False) -> None:
        self.network, self.name, self.task, self._guarded = network, name, task, guarded
        self.scale = network.config.scale

    def __repr__(self) -> str:
        return f"<redetail.Model {self.name}: {self.task} ×{self.scale}>"

    def __call__(
        self,
        pixels: ArrayLike,
        ref: Sequence[ArrayLike] | None = None,
        *,
        tile: int | None = None,
        strength: float = 1.0,
        wrap: bool = False,
    ) -> Pixels:
        """Restore HW or HWC pixels: uint8, uint16, or float in 0..1. The same type and channels come back.

        A second or fourth channel is alpha. `ref` holds reference photos, for a model that takes them. `tile` is
        the side of the pieces that a large image is cut into; 0 is one piece. `strength` goes from 0, which
        removes nothing, to 1. With `wrap`, opposite edges meet, as in a tileable texture.
        """
        image = _checked(pixels, "pixels")
        photos = [ref] if isinstance(ref, np.ndarray) and ref.ndim < 4 else list(() if ref is None else ref)
        references = [Reference(_checked(photo, "a reference")) for photo in photos]
        check_references(self, len(references))
        run = start_run(self, image, tile, guide_for(self.network, image, references), strength=strength, wrap=wrap)
        result = run.whole()
        for note in run.notes:
            warnings.warn(note, stacklevel=2)
        return result[..., 0] if np.ndim(pixels) == 2 else result


def load(
    model: str | os.PathLike[str] = "atd-tiny-x4",
    device: str = "auto",
    precision: str = "auto",
    engine: str = "auto",
    *,
    group_size: int | None = None,
) -> Model:
    """Open a catalogue name, a checkpoint file, or `hf://owner/repo/file`.

    Args:
        device: "auto", or a torch device such as "cpu", "cuda:1" or "mps".
        precision: "auto", "fp32", "bf16" or "fp16".
        engine: "auto", "torch" or "native".
        group_size: The paper's n_s, for a checkpoint that was trained with an unusual one.
    """
    chosen_device = choose_device(device)
    backend = choose_backend(chosen_device, precision, engine)
    checkpoint = read_checkpoint(locate(model), group_size, any_architecture=True)
    network = checkpoint.network.to(chosen_device).eval()
    require(network.config.channels in (1, 3), f"{model}: it takes {network.config.channels} channels, not grey or RGB")
    prepare(network, backend)
    # Only what redetail trained has a recipe. Other people's models give exactly what their authors' code gives.
    return Model(network, Path(model).name, checkpoint.card.task, guarded=bool(checkpoint.card.recipe))


def start_run(
    model: Model,
    pixels: Pixels,
    tile: int | None = None,
    guide: Guide | None = None,
    advance: Callable[[float], None] = lambda share: None,
    *,
    strength: float = 1.0,
    wrap: bool = False,
    jpeg: JpegTables | None = None,
) -> Run:
    """`jpeg` holds the tables of the file that `pixels` came from."""
    bounds = jpeg if model.task == "dejpeg" else None
    return Run(
        model.network, pixels, tiling_of(tile), guide, advance, Treatment(model._guarded, strength, wrap, bounds)
    )


def check_references(model: Model, count: int) -> None:
    takes_them = model.network.config.reference is not None
    require(takes_them or not count, f"{model.name} takes no reference; leave out -m, or choose a reference model")
    require(count or not takes_them, f"{model.name} needs a reference photo; give one with --ref")


def tiling_of(tile: int | None) -> Tiling:
    return Tiling() if tile is None else Tiling(tile)


def _checked(pixels: ArrayLike, name: str) -> Pixels:
    image = np.asarray(pixels)
    require(
        image.ndim in (2, 3) and image.size and np.atleast_3d(image).shape[2] <= 4,
        f"{name} must be HW, or HWC with 1 to 4 channels, not of shape {image.shape}",
    )
    if image.dtype.kind == "f":
        require(np.isfinite(image).all(), f"{name} must be finite")
        # Unclipped noise may stray past 0..1, but not as far as an image in 0..255 does.
        require(np.abs(image).max() < 8, f"{name} must lie in 0..1 as floats; divide by 255, or pass uint8")
    else:
        require(image.dtype.name in ("uint8", "uint16"), f"{name} must be uint8, uint16 or float, not {image.dtype}")
    return np.atleast_3d(image)
