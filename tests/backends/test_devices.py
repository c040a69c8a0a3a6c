"""The choice of a GPU, with stand-ins for the hardware."""

from types import SimpleNamespace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import redetail
from redetail.backends import choice, choose_device
from redetail.backends.whole import without_tf32
from redetail.networks.darts.evidence import CHANNELS
from tests.helpers import photo, save

# All that a network calls on its device. Before adding one, check that MPS has it in `choice.FIRST_WHOLE_MPS`.
OPERATIONS = """
add addmm arange avg_pool2d bmm cat clamp clamp_min clone convolution div embedding embedding_bag_forward_only exp
floor_divide full ge gelu index index_select linalg_vector_norm log max mean minimum mul native_layer_norm ne
pixel_shuffle pixel_unshuffle pow rand remainder roll rsub scaled_dot_product_flash_attention scatter sigmoid softmax
sort sqrt stack sub sum to_copy unsafe_view upsample_bicubic2d upsample_bilinear2d
"""


@pytest.fixture
def old_card(monkeypatch):
    """It makes tensors, but has no code to run."""
    ones, convolve = torch.ones, torch.nn.functional.conv2d

    def conv2d(x, weight, *others, **named):
        if getattr(x, "is_on_card", False):
            raise RuntimeError("CUDA error: no kernel image is available for execution on the device")
        return convolve(x, weight, *others, **named)

    def on_card(*shape, device=None, **named):
        tensor = ones(*shape, **named)
        tensor.is_on_card = device == "cuda"
        return tensor

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", on_card)
    monkeypatch.setattr(torch.nn.functional, "conv2d", conv2d)


def test_a_card_that_cannot_run_gives_way_to_the_cpu_with_a_note(cli, old_card, tmp_path):
    path = save(tmp_path / "a.png", photo())
    result = cli("upscale", path)
    assert result.status == 0 and "no kernel image" in result.err and "the CPU was used" in result.err
    cli("upscale", path, "--device", "cuda").refused(2, "no kernel image", "--device cpu")


@pytest.mark.parametrize("asked", [{"engine": "native"}, {"precision": "int16"}])
def test_the_cpus_own_settings_imply_the_cpu(old_card, asked):
    assert choose_device(**asked, note=pytest.fail).type == "cpu"


@pytest.mark.parametrize(("version", "device"), [("2.9.1", "cpu"), ("2.10.0", "mps")])
def test_mps_is_chosen_only_where_it_has_all_that_is_called(monkeypatch, version, device):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch, "__version__", type(torch.__version__)(version))
    monkeypatch.setattr(choice, "_working", torch.device)
    notes = []
    assert choose_device(note=notes.append).type == device and bool(notes) == (device == "cpu")


def test_the_operations_that_a_gpu_is_asked_for():
    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), named=None):
            if not function.is_view:
                called.add(function.overloadpacket.__name__.strip("_").removesuffix("_for_cpu"))
            return function(*arguments, **named or {})

    called, image = set(), torch.rand(1, 3, 24, 24)
    networks = [
        redetail.load(name, "cpu", engine="torch").network for name in ("atd-general", "atd-tiny-camera", "darts-tiny")
    ]
    with torch.no_grad(), Recorder():
        networks[0](image), networks[1](image), networks[2](image, image, image, torch.rand(1, CHANNELS, 6, 6))
    assert called <= set(OPERATIONS.split()) and "convolution" in called, " ".join(sorted(called))


@pytest.mark.parametrize(
    ("hip", "major", "architecture", "dtype"),
    [
        (None, 6, "", torch.float32),
        (None, 8, "", torch.bfloat16),
        ("6.4", 10, "gfx1030", torch.float32),
        ("6.4", 9, "gfx906:sramecc+", torch.float32),
        ("6.4", 11, "gfx1100", torch.bfloat16),
    ],
)
def test_bf16_is_chosen_only_where_the_card_has_it(monkeypatch, hip, major, architecture, dtype):
    card = SimpleNamespace(major=major, gcnArchName=architecture, total_memory=2**33)
    monkeypatch.setattr(torch.version, "hip", hip)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: card)
    backend = choice.choose_backend(torch.device("cuda"))
    assert backend.dtype == dtype
    assert backend.name == "torch" if dtype == torch.float32 else backend.name == "triton" and backend.trial


@pytest.mark.skipif(not hasattr(torch.backends.cudnn, "conv"), reason="this torch has only the older switch")
def test_tf32_is_turned_off_and_back_though_a_caller_used_the_newer_switch(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn.rnn, "fp32_precision", "ieee")
    with without_tf32(torch.device("cuda")):
        assert torch.backends.cudnn.conv.fp32_precision == "ieee"
    assert torch.backends.cudnn.conv.fp32_precision == "tf32"
