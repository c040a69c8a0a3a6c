"""Makes a plain network fast: `prepare` swaps its blocks for a back end's stand-ins, which compute the same."""

from redetail.backends.base import DTYPES, Backend
from redetail.backends.choice import choose_backend, choose_device
from redetail.backends.swapping import backend_of, in_fp32, prepare

__all__ = ["DTYPES", "Backend", "backend_of", "choose_backend", "choose_device", "in_fp32", "prepare"]
