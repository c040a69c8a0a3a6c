import numpy as np
import pytest
from skimage.restoration import inpaint_biharmonic

from redetail.errors import InputError
from redetail.prints.dust import as_mask
from redetail.prints.filling import TILE, fill
from tests.helpers import decibels, difference, photo


def scratch(height, width):
    rows, columns = np.indices((height, width))
    return np.abs(rows - columns / 2 - 10) < 2


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize(("dtype", "white"), [(np.uint8, 255), (np.uint16, 65535), (np.float32, 1)])
def test_only_the_colour_under_the_mask_changes(channels, dtype, white):
    colours, mask = 3 if channels > 2 else 1, scratch(45, 61)
    clean = (np.dstack([photo(45, 61)] * 2)[..., :channels] / 255 * white).astype(dtype)
    given = clean.copy()
    given[mask, :colours] = white
    result = fill(given, mask)
    assert result.dtype == dtype and (given[mask, :colours] == white).all()
    assert (result[~mask] == clean[~mask]).all() and (result[..., colours:] == clean[..., colours:]).all()
    smooth = inpaint_biharmonic(given / white, mask, channel_axis=2) * white
    ours, theirs = (decibels(x[mask, :colours], clean[mask, :colours], white) for x in (result, smooth))
    assert ours > theirs - 1


@pytest.mark.xfail(reason="the edge is blurred in the middle of the hole", strict=True)
def test_an_edge_is_carried_across_a_hole():
    rows, columns = np.indices((64, 64))
    clean = (60 + 130 * np.clip((columns - rows / 2 - 16) / 2, 0, 1))[..., None].repeat(3, 2).astype(np.uint8)
    assert difference(fill(clean, np.abs(rows - 32) < 4), clean).max() < 30


def test_a_hole_wider_than_a_tile_is_filled_without_seams():
    clean = np.linspace(60, 200, 2 * TILE + 30).round().astype(np.uint8)[None, :, None].repeat(TILE + 70, 0)
    mask = np.zeros(clean.shape[:2], bool)
    mask[9:-11, 13:-10] = True
    result = fill(np.where(mask[..., None], np.uint8(255), clean), mask).astype(int)
    assert difference(result, clean).max() < 25
    assert max(np.abs(np.diff(result, axis=axis)).max() for axis in (0, 1)) <= 3


@pytest.mark.parametrize("size", [(1, 2), (3, 1), (70, 33)])
def test_one_known_pixel_is_enough(size):
    given, mask = np.zeros((*size, 3), np.uint8), np.ones(size, bool)
    given[0, 0], mask[0, 0] = (200, 150, 100), False
    assert difference(fill(given, mask).mean((0, 1)), given[0, 0]).max() < 10


@pytest.mark.parametrize(
    ("ground", "paint", "dtype"),
    [
        ([0], [255], np.uint8),
        ([0], [65535], np.uint16),
        ([0, 0, 0], [255, 0, 0], np.uint8),
        ([0, 0, 0, 255], [255, 255, 255, 255], np.uint8),
        ([255, 255, 255, 0], [0, 0, 0, 100], np.uint8),
    ],
)
def test_a_mask_may_be_painted_in_any_usual_way(ground, paint, dtype):
    mask = scratch(20, 30)
    assert (as_mask(np.where(mask[..., None], paint, ground).astype(dtype), (20, 30)) == mask).all()


def test_what_is_erased_from_a_map_is_not_filled():
    mask = scratch(20, 30)
    painted = np.where(mask[..., None], [255, 255], [0, 255]).astype(np.uint8)
    painted[:, :5, 1] = mask[:, :5] = 0
    assert (as_mask(painted, (20, 30)) == mask).all()


def test_a_mask_that_is_inverted_or_of_another_size_is_refused():
    with pytest.raises(InputError, match="covers most of the picture"):
        as_mask(np.where(scratch(20, 30)[..., None], 0, 255).astype(np.uint8), (20, 30))
    with pytest.raises(InputError, match="the mask is 32×24, and the picture is 24×32"):
        as_mask(photo(24, 32), (32, 24))
