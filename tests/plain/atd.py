"""ATD, step by step and with no thought for speed: the oracle of the tests, and a peer in the benchmarks.

It reads tensors under the authors' names, and shares no code with the package.
"""

import math

import numpy as np
import torch
import torch.nn.functional as F


def dictionary_attention(q, k, v):
    """`k` is scaled already. Returns the result and the attention map."""
    attention = (F.normalize(q, dim=-1) @ k.mT).softmax(-1)
    return attention @ v, attention


def attend(qkv, heads, scale=None, bias=0):
    """[..., tokens, 3C] -> [..., tokens, C]"""
    q, k, v = (part.unflatten(-1, (heads, -1)).transpose(-2, -3) for part in qkv.chunk(3, -1))
    scores = q @ k.mT * (q.shape[-1] ** -0.5 if scale is None else scale) + bias
    return (scores.softmax(-1) @ v).transpose(-2, -3).flatten(-2)


def category_attention(qkv, category, heads, size, scale=None):
    """[B, N, 3C] -> [B, N, C]"""
    count = qkv.shape[1]
    size = min(size, count)
    order = category.sort(stable=True).indices
    ordered = qkv.gather(1, order[..., None].expand_as(qkv))
    if count % size:
        ordered = torch.cat([ordered, ordered[:, -(size - count % size) :]], 1)
    out = attend(ordered.unflatten(1, (-1, size)), heads, scale).flatten(1, 2)[:, :count]
    return out.gather(1, order.argsort()[..., None].expand_as(out))


