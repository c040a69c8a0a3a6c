"""Bytes, streams and a loaded model."""

import io

import numpy as np
import pytest
import torch
from PIL import Image

import redetail
from tests.helpers import tree


def test_bytes_and_streams_give_what_a_file_gives(plain_x2, photos):
    source, options, stream = photos / "a.jpg", redetail.Options(model=redetail.load(plain_x2)), io.BytesIO()
    before = tree(photos)
    results = [redetail.restore_file(source.read_bytes(), options=options).data]
    with source.open("rb") as file:
        assert redetail.restore_file(file, stream, options).data is None and not file.closed
    assert tree(photos) == before
    results += [
        stream.getvalue(),
        redetail.restore_file(source.read_bytes(), photos / "b.jpg", options).output.read_bytes(),
    ]
    expected = Image.open(redetail.restore_file(source, None, redetail.Options(model=plain_x2)).output)
    for image in (Image.open(io.BytesIO(result)) for result in results):
        assert image.format == "JPEG" and np.array_equal(image, expected)


def test_what_is_no_picture_or_no_stream_is_refused(plain_x2):
    options = redetail.Options(model=plain_x2)
    for given, words in {b"": "^-: the file is empty", b"text": "^-: not an image"}.items():
        with pytest.raises(redetail.InputError, match=words):
            redetail.restore_file(given, options=options)
    for given in (io.StringIO(), np.zeros((4, 4))):
        with pytest.raises(redetail.UsageError, match="binary stream"):
            redetail.restore_file(given, options=options)
    with pytest.raises(redetail.UsageError, match="carries no map"):
        redetail.restore_file(b"", options=redetail.Options(model=plain_x2, dust=True, dust_map=True))
    with pytest.raises(redetail.UsageError, match="a PIL image, an array or a tensor, not str"):
        redetail.load(plain_x2)("photo.jpg")


def test_a_loaded_model_is_stamped_as_it_is_now(plain_x2, photos):
    model = redetail.load(plain_x2)
    options = redetail.Options(model=model)
    assert [redetail.restore_file(photos / "a.jpg", None, options).status for _ in range(2)] == ["done", "skipped"]
    with torch.no_grad():
        next(model.network.parameters()).add_(0.01)
    assert "kept as" in redetail.restore_file(photos / "a.jpg", None, options).notes[-1]
    with pytest.raises(redetail.UsageError, match="to load"):
        redetail.Options(model=model, precision="fp32")
    with pytest.raises(redetail.UsageError, match=r"what redetail\.load gives"):
        redetail.Options(model=model.network)
