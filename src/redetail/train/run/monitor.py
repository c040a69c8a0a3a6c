"""Shows a run: a progress bar, a TensorBoard log, a plot of the curves and sample pictures."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypeVar

import torch
from matplotlib.figure import Figure
from rich.progress import Progress, TaskID
from tensorboardX import SummaryWriter
from torch import Tensor

from redetail.files import atomic
from redetail.imaging.write import write_aid
from redetail.ops.pixels import to_pixels
from redetail.ops.resize import mirror_to, resize
from redetail.train.run import folder as files

SAMPLES = 4

Item = TypeVar("Item")


class Observer:
    """Hears what the loop tells and says nothing, as all processes but the main one do."""

    def say(self, message: str) -> None:
        pass

    def track(self, items: Sequence[Item], description: str) -> Iterable[Item]:
        return items

    def stepped(self, step: int, progress: float, values: dict[str, float]) -> None:
        pass

    def validated(self, history: list[dict[str, float]], pictures: list[list[Tensor]]) -> None:
        """`pictures` holds an input, an output and a target for each held-out image."""


class Monitor(Observer):
    def __init__(self, folder: Path, progress: Progress, task: TaskID) -> None:
        self._folder, self._progress, self._task = folder, progress, task
        self._log: SummaryWriter | None = None

    def say(self, message: str) -> None:
        self._progress.console.print(message)

    def track(self, items: Sequence[Item], description: str) -> Iterable[Item]:
        self._progress.reset(self._task, description=description)
        yield from self._progress.track(items, task_id=self._task)
        self._progress.reset(self._task, total=1, description="starting")

    def stepped(self, step: int, progress: float, values: dict[str, float]) -> None:
        self._progress.update(self._task, completed=progress, description=f"step {step}, loss {values['loss']:.4f}")
        for name, value in values.items():
            self._write(name, value, step)

    def validated(self, history: list[dict[str, float]], pictures: list[list[Tensor]]) -> None:
        latest = history[-1]
        if "psnr" in latest:
            self._write("held_out_psnr", latest["psnr"], int(latest["step"]))
            self.say(f"step {latest['step']}: {latest['psnr']:.3f} dB on the held-out images")
        _plot(history, self._folder / files.CURVES)
        if pictures:
            write_aid(self._folder / files.SAMPLES, to_pixels(_sheet(pictures[:SAMPLES])))

    def _write(self, name: str, value: float, step: int) -> None:
        if self._log is None:  # it forgets what a killed run logged from this step on
            self._log = SummaryWriter(str(self._folder / files.LOG), purge_step=step)
        self._log.add_scalar(name, value, step)

    def close(self) -> None:
        if self._log is not None:
            self._log.close()


def _plot(history: list[dict[str, float]], path: Path) -> None:
    figure = Figure((9, 3.5), layout="constrained")
    for axes, (name, title) in zip(
        figure.subplots(1, 2), {"loss": "Loss", "psnr": "Held-out PSNR, dB"}.items(), strict=True
    ):
        points = [record for record in history if name in record]
        axes.plot([record["step"] for record in points], [record[name] for record in points], marker=".")
        axes.set(title=title, xlabel="Step")
    with atomic(path) as draft:
        figure.savefig(draft, format="png")


def _sheet(pictures: list[list[Tensor]]) -> Tensor:
    """A row for each image: the input, the output, the target."""
    side = min(target.shape[1] for *_, target in pictures)
    rows = [[resize(degraded, *target.shape[1:]), output, target] for degraded, output, target in pictures]
    return torch.cat([torch.cat([mirror_to(image, side, side) for image in row], 2) for row in rows], 1)
