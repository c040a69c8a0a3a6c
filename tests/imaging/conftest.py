import pytest


@pytest.fixture
def upscale(cli, plain_x2, tmp_path):
    def run(path, *flags, to=None):
        result = cli("upscale", path, "-m", plain_x2, "-o", tmp_path / "out" / (to or ""), "--json", *flags)
        assert result.status == 0, result.err
        (outcome,) = result.json["files"]
        run.notes = " ".join(outcome["notes"])
        return tmp_path / outcome["output"]

    return run
