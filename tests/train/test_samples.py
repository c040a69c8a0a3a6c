from dataclasses import replace

import numpy as np
import pytest
import torch

from redetail.degrade import Noise
from redetail.degrade.near_misses import near_miss
from redetail.degrade.steps import reduce
from redetail.train.drawings import drawings
from redetail.train.facades import facades
from redetail.train.images import Source, cached
from redetail.train.recipe import Stage
from redetail.train.recipes import BUILT_IN
from redetail.train.samples import Samples, seeded
from tests.helpers import photo

SMOKE = BUILT_IN["smoke"]
DENOISING = replace(SMOKE, network=replace(SMOKE.network, scale=1), degradation=Noise())


@pytest.fixture
def drawn(tmp_path):
    def draw(recipe, *images, count=8):
        samples = Samples([cached(Source(str(len(images)), "", lambda: list(images)), tmp_path)], recipe)
        return [samples[step, 0, Stage(0, 2, 12)] for step in range(count)]

    return draw


def roughness(samples):
    return sum(target.diff(dim=1).abs().mean() for target, _ in samples)


def test_a_ready_input_is_cut_and_turned_with_its_target(drawn):
    small = photo(20, 30)
    for target, image in drawn(replace(SMOKE, recoloured=0.5), small.repeat(2, 0).repeat(2, 1), small):
        assert torch.allclose(target[:, ::2, ::2], image)


def test_all_eight_turns_and_flips_come(drawn):
    samples = drawn(SMOKE, photo(24, 24), count=60)
    assert len({target.numpy().tobytes() for target, _ in samples}) == 8


def test_a_target_is_sharpened_after_its_input_is_made_and_softened_before(drawn):
    plain, sharp, soft = (
        drawn(replace(SMOKE, **change), photo(24, 24)) for change in ({}, {"sharpened": 1.0}, {"softened": 1.0})
    )
    assert roughness(soft) < 0.9 * roughness(plain) < 0.8 * roughness(sharp)
    assert all(torch.equal(a[1], b[1]) for a, b in zip(plain, sharp, strict=True))
    assert all(torch.equal(reduce(target, 2), image) for target, image in soft)


def test_grey_and_untouched_samples(drawn):
    for target, image in drawn(replace(DENOISING, grey=1.0), photo()):
        assert torch.equal(image[0], image[2]) and (image - target).std() > 0.08
    assert all(torch.equal(*sample) for sample in drawn(replace(DENOISING, untouched=1.0), photo()))


def test_detailed_crops_are_likelier(drawn):
    half_flat = np.concatenate([photo(40, 60), np.zeros((40, 60, 3), np.uint8)], 1)
    even, choosy = (drawn(replace(SMOKE, candidates=n), half_flat, count=30) for n in (1, 5))
    assert roughness(choosy) > 1.3 * roughness(even)


def test_mixup_blends_input_and_target_alike(drawn):
    plain, mixed = (drawn(replace(SMOKE, mixup=share), photo(60, 60)) for share in (0.0, 1.0))
    for (own, _), (target, image) in zip(plain, mixed, strict=True):
        assert not torch.equal(own, target) and (reduce(target, 2) - image).abs().mean() < 1 / 255


def test_drawings_repeat_and_have_flat_colour_and_hard_edges():
    pictures = [source.read()[0] for source in drawings(5)]
    assert np.array_equal(pictures[0], drawings(1)[0].read()[0])
    for picture in pictures:
        steps = np.abs(np.diff(picture.astype(int), axis=1)).max(2)
        assert (steps <= 1).mean() > 0.5 and (steps > 40).mean() > 0.005


def test_facades_repeat_and_have_lines_at_regular_distances():
    pictures = [source.read()[0] for source in facades(3)]
    assert np.array_equal(pictures[0], facades(1)[0].read()[0])
    for picture in pictures:
        middle = picture[176:304, 176:304].mean(2)
        power = np.abs(np.fft.rfft2(np.diff(np.diff(middle, axis=0), axis=1))).ravel() ** 2
        assert np.sort(power)[-len(power) // 50 :].sum() > 0.4 * power.sum()  # a photo's is spread far wider


def test_the_papers_darts_gets_new_places_for_its_views_with_every_sample(drawn):
    places = torch.stack([sample[3] for sample in drawn(BUILT_IN["darts"], photo(48, 48), photo(48, 48))])
    assert places.shape == (8, 3, 2) and len(places.unique()) == 48


def test_an_image_is_drawn_as_often_as_it_is_large(tmp_path):
    images = [np.full((30, width, 3), level, np.uint8) for width, level in ((30, 0), (90, 255))]
    samples = Samples([cached(Source(str(x.shape), "", lambda x=x: [x]), tmp_path) for x in images], SMOKE)
    assert np.mean([samples[step, 0, Stage(0, 2, 4)][0].mean() for step in range(200)]) == pytest.approx(0.75, abs=0.08)


def test_a_near_miss_differs_in_a_few_small_places():
    changed = [np.not_equal(*near_miss(photo(190, 190, 0, 0), 3, seeded(n))).any(2).mean() for n in range(5)]
    assert min(changed) > 0.005 and max(changed) < 0.25
