import pytest
import torch
from safetensors.torch import save_file

from redetail.train.losses.features import vgg_layers
from tests.helpers import photo, save


@pytest.fixture(scope="session")
def images(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    for number in range(5):
        pixels = photo(72, 80, 20 * number, 40 * number)
        save(folder / f"{number}.png", pixels[..., 0] if number == 3 else pixels)
    return folder


@pytest.fixture(scope="session")
def vgg(tmp_path_factory):
    """Seeded stand-in weights, in the real file's layout."""
    torch.manual_seed(0)
    tensors = {f"features.{name}": 2.4 * tensor for name, tensor in vgg_layers(4).state_dict().items()}
    assert [name for name in tensors if "weight" in name] == [
        f"features.{n}.weight" for n in (0, 2, 5, 7, 10, 12, 14, 16, 19, 21, 23, 25, 28, 30, 32, 34)
    ]
    path = tmp_path_factory.mktemp("vgg") / "vgg19.safetensors"
    save_file(tensors | {"head.fc.bias": torch.zeros(1000)}, path)
    return path


@pytest.fixture
def recipe_file(tmp_path):
    def write(text, extends="smoke"):
        (tmp_path / "recipe.toml").write_text(f'extends = "{extends}"\n{text}\n')
        return tmp_path / "recipe.toml"

    return write


@pytest.fixture
def train(cli, images, tmp_path):
    return lambda recipe, run, *flags: cli("train", recipe, "--data", images, "-o", tmp_path / run, *flags)
