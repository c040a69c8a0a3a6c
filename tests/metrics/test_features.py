import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load_file

from redetail import UsageError
from redetail.metrics.features import FeatureDistance
from tests.stand_ins import seeded_resnet


def plain_maps(weights, image):
    def layer(x, conv, norm, stride=1):
        kernel = weights[f"{conv}.weight"]
        statistics = (weights[f"{norm}.{part}"] for part in ("running_mean", "running_var", "weight", "bias"))
        return F.batch_norm(F.conv2d(x, kernel, None, stride, kernel.shape[2] // 2), *statistics)

    x = (image - torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1)) / torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1)
    maps = [layer(x, "conv1", "bn1", 2).relu()]
    x = F.max_pool2d(maps[0], 3, 2, 1)
    for stage in (1, 2, 3):
        for block in (0, 1):
            name, stride = f"layer{stage}.{block}", 2 if stage > 1 and block == 0 else 1
            if f"{name}.conv3.weight" in weights:
                y = layer(x, f"{name}.conv1", f"{name}.bn1").relu()
                y = layer(layer(y, f"{name}.conv2", f"{name}.bn2", stride).relu(), f"{name}.conv3", f"{name}.bn3")
            else:
                y = layer(layer(x, f"{name}.conv1", f"{name}.bn1", stride).relu(), f"{name}.conv2", f"{name}.bn2")
            x = (y + (layer(x, f"{name}.downsample.0", f"{name}.downsample.1", stride) if stride > 1 else x)).relu()
        maps.append(x)
    return maps


@pytest.mark.parametrize("kernels", [(3, 3), (1, 3, 1)])
def test_the_distance_is_the_mean_cosine_distance_of_four_maps(tmp_path, kernels):
    path, (output, target) = seeded_resnet(tmp_path / "resnet.safetensors", kernels), torch.rand(2, 2, 3, 37, 50)
    pairs = zip(*(plain_maps(load_file(path), image) for image in (output, target)), strict=True)
    expected = sum(1 - F.cosine_similarity(a, b).mean().item() for a, b in pairs) / 4
    assert expected > 0.01 and FeatureDistance(path)(output, target).item() == pytest.approx(expected, abs=1e-5)


def test_other_weights_are_refused(plain_x2):
    with pytest.raises(UsageError, match="not a ResNet"):
        FeatureDistance(plain_x2)
