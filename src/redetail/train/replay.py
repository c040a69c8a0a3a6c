"""A step that reads only tensors is recorded once as a CUDA graph, and then costs the host one launch."""

from collections.abc import Callable
from itertools import chain

import torch
from torch import Tensor

from redetail.train.data.samples import Batch

Step = Callable[[Batch, Tensor], Tensor]

WARMING_STEPS = 3  # in which layers compile, cuDNN chooses its kernels and the optimisers make their state


class Replayed:
    def __init__(self, step: Step) -> None:
        self._step, self._calls = step, 0
        self._stream, self._graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        torch.backends.cudnn.benchmark = True

    def __call__(self, batch: Batch, dials: Tensor) -> Tensor:
        inputs, self._calls = [dials, *chain(*batch.values())], self._calls + 1
        if self._calls <= WARMING_STEPS:
            torch.cuda.synchronize()
            with torch.cuda.stream(self._stream):
                loss = self._step(batch, dials)
            torch.cuda.synchronize()
            return loss
        if self._calls == WARMING_STEPS + 1:
            # Other threads go on pinning the next batches meanwhile.
            with torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"):
                self._inputs, self._loss = inputs, self._step(batch, dials)
        for recorded, given in zip(self._inputs, inputs, strict=True):
            recorded.copy_(given)
        self._graph.replay()
        return self._loss
