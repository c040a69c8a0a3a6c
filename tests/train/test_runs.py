import os
import shutil
import socket
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import redetail
from tests.helpers import COMMAND, conformance_case, photo, save


def distance(a, b):
    first, second = (load_file(folder / "model.safetensors") for folder in (a, b))
    return torch.cat([(first[name] - second[name]).flatten() for name in first]).abs().mean()


def has_learnt(run):
    return (run / "state.pt").exists() and torch.load(run / "state.pt")["step"]


@pytest.mark.slow
def test_smoke_learns_logs_and_survives_a_kill_bit_for_bit(train, images, tmp_path):
    result = train("smoke", "whole", "--json").json
    assert result["psnr"] > result["start_psnr"] + 0.2
    whole, killed = tmp_path / "whole", tmp_path / "killed"
    assert {path.name for path in whole.iterdir()} == {
        "model.safetensors",
        "best.safetensors",
        "state.pt",
        "curves.png",
        "samples.png",
        "log",
    }
    assert [event.step for event in EventAccumulator(str(whole / "log")).Reload().Scalars("loss")] == list(range(1, 41))

    with subprocess.Popen([*COMMAND, "train", "smoke", "--data", images, "-o", killed]) as process:
        while process.poll() is None and not has_learnt(killed):
            time.sleep(0.005)
        process.kill()
    assert process.returncode == -9
    assert "going on from step" in train("smoke", "killed").err
    assert (killed / "model.safetensors").read_bytes() == (whole / "model.safetensors").read_bytes()


@pytest.mark.slow
def test_two_processes_accumulation_and_checkpointing_match_one_process(train, recipe_file, images, tmp_path):
    settings = "steps = 3\nbatch = 5\nmixup = 0.5\nclip = 0.01\nadversarial = 0.1\ndiscriminator_width = 4\n"
    settings += "network.other_scales = [1]\n"
    train(recipe_file(settings + "seed = 1"), "other", "--precision", "fp32")
    train(recipe_file(settings + "micro_batch = 2\ncheckpointing = true"), "pieces", "--precision", "fp32")
    train(recipe_file(settings), "one", "--precision", "fp32")
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={free_port()}",
    ]
    arguments = [
        "train",
        recipe_file(settings),
        "--data",
        images,
        "-o",
        tmp_path / "two",
        "--precision",
        "fp32",
        "--device",
        "cpu",
    ]
    subprocess.run(
        [*torchrun, "-m", "redetail", *arguments],
        check=True,
        timeout=200,
        env=os.environ | {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1)},
    )
    assert distance(tmp_path / "one", tmp_path / "other") > 1e-2
    assert distance(tmp_path / "one", tmp_path / "pieces") < 1e-5
    assert distance(tmp_path / "one", tmp_path / "two") < 1e-5


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as spare:
        return spare.getsockname()[1]


def test_a_changed_recipe_is_applied_or_refused_by_name(train, recipe_file, tmp_path):
    train("smoke", "run", "--steps", 2)
    result = train(recipe_file("[optimiser]\nlr = 0.001"), "run", "--steps", 4, "--json")
    assert (
        result.json["steps"] == 4
        and "change of optimiser.lr" in result.err
        and "change of steps: from 2 to 4" in result.err
    )
    train(recipe_file("[network]\nwidth = 32"), "run").refused(2, "network.width", "from 16 to 32")
    (tmp_path / "run/state.pt").unlink()
    train("smoke", "run").refused(2, "no run to resume")


def test_a_budget_in_minutes_ends_the_run(train, tmp_path):
    assert train("smoke", "run", "--minutes", 1e-7, "--json").json["steps"] == 1


def test_a_loss_that_is_not_finite_keeps_the_last_good_state(train, recipe_file, tmp_path):
    result = train(recipe_file("rate = 1e30\nvector_rate = 1e30\nsave_every = 1"), "run")
    assert result.status == 1 and "not finite" in result.err
    assert np.isfinite(redetail.load(tmp_path / "run/best.safetensors")(photo() / 255)).all()
    assert train("smoke", "run", "--steps", 4).status == 0


def test_bad_images_are_all_listed_before_the_first_step(cli, recipe_file, tmp_path):
    for name, size in {"good": 64, "fine": 65, "tiny": 8, "corrupt": 64, "mis-sized": 64, "lonely": 64}.items():
        save(tmp_path / f"data/target/{name}.png", photo(size, size))
        save(tmp_path / f"data/input/{name}.jpg", photo(size // 2, 9 if name == "mis-sized" else size // 2))
    (tmp_path / "data/target/corrupt.png").write_bytes(b"\x89PNG....")
    (tmp_path / "data/input/lonely.jpg").unlink()
    result = cli("train", recipe_file("steps = 2"), "--data", tmp_path / "data", "-o", tmp_path / "run")
    listed = result.err[: result.err.index("step 0")]
    assert result.status == 1 and listed.count("left out") == 4
    assert all(
        cause in listed
        for cause in ("tiny.png: at 8×8", "corrupt.png", "mis-sized.png: its input is 9×32", "lonely.png")
    )


def test_fine_tuning_a_foreign_checkpoint_across_scales(train, shared, tmp_path):
    path, *_ = conformance_case(shared, "cvpr-light-x4")
    assert train("smoke", "run", "--init", path, "--steps", 1).status == 0
    tuned, donor = (redetail.load(source).network for source in (tmp_path / "run/model.safetensors", path))
    assert (tuned.config.scale, tuned.config.generation) == (2, "cvpr")
    assert torch.allclose(tuned.blocks[1].dictionary, donor.blocks[1].dictionary, atol=0.01)


@pytest.mark.slow
def test_a_pack_trains_the_same_with_a_worker_as_without(cli, images, tmp_path):
    pack = tmp_path / "pack.zip"
    assert cli("pack", images, "-o", pack).status == 0
    for workers in (0, 1):
        cli("train", "smoke", "--data", pack, "-o", tmp_path / str(workers), "--steps", 3, "--workers", workers)
    assert distance(tmp_path / "0", tmp_path / "1") == 0


@pytest.mark.slow
def test_the_papers_darts_trains_on_its_full_loss_and_upscales(cli, recipe_file, images, vgg, tmp_path):
    shutil.copytree(images, tmp_path / "data")
    (tmp_path / "data/pairs.txt").write_text("0.png 1.png 2.png\n3.png 4.png\n")
    small = f'steps = 4\nbatch = 2\npatch = 8\ndiscriminator_width = 4\nvgg = "{vgg}"\n'
    network = "[network]\nwidth = 8\nheads = 2\nresidual_blocks = 1"
    for run, change in {"full": "", "no-vgg": "perceptual = 0\n", "no-gan": "adversarial = 0\n"}.items():
        assert (
            cli(
                "train",
                recipe_file(small + change + network, "darts"),
                "--data",
                tmp_path / "data/pairs.txt",
                "-o",
                tmp_path / run,
            ).status
            == 0
        )
    assert distance(tmp_path / "full", tmp_path / "no-vgg") > 0 < distance(tmp_path / "full", tmp_path / "no-gan")
    cli(
        "upscale",
        tmp_path / "data/0.png",
        "--ref",
        images / "1.png",
        "-m",
        tmp_path / "full/model.safetensors",
        "--tile",
        48,
    )
    assert Image.open(tmp_path / "data/0_x4.png").size == (320, 288)
