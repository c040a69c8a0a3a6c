from dataclasses import replace

import pytest
import torch

import redetail
from redetail.export.authors import authors_tensors
from redetail.networks import build
from redetail.networks.atd import presets
from redetail.weights.foreign_names import foreign_names
from tests.helpers import CASES, ENGINES, SMALL, conformance_case, engine_named, stirred
from tests.plain.atd import PlainATD

UNET = replace(presets.ATD_U, width=8, depths=(2, 1, 1, 2), window=(4, 4, 2, 2), entries=(6,) * 4)
VARIANTS = {
    "tiny": SMALL,
    "stem": replace(SMALL, scale=1, stem=2),
    "cvpr": replace(SMALL, generation="cvpr", skip=False, depths=(3, 1), head="pixel-shuffle", scale=8),
    "window-only": replace(SMALL, tdca=False, acmsa=False, cffn=False),
    "tdca": replace(SMALL, acmsa=False, cffn=False),
    "plain-tau": replace(SMALL, log_temperature=False, group_size=24),
    "unet": UNET,
}


def oracle(network):
    names = foreign_names(network)
    return PlainATD({names[key]: value for key, value in network.named_parameters()}, network.config)


@pytest.mark.parametrize("case", CASES)
def test_conformance(shared, case):
    path, image, expected = conformance_case(shared, case)
    network = redetail.load(path, "cpu", "fp32").network
    with torch.no_grad():
        assert (oracle(network)(image) - expected).abs().max() < 1e-4
        for name in ENGINES:
            network.use(engine_named(name))
            assert (network(image) - expected).abs().max() < 1e-4, name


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
    network = stirred(build(VARIANTS[variant]), 0.05)
    network.use(engine_named(engine))
    for size in ((1, 1), (3, 20), (17, 9)):
        images = torch.rand(2, 3, *size)
        with torch.no_grad():
            together = network(images)
            assert together.shape[2:] == tuple(network.config.scale * side for side in size)
            assert torch.allclose(together, oracle(network)(images), atol=1e-4, rtol=1e-4)
            assert torch.allclose(together[1:], network(images[1:]), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("recompute", [False, True])
@pytest.mark.parametrize("engine", ENGINES[:2])
@pytest.mark.parametrize("variant", ["tiny", "cvpr", "unet"])
def test_gradients_match_the_oracle(variant, engine, recompute):
    network, image = stirred(build(VARIANTS[variant]), 0.05), torch.rand(2, 3, 12, 18)
    network.use(engine_named(engine))
    network.engine.recompute = recompute
    ours, theirs = (
        torch.autograd.grad(run(image).square().mean(), list(network.parameters()))
        for run in (network, oracle(network))
    )
    for a, b in zip(ours, theirs, strict=True):
        assert (a - b).norm() <= 1e-3 * b.norm() + 1e-6
