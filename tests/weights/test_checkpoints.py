import json
import os
import pickle
from dataclasses import replace

import onnx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import redetail
from redetail.export.authors import authors_tensors
from redetail.networks import build
from redetail.networks.atd.config import ATDConfig, UNetConfig
from redetail.weights.card import Card
from redetail.weights.foreign import import_checkpoint
from redetail.weights.format import write_weights
from redetail.weights.reading import read_checkpoint
from tests.helpers import ROOT, SMALL, photo, save, stirred

FOREIGN = replace(SMALL, skip=False, group_size=128)


@st.composite
def foreign_configs(draw):
    def pick(*choices):
        return draw(st.sampled_from(choices))

    shared = {"channels": pick(1, 3), "kernel": pick(3, 7), "ratio": pick(1.0, 2.0, 2.66), "width": pick(8, 24)}
    if pick(False, False, True):
        return UNetConfig(**shared, depths=(1, 2, 1, 1), heads=(1, 2, 2, 4), window=(8, 4, 4, 2), entries=(3, 4, 5, 6))
    head, scale = pick(
        ("one-step", 1),
        ("one-step", 3),
        ("nearest", 4),
        ("same-size", 1),
        *(("pixel-shuffle", s) for s in (1, 2, 3, 8)),
    )
    generation = pick("journal", "cvpr")
    return ATDConfig(
        **shared, generation=generation, head=head, scale=scale, depths=pick((1,), (2, 3), (1,) * 11),
        heads=pick(1, 4), window=pick(4, 16), entries=7, bottleneck=pick(False, True), subtract_mean=pick(False, True),
        group_size=128 if (head, generation) == ("one-step", "journal") else 256,
    )  # fmt: skip


@given(foreign_configs())
def test_a_config_is_recovered_from_its_tensors(config):
    network = build(config)
    found = import_checkpoint(authors_tensors(network)).network
    assert replace(found.config, ratio=config.ratio) == config
    assert all(torch.equal(a, b) for a, b in zip(network.parameters(), found.parameters(), strict=True))


@pytest.mark.parametrize("zipped", [True, False])
def test_half_precision_without_qkv_bias_and_with_another_group_size(tmp_path, zipped):
    tensors = {
        name: value for name, value in authors_tensors(build(FOREIGN), torch.float16).items() if "wqkv.bias" not in name
    }
    torch.save({"params": tensors, "iter": 5}, tmp_path / "model.ckpt", _use_new_zipfile_serialization=zipped)
    network = redetail.load(tmp_path / "model.ckpt", group_size=48).network
    assert network.config == replace(FOREIGN, group_size=48)
    assert network.first.weight.dtype == torch.float32


@pytest.mark.parametrize(("width", "group_size"), [(48, 128), (16, 256)])
def test_what_a_file_shows_is_read_and_the_rest_is_said(cli, tmp_path, width, group_size):
    config = replace(FOREIGN, generation="cvpr", width=width, group_size=group_size)
    network, path, image = stirred(build(config), 0.02), tmp_path / "theirs.pth", torch.rand(1, 3, 8, 8)
    torch.save(authors_tensors(network), path)
    said = cli("upscale", save(tmp_path / "a.png", photo()), "-m", path).err
    assert f"assumed a group size of {group_size}" in said and "neosr" in said

    torch.save(authors_tensors(network) | {"mean": torch.full((1, 3, 1, 1), 0.5)}, path)
    model = redetail.load(path, precision="fp32", group_size=group_size)
    shift = 0.5 - network.mean
    assert not model.assumed and torch.allclose(model.network(image), network(image - shift) + shift, atol=1e-4)


def test_our_format_keeps_the_config_and_the_card(tmp_path):
    network, card = stirred(build(replace(SMALL, group_size=40))), Card("upscale", "näme", scores=(("Set5", 1.5),))
    write_weights(tmp_path / "model.safetensors", network, card)
    state = torch.get_rng_state()
    found = read_checkpoint(tmp_path / "model.safetensors")
    assert (found.card, found.network.config) == (card, network.config)
    assert torch.equal(found.network.first.weight, network.first.weight)
    assert torch.equal(torch.get_rng_state(), state)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def write_bad(kind, path, ours):
    tensors = authors_tensors(build(FOREIGN))
    match kind:
        case "cut safetensors":
            path.write_bytes(ours.read_bytes()[:-100])
        case "cut pth":
            torch.save(tensors, path)
            path.write_bytes(path.read_bytes()[:5000])
        case "empty":
            path.touch()
        case "a web page":
            path.write_text("<!DOCTYPE html><html>Sign in</html>")
        case "another architecture":
            torch.save({"params": torch.nn.Conv2d(3, 3, 3).state_dict()}, path)
        case "code":
            torch.save({"params": Trap(path.with_name("ran"))}, path)
        case "bare code":
            path.write_bytes(pickle.dumps(Trap(path.with_name("ran")), protocol=2))
        case "a lost tensor":
            torch.save({name: value for name, value in tensors.items() if name != "norm.bias"}, path)
        case "an extra tensor":
            torch.save(tensors | {"absolute_pos_embed": torch.zeros(1)}, path)
        case "not finite":
            torch.save(tensors | {"norm.bias": tensors["norm.bias"] * torch.nan}, path)
        case "our bare state dict":
            torch.save(build(SMALL).state_dict(), path)
        case "a run's state":
            path.write_bytes((ROOT / "tests/formats/v1/run/state.pt").read_bytes())
        case "onnx":
            onnx.save(onnx.helper.make_model(onnx.helper.make_graph([], "empty", [], [])), path, "protobuf")
        case "newer":
            with safe_open(ours, "pt") as file:
                header = json.loads(file.metadata()["redetail"]) | {"version": 99}
            save_file(load_file(ours), path, {"redetail": json.dumps(header)})


@pytest.mark.parametrize(
    ("kind", "cause"),
    {
        "cut safetensors": "cut short", "cut pth": "cut short", "empty": "cut short", "a web page": "not a checkpoint",
        "another architecture": "another architecture", "code": "holds code", "bare code": "holds code",
        "a lost tensor": "norm.bias", "an extra tensor": "absolute_pos_embed", "not finite": "not finite",
        "newer": "upgrade", "missing": "no such file", "our bare state dict": "load_state_dict",
        "a run's state": "model.safetensors", "onnx": "ONNX",
    }.items(),
)  # fmt: skip
def test_a_bad_checkpoint_gets_one_line_and_runs_no_code(cli, tmp_path, plain_x2, kind, cause):
    write_bad(kind, tmp_path / "bad.pth", plain_x2)
    cli("upscale", save(tmp_path / "a.png", photo()), "-m", tmp_path / "bad.pth").refused(2, "bad.pth", cause)
    assert {path.name for path in tmp_path.iterdir()} <= {"a.png", "bad.pth"}
