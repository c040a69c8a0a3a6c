"""What a model is for, and where it came from."""

from dataclasses import dataclass
from typing import Literal

HEADER_KEY = "redetail"

Task = Literal["upscale", "reference", "denoise", "dejpeg", "restore"]


@dataclass(frozen=True)
class Card:
    task: Task  # "restore" is a same-size model whose purpose is not recorded
    about: str = ""
    data: str = ""
    licence: str = ""
    recipe: str = ""
    scores: tuple[tuple[str, float], ...] = ()  # what was scored, and the PSNR in dB
