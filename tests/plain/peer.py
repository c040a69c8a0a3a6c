"""spandrel, which is only ever run, as a peer."""

import sys
from importlib.util import find_spec
from unittest.mock import MagicMock

TORCHVISION = [
    f"torchvision{name}" for name in ("", ".transforms", ".transforms.functional", ".ops", ".models", ".models._utils")
]


def load_in_spandrel(path):
    # It imports torchvision for other architectures, and PyPI's does not import beside torch's CPU build.
    stand_ins = {} if find_spec("torchvision") else {name: MagicMock() for name in TORCHVISION}
    sys.modules.update(stand_ins)
    try:
        import spandrel
    finally:  # torch would find them later, and take them for the real thing
        for name in stand_ins:
            del sys.modules[name]
    return spandrel.ModelLoader().load_from_file(path).eval()
