"""The stand-ins for ATD's layer, which is where nearly all the time goes."""

from functools import reduce
from typing import Any

import torch
from torch import Tensor, nn

from redetail.backends.base import Checkpointed, StandIn, tracing
from redetail.backends.native.attention import Branches, Groups, Windows, bias_rows
from redetail.backends.native.feed_forward import FeedForward
from redetail.backends.native.fused import Fused
from redetail.backends.native.kernels import Kernels, zeros
from redetail.backends.native.projection import after_norm, weights_of
from redetail.backends.untouched import LAYER_PARTS
from redetail.networks.atd.layer import Layer, LayerStack, Refinement
from redetail.ops.attention import dictionary_scores


class NativeLayer(Checkpointed, Fused, Layer, replaces=Layer):
    parts = LAYER_PARTS

    def kernels_for(self, *inputs: Any) -> Kernels | None:
        kernels = super().kernels_for(*inputs)
        return kernels if kernels and self.ffn.depthwise.groups == self.ffn.depthwise.in_channels else None

    def fused(self, kernels: Kernels, x: Tensor, dictionary: Tensor, overwrite: bool = False) -> tuple[Tensor, Tensor]:
        branches, feed_forward = self.packed(kernels, lambda: (self._branches(kernels), self._feed_forward(kernels)))
        keys = values = scale = groups = embeddings = None
        if self.tdca is not None:
            keys, values = self.tdca.keys(dictionary), self.tdca.value(dictionary)
        if self.acmsa is not None:
            scale, attention = self.acmsa.scale(), self.acmsa.attention
            factor = (x.shape[-1] / attention.heads) ** -0.5 if scale is None else scale.item()
            groups = Groups(dictionary.shape[1], attention.size, attention.heads, factor)
        if self.ffn.category is not None:
            embeddings = self.ffn.category(dictionary[0])
        head_width = x.shape[-1] / self.swmsa.position_bias.shape[1]
        windows = Windows(self.swmsa.attention.side, self.swmsa.shift, head_width**-0.5)

        x, refines = x.float().contiguous(), self.refinement is not None
        x, categories, queries = branches(x, keys, values, scale, windows, groups, overwrite, refines)
        x = feed_forward(x, embeddings, categories)
        if self.refinement is not None:
            with kernels.autocast():
                dictionary = self.refinement(dictionary, queries, keys, x)
        return x, dictionary

    def _branches(self, kernels: Kernels) -> Branches:
        """Projections that share an input are merged, and so are those whose results are added."""
        into = [weights_of(self.qkv)] + ([] if self.tdca is None else [weights_of(self.tdca.query)])
        out_of = [weights_of(branch.proj) for branch in (self.acmsa, self.swmsa) if branch is not None]
        return Branches(
            kernels,
            after_norm(self.norm, torch.cat([weight for weight, _ in into]), torch.cat([bias for _, bias in into])),
            (torch.cat([weight for weight, _ in out_of], 1), reduce(torch.add, [bias for _, bias in out_of])),
            bias_rows(self.swmsa.position_bias, self.swmsa.attention.side),
        )

    def _feed_forward(self, kernels: Kernels) -> FeedForward:
        ffn = self.ffn
        return FeedForward(
            kernels, after_norm(ffn.norm, *weights_of(ffn.fc1)), weights_of(ffn.depthwise), weights_of(ffn.fc2)
        )


class NativeStack(StandIn, LayerStack, replaces=LayerStack):
    """If no one can see between the layers, all but the first work in place."""

    def forward(self, x: Tensor, dictionary: Tensor | None) -> Tensor:
        if tracing() or torch.is_grad_enabled():
            return super().forward(x, dictionary)
        found = [layer.kernels_for(x, dictionary) if isinstance(layer, NativeLayer) else None for layer in self]
        if not all(found):
            return super().forward(x, dictionary)
        with torch.autocast("cpu", enabled=False):
            for index, (layer, kernels) in enumerate(zip(self, found, strict=True)):
                x, dictionary = layer.fused(kernels, x, dictionary, overwrite=index > 0)  # type: ignore[operator]
        return x


class NativeRefinement(Fused, Refinement, replaces=Refinement):
    parts = {"norm": nn.InstanceNorm1d}  # noqa: RUF012

    def kernels_for(self, *inputs: Any) -> Kernels | None:
        return None if torch.is_grad_enabled() else super().kernels_for(*inputs)

    def fused(self, kernels: Kernels, dictionary: Tensor, queries: Tensor, keys: Tensor, x: Tensor) -> Tensor:
        images = zip(queries.flatten(1, 2), keys.expand(len(x), -1, -1), x, strict=True)
        summaries = [self._summary(kernels, *(tensor.float().contiguous() for tensor in image)) for image in images]
        return torch.stack(summaries).lerp(dictionary, self.sigma.sigmoid())

    def _summary(self, kernels: Kernels, queries: Tensor, keys: Tensor, x: Tensor) -> Tensor:
        # Moments about a rough mean lose no digits to cancellation.
        pivots = dictionary_scores(queries[:: len(queries) // 256 + 1], keys).softmax(-1).mean(0)
        moments = keys.new_tensor([0.0, 0.0, 1.0, -1.0]).repeat(len(keys), 1)
        kernels("moments", queries=queries, keys=keys, pivots=pivots, moments=moments)
        mean, mean_square = moments[:, :2].T / len(queries)
        slopes = self.norm.weight * (mean_square - mean.square() + self.norm.eps).rsqrt()
        peaks = pivots + torch.where(slopes < 0, moments[:, 2], moments[:, 3])
        sums, totals = zeros(len(keys), x.shape[-1]), zeros(len(keys))
        kernels(
            "summary", queries=queries, keys=keys, lines=torch.stack([slopes, peaks], 1), x=x, sums=sums, totals=totals
        )
        return sums / totals[:, None]
