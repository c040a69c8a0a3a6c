"""The manual's examples, run in order on each page, in a folder that holds the files they name."""

import re
import shlex
import shutil
from importlib import import_module

import numpy as np
import pytest
from PIL import Image

from tests.helpers import ROOT, photo, save

PAGES = {page.name: page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}


def examples(page):
    return re.findall(r"^```(sh|python|toml)\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("name", [name for name, page in PAGES.items() if examples(page)])
@pytest.mark.slow
def test_examples_run(cli, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "samples", "samples")
    for path, left in {"photo.jpg": 0, "sharp.png": 99, "photos/a.jpg": 50, "photos/trip/b.png": 150}.items():
        save(tmp_path / path, photo(48, 64, left=left))
    if name == "training.md":  # large enough for a bundled recipe's patches
        for path, left in {"photos/a.jpg": 50, "photos/trip/b.png": 150, "check/c.png": 0}.items():
            save(tmp_path / path, photo(96, 96, 50, left))
    save(tmp_path / "small.png", np.array(Image.open("sharp.png").reduce(4)))
    for language, text in examples(PAGES[name]):
        if language == "toml":
            (tmp_path / "recipe.toml").write_text(text)
        elif language == "python":
            exec(text, {})
        else:
            # Installing and testing are what CI itself does.
            for command in re.findall(r"(?:^|&& )redetail (.*)", text, re.MULTILINE):
                result = cli(*shlex.split(command, comments=True))
                assert result.status == 0, (command, result.err)


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", PAGES[name].read_text(encoding="utf-8"))
    assert [link for link in links if not (PAGES[name].parent / link).exists()] == []


def test_the_benchmarks_still_import():
    assert all(map(callable, import_module("benchmarks.__main__").BENCHMARKS.values()))