def windows(x, w):
    b, height, width, c = x.shape
    return x.reshape(b, height // w, w, width // w, w, c).transpose(2, 3).reshape(b, -1, w * w, c)


def merged(x, w, height, width):
    return x.reshape(len(x), height // w, width // w, w, w, -1).transpose(2, 3).reshape(len(x), height, width, -1)


def position_bias(table, w):
    y, x = (axis.flatten() for axis in torch.meshgrid(torch.arange(w), torch.arange(w), indexing="ij"))
    return table[(y[:, None] - y + w - 1) * (2 * w - 1) + (x[:, None] - x + w - 1)].permute(2, 0, 1)


def window_attention(qkv, table, w, shift):
    """[B, H, W, 3C] -> [B, H, W, C]"""
    _, height, width, _ = qkv.shape
    bias = position_bias(table, w)
    if shift:
        origin = torch.zeros(1, height, width, 1, device=qkv.device)
        origin[:, :shift] += 1
        origin[:, :, :shift] += 2
        origin = windows(origin.roll((-shift, -shift), (1, 2)), w)
        bias = bias + -100.0 * (origin != origin.mT)[:, :, None]
        qkv = qkv.roll((-shift, -shift), (1, 2))
    out = merged(attend(windows(qkv, w), table.shape[1], bias=bias), w, height, width)
    return out.roll((shift, shift), (1, 2)) if shift else out


class PlainATD:
    def __init__(self, tensors, config):
        self.tensors, self.config = tensors, config

    def __call__(self, image):
        return self.unet(image) if self.config.kind == "atd-u" else self.residual(image)

    def has(self, name):
        return f"{name}.weight" in self.tensors

    def parts(self, name):
        return self.tensors[f"{name}.weight"], self.tensors.get(f"{name}.bias")

    def linear(self, x, name):
        return F.linear(x, *self.parts(name))

    def norm(self, x, name):
        return F.layer_norm(x, x.shape[-1:], *self.parts(name))

    def conv(self, x, name, groups=1):
        weight, bias = self.parts(name)
        return F.conv2d(x, weight, bias, padding=weight.shape[-1] // 2, groups=groups)

    def layer(self, x, d, size, name, shifted):
        t, cvpr = self.tensors, self.config.generation == "cvpr"
        table = t[f"{name}.attn_win.relative_position_bias_table"]
        w, heads = (math.isqrt(len(table)) + 1) // 2, table.shape[1]
        n = self.norm(x, f"{name}.norm1")
        qkv = self.linear(n, f"{name}.wqkv")
        in_windows = window_attention(qkv.unflatten(1, size), table, w, w // 2 * shifted).flatten(1, 2)
        x = x + self.linear(in_windows, f"{name}.attn_win.proj")
        if self.config.tdca:
            tau = t[f"{name}.attn_atd.scale"].clamp(0, 1 if cvpr else 3)[:, None]
            tau = 1 + tau * math.log(d.shape[1]) if self.config.log_temperature else tau
            q, k, v = (self.linear(y, f"{name}.attn_atd.w{part}") for y, part in ((n, "q"), (d, "k"), (d, "v")))
            mixed, attention = dictionary_attention(q, F.normalize(k, dim=-1) * tau, v)
            x, category = x + mixed, attention.argmax(-1)
        if self.config.acmsa:
            scale = t[f"{name}.attn_aca.logit_scale"].clamp(max=math.log(100)).exp() if cvpr else None
            x = x + self.linear(
                category_attention(qkv, category, heads, self.config.group_size, scale), f"{name}.attn_aca.proj"
            )
        u = F.gelu(self.linear(self.norm(x, f"{name}.norm2"), f"{name}.convffn.fc1"))
        if self.has(f"{name}.fc_td"):
            u = torch.cat([u, self.linear(d[0], f"{name}.fc_td")[category]], -1)
        local = self.conv(as_image(u, size), f"{name}.convffn.dwconv.depthwise_conv.0", groups=u.shape[-1])
        x = x + self.linear(u + as_tokens(F.gelu(local)), f"{name}.convffn.fc2")
        if self.has(f"{name}.norm3"):
            weight, bias = self.parts(f"{name}.norm3")
            p, s = F.instance_norm(attention.mT, weight=weight, bias=bias).softmax(-1), t[f"{name}.sigma"].sigmoid()
            d = s * d + (1 - s) * (p @ x)
        return x, d

    def block(self, image, name):
        x, index = as_tokens(image), 0
        d = self.tensors[f"{name}.td"].expand(len(x), -1, -1) if self.config.tdca else None
        while self.has(f"{name}.layers.{index}.norm1"):
            x, d = self.layer(x, d, image.shape[2:], f"{name}.layers.{index}", index % 2)
            index += 1
        return as_image(x, image.shape[2:])

    def normed(self, image, name):
        return as_image(self.norm(as_tokens(image), name), image.shape[2:])

    def wide_conv(self, x, name):
        if self.has(name):
            return self.conv(x, name)
        return self.conv(
            F.leaky_relu(self.conv(F.leaky_relu(self.conv(x, f"{name}.0"), 0.2), f"{name}.2"), 0.2), f"{name}.4"
        )

    def residual(self, image):
        config, scale = self.config, self.config.scale
        mean = (
            image.new_tensor([0.4488, 0.4371, 0.4040])[:, None, None]
            if config.subtract_mean and config.channels == 3
            else 0
        )
        centred = padded(image, config.window * config.stem) - mean
        f = self.conv(F.pixel_unshuffle(centred, config.stem), "conv_first")
        x = self.normed(f, "patch_embed.norm")
        for i in range(len(config.depths)):
            x = x + self.wide_conv(self.block(x, f"layers.{i}.residual_group"), f"layers.{i}.conv")
            if config.generation == "journal":
                x = self.normed(x, f"layers.{i}.norm")
        y = self.head(f + self.wide_conv(self.normed(x, "norm"), "conv_after_body"))
        y = y[..., : scale * image.shape[2], : scale * image.shape[3]]
        return y + (
            F.interpolate(image, scale_factor=scale, mode="bicubic")
            if config.skip or config.head == "same-size"
            else mean
        )

    def head(self, y):
        config = self.config
        if config.head == "one-step":
            return F.pixel_shuffle(self.conv(y, "upsample.0"), config.scale * config.stem)
        if config.head != "same-size":
            y = F.leaky_relu(self.conv(y, "conv_before_upsample.0"), 0.01)
        if config.head == "pixel-shuffle":
            for i, factor in enumerate([3] if config.scale == 3 else [2] * int(math.log2(config.scale))):
                y = F.pixel_shuffle(self.conv(y, f"upsample.{2 * i}"), factor)
        if config.head == "nearest":
            for name in ("conv_up1", "conv_up2"):
                y = F.leaky_relu(self.conv(F.interpolate(y, scale_factor=2), name), 0.2)
            y = F.leaky_relu(self.conv(y, "conv_hr"), 0.2)
        return self.conv(y, "conv_last")

    def unet(self, image):
        x = f = self.conv(padded(image, 8 * self.config.window[-1]), "conv_first")
        skips = []
        for i in range(3):
            skips.append(self.block(x, f"encoders.{i}.block"))
            x = F.pixel_unshuffle(self.conv(skips[-1], f"downs.{i}.down.0"), 2)
        x = self.block(x, "middle_blks.block")
        for i in range(3):
            x = torch.cat([F.pixel_shuffle(self.conv(x, f"ups.{i}.up.0"), 2), skips.pop()], 1)
            if i < 2:
                x = as_image(self.linear(as_tokens(x), f"reduces.{i}"), x.shape[2:])
            x = self.block(x, f"decoders.{i}.block")
        y = self.conv(f + self.conv(self.block(x, "refine_blks.block"), "conv_after_body"), "conv_last")
        return image + y[..., : image.shape[2], : image.shape[3]]


def as_tokens(image):
    return image.flatten(2).mT


def as_image(tokens, size):
    return tokens.mT.unflatten(2, size)


def padded(image, multiple):
    rows, columns = (np.pad(np.arange(size), (0, -size % multiple), "symmetric") for size in image.shape[2:])
    return image[:, :, rows][:, :, :, columns]
