import pytest

from redetail.backends.pytorch import TorchWindows
from redetail.cli import doctor


@pytest.fixture(autouse=True)
def brief(monkeypatch):
    monkeypatch.setattr(doctor, "TIMED_SIDE", {"cpu": 16})


def test_it_names_what_runs_checks_it_and_times_it(cli):
    result = cli("doctor", "--device", "cpu", "--engine", "torch")
    lines = dict(line.split(maxsplit=1) for line in result.out.splitlines())
    assert result.status == 0 and (lines["engine"], lines["precision"]) == ("torch", "fp32")
    assert lines["device"].startswith("cpu") and lines["check"].startswith("passed") and "atd-general" in lines["speed"]


def test_an_engine_that_is_wrong_fails(cli, monkeypatch):
    forward = TorchWindows.forward
    monkeypatch.setattr(TorchWindows, "forward", lambda self, qkv, table, shift: forward(self, qkv, 0 * table, shift))
    result = cli("doctor", "--device", "cpu", "--engine", "torch")
    assert result.status == 1 and "FAILED" in result.out


def test_triton_is_refused_without_a_card(cli, monkeypatch):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    cli("doctor", "--device", "cpu", "--engine", "triton").refused(2, "CUDA device")
