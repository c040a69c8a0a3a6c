"""spandrel, which is only ever run, as a peer."""

import sys
from importlib.util import find_spec
from unittest.mock import MagicMock


def load_in_spandrel(path):
    # It imports torchvision for other architectures, and PyPI's does not import beside torch's CPU build.
    if "spandrel" not in sys.modules and find_spec("torchvision") is None:
        for name in ("", ".transforms", ".transforms.functional", ".ops", ".models", ".models._utils"):
            sys.modules[f"torchvision{name}"] = MagicMock()
    import spandrel

    return spandrel.ModelLoader().load_from_file(path).eval()
