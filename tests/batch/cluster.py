"""A real Ray cluster that stays on this machine."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil


@contextmanager
def local_cluster(*cores):
    """It has a node for each of `cores`. Yields its address, the environment for a client, and its root process."""
    with tempfile.TemporaryDirectory(prefix="ray") as home, socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
        spare.close()
        # Without this file Ray asks the clouds' metadata services where it runs, even with usage statistics off.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        loopback_only = {
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_AUTH_MODE": "disabled",
        }
        environment = os.environ | loopback_only | {"HOME": home, "RAY_TMPDIR": home}
        start = [
            sys.executable,
            "-m",
            "ray.scripts.scripts",
            "start",
            "--head",
            "--block",
            f"--port={port}",
            f"--num-cpus={cores[0]}",
        ]
        start += ["--node-ip-address=127.0.0.1", "--include-dashboard=false", "--object-store-memory=100000000"]
        with subprocess.Popen(start, env=environment, stdout=subprocess.DEVNULL) as head:
            nodes = [root := psutil.Process(head.pid)]
            try:
                while head.poll() is None and not any(child.name() == "raylet" for child in root.children()):
                    time.sleep(0.1)
                for count in cores[1:]:
                    joining = [
                        *start[:4],
                        "--block",
                        f"--address=127.0.0.1:{port}",
                        f"--num-cpus={count}",
                        start[-3],
                        start[-1],
                    ]
                    nodes.append(psutil.Popen(joining, env=environment, stdout=subprocess.DEVNULL))
                    while nodes[-1].poll() is None and not any(c.name() == "raylet" for c in nodes[-1].children()):
                        time.sleep(0.1)
                yield f"127.0.0.1:{port}", environment, root
            finally:
                for process in [process for node in nodes for process in (*node.children(recursive=True), node)]:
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
