"""ATD's layer on the kernels, in two spellings: one to restore with, and one with gradients for `torch.compile`."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from redetail.backends.gpu.kernels import rows
from redetail.backends.gpu.kernels.attention import Attention
from redetail.backends.gpu.kernels.depthwise import convolve, trained_convolve
from redetail.backends.gpu.kernels.dictionary import look_up, trained_look_up
from redetail.backends.gpu.weights import Weights, padded, weights_of


def run_layer(layer: Any, x: Tensor, dictionary: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    weights, run = weights_of(layer, dtype), _train if torch.is_grad_enabled() else _restore
    x, queries, keys = run(layer, weights, x.contiguous(), dictionary)
    if layer.refinement is not None:
        reduced = layer.tdca.query.out_features
        dictionary = layer.refinement(dictionary, queries[..., :reduced].float(), keys[..., :reduced], x)
    return x, dictionary


def run_norm(norm: nn.LayerNorm, x: Tensor) -> Tensor:
    if torch.is_grad_enabled():
        return _fused(_norm, x.is_cuda)(norm, x.contiguous())
    rows.add_norm(x.contiguous(), None, norm, normed := x.new_empty(x.shape))
    return normed


def _attend(layer: Any, weights: Weights, qkv: Tensor, categories: Tensor) -> Tensor:
    groups = layer.acmsa.attention
    settings = (layer.qkv.in_features / groups.heads) ** -0.5, layer.swmsa.shift, groups.size
    inputs = qkv, weights.position_bias, layer.acmsa.scale(), categories
    return Attention.apply(*inputs, *settings)  # type: ignore[no-untyped-call]


def _restore(layer: Any, weights: Weights, x: Tensor, dictionary: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each large tensor is dropped as soon as it has been read."""
    ffn, shape = layer.ffn, (*x.shape[:3], len(weights.fc2))
    rows.add_norm(x, None, layer.norm, normed := weights.qkv.new_empty(shape))
    queries, qkv = F.linear(normed, weights.query, weights.query_bias), F.linear(normed, weights.qkv, weights.qkv_bias)
    del normed
    # Softmax weights sum to 1, so the projections' biases can ride on the dictionary's values.
    keys, values = rows.entries(layer.tdca, dictionary, weights.proj_biases)
    change, categories = look_up(queries, keys, values)
    change.flatten(0, 2).addmm_(_attend(layer, weights, qkv, categories).flatten(0, 2), weights.proj.T)
    del qkv
    x = rows.add_norm(x, change, ffn.norm, normed := torch.empty_like(change))
    u = F.linear(normed, weights.fc1, weights.fc1_bias)
    del change, normed
    if ffn.category is None:
        u = F.gelu(u)
    else:
        u = rows.activate(u, ffn.fc1.out_features, categories, ffn.category(dictionary[0]))
    u = convolve(u, weights.depthwise, weights.depthwise_bias, activate=True)
    u = F.linear(u, weights.fc2, weights.fc2_bias)
    return rows.add_norm(x, u, None, None), queries, keys


def _train(layer: Any, weights: Weights, x: Tensor, dictionary: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Layers differ only in their windows' shift, so the halves round the attention are compiled once for them all."""
    qkv, change, categories, queries, keys = _fused(_before, x.is_cuda)(layer, weights, x, dictionary)
    attended = _attend(layer, weights, qkv, categories)
    return _fused(_after, x.is_cuda)(layer.ffn, weights, x, change, attended, categories, dictionary), queries, keys


@cache
def _fused(function: Callable[..., Any], on_card: bool) -> Callable[..., Any]:
    return torch.compile(function, dynamic=False) if on_card else function


def _norm(norm: nn.LayerNorm, x: Tensor) -> Tensor:
    return F.layer_norm(x, x.shape[-1:], norm.weight, norm.bias)


def _before(layer: Any, weights: Weights, x: Tensor, dictionary: Tensor) -> tuple[Tensor, ...]:
    normed = padded(_norm(layer.norm, x)).to(weights.qkv.dtype)
    queries, keys = F.linear(normed, weights.query, weights.query_bias), padded(layer.tdca.keys(dictionary))
    values = padded(layer.tdca.value(dictionary)) + weights.proj_biases.float().sum(0)
    change, categories = trained_look_up(queries, keys, values.to(normed.dtype))
    # An output that nothing reads would still be given a gradient of zeros.
    kept = (queries, keys) if layer.refinement is not None else (queries.detach(), keys.detach())
    return F.linear(normed, weights.qkv, weights.qkv_bias), change, categories, *kept


def _after(
    ffn: Any, weights: Weights, x: Tensor, change: Tensor, attended: Tensor, categories: Tensor, dictionary: Tensor
) -> Tensor:
    width, dtype = x.shape[3], change.dtype
    x = x + change[..., :width] + F.linear(attended, weights.proj)[..., :width]
    u = F.gelu(F.linear(padded(_norm(ffn.norm, x)).to(dtype), weights.fc1, weights.fc1_bias))
    if ffn.category is not None:
        # As a product, since an embedding's gradient is slow where many tokens share few entries.
        chosen = (categories[..., None] == torch.arange(dictionary.shape[1], device=x.device)).to(dtype)
        embedded, hidden = chosen @ ffn.category(dictionary[0]).to(dtype), ffn.fc1.out_features
        u = u + F.pad(embedded, (hidden, u.shape[3] - hidden - embedded.shape[3]))
    u = u + F.gelu(trained_convolve(u, weights.depthwise) + weights.depthwise_bias)
    return x + F.linear(u, weights.fc2, weights.fc2_bias)[..., :width]
