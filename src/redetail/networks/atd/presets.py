"""The published sizes, at ×4 or in colour, and the size of our bundled models."""

from dataclasses import replace

from redetail.networks.atd.config import ATDConfig, UNetConfig

ATD = ATDConfig()
ATD_LIGHT = ATDConfig(
    width=48, depths=(6,) * 4, heads=3, entries=128, reduced_width=12, group_size=128, category_width=4,
    kernel=7, ratio=1.0, head="one-step",
)  # fmt: skip
ATD_U = UNetConfig()
CVPR_ATD = replace(ATD, generation="cvpr", width=210, heads=6, entries=128, reduced_width=20)
CVPR_ATD_LIGHT = replace(ATD_LIGHT, generation="cvpr", heads=4, entries=64, reduced_width=8)

# Every width, the FFN's 120 + 8 included, is a whole number of 16-float vectors.
TINY = ATDConfig(
    width=64, depths=(4, 4), heads=2, window=8, entries=32, reduced_width=8, group_size=64, category_width=8,
    ratio=1.875, head="one-step", skip=True,
)  # fmt: skip
