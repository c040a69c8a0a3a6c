import subprocess

import pytest

from redetail.batch.cluster import size_workers
from tests.batch.cluster import local_cluster, run_losing_a_worker
from tests.batch.mixed import make_archive
from tests.helpers import COMMAND, tree


@pytest.mark.slow
def test_ray_gives_the_same_outputs_though_a_worker_is_killed(cli, plain_x2, tmp_path):
    make_archive(tmp_path / "in", 100)
    arguments = ["upscale", tmp_path / "in", "-m", plain_x2, "-o"]
    assert cli(*arguments, tmp_path / "local").status == 1
    assert run_losing_a_worker([*COMMAND, *arguments, tmp_path / "ray"], tmp_path / "ray", 10) == 1
    assert tree(tmp_path / "ray") == tree(tmp_path / "local")


@pytest.mark.parametrize(
    ("hosts", "most", "sizes"),
    [
        ([{"CPU": 8}, {"CPU": 8}], 3, (3, 4, 0)),
        ([{"CPU": 16}, {"CPU": 2}, {}], 99, (18, 1, 0)),
        ([{"CPU": 16}, {"CPU": 2}], 2, (2, 8, 0)),
        ([{"CPU": 64}, {"CPU": 8, "GPU": 4}], 99, (4, 2, 1)),
    ],
)
def test_every_worker_fits_on_some_host(hosts, most, sizes):
    assert size_workers(hosts, True, most) == sizes


@pytest.mark.slow
def test_workers_start_on_unequal_nodes(plain_x2, tmp_path):
    make_archive(tmp_path / "in", 6)
    with local_cluster(5, 5, 6) as (address, environment, _):  # no node has room for two workers of 16 // 4 cores
        call = [*COMMAND, "upscale", tmp_path / "in", "-m", plain_x2, "-o", tmp_path / "out", "--ray", address]
        assert subprocess.run([*call, "--workers", "4"], env=environment, timeout=600).returncode == 0
    assert len(tree(tmp_path / "out")) == 6
