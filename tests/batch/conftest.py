import pytest

from tests.helpers import photo, save


@pytest.fixture
def photos(tmp_path):
    save(tmp_path / "in/a.jpg", photo(), quality=98)
    save(tmp_path / "in/trip/b.png", photo(left=9))
    return tmp_path / "in"


@pytest.fixture
def upscale(cli, plain_x2):
    return lambda *arguments: cli("upscale", "-m", plain_x2, *arguments)
