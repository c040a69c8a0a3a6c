"""Mends scans of old prints: finds dust, fills it in, and gives back the colour that has faded.

Everything here takes HWC pixels, grey or RGB, as integers or as floats in 0..1, and leaves alpha alone.
"""

from pathlib import Path

WEIGHTS = Path(__file__).with_name("dust.safetensors")
