import errno
import os
import socket
import stat
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from redetail import InputError, UsageError
from redetail.files import atomic, drafting, exclusive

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


WRITER = """
import os, pathlib, sys
from redetail.files import atomic
os.chdir(sys.argv[1])
os.setuid(int(sys.argv[2]))
os.umask(0o077)
with atomic(pathlib.Path("a.txt")) as draft:
    draft.write_text(sys.argv[2])
    if sys.argv[3] == "killed":
        os.kill(os.getpid(), 9)
"""


@pytest.mark.skipif(sys.platform == "win32" or os.geteuid(), reason="only root can act as two users")
@pytest.mark.parametrize(("mode", "lock_mode"), [(0o777, None), (0o1777, None), (0o777, 0o644)])
def test_what_another_users_killed_run_left_blocks_nothing(mode, lock_mode):
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(mode)
        assert subprocess.run([sys.executable, "-c", WRITER, folder, "1001", "killed"]).returncode == -9
        if lock_mode:
            next(folder.glob("*.lock")).chmod(lock_mode)
        subprocess.run([sys.executable, "-c", WRITER, folder, "1002", "whole"], check=True)
        assert (folder / "a.txt").read_text() == "1002"
        assert len(list(folder.iterdir())) == (3 if mode & stat.S_ISVTX else 1)


def test_a_long_wait_is_announced_once(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("redetail.files.QUIET_WAIT", 0)
    with drafting(tmp_path / "a"), pytest.raises(InputError, match="another run"), drafting(tmp_path / "a", 0.1):
        pass
    assert caplog.messages == [f"{tmp_path / 'a'}: waiting for another run that is writing it"]
