"""2,000 small mixed files, some broken: killed runs, shards and Ray must each give an unbroken run's outputs."""

import random
import subprocess
import tempfile
import time
from pathlib import Path

FILES = 2000


def killed_and_spread() -> None:
    from tests.batch.cluster import run_losing_a_worker
    from tests.batch.mixed import kill_after, make_archive
    from tests.helpers import COMMAND, tree

    with tempfile.TemporaryDirectory() as name:
        folder, chance = Path(name), random.Random(0)
        broken, originals = make_archive(folder / "in", FILES), tree(folder / "in")

        def command(out: str) -> list[object]:
            return [*COMMAND, "upscale", folder / "in", "-s", "2", "-o", folder / out]

        def finish(out: str, *flags: str) -> None:
            subprocess.run([*map(str, command(out)), *flags], stderr=subprocess.DEVNULL, check=False)

        started = time.perf_counter()
        finish("unbroken")
        expected = tree(folder / "unbroken")
        print(f"{len(expected)} outputs and {broken} broken files in {time.perf_counter() - started:.0f} s", flush=True)
        for outputs in sorted(chance.sample(range(FILES - 300), 5)):
            kill_after(command("killed"), folder / "killed", outputs, chance.uniform(0, 0.1))
        finish("killed")
        for index in range(3):
            finish("shards", "--shard", f"{index}/3")
        run_losing_a_worker(command("ray"), folder / "ray", FILES // 2)
        alike = {out: tree(folder / out) == expected for out in ("killed", "shards", "ray")}
        alike["originals"] = tree(folder / "in") == originals
        print(", ".join(f"{out}: {'the same' if same else 'DIFFERENT'}" for out, same in alike.items()))
        if len(expected) != FILES - broken or not all(alike.values()):
            raise SystemExit(1)
