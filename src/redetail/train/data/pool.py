"""Workers pour batches into a pool on the device, and steps draw from it."""

import os
import random
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count

import torch
from torch.utils.data import DataLoader

from redetail.train.data.samples import Batch, Samples

POOL_SHARE = 0.05  # of a card's memory
MOST_USES = 8  # of a batch, on average; with too few workers a step waits, and does not learn a few batches by heart


def batches(
    samples: Samples, first_step: int, device: torch.device, workers: int | None
) -> Generator[Batch, None, None]:
    """By default a CPU has no workers, and a GPU has the spare cores."""
    if workers is None:
        cores = (os.cpu_count() or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
        workers = 0 if device.type == "cpu" else max(0, min(cores - 1, 16))
    context = "spawn" if workers else None  # libvips can hang after a fork
    on_card = device.type == "cuda"
    loader = DataLoader(
        samples, None, sampler=count(first_step), num_workers=workers, multiprocessing_context=context,
        collate_fn=partial(_to, form=torch.float16 if on_card else torch.float32), pin_memory=on_card,
    )  # fmt: skip
    if on_card:
        return pooled(iter(loader), device, POOL_SHARE * torch.cuda.get_device_properties(device).total_memory)
    return (_to(batch, device) for batch in loader)  # each step's own batch, so that a run can be repeated exactly


def pooled(source: Iterator[Batch], device: torch.device, most_bytes: float) -> Generator[Batch, None, None]:
    """A new batch whenever one is ready, and otherwise one of the latest again."""
    first = _to(next(source), device)
    size = sum(part.nbytes for sample in first.values() for part in sample)
    pool, poured = deque([first], max(1, int(most_bytes / size))), 1
    with ThreadPoolExecutor(1) as fetcher:
        coming = fetcher.submit(next, source)
        for drawn in count():
            if is_new := coming.done() or drawn >= MOST_USES * poured:
                pool.append(_to(coming.result(), device))
                coming, poured = fetcher.submit(next, source), poured + 1
            yield _to(pool[-1] if is_new else random.choice(pool), torch.float32)


def _to(batch: Batch, form: torch.device | torch.dtype) -> Batch:
    return {scale: [part.to(form, non_blocking=part.is_pinned()) for part in sample] for scale, sample in batch.items()}
