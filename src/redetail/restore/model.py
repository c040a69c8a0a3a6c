"""`redetail.load`, and the model that it gives."""

import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import torch
from PIL import Image

from redetail.align.reference import Reference
from redetail.backends import DTYPES, choose_backend, choose_device, prepare
from redetail.errors import require
from redetail.imaging.arrays import as_given, is_tensor, picture_of
from redetail.imaging.picture import Picture
from redetail.imaging.spaces import WorkingSpace
from redetail.networks.base import Network
from redetail.ops.precision import fp32_by_default
from redetail.restore.assistance import Assistance
from redetail.restore.restoration import Restoration, Treatment
from redetail.restore.tiles import DEFAULT_TILE, GRID, Tiling
from redetail.tasks import FAST_MODEL, GENERAL_MODEL
from redetail.weights.card import Card
from redetail.weights.catalogue import alpha_companion, companion
from redetail.weights.format import write_checked
from redetail.weights.locate import locate
from redetail.weights.other_architectures import OtherNetwork
from redetail.weights.reading import read_checkpoint

MATCHING = 0.5  # the share of a photo's progress that finding its matches counts for


@dataclass(repr=False, eq=False)
class Model:
    """A network that is ready for images. Make one with `load`.

    Attributes:
        name: The catalogue name, or the file's name.
        task: The command that it is for, or "reference". It is "restore" where a same-size model's file does not say.
        scale: How many times as large the output is.
        assumed: A sentence on the settings that another project's checkpoint does not show, or an empty string.
        network: An `nn.Module` that takes NCHW in 0..1, of any size. Its output is not clamped.
            A reference model's takes more.
    """

    network: Network
    name: str
    task: str
    scale: int
    assumed: str
    card: Card  # with no guards, if they were left out
    scales: tuple[int, ...]  # all that its file has
    _loader: "Loader"  # for the models that work beside it

    def __repr__(self) -> str:
        return f"<redetail.Model {self.name}: {self.task} ×{self.scale}>"

    def __call__(
        self,
        pixels: Any,
        ref: Any = None,
        *,
        tile: int | None = None,
        strength: float = 1.0,
        wrap: bool = False,
        alpha: Literal["transparency", "data"] = "transparency",
        on_progress: Callable[[float], None] | None = None,
    ) -> Any:
        """Restore a PIL image, an HW or HWC array, or a CHW or NCHW tensor. The same kind of thing comes back.

        Args:
            pixels: uint8, uint16 or float. A second or fourth channel is alpha.
            ref: One or more other photos of the scene: frames of a burst, or sharper ones.
            tile: The side of the pieces that a large image is cut into; 0 is one piece.
            strength: From 0, which removes nothing, to 1.
            wrap: Opposite edges meet, as in a tileable texture.
            alpha: "data" if it is no transparency, so that the colour under it counts.
            on_progress: Hears the finished share of the work, from 0 to 1. What it raises stops the work.
        """
        require(alpha in ("transparency", "data"), f'alpha must be "transparency" or "data", not {alpha!r}')
        is_batch = is_tensor(pixels) and pixels.ndim == 4
        images, results, done = list(pixels) if is_batch else [pixels], [], 0.0
        require(images, "pixels must not be an empty batch")

        def advance(share: float) -> None:
            nonlocal done
            done += share / len(images)
            if on_progress:
                on_progress(min(1.0, done))

        with fp32_by_default():
            references = _references(ref, alpha)
            check_references(self, len(references))
            for image in images:
                picture = replace(picture_of(image), alpha=alpha)
                restoration = start(self, picture, tile, references, advance, strength=strength, wrap=wrap)
                results.append(as_given(image, restoration.result()))
                for note in (*picture.notes, *restoration.notes):
                    warnings.warn(note, stacklevel=2)
        return torch.stack(results) if is_batch else results[0]


def load(
    model: str | os.PathLike[str] | None = None,
    device: str = "auto",
    precision: str = "auto",
    engine: str = "auto",
    *,
    group_size: int | None = None,
    scale: int | None = None,
    guards: bool = True,
    fast: bool = False,
) -> Model:
    """Open a catalogue name, a checkpoint file, or `hf://owner/repo/file`. By default, "atd-general".

    Args:
        device: "auto", or a torch device such as "cpu", "cuda:1" or "mps".
        precision: "auto", "fp32", "int16", "bf16" or "fp16".
        engine: "auto", "torch", "native" or "triton".
        group_size: The paper's n_s, for a checkpoint that was trained with an unusual one.
        scale: For a model that has several, as "atd-general" has 1 to 4. By default its usual one.
        guards: False leaves out the steps that the model's card names around its network.
        fast: Open "atd-fast", as `--fast` does.
    """
    require(not (fast and model), "fast chooses a model, so name none with it")
    loader = Loader(device, precision, engine, guards)
    with fp32_by_default():
        loaded = loader.open(model or (FAST_MODEL if fast else GENERAL_MODEL), scale, group_size)
    require(scale in (None, loaded.scale), f"{loaded.name} has no ×{scale}; it works at ×{loaded.scale}")
    for note in loader.notes:
        warnings.warn(note, stacklevel=2)
    return loaded


def save(network: Network | Model, path: str | os.PathLike[str]) -> None:
    """Write a safetensors file that `load` and `-m` open. A `Model` keeps its card, and so its guards."""
    if isinstance(network, Model):
        write_checked(Path(path), network.network, replace(network.card, task=network.task, scores=()))
    else:
        write_checked(Path(path), network)


