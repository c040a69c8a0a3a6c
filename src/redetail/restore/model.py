"""`redetail.load`, and the model that it gives."""

import copy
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
from redetail.restore.chooser import is_damaged
from redetail.restore.guides import Guide, guide_for
from redetail.restore.run import Run, Treatment
from redetail.restore.tiles import Tiling
from redetail.weights.catalogue import default_model, default_models
from redetail.weights.locate import locate
from redetail.weights.reading import read_checkpoint

MATCHING = 0.5  # the share of a photo's progress that finding its matches counts for


class Model:
    """A network that is ready for images. Make one with `load`.

    Attributes:
        name: The catalogue name, or the file's name.
        task: "upscale", "reference", "denoise", "dejpeg", or "restore" where the file does not say.
        scale: How many times as large the output is.
        assumed: A sentence on the settings that another project's checkpoint does not show, or an empty string.
        network: An `nn.Module` that takes NCHW in 0..1, of any size. Its output is not clamped.
            A reference model's takes more.
    """

    def __init__(
        self, network: Network, name: str, task: str, guarded: bool, load_another: Callable[[str], "Model"]
    ) -> None:
        self.network, self.name, self.task, self._guarded = network, name, task, guarded
        self._load_another = load_another  # on the same device and engine
        self.scale, self.assumed = network.config.scale, ""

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

        A second or fourth channel is alpha. `ref` holds sharp photos of the same thing, for an enlarger. `tile` is
        the side of the pieces that a large image is cut into; 0 is one piece. `strength` goes from 0, which
        removes nothing, to 1. With `wrap`, opposite edges meet, as in a tileable texture.
        """
        image = _checked(pixels, "pixels")
        photos = [ref] if isinstance(ref, np.ndarray) and ref.ndim < 4 else list(() if ref is None else ref)
        references = [Reference(_checked(photo, "a reference")) for photo in photos]
        check_references(self, len(references))
        run = start_run(self, image, tile, references, strength=strength, wrap=wrap)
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
        precision: "auto", "fp32", "int16", "bf16" or "fp16".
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
    guarded = bool(checkpoint.card.recipe)
    loaded = Model(network, Path(model).name, checkpoint.card.task, guarded, _Loader(device, precision, engine))
    loaded.assumed = checkpoint.assumed
    return loaded


class _Loader:
    def __init__(self, *settings: str) -> None:
        self._settings = settings
        self._loaded: dict[str, Model] = {}

    def __call__(self, name: str) -> Model:
        if name not in self._loaded:
            self._loaded[name] = load(name, *self._settings)
        return self._loaded[name]


def start_run(
    model: Model,
    pixels: Pixels,
    tile: int | None = None,
    references: Sequence[Reference] = (),
    advance: Callable[[float], None] = lambda share: None,
    *,
    strength: float = 1.0,
    wrap: bool = False,
    jpeg: JpegTables | None = None,
) -> Run:
    """Finds the matches, if there are references. `jpeg` holds the tables of the file that `pixels` came from."""
    require(not (references and wrap), "wrapped edges cannot be used with a reference")
    enlarger = without_reference(model, pixels) if _blends(model) else model
    treatment = Treatment(enlarger._guarded, strength, wrap, jpeg if model.task == "dejpeg" else None)
    tiling, guide, rest = tiling_of(tile), Guide(), 1.0
    if references:
        taker = model if model.network.config.reference else model._load_another(default_model("reference"))
        guide = guide_for(taker.network, pixels, references, model.scale, lambda share: advance(share * MATCHING))
        rest -= MATCHING
    return Run(enlarger.network, pixels, tiling, guide, lambda share: advance(share * rest), treatment)


def check_references(model: Model, count: int) -> None:
    require(model.scale > 1 or not count, f"{model.name} takes no reference, since it keeps the size")
    require(count or not model.network.config.reference, f"{model.name} needs a reference photo; give one with --ref")


def without_reference(model: Model, pixels: Pixels) -> Model:
    """The model itself, its own enlarger, or else the one that `upscale` would choose."""
    if base := model.network.single_image:
        return Model(base, model.name, "upscale", model._guarded, model._load_another)
    return model._load_another(default_model("upscale", model.scale, is_damaged(pixels)))


def companions(model: Model, references: int) -> list[str]:
    """The bundled models that a run of this one may call on."""
    if _blends(model):
        return default_models("upscale", model.scale)
    return [default_model("reference")] if references and not model.network.config.reference else []


def at_scale(model: Model, scale: int) -> Model:
    """A model that blends works at any scale. Any other keeps its own."""
    if _blends(model):
        model = copy.copy(model)
        model.scale = scale
    return model


def _blends(model: Model) -> bool:
    return model.network.config.reference == "blended"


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
