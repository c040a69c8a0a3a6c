"""How each task's input is made, and how its output is scored."""

from dataclasses import dataclass

from numpy.random import RandomState
from torch import Tensor

from redetail import metrics
from redetail.degrade import Bicubic, Camera, Degradation, Jpeg, Mild, Noise
from redetail.errors import InputError, require
from redetail.ops.pixels import grey, quantise

CAMERA_NOISE = Camera(sigma=(15, 15), shot=(0.8, 0.8), grain=(0.6, 0.6), tint=(1, 1), quality=(85, 85))
PHOTO = Mild(blur=(0.3, 0.3), sigma=(3, 3), quality=(80, 80), spared=0)


@dataclass(frozen=True)
class Protocol:
    name: str
    degradation: Degradation
    scale: int = 1
    grey: bool = False

    def target(self, image: Tensor) -> Tensor:
        height, width = (size - size % self.scale for size in image.shape[1:])
        if min(height, width) < metrics.SSIM_WINDOW + 2 * self._border:
            raise InputError(f"at {image.shape[2]}×{image.shape[1]} it is too small to score")
        if self.grey and len(image) == 3:  # JPEG papers take studio-range Y, and denoising papers full-range grey
            image = metrics.luma(image).float() if isinstance(self.degradation, Jpeg) else grey(image)
        return quantise(image[:, :height, :width])

    def input(self, target: Tensor) -> Tensor:
        return self.degradation(target, self.scale, RandomState(0))

    def scores(self, output: Tensor, target: Tensor) -> dict[str, float]:
        if edge := self._border:
            output, target = (metrics.luma(image)[:, edge:-edge, edge:-edge] for image in (output, target))
        scores = {"psnr": metrics.psnr(output, target), "ssim": metrics.ssim(output, target)}
        return scores | ({"psnr_b": metrics.psnr_b(output, target)} if isinstance(self.degradation, Jpeg) else {})

    @property
    def _border(self) -> int:
        return self.scale if self.scale > 1 else 0


def choose_protocol(scale: int, sigma: float | None, quality: int | None, realistic: bool, grey: bool) -> Protocol:
    if scale > 1:
        require(sigma is None, "--sigma scores a model that keeps the size, not one that enlarges")
        if quality is not None:
            saved = Mild(blur=(0, 0), sigma=(0, 0), quality=Jpeg(quality=(quality, quality)).quality, spared=1)
            return Protocol(f"×{scale} from JPEG {quality}", saved, scale, grey)
        return (
            Protocol(f"×{scale} from a photo", PHOTO, scale, grey)
            if realistic
            else Protocol(f"×{scale}", Bicubic(), scale, grey)
        )
    chosen = (sigma is not None) + (quality is not None) + realistic
    require(chosen == 1, "for a model that keeps the size, give one of --sigma, --quality and --realistic")
    if quality is not None:
        return Protocol(f"JPEG {quality}", Jpeg(quality=(quality, quality)), grey=grey)
    if sigma is not None:
        return Protocol(f"noise {sigma:g}", Noise(sigma=(sigma, sigma)), grey=grey)
    return Protocol("camera noise", CAMERA_NOISE, grey=grey)
