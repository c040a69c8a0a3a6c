import threading
from dataclasses import replace
from itertools import count, islice

import numpy as np
import pytest
import torch

from redetail.degrade import Noise
from redetail.degrade.near_misses import near_miss
from redetail.degrade.steps import reduce
from redetail.train.data.generated.drawings import drawings
from redetail.train.data.generated.facades import facades
from redetail.train.data.images import Source, cached
from redetail.train.data.pool import MOST_USES, pooled
from redetail.train.data.samples import Samples, seeded
from redetail.train.recipes import BUILT_IN
from tests.helpers import photo

SMOKE = BUILT_IN["smoke"]
DENOISING = SMOKE.extended(network={"scale": 1}, data={"degradation": Noise()})


def having(recipe, **data):
    return recipe.extended(data=data)


@pytest.fixture
def drawn(tmp_path):
    def draw(recipe, *images, count=8):
        example = cached(Source(str(len(images)), "", lambda: list(images)), tmp_path)
        samples = Samples([example], having(recipe, batch=2, patch=12), slice(1))
        return [[part[0] for part in samples[step][recipe.network.scale]] for step in range(count)]

    return draw


def roughness(samples):
    return sum(target.diff(dim=1).abs().mean() for target, _ in samples)


def test_a_ready_input_is_cut_and_turned_with_its_target(drawn):
    small = photo(20, 30)
    for target, image in drawn(having(SMOKE, recoloured=0.5), small.repeat(2, 0).repeat(2, 1), small):
        assert torch.allclose(target[:, ::2, ::2], image)


def test_all_eight_turns_and_flips_come(drawn):
    samples = drawn(SMOKE, photo(24, 24), count=60)
    assert len({target.numpy().tobytes() for target, _ in samples}) == 8


def test_a_target_is_softened_before_its_input_is_made(drawn):
    plain, soft = (drawn(having(SMOKE, softened=share), photo(24, 24)) for share in (0.0, 1.0))
    assert roughness(soft) < 0.9 * roughness(plain)
    assert all(torch.equal(reduce(target, 2), image) for target, image in soft)


def test_a_pair_smaller_than_a_patch_is_mirrored_as_one(drawn):
    small = photo(9, 10)
    for target, image in drawn(SMOKE, small.repeat(2, 0).repeat(2, 1), small):
        assert image.shape == (3, 12, 12) and torch.equal(target[:, ::2, ::2], image)


def test_a_batch_has_every_scale_and_a_ready_input_serves_its_own(tmp_path):
    pair = cached(Source("pair", "", lambda: [photo(64, 64), np.zeros((32, 32, 3), np.uint8)]), tmp_path)
    recipe = SMOKE.extended(network={"other_scales": [1, 4]}, data={"scales": [2] * 20 + [1] * 9 + [4], "batch": 6})
    batch = Samples([replace(pair, ready_scale=2)], recipe)[0]
    assert {scale: tuple(target.shape[::3]) for scale, (target, _) in batch.items()} == {
        2: (4, 32),
        1: (2, 16),
        4: (1, 64),
    }
    assert not batch[2][1].any() and batch[1][1].any() and batch[4][1].any()


def test_a_pool_serves_old_batches_while_workers_lag_and_new_ones_when_they_come():
    allowed = threading.Semaphore(1)
    source = ({1: [torch.tensor([number]).half()]} for number in count() if allowed.acquire())
    numbers = (int(batch[1][0]) for batch in pooled(source, torch.device("cpu"), most_bytes=4))
    assert set(islice(numbers, MOST_USES)) == {0}
    allowed.release(1000)
    later = list(islice(numbers, 5 * MOST_USES))
    assert later[0] == 1 and max(later) >= 5 and all(max(later[: at + 1]) - later[at] < 2 for at in range(len(later)))


def test_a_border_or_caption_lies_on_both_input_and_target(drawn):
    samples = drawn(having(SMOKE, overlaid=1.0), np.full((24, 24, 3), 128, np.uint8))
    assert sum(target.std((1, 2)).max() > 0.02 for target, _ in samples) >= 5
    assert all((reduce(target, 2) - image).abs().mean() < 0.01 for target, image in samples)


def test_grey_and_untouched_samples(drawn):
    for target, image in drawn(having(DENOISING, grey=1.0), photo()):
        assert torch.equal(image[0], image[2]) and (image - target).std() > 0.08
    assert all(torch.equal(*sample) for sample in drawn(having(DENOISING, untouched=1.0), photo()))


def test_detailed_crops_are_likelier(drawn):
    half_flat = np.concatenate([photo(40, 60), np.zeros((40, 60, 3), np.uint8)], 1)
    even, choosy = (drawn(having(SMOKE, candidates=n), half_flat, count=30) for n in (1, 5))
    assert roughness(choosy) > 1.3 * roughness(even)


def test_mixup_blends_input_and_target_alike(drawn):
    plain, mixed = (drawn(having(SMOKE, mixup=share), photo(60, 60)) for share in (0.0, 1.0))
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
    samples = Samples(
        [cached(Source(str(x.shape), "", lambda x=x: [x]), tmp_path) for x in images], having(SMOKE, batch=200, patch=4)
    )
    assert samples[0][2][0].mean() == pytest.approx(0.75, abs=0.08)


def test_a_near_miss_differs_in_a_few_small_places():
    changed = [np.not_equal(*near_miss(photo(190, 190, 0, 0), 3, seeded(n))).any(2).mean() for n in range(5)]
    assert min(changed) > 0.005 and max(changed) < 0.25
