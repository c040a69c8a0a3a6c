import errno
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from redetail import UsageError
from redetail.files import atomic, exclusive

HOLDER = """
import pathlib, sys
from redetail.files import exclusive
with exclusive(pathlib.Path(sys.argv[1]), None):
    print(flush=True)
    input()
"""


def test_a_lock_refuses_a_second_holder_and_dies_with_its_process(tmp_path):
    lock = tmp_path / "run/.lock"
    with subprocess.Popen([sys.executable, "-c", HOLDER, lock], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        with pytest.raises(UsageError, match="in use"), exclusive(lock, UsageError("in use")):
            pass
        other.kill()
    with exclusive(lock, UsageError("in use")):
        assert lock.exists()
    assert not lock.exists()


def test_writers_of_one_file_take_turns(tmp_path):
    path = tmp_path / "count"
    path.write_text("0")

    def increment(_):
        with atomic(path) as draft:
            draft.write_text(str(int(path.read_text()) + 1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(increment, range(100)))
    assert path.read_text() == "100" and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOTSUP, errno.ENOSYS])
def test_on_a_share_without_locks_writers_take_turns_and_a_dead_hosts_claim_expires(tmp_path, monkeypatch, code):
    def flock(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr("fcntl.flock", flock)
    monkeypatch.setattr("redetail.files.LEASE", 0.3)
    lock = tmp_path / ".lock"
    with exclusive(lock, UsageError("in use")):
        claim = lock.read_text()
        with pytest.raises(UsageError, match="in use"), exclusive(lock, UsageError("in use")):
            pass
    for left, age in {claim.replace(socket.gethostname(), "another-host"): 0, "4242\nanother-host\n": 600}.items():
        lock.write_text(left)
        os.utime(lock, (0, time.time() - age))
        with exclusive(lock, UsageError("in use")):
            assert "another-host" not in lock.read_text()
    assert not list(tmp_path.iterdir())
