"""Random histories of a small tree, in which no original and no edited file may ever change."""

import itertools
import tempfile
from contextlib import suppress
from pathlib import Path
from random import Random

import pytest
from PIL import Image
from PIL.ExifTags import IFD, Base

import redetail
from redetail import files
from redetail.batch import commit, pipeline
from redetail.imaging import write
from tests.helpers import photo, save, tree

NAMES = ["a.jpg", "b.jpg", "b.tif", "2020/a.jpg", "2020/b.jpg"]


class Killed(BaseException):
    pass


class History:
    """Knows every file by its bytes, and nothing of stamps."""

    def __init__(self, root, model, chance):
        self.root, self.model, self.chance = root, model, chance
        self.subjects, self.originals, self.results = {}, set(), set()
        self.numbers, self.redone, self.kept, self.numbered = itertools.count(), 0, 0, 0
        for _ in range(5):
            self.shoot()

    def files(self):
        return {self.root / name: data for name, data in tree(self.root).items() if ".redetail-" not in name}

    def shoot(self):
        path, number = (
            self.root / self.chance.choice(["card", "card", "other"]) / self.chance.choice(NAMES),
            next(self.numbers),
        )
        pixels, exif = photo(18, 18), Image.Exif()  # all alike but for a mark, as forms are
        pixels[number // 16, number % 16 : number % 16 + 2] = 0
        if self.chance.random() < 0.5:
            exif[IFD.Exif] = {Base.DateTimeOriginal: f"2021:06:05 04:03:{number + 1:02}"}
        data = (
            save(path, pixels, quality=100, exif=exif.tobytes()).read_bytes()
            if path.suffix == ".jpg"
            else save(path, pixels).read_bytes()
        )
        self.subjects[data] = number
        self.originals.add(data)

    def edit(self):
        files = sorted(self.files().items())
        ((path, data),) = self.chance.choices(files, [3 if data in self.results else 1 for _, data in files])
        if path.suffix == ".jpg" and self.chance.random() < 0.7:  # a caption, which leaves the rest in place
            path.write_bytes(data[:2] + b"\xff\xfe\0\4hi" + data[2:])
        else:
            Image.open(path).point(lambda level: level * 0.9).save(path)
        self.subjects[path.read_bytes()] = self.subjects[data]
        if data in self.originals:
            self.originals.add(path.read_bytes())

    def rename(self):
        path, other = (self.chance.choice(sorted(self.files())) for _ in range(2))
        path.replace(other.with_suffix(path.suffix))

    def move(self):
        """A result goes to another folder, perhaps under a new name."""
        if results := sorted(path for path, data in self.files().items() if data in self.results):
            path, folder = self.chance.choice(results), self.root / self.chance.choice(["card", "other", "out"])
            folder.mkdir(exist_ok=True)
            path.replace(folder / self.chance.choice([path.name, path.name, f"best{path.suffix}"]))

    def run(self):
        choose, before = self.chance.choice, self.files()
        source, output = self.root / choose(["card", "card", "other"]), choose([None, "out", "out", "card/2020"])
        overwrite = self.chance.random() < 0.25
        options = redetail.Options(
            model=self.model, outscale=choose([1, 1.5]), suffix="x" * (not output), overwrite=overwrite
        )
        made = {}
        with pytest.MonkeyPatch.context() as patch, suppress(redetail.UsageError, Killed):
            patch.setattr(pipeline.Pipeline, "write", recording(pipeline.Pipeline.write, made))
            if self.chance.random() < 0.25:
                kill_at(self.chance.randrange(8), patch)
            outcomes = redetail.restore_folder(source, output and self.root / output, options)
            self.kept += sum("--overwrite" in (outcome.cause or "") for outcome in outcomes)

        after = self.files()
        # A kill may come between keeping a result and putting the new one in its place.
        assert all(
            after.get(path) == data or data in after.values()
            for path, data in before.items()
            if path not in after.keys() & made
        )
        copies = {after[path] for path in after.keys() - before.keys() if ".earlier-" in path.name and path not in made}
        self.numbered += len(copies)
        for path in (path for path in after.keys() & made if after[path] != before.get(path)):
            old, subject = before.get(path), self.subjects[before[made[path]]]
            assert not (old in self.originals and path.is_relative_to(source))
            if old and (not overwrite or path.is_relative_to(source)):
                assert overwrite or old in self.results
                assert self.subjects[old] == subject or old in copies
                self.redone += 1
            Image.open(path).load()
            self.subjects[after[path]] = subject
            self.results.add(after[path])


def recording(write, made):
    def recorded(self, work):
        if isinstance(work, pipeline.Spooled):
            made[work.job.output] = work.job.input
        return write(self, work)

    return recorded


def kill_at(step, patch):
    """From that step on, nothing more is written; and as after a real kill, nothing is cleared away."""
    steps = itertools.count()

    def mortal(function):
        def call(*arguments):
            if next(steps) >= step:
                raise Killed
            return function(*arguments)

        return call

    patch.setattr(files, "discard", lambda path: None)
    for owner, name in ((write.Encoder, "finish"), (write, "add_stamp"), (commit, "flush"), (Path, "replace")):
        patch.setattr(owner, name, mortal(getattr(owner, name)))


def test_no_original_and_no_edited_file_ever_changes(plain_x2):
    redone = kept = numbered = 0
    for seed in range(7):
        with tempfile.TemporaryDirectory() as root:
            history = History(Path(root), plain_x2, chance := Random(seed))
            for action in chance.choices(
                [history.run, history.edit, history.shoot, history.rename, history.move], [6, 3, 2, 1, 2], k=30
            ):
                action()
            redone, kept, numbered = redone + history.redone, kept + history.kept, numbered + history.numbered
    assert min(redone, kept, numbered) > 10  # each side of the rule was met
