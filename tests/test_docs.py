"""The manual's examples, run in order on each page, in a folder that holds the files they name."""

import re
import shlex
import shutil
import textwrap
from importlib import import_module

import numpy as np
import pytest
from PIL import Image

from tests.helpers import ROOT, photo, save

PAGES = {page.name: page for page in [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]}


def examples(page):
    blocks = re.findall(r"^ *```(sh|python|toml)\n(.*?)^ *```", page.read_text(encoding="utf-8"), re.M | re.DOTALL)
    return [(language, textwrap.dedent(text)) for language, text in blocks]


def stage(folder, page):
    """The files that examples may name."""
    shutil.copytree(ROOT / "samples", folder / "samples")
    for path, left in {"photo.jpg": 0, "sharp.png": 99, "prints/1962.jpg": 200, "assets/icons/cup.png": 180}.items():
        save(folder / path, photo(48, 64, left=left))
    save(folder / "small.png", np.array(Image.open(folder / "sharp.png").reduce(4)))
    save(folder / "1962-mask.png", 255 * np.eye(48, 64, dtype=np.uint8))
    (folder / "assets/site.css").write_text("body { margin: 0 }")
    size = (96, 96) if page in ("training.md", "walks.md") else (48, 64)  # large enough for a recipe's patches
    for path, left in {"photos/a.jpg": 50, "photos/trip/b.png": 150, "check/c.png": 0}.items():
        save(folder / path, photo(*size, 50, left))
    for number in range(1, 5):
        clean = photo(96, 96, left=150 + 2 * number)
        noisy = (clean + np.random.RandomState(number).normal(0, 12, clean.shape)).clip(0, 255).astype(np.uint8)
        for path, pixels in {"burst/{}.jpg": noisy, "pairs/input/{}.png": noisy, "pairs/target/{}.png": clean}.items():
            save(folder / path.format(number), pixels, quality=95)


@pytest.mark.parametrize("name", [name for name, page in PAGES.items() if examples(page)])
@pytest.mark.slow
def test_examples_run(cli, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    stage(tmp_path, name)
    for language, text in examples(PAGES[name]):
        if language == "toml":
            (tmp_path / "recipe.toml").write_text(text)
        elif language == "python":
            exec(text, {})
        else:
            # Installing and testing are what CI itself does.
            for command in re.findall(r"(?:^|&& )redetail (.*)", text, re.MULTILINE):
                result = cli(*shlex.split(re.sub(r"--minutes \d+", "--steps 2", command), comments=True))
                assert result.status == 0, (command, result.err)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    page = PAGES[name]
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{file}#{anchor}"


def test_the_benchmarks_still_import():
    assert all(map(callable, import_module("benchmarks.__main__").BENCHMARKS.values()))
