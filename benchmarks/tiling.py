"""What tiles, and the order of tokens within a category, do to PSNR. Needs REDETAIL_TEST_DATA."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import fmean

import torch
from torch import Tensor

import redetail
from redetail.degrade import Bicubic
from redetail.evaluate.protocols import Protocol
from redetail.imaging.layouts import find_data
from redetail.ops.attention import GroupAttention
from redetail.ops.pixels import to_pixels, to_tensor
from redetail.restore.restoration import Restoration, Treatment
from redetail.restore.tiles import Tiling

BLOCK = 32


def tiles_and_orders() -> None:
    whole, usual = Tiling(0), partial(Tiling, margin=8, blend=4)
    cases = {
        "atd-tiny-x4": [whole, usual(128), usual(64), Tiling(64, 16, 8), Tiling(64, 0, 0), "shuffled", "blocks"],
        "atd-tiny-x2": [whole, usual()],
    }
    items = find_data(Path(os.environ["REDETAIL_TEST_DATA"], "data/Urban20")).items
    for name, settings in cases.items():
        model = redetail.load(name)
        protocol = Protocol("", Bicubic(), model.scale)
        pairs = [protocol.pair(item)[:2] for item in items]
        for setting in settings:
            groups = [module for module in model.network.modules() if isinstance(module, GroupAttention)]
            hooks = [
                group.register_forward_pre_hook(_reordering(setting)) for group in groups if isinstance(setting, str)
            ]
            tiling, guarded = whole if isinstance(setting, str) else setting, Treatment(("surroundings",))
            results = ((Restoration(model.network, to_pixels(small), tiling, guarded), big) for big, small in pairs)
            score = fmean(protocol.scores(to_tensor(run.result()), target)["psnr"] for run, target in results)
            print(f"{name}, {setting}: {score:.3f} dB", flush=True)
            for hook in hooks:
                hook.remove()


def _reordering(order: str) -> Callable[..., tuple[Tensor, ...]]:
    """Breaks ties between tokens of a category by a rank, and not by row order."""

    def ranked(_: GroupAttention, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        qkv, categories, scale = inputs
        _, height, width = categories.shape
        ranks = torch.arange(height)[:, None] // BLOCK * (width // BLOCK + 1) + torch.arange(width) // BLOCK
        if order == "shuffled":
            ranks = torch.randint(4096, ranks.shape, generator=torch.Generator().manual_seed(0))
        return qkv, categories * (int(ranks.max()) + 1) + ranks, scale

    return ranked
