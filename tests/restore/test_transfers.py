"""The picture stays on the device. The meta device stands in for a card: it refuses to mix with the host's tensors."""

from io import BytesIO
from itertools import count

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils._python_dispatch import TorchDispatchMode

import redetail
from redetail.imaging.jpeg import read_tables
from redetail.restore.restoration import Restoration, Treatment
from redetail.restore.tiles import Tiling
from tests.helpers import SMALL, difference, photo, saved_model

aten = torch.ops.aten


class Transfers(TorchDispatchMode):
    """Lists the copies between host and device. Reading a single value from the meta device raises."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function in (aten._to_copy.default, aten.copy_.default):
            is_into = function is aten.copy_.default
            source, target = args[is_into], args[0].device if is_into else kwargs.get("device", args[0].device)
            if source.device != target:
                self.seen.append(("down" if source.is_meta else "up", source.dtype))
            if source.is_meta and target.type == "cpu":
                return torch.zeros(source.shape, dtype=source.dtype)
        return function(*args, **kwargs)


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    path = saved_model(tmp_path_factory.mktemp("models") / "small.safetensors", SMALL)
    return redetail.load(path, "cpu", engine="torch").network.to("meta")


def transfers(network, pixels, tiling, treatment):
    with Transfers() as mode:
        Restoration(network, pixels, tiling, treatment, alpha_network=network).result()
    return mode.seen


@pytest.mark.parametrize(
    ("gain", "carrier", "guard"), [(np.uint8(1), torch.uint8, "focus"), (np.uint16(20), torch.int16, "exposure")]
)
def test_a_photo_of_one_tile_takes_two_transfers_of_integers(network, gain, carrier, guard):
    """It is sharp and has alpha. The deep one is dark too, and has a hot pixel."""
    pixels = np.dstack([photo(48, 64), np.where(photo(48, 64)[..., 0] > 150, 255, 0)]).astype(np.uint8) * gain
    pixels[5, 5] = np.iinfo(pixels.dtype).max
    treatment = Treatment((guard, "surroundings"), strength=0.5, wrap=(True, True))
    assert transfers(network, pixels, Tiling(), treatment) == [("up", carrier), ("down", carrier)]


def test_each_row_of_tiles_takes_two(network):
    assert [way for way, _ in transfers(network, photo(64, 64), Tiling(16), Treatment())] == ["up", "down"] * 2


def test_a_jpeg_repair_also_sends_its_tables_once():
    network, file = redetail.load("atd-tiny-dejpeg", "cpu", engine="torch").network, BytesIO()
    network.blocks = network.blocks[:0]
    Image.fromarray(photo()).save(file, "JPEG")
    treatment = Treatment(("jpeg-bounds",), jpeg=read_tables(BytesIO(file.getvalue())))
    one, two = (transfers(network.to("meta"), photo(32, width), Tiling(16), treatment) for width in (32, 64))
    assert one == two and [way for way, _ in one].count("down") == 1


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize(("name", "gain"), [("atd-general", np.uint8(1)), ("atd-fast", np.uint16(257))])
def test_a_card_gives_what_the_processor_gives(name, gain):
    pixels = np.dstack([photo(90, 120), np.where(photo(90, 120)[..., 0] > 150, 255, 0)]).astype(np.uint8) * gain
    card, host = (redetail.load(name, device, "fp32")(pixels, tile=48, strength=0.7) for device in ("cuda", "cpu"))
    assert card.dtype == pixels.dtype and difference(card, host).mean() < 0.1 * gain


def test_an_overflow_in_a_later_row_is_redone_from_there(plain_x2):
    model, pixels, shares = redetail.load(plain_x2), photo(96, 32), []
    expected, passes = model(pixels, tile=32), count()
    model.network.register_forward_hook(lambda _, inputs, result: result / (next(passes) != 1))
    assert np.array_equal(model(pixels, tile=32, on_progress=shares.append), expected)
    assert next(passes) > 3 and shares == sorted(shares) and shares[-1] == pytest.approx(1)
