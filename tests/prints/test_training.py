import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file

from redetail.prints.networks import DustNetworks
from scripts.dust import scenes
from scripts.dust.marks import sheet
from scripts.dust.scans import Scanner
from tests.helpers import ROOT, SAMPLE, photo, save


def test_a_scan_differs_from_its_twin_only_where_marks_are_reported(monkeypatch):
    monkeypatch.setattr(scenes, "WITH_LOOKALIKES", 1)
    sheets = torch.stack([torch.from_numpy(sheet(number)) for number in range(20)])
    scan, clean, change = Scanner(torch.from_numpy(scenes.scenes(SAMPLE, 0, 40)), sheets, 32, 64)()
    seen, unmarked = (scan - clean).abs().mean(1, keepdim=True), change.amax((1, 2, 3)) == 0
    assert 0 < unmarked.sum() < 24
    assert seen[change > 0.2].mean() > 0.2 and seen[change == 0].mean() < 0.01


@pytest.mark.slow
def test_the_script_writes_weights_that_load(tmp_path):
    save(tmp_path / "data/cup.png", photo(100, 120))
    flags = ["--data", tmp_path / "data", "-o", tmp_path / "dust.safetensors", "--seconds", "0", "--crops", "1"]
    subprocess.run([sys.executable, "-m", "scripts.dust", *flags, "--batch", "2", "--side", "32"], cwd=ROOT, check=True)
    tensors = load_file(tmp_path / "dust.safetensors")
    DustNetworks().load_state_dict(tensors)
    assert all(tensor.isfinite().all() for tensor in tensors.values())
