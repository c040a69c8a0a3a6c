"""How each task's input is made, and how its output is scored."""

import os
import zlib
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

from numpy.random import RandomState
from torch import Tensor

from redetail import metrics
from redetail.degrade import Bicubic, Camera, Degradation, Jpeg, Mild, Noise
from redetail.errors import InputError, require
from redetail.evaluate import kinds
from redetail.evaluate.kinds import Kind
from redetail.imaging.jpeg import JpegTables, encode_jpeg, read_tables
from redetail.imaging.layouts import Item
from redetail.imaging.read import read_colour, read_picture
from redetail.ops.pixels import check_pair, grey, quantise, to_pixels, to_tensor, with_channels

CAMERA_NOISE = Camera(sigma=(15, 15), shot=(0.8, 0.8), grain=(0.6, 0.6), tint=(1, 1), quality=(85, 85))
PHOTO = Mild(blur=(0.3, 0.3), sigma=(3, 3), quality=(80, 80), spared=0)


@dataclass(frozen=True)
class Protocol:
    name: str
    degradation: Degradation | Kind | None  # None takes each item's own input
    scale: int = 1
    grey: bool = False

    def pair(self, item: Item) -> tuple[Tensor, Tensor, JpegTables | None]:
        """The target, the input, and the input's tables if it is a JPEG."""
        whole = to_tensor(read_colour(item.target))
        height, width = (size - size % self.scale for size in whole.shape[1:])
        if min(height, width) < metrics.SSIM_WINDOW + 2 * self._border:
            raise InputError(f"at {whole.shape[2]}×{whole.shape[1]} it is too small to score")
        target = quantise(self._greyed(whole)[:, :height, :width])
        if self.degradation is None:
            assert item.input
            given = to_tensor(read_colour(item.input))
            check_pair(str(item.input), given.shape[1:], whole.shape[1:], self.scale)
            return target, with_channels(given, len(target)), None if self.grey else read_picture(item.input).jpeg
        # The papers give every image the same noise. Damage differs from one to the next, by name.
        seed = zlib.crc32(os.fsencode(Path(item.name).stem)) if isinstance(self.degradation, Kind) else 0
        return target, self.degradation(target, self.scale, RandomState(seed)), self._tables(target)

    def _greyed(self, image: Tensor) -> Tensor:
        if not self.grey or len(image) == 1:
            return image
        # JPEG papers take studio-range Y, and denoising papers full-range grey.
        return metrics.luma(image).float() if isinstance(self.degradation, Jpeg) else grey(image)

    def _tables(self, target: Tensor) -> JpegTables | None:
        if not isinstance(jpeg := self.degradation, Jpeg):
            return None
        return read_tables(BytesIO(encode_jpeg(to_pixels(target[:, :1, :1]), jpeg.quality[0], bool(jpeg.full_chroma))))

    def scores(self, output: Tensor, target: Tensor) -> dict[str, float]:
        tone = {"tone": metrics.tone_error(output, target)} if isinstance(self.degradation, Kind) else {}
        if edge := self._border:
            output, target = (metrics.luma(image)[:, edge:-edge, edge:-edge] for image in (output, target))
        scores = {"psnr": metrics.psnr(output, target), "ssim": metrics.ssim(output, target)} | tone
        return scores | ({"psnr_b": metrics.psnr_b(output, target)} if isinstance(self.degradation, Jpeg) else {})

    @property
    def _border(self) -> int:
        return self.scale if self.scale > 1 else 0


def choose_protocol(
    scale: int,
    sigma: float | None,
    quality: int | None,
    realistic: bool,
    damaged: bool,
    full_chroma: bool,
    grey: bool,
    paired: bool,
) -> Protocol:
    require(not full_chroma or (scale == 1 and quality), "--full-chroma is for JPEG repair, with --quality")
    if paired:
        return Protocol(f"×{scale} from the given inputs", None, scale, grey)
    if scale > 1:
        require(sigma is None, "--sigma scores a model that keeps the size, not one that enlarges")
        if damaged:
            require(quality is None and not realistic, "--damaged goes with neither --quality nor --realistic")
            return Protocol(f"×{scale} from damaged pictures", kinds.damaged(), scale, grey)
        if quality is not None:
            saved = Mild(blur=(0, 0), sigma=(0, 0), quality=Jpeg(quality=(quality, quality)).quality, spared=1)
            return Protocol(f"×{scale} from JPEG {quality}", saved, scale, grey)
        if realistic:
            return Protocol(f"×{scale} from a photo", PHOTO, scale, grey)
        return Protocol(f"×{scale}", Bicubic(), scale, grey)
    require(not damaged, "--damaged scores a model that enlarges")
    chosen = (sigma is not None) + (quality is not None) + realistic
    require(chosen == 1, "for a model that keeps the size, give one of --sigma, --quality and --realistic")
    if quality is not None:
        jpeg = Jpeg(quality=(quality, quality), full_chroma=float(full_chroma))
        return Protocol(f"JPEG {quality}{' in 4:4:4' * full_chroma}", jpeg, grey=grey)
    if sigma is not None:
        return Protocol(f"noise {sigma:g}", Noise(sigma=(sigma, sigma)), grey=grey)
    return Protocol("camera noise", CAMERA_NOISE, grey=grey)
