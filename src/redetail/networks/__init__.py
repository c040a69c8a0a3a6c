"""The networks of both papers. Nothing here reads a file or knows another project's key names."""

from redetail.networks.atd.config import ATDConfig, UNetConfig
from redetail.networks.atd.residual import ATD
from redetail.networks.atd.unet import ATDU
from redetail.networks.base import Network
from redetail.networks.darts.aligned import AlignedDARTS
from redetail.networks.darts.blender import Blender
from redetail.networks.darts.config import AlignedConfig, BlenderConfig, DARTSConfig
from redetail.networks.darts.paper import DARTS

Config = ATDConfig | UNetConfig | DARTSConfig | BlenderConfig | AlignedConfig


def build(config: Config) -> Network:
    match config:
        case ATDConfig():
            return ATD(config)
        case UNetConfig():
            return ATDU(config)
        case DARTSConfig():
            return DARTS(config)
        case BlenderConfig():
            return Blender(config)
        case AlignedConfig():
            return AlignedDARTS(config)
