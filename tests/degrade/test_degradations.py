import numpy as np
import pytest
import torch
from numpy.random import RandomState
from PIL import Image

from redetail.degrade import Bicubic, Camera, Everyday, Jpeg, Mild, Noise, RealWorld, Sensor
from redetail.degrade.filters import KERNELS, convolve, rescale, soften
from redetail.ops.pixels import to_pixels, to_tensor
from redetail.ops.resize import blur
from tests.helpers import photo, save


@pytest.mark.parametrize("scale", [2, 3, 4])
def test_our_reduction_is_matlabs_bit_for_bit(shared, scale):
    targets = sorted((shared / "data/Set5/HR").iterdir())
    inputs = sorted((shared / f"data/Set5/LR_bicubic/X{scale}").iterdir())
    assert len(targets) == 5
    for target, reduced in zip(targets, inputs, strict=True):
        expected = np.array(Image.open(reduced))
        cropped = np.array(Image.open(target))[: len(expected) * scale, : expected.shape[1] * scale]
        assert np.array_equal(to_pixels(Bicubic()(to_tensor(cropped), scale, None)), expected)


def test_noise_is_the_papers():
    noisy = Noise()(to_tensor(photo()), 1, RandomState(0)).permute(1, 2, 0)
    assert np.allclose(noisy, photo() / 255 + RandomState(0).normal(0, 25 / 255, photo().shape), atol=1e-6)


def test_jpeg_is_pillows_default(tmp_path):
    expected = np.array(Image.open(save(tmp_path / "a.jpg", photo(), quality=10)))
    assert np.array_equal(to_pixels(Jpeg()(to_tensor(photo()), 1, RandomState(0))), expected)


def test_camera_noise_grows_with_brightness_and_is_correlated():
    image = torch.cat([torch.full((3, 64, 64), 0.2), torch.full((3, 64, 64), 0.8)], 2)
    noise = Camera(sigma=(10, 10), shot=(1, 1), grain=(0.8, 0.8), quality=(101, 101))(image, 1, RandomState(0)) - image
    assert noise[..., 64:].std() / noise[..., :64].std() == pytest.approx(2, abs=0.2)
    assert (noise[:, 1:] * noise[:, :-1]).mean() > 0.5 * noise.var()


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(
    ("degradation", "scale"),
    [
        (Camera(), 1),
        (Jpeg(quality=(5, 50), off_grid=1), 1),
        (Mild(), 3),
        (RealWorld(), 4),
        (Everyday(), 4),
        (Sensor(), 1),
    ],
)
def test_each_follows_its_seed_and_keeps_the_picture(degradation, scale, channels):
    image = to_tensor(photo(48, 72)[..., :channels])
    results = [degradation(image, scale, RandomState(seed)) for seed in (0, *range(12))]
    assert torch.equal(results[0], results[1]) and not torch.equal(results[1], results[2])
    for result in results:
        assert result.shape == (channels, 48 // scale, 72 // scale)
        assert (result - Bicubic()(image, scale, None)).abs().mean() < 0.15


def test_a_sensors_noise_has_the_asked_strength_and_is_correlated_and_coloured():
    image = torch.full((3, 64, 64), 0.5)
    sensor = Sensor(sigma=(8, 8), quality=(101, 101), film=0, white=0)
    noise = torch.stack([sensor(image, 1, RandomState(seed)) - image for seed in range(8)]) * 255
    assert noise.std((1, 2, 3)).tolist() == pytest.approx([8] * 8, abs=0.2)
    assert (noise[..., 1:] * noise[..., :-1]).mean() > 0.4 * 64 and (noise[:, 0] - noise[:, 2]).std() > 3


def test_the_quick_filters_agree_with_plain_ones():
    image, kernel = to_tensor(photo(40, 52)), torch.rand(7, 7)
    kernel = kernel + kernel.flip(0, 1)
    plain = torch.nn.functional.conv2d(image[:, None], (kernel / kernel.sum())[None, None])[:, 0]
    assert torch.allclose(convolve(image, kernel)[:, 3:-3, 3:-3], plain, atol=1e-5)
    assert torch.allclose(soften(image, 1.2)[:, 6:-6, 6:-6], blur(image, 1.2)[:, 6:-6, 6:-6], atol=1e-3)
    for name in KERNELS:
        pillows = np.array(Image.fromarray(image[0].numpy()).resize((13, 10), Image.Resampling[name.upper()]))
        assert np.allclose(rescale(image, 10, 13, name)[0], pillows, atol=1e-5)
