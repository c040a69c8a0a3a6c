"""DARTS, equation by equation, one head at a time. It borrows a network's layers, but none of its logic."""

import numpy as np
import torch
import torch.nn.functional as F

from tests.plain.atd import merged, padded, position_bias, windows


def double_attention(module, x, reference, config):
    _, height, width, channels = x.shape
    w, d, mode = config.window, channels // config.heads, config.attention

    def cut(y, head, shifted):
        shift = -(w // 2) * shifted
        return windows(y[..., head * d : (head + 1) * d].roll((shift, shift), (1, 2)), w)

    results = []
    for head in range(config.heads):
        shifted = head >= config.heads // 2
        bias = position_bias(module.position_bias, w)[head]
        q = cut(module.query(x), head, shifted)
        if mode != "cross":
            own = (q @ cut(module.own_key(x), head, shifted).mT / d**0.5 + bias).softmax(-1)
        if mode == "self":
            result = own @ cut(module.own_value(x), head, shifted)
        else:
            attention = (q @ cut(module.reference_key(reference), head, not shifted).mT / d**0.5 + bias).softmax(-1)
            if mode != "cross":
                gate = 0.5 if mode == "frozen" else module.gate[head].sigmoid()
                attention = (1 - gate) * own + gate * attention
            result = attention @ cut(module.reference_value(reference), head, not shifted)
        results.append(merged(result, w, height, width).roll((w // 2 * shifted,) * 2, (1, 2)))
    return module.proj(torch.cat(results, -1))


def sinusoids(height, width, channels):
    code, quarter = torch.zeros(height, width, channels), channels // 4
    for i in range(quarter):
        y, x = (torch.arange(size) / 10000 ** (i / quarter) for size in (height, width))
        for part, wave in enumerate((y.sin()[:, None], y.cos()[:, None], x.sin(), x.cos())):
            code[..., part * quarter + i] = wave
    return code


def view_of(reference, height, width):
    for axis, size in ((2, height), (3, width)):
        own = reference.shape[axis]
        kept = (
            np.arange(size) + (own - size) // 2 if own >= size else np.pad(np.arange(own), (0, size - own), "symmetric")
        )
        reference = reference.index_select(axis, torch.from_numpy(kept))
    return reference


def plain_darts(network, image, reference):
    config = network.config
    x = network.first(padded(image, config.window))
    for block in network.residual_blocks:
        x = x + block.second(block.first(x).relu())
    for index, stage in enumerate(network.stages):
        x = (F.interpolate(x, scale_factor=2, mode="bilinear") if index else x).permute(0, 2, 3, 1)
        if index:
            x = stage.upsampling.linear(stage.upsampling.norm(x)) + stage.upsampling.position_gain * sinusoids(
                *x.shape[1:]
            )
        if (embedding := stage.embedding) is not None:
            other = embedding.conv(view_of(reference, *x.shape[1:3])).permute(0, 2, 3, 1)
            other = embedding.last_norm(embedding.linear(embedding.first_norm(other)))
        for block in stage.blocks:
            x = x + double_attention(block.attention, block.norm(x), embedding and block.reference_norm(other), config)
            x = x + block.fc2(F.gelu(block.fc1(block.mlp_norm(x))))
        x = x.permute(0, 3, 1, 2)
    residual = network.last(x)[..., : 4 * image.shape[2], : 4 * image.shape[3]]
    return F.interpolate(image, scale_factor=4, mode="bilinear") + residual
