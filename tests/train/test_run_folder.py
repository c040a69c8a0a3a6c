"""What a run says of itself, and what it must leave alone."""

import shutil

import pytest
import torch
from safetensors.torch import load_file

from redetail.train.run.folder import claimed
from tests.helpers import photo, save, tree


def test_a_run_is_scored_from_step_0_on_the_users_pairs_and_keeps_its_best(train, recipe_file, tmp_path):
    save(tmp_path / "own/HR/a.png", photo(32, 32).repeat(2, 0).repeat(2, 1))
    save(tmp_path / "own/LR/a.png", photo(32, 32))
    ruinous = recipe_file("steps = 2\n[optimiser]\nlr = 1.0\nvector_lr = 1.0")
    result = train(ruinous, "run", "--validation", tmp_path / "own", "--json")
    assert "1 pair of LR/ and HR/" in result.err and "did not help" in result.err
    assert result.json["best_step"] == 0 and result.json["best_psnr"] == result.json["start_psnr"] > result.json["psnr"]
    assert not load_file(result.json["best"])["head.last.weight"].any()
    assert load_file(result.json["model"])["head.last.weight"].any()


@pytest.mark.parametrize("steps", [1, 2, 3])
def test_other_pictures_are_refused_and_a_copy_is_not(cli, images, tmp_path, steps):
    def go_on(data, steps):
        return cli("train", "smoke", "--data", data, "-o", tmp_path / "run", "--steps", steps)

    go_on(images, 1)
    copied = shutil.copytree(images, tmp_path / "copied", copy_function=shutil.copy)
    assert go_on(copied, 2).status == 0
    for path in copied.iterdir():
        save(path, photo(72, 80, left=7))
    before = tree(tmp_path / "run")
    go_on(copied, steps).refused(2, "other pictures (copied, 4 images)", "choose another -o", "--init")
    assert tree(tmp_path / "run") == before


def test_a_run_with_no_steps_left_changes_nothing(train, recipe_file, tmp_path):
    first, before = train("smoke", "run", "--steps", 2, "--json").json, tree(tmp_path / "run")
    again = train(recipe_file('guards = ["focus"]'), "run", "--steps", 1, "--json")
    assert "finished" in again.err and again.json == first and tree(tmp_path / "run") == before


def test_no_runs_own_pictures_are_data(cli, images, tmp_path):
    data = shutil.copytree(images, tmp_path / "data")
    for name in ("first", "second"):
        assert "5 images" in cli("train", "smoke", "--data", data, "-o", data / name, "--steps", 1).err


def test_a_run_replaces_nothing_that_is_not_its_own(cli, images, tmp_path):
    data = shutil.copytree(images, tmp_path / "data")
    before = tree(data)
    cli("train", "smoke", "--data", data, "-o", data).refused(2, "folder of its own")
    assert tree(data) == before
    for name in ("samples.png", "decoded-images/mine.png", "log/day.png"):
        folder = tmp_path / name.replace("/", "-")
        save(folder / name, photo())
        cli("train", "smoke", "--data", data, "-o", folder).refused(2, name.split("/")[0], "no run to resume")
        assert list(tree(folder)) == [name]


def test_a_second_trainer_is_refused(train, tmp_path):
    with claimed(tmp_path / "run"):
        train("smoke", "run").refused(2, "another trainer")
    assert train("smoke", "run", "--steps", 1).status == 0


def test_a_partly_zeroed_state_is_refused(train, tmp_path):
    train("smoke", "run", "--steps", 1)
    path = tmp_path / "run/state.pt"
    weights = torch.load(path)["network"]["first.weight"].numpy().tobytes()
    path.write_bytes(path.read_bytes().replace(weights, bytes(len(weights))))
    train("smoke", "run", "--steps", 2).refused(2, "state.pt", "damaged")


@pytest.mark.parametrize(
    ("began", "now"),
    [
        ("[network]\nacmsa = false", "[network]\nacmsa = false\ncffn = false"),
        (
            "adversarial = 0.1\ndiscriminator_width = 4",
            'adversarial = 0.1\ndiscriminator_width = 4\ndiscriminator = "u-net"',
        ),
    ],
)
def test_a_run_of_version_1_goes_on_as_it_began_though_its_recipe_was_corrected(
    train, recipe_file, tmp_path, began, now
):
    train(recipe_file(began), "run", "--steps", 1)
    train(recipe_file(now), "run", "--steps", 2).refused(2, "cannot change")
    stored = torch.load(tmp_path / "run/state.pt")
    kept = {key: stored[key] for key in stored.keys() - {"began", "best", "data", "parent"}}
    torch.save(kept | {"version": 1}, tmp_path / "run/state.pt")
    for steps in (2, 3):
        assert train(recipe_file(now), "run", "--steps", steps, "--json").json["steps"] == steps