@dataclass
class Loader:
    """Opens models on one device and engine, each once."""

    device: str = "auto"
    precision: str = "auto"
    engine: str = "auto"
    guards: bool = True
    notes: list[str] = field(default_factory=list)
    _opened: dict[object, Model] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._device = choose_device(self.device, self.precision, self.engine, self.notes.append)
        self._backend = choose_backend(self._device, self.precision, self.engine)

    def open(self, name: str | os.PathLike[str], scale: int | None = None, group_size: int | None = None) -> Model:
        """A model that lacks that scale keeps its own."""
        if (key := (name, scale, group_size)) not in self._opened:
            with torch.inference_mode(False):  # parameters made in inference mode could not be packed or trained
                self._opened.setdefault(key, self._read(name, scale, group_size))  # another thread may have been first
        return self._opened[key]

    def _read(self, name: str | os.PathLike[str], wanted: int | None, group_size: int | None) -> Model:
        checkpoint = read_checkpoint(locate(name), group_size, any_architecture=True)
        config, card = checkpoint.network.config, checkpoint.card
        require(config.channels in (1, 3), f"{name}: it takes {config.channels} channels, not grey or RGB")
        scale = wanted if wanted in ((2, 3, 4) if config.kind == "blender" else config.scales) else config.scale
        network = checkpoint.network.to(self._device).eval().at_scale(scale)
        if isinstance(network, OtherNetwork):
            usable = self.precision in ("auto", *network.precisions)
            require(usable, f"{name}: its architecture runs in {' or '.join(network.precisions)}, not {self.precision}")
            network.to(DTYPES.get(self.precision, DTYPES["fp32"]))
        else:
            prepare(network, self._backend)
        task = card.task if (scale > 1) == (config.scale > 1) else "upscale" if scale > 1 else "restore"
        card = card if self.guards else replace(card, guards=())
        return Model(network, Path(name).name, task, scale, checkpoint.assumed, card, config.scales, self)


def start(
    model: Model,
    picture: Picture,
    tile: int | None = None,
    references: Sequence[Reference] = (),
    advance: Callable[[float], None] = lambda share: None,
    *,
    strength: float = 1.0,
    wrap: bool = False,
    as_it_is: bool = False,
) -> Restoration:
    """Measures the picture, and aligns the references if there are any.

    With `as_it_is`, the network gets the very values, so the papers' unclipped noise is not taken for highlights.
    """
    require(not (references and wrap), "wrapped edges cannot be used with a reference")
    space = WorkingSpace.of(picture)
    shown, decode = (picture, lambda strip, *place: strip) if as_it_is else (space.encode(picture), space.decode)
    worker = without_reference(model) if model.network.config.kind == "blender" else model
    treatment = Treatment(
        worker.card.guards,
        strength,
        jpeg=shown.jpeg if model.scale == 1 else None,
        wrap=picture.wraps if any(picture.wraps) and not references else (wrap, wrap),
        alpha_hides=picture.alpha == "transparency",
    )
    tiling, assistance, rest = _tiling(worker.network, tile), Assistance(), 1.0
    if references:
        photos, taker = references if as_it_is else [x.in_space(space) for x in references], _taker(model)
        assistance = Assistance.find(
            shown.pixels, photos, taker, model.scale, strength, lambda x: advance(x * MATCHING)
        )
        rest -= MATCHING
    for_alpha = _alpha_network(worker) if picture.has_alpha and model.scale > 1 else None
    return Restoration(
        worker.network,
        shown.pixels,
        tiling,
        treatment,
        assistance,
        lambda x: advance(x * rest),
        for_alpha,
        decode,
    )


def check_references(model: Model, count: int) -> None:
    needs = model.network.config.needs_reference
    require(count or not needs, f"{model.name} needs a reference photo; give one with --ref")


def without_reference(model: Model) -> Model:
    """The model itself, its own enlarger, or else the one that its card names."""
    if base := model.network.single_image:
        return replace(model, network=base)
    return model._loader.open(companion(model.card.companions.enlarger).name, model.scale)


def _alpha_network(model: Model) -> Network | None:
    """Alpha is stored without loss, and on a clean outline the clean models beat the general one by far."""
    name = alpha_companion(model.card, model.scale)
    return (model._loader.open(name, model.scale) if name else model).network.single_image


def _taker(model: Model) -> Network | None:
    """The network that takes detail from a sharper photo."""
    if model.network.config.needs_reference:
        return model.network
    return model._loader.open(companion(model.card.companions.references).name).network if model.scale > 1 else None


def _tiling(network: Network, tile: int | None) -> Tiling:
    if tile is None:
        tile = 0 if isinstance(network, OtherNetwork) and network.dislikes_tiles else DEFAULT_TILE
    has_small_windows = network.config.multiple // getattr(network.config, "stem", 1) <= GRID // 2
    margin = GRID // 2 if has_small_windows else GRID
    return Tiling(tile, margin, margin // 2)


def _references(ref: Any, alpha: Literal["transparency", "data"]) -> list[Reference]:
    is_one = isinstance(ref, Image.Image) or getattr(ref, "ndim", 4) < 4
    photos = [] if ref is None else [ref] if is_one else list(ref)
    pictures = (replace(picture_of(photo, "a reference"), alpha=alpha) for photo in photos)
    return [Reference(picture, f"reference {number}") for number, picture in enumerate(pictures, 1)]
