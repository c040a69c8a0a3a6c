import pytest

from tests.batch.cluster import run_losing_a_worker
from tests.batch.mixed import make_archive
from tests.helpers import COMMAND, tree


@pytest.mark.slow
def test_ray_gives_the_same_outputs_though_a_worker_is_killed(cli, plain_x2, tmp_path):
    make_archive(tmp_path / "in", 100)
    arguments = ["upscale", tmp_path / "in", "-m", plain_x2, "-o"]
    assert cli(*arguments, tmp_path / "local").status == 1
    assert run_losing_a_worker([*COMMAND, *arguments, tmp_path / "ray"], tmp_path / "ray", 10) == 1
    assert tree(tmp_path / "ray") == tree(tmp_path / "local")
