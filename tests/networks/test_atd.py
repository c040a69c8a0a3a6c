from dataclasses import replace

import pytest
import torch

from redetail.errors import UsageError
from redetail.export.authors import authors_tensors
from redetail.networks import build
from redetail.networks.atd import presets
from redetail.networks.presets import PRESETS, build_network
from redetail.weights.foreign_names import foreign_names
from redetail.weights.reading import read_checkpoint
from tests.helpers import CASES, ENGINES, SMALL, SMALL_UNET, conformance_case, prepared, stirred
from tests.plain.atd import PlainATD

VARIANTS = {
    "tiny": SMALL,
    "stem": replace(SMALL, scale=1, stem=2),
    "cvpr": replace(SMALL, generation="cvpr", skip=False, depths=(3, 1), head="pixel-shuffle", scale=8),
    "window-only": replace(SMALL, tdca=False, acmsa=False, cffn=False),
    "tdca": replace(SMALL, acmsa=False, cffn=False),
    "plain-tau": replace(SMALL, log_temperature=False, group_size=24),
    "unet": SMALL_UNET,
}


def oracle(network):
    names = foreign_names(network)
    return PlainATD({names[key]: value for key, value in network.named_parameters()}, network.config)


@pytest.mark.parametrize("case", CASES)
def test_conformance(shared, case):
    path, image, expected = conformance_case(shared, case)
    network = read_checkpoint(path).network
    with torch.no_grad():
        assert (oracle(network)(image) - expected).abs().max() < 1e-4
        for name in ["plain", *ENGINES]:
            assert (prepared(network, name)(image) - expected).abs().max() < 1e-4, name


@pytest.mark.parametrize(
    ("layout", "preset"),
    [
        ("journal-atd-x4", presets.ATD),
        ("journal-atd-light-x4", presets.ATD_LIGHT),
        ("journal-atd-u-colour", presets.ATD_U),
        ("cvpr-atd-x4", presets.CVPR_ATD),
        ("cvpr-atd-light-x4", presets.CVPR_ATD_LIGHT),
    ],
)
def test_presets_have_the_published_tensors(shared, layout, preset):
    lines = (shared / "conformance" / "layouts" / f"{layout}.tsv").read_text().splitlines()
    tensors = authors_tensors(build(preset)).items()
    ours = [f"{name}\t{'x'.join(map(str, t.shape))}\t{str(t.dtype).removeprefix('torch.')}" for name, t in tensors]
    assert sorted(ours) == sorted(lines)


@pytest.mark.parametrize(
    ("config", "count"),
    [
        *zip((replace(presets.ATD, scale=s) for s in (2, 3, 4)), (21_842_207, 22_026_847, 21_989_919), strict=True),
        *zip((replace(presets.ATD_LIGHT, scale=s) for s in (2, 3, 4)), (760_956, 767_451, 776_544), strict=True),
        (presets.ATD_U, 24_905_120),
        (replace(presets.ATD_U, channels=1), 24_903_392),
        (presets.CVPR_ATD, 20_260_929),
        (presets.CVPR_ATD_LIGHT, 768_792),
    ],
)
def test_parameter_counts(config, count):
    with torch.device("meta"):
        assert sum(parameter.numel() for parameter in build(config).parameters()) == count


@pytest.mark.parametrize("engine", ENGINES[:2])
@pytest.mark.parametrize("variant", VARIANTS)
def test_any_size_matches_the_oracle_and_images_stay_apart(variant, engine):
    network = prepared(stirred(build(VARIANTS[variant]), 0.05), engine)
    for size in ((1, 1), (3, 20), (17, 9)):
        images = torch.rand(2, 3, *size)
        with torch.no_grad():
            together = network(images)
            assert together.shape[2:] == tuple(network.config.scale * side for side in size)
            assert torch.allclose(together, oracle(network)(images), atol=1e-4, rtol=1e-4)
            assert torch.allclose(together[1:], network(images[1:]), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("checkpointing", [False, True])
@pytest.mark.parametrize("engine", ENGINES[:2])
@pytest.mark.parametrize("variant", ["tiny", "cvpr", "unet"])
def test_gradients_match_the_oracle(variant, engine, checkpointing):
    network, image = stirred(build(VARIANTS[variant]), 0.05), torch.rand(2, 3, 12, 18)
    prepared(network, engine, checkpointing=checkpointing)
    ours, theirs = (
        torch.autograd.grad(run(image).square().mean(), list(network.parameters()))
        for run in (network, oracle(network))
    )
    for a, b in zip(ours, theirs, strict=True):
        assert (a - b).norm() <= 1e-3 * b.norm() + 1e-6


def test_every_preset_is_built_by_name_and_takes_settings():
    with torch.device("meta"):
        assert [build_network(name).config for name in PRESETS] == list(PRESETS.values())
    network = build_network("atd-light", scale=2, depths=[1, 1], ratio=2)
    assert network.config == replace(presets.ATD_LIGHT, scale=2, depths=(1, 1), ratio=2.0)
    assert network(torch.rand(1, 3, 5, 7)).shape == (1, 3, 10, 14)


@pytest.mark.parametrize(
    ("preset", "settings", "complaint"),
    [
        ("atd-lite", {}, "did you mean 'atd-light'"),
        ("atd", {"widht": 8}, "did you mean 'width'"),
        ("atd", {"width": 0}, "width must be above 0"),
        ("atd", {"width": 1_000_000}, "width must come to at most 2048"),
        ("atd", {"depths": [1] * 257}, "depths must come to at most 256"),
        ("atd", {"width": 2048}, "over 1,000,000,000 weights"),
        ("atd-u", {"width": 512}, "at most 2048"),
        ("atd-u", {"entries": [1, 1, 1, 10**9]}, "entries must come to at most 8192"),
        ("darts", {"depth": 10**6}, "depth must come to at most 256"),
        ("darts", {"residual_blocks": 10**9}, "weights"),
    ],
)
def test_wrong_and_huge_settings_are_refused_before_anything_is_built(preset, settings, complaint):
    with pytest.raises(UsageError, match=complaint):
        build_network(preset, **settings)
