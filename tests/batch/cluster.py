"""A real Ray cluster that stays on this machine."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

NODES = """
import pathlib, signal, sys
from ray.cluster_utils import Cluster
cluster = Cluster(enable_token_auth=False)
for cores in sys.argv[2:]:
    cluster.add_node(num_cpus=int(cores), node_ip_address="127.0.0.1", include_dashboard=False)
(draft := pathlib.Path(sys.argv[1] + ".part")).write_text(cluster.address)
draft.rename(sys.argv[1])
signal.pause()
"""


@contextmanager
def local_cluster(*cores):
    """It has a node for each of `cores`. Yields its address, the environment for a client, and its root process."""
    with tempfile.TemporaryDirectory(prefix="ray") as home:
        # Without this file Ray asks the clouds' metadata services where it runs, even with usage statistics off.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        loopback_only = {
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_AUTH_MODE": "disabled",
        }
        environment = os.environ | loopback_only | {"HOME": home, "RAY_TMPDIR": home}
        start = [sys.executable, "-c", NODES, str(Path(home, "address")), *map(str, cores)]
        with subprocess.Popen(start, env=environment, stdout=subprocess.DEVNULL) as keeper:
            root = psutil.Process(keeper.pid)
            try:
                while not Path(home, "address").exists():
                    assert keeper.poll() is None, "the cluster did not start"
                    time.sleep(0.1)
                yield Path(home, "address").read_text(), environment, root
            finally:
                with suppress(psutil.NoSuchProcess):
                    for process in [*root.children(recursive=True), root]:
                        with suppress(psutil.NoSuchProcess):
                            process.kill()


def run_losing_a_worker(command, out, outputs):
    """Run the command on a cluster, and kill a worker once `out` holds that many files. Returns the exit status."""
    with (
        local_cluster(2) as (address, environment, root),
        subprocess.Popen([*command, "--ray", address], env=environment, stderr=subprocess.DEVNULL) as client,
    ):
        while client.poll() is None and sum(1 for _ in out.glob("*/[0-9]*")) < outputs:
            time.sleep(0.01)
        next(child for child in root.children(recursive=True) if "ray::Worker" in " ".join(child.cmdline())).kill()
        assert client.poll() is None
        return client.wait(1200)
