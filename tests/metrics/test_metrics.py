import math

import numpy as np
import pytest
import torch
from skimage.color import rgb2ycbcr
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from redetail.metrics import luma, psnr, psnr_b, ssim, tone_error
from redetail.ops.pixels import to_tensor
from tests.helpers import photo


def test_against_scikit_image():
    a, b = photo(40, 57), photo(40, 57, left=151)
    x, y = to_tensor(a), to_tensor(b)
    assert psnr(x, y) == pytest.approx(peak_signal_noise_ratio(a, b), abs=1e-5)
    wang = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False, "channel_axis": 2}
    assert ssim(x, y) == pytest.approx(structural_similarity(a, b, **wang), abs=1e-6)
    assert np.allclose(luma(x)[0] * 255, rgb2ycbcr(a)[..., 0], atol=1e-4)
    assert psnr(x, x) == math.inf


def test_psnr_b_counts_only_steps_at_block_edges():
    target, blocky, offset = torch.zeros(3, 1, 16, 16, dtype=torch.float64)
    blocky[..., 8:] = offset[..., 4:12] = 0.1
    # Half of the pairs across block edges differ by 0.1, and no other pair does.
    assert psnr_b(blocky, target) == pytest.approx(-10 * math.log10(0.005 + 3 / 4 * 0.005))
    assert psnr_b(offset, target) == pytest.approx(psnr(offset, target))


def test_the_tone_error_sees_a_shift_and_not_noise():
    image = torch.rand(3, 80, 80)
    assert tone_error(image + 3 / 255, image) == pytest.approx(3, abs=1e-3)
    assert tone_error(image + torch.randn_like(image) * 3 / 255, image) < 0.2
