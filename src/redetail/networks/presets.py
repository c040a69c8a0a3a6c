"""Networks by name."""

from redetail.errors import nearest_hint, require
from redetail.migrations.networks import network
from redetail.networks import Config, build
from redetail.networks.atd.presets import ATD, ATD_LIGHT, ATD_U, CVPR_ATD, CVPR_ATD_LIGHT, TINY
from redetail.networks.base import Network
from redetail.networks.darts.config import BlenderConfig, DARTSConfig
from redetail.schema import convert

TINY_BLENDER = BlenderConfig(width=32, heads=2, ratio=2.0, closable=True, like_with_like=True)
PRESETS: dict[str, Config] = {
    "atd": ATD, "atd-light": ATD_LIGHT, "atd-u": ATD_U, "cvpr-atd": CVPR_ATD, "cvpr-atd-light": CVPR_ATD_LIGHT,
    "atd-tiny": TINY, "darts": DARTSConfig(), "darts-tiny": TINY_BLENDER,
}  # fmt: skip


def build_network(preset: str = "atd-light", **settings: object) -> Network:
    """An untrained network of ordinary PyTorch modules. `settings` are the keys of a recipe's [network] table."""
    require(preset in PRESETS, f"there is no preset {preset!r}; {nearest_hint(preset, PRESETS)}")
    return build(convert(Config, network(settings, PRESETS[preset].kind), PRESETS[preset]))
