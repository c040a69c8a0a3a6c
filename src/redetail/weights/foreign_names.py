"""The authors' name for each of our tensors."""

import re

from redetail.networks.atd.config import ATDConfig, UNetConfig
from redetail.networks.base import Network

_IN_BLOCK = {
    r"\.dictionary$": ".td",
    r"(\.layers\.\d+)\.norm\.": r"\1.norm1.",
    r"\.qkv\.": ".wqkv.",
    r"\.tdca\.tau": ".attn_atd.scale",
    r"\.tdca\.(q|k|v)\w+": r".attn_atd.w\1",
    r"\.acmsa\.log_scale": ".attn_aca.logit_scale",
    r"\.acmsa\.": ".attn_aca.",
    r"\.swmsa\.position_bias": ".attn_win.relative_position_bias_table",
    r"\.swmsa\.": ".attn_win.",
    r"\.ffn\.norm\.": ".norm2.",
    r"\.ffn\.category\.": ".fc_td.",
    r"\.ffn\.depthwise\.": ".convffn.dwconv.depthwise_conv.0.",
    r"\.ffn\.": ".convffn.",
    r"\.refinement\.norm\.": ".norm3.",
    r"\.refinement\.": ".",
}
_UNET = {
    r"^(encoders\.\d|decoders\.\d)\.": r"\1.block.",
    r"^(middle|refine)\.": r"\1_blks.block.",
    r"^(up|down)s\.(\d)\.": r"\1s.\2.\1.0.",
    r"^(first|after_body|last)\.": r"conv_\1.",
}


def foreign_names(network: Network) -> dict[str, str]:
    config = network.config
    assert isinstance(config, ATDConfig | UNetConfig)
    rules = _IN_BLOCK | (_residual_rules(config) if isinstance(config, ATDConfig) else _UNET)
    names = {}
    for key in network.state_dict():
        names[key] = key
        for pattern, replacement in rules.items():
            names[key] = re.sub(pattern, replacement, names[key])
    return names


def _residual_rules(config: ATDConfig) -> dict[str, str]:
    steps = {i: f"conv_up{i + 1}." if config.head == "nearest" else f"upsample.{2 * i}." for i in range(3)}
    return {
        r"^blocks\.(\d+)\.(layers|td)": r"layers.\1.residual_group.\2",
        r"^blocks\.": "layers.",
        r"^(first|after_body)\.": r"conv_\1.",
        r"^first_norm\.": "patch_embed.norm.",
        r"^last_norm\.": "norm.",
        r"\.inner\.0\.": ".0.",
        r"\.inner\.1\.": ".2.",
        r"(conv|after_body)\.last\.": r"\1.4." if config.bottleneck else r"\1.",
        r"^head\.first\.": "conv_before_upsample.0.",
        r"^head\.smooth\.": "conv_hr.",
        r"^head\.last\.": "upsample.0." if config.head == "one-step" else "conv_last.",
    } | {rf"^head\.steps\.{i}\.": name for i, name in steps.items()}
