import json
import os
import signal
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
from hypothesis import register_random, settings

from redetail.cli import run
from tests.helpers import SMALL, saved_model
from tests.stand_ins import seeded_resnet

if "PYTEST_XDIST_WORKER" in os.environ:  # workers, and the commands that they start, must not fight over cores
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)

if not torch.cuda.is_available():  # Triton reads this when it is imported, which torch may do at any time
    os.environ["TRITON_INTERPRET"] = "1"

# A shell's background job ignores Ctrl-C, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


class TorchRandom:
    """Lets hypothesis seed torch for each example."""

    seed = staticmethod(torch.manual_seed)
    getstate = staticmethod(torch.get_rng_state)
    setstate = staticmethod(torch.set_rng_state)


TORCH_RANDOM = TorchRandom()
register_random(TORCH_RANDOM)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def shared():
    folder = os.environ.get("REDETAIL_TEST_DATA")
    if not folder:
        pytest.skip("set REDETAIL_TEST_DATA to the folder of conformance cases and test sets")
    return Path(folder).resolve(strict=True)


@pytest.fixture(scope="session")
def plain_x2(tmp_path_factory):
    """An untrained ×2 model, which is exactly a bicubic enlargement."""
    return saved_model(tmp_path_factory.mktemp("models") / "plain-x2.safetensors", SMALL)


@dataclass
class Finished:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.out, self.err
        return json.loads(self.out)

    def refused(self, status, *words):
        assert self.status == status, self.err
        assert len(self.err.splitlines()) == 1, self.err
        for word in words:
            assert str(word) in self.err


@pytest.fixture
def cli(capsys):
    def call(*arguments):
        capsys.readouterr()
        status = run([str(argument) for argument in arguments])
        return Finished(status, *capsys.readouterr())

    return call


@pytest.fixture(scope="session")
def resnet(tmp_path_factory):
    return seeded_resnet(tmp_path_factory.mktemp("resnet") / "resnet.safetensors")
