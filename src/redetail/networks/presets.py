"""Networks by name."""

from dataclasses import replace

from redetail.errors import nearest_hint, require
from redetail.networks import Config, build
from redetail.networks.atd.presets import ATD, ATD_LIGHT, ATD_U, CVPR_ATD, CVPR_ATD_LIGHT, TINY
from redetail.networks.base import Network
from redetail.networks.darts.config import DARTSConfig
from redetail.schema import parse

TINY_DARTS = DARTSConfig(width=32, stages=(1, 2), heads=2, ratio=2.0, base=TINY, closable=True, like_with_like=True)
TINY_BLENDER = replace(TINY_DARTS, stages=(1,), base=None, blends=True)
PRESETS: dict[str, Config] = {
    "atd": ATD, "atd-light": ATD_LIGHT, "atd-u": ATD_U, "cvpr-atd": CVPR_ATD, "cvpr-atd-light": CVPR_ATD_LIGHT,
    "atd-tiny": TINY, "darts": DARTSConfig(), "darts-tiny": TINY_BLENDER,
}  # fmt: skip


def build_network(preset: str = "atd-light", **settings: object) -> Network:
    """An untrained network of ordinary PyTorch modules. `settings` are the keys of a recipe's [network] table."""
    require(preset in PRESETS, f"there is no preset {preset!r}; {nearest_hint(preset, PRESETS)}")
    return build(parse(type(PRESETS[preset]), settings, PRESETS[preset]))
