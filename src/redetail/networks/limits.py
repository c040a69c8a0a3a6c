"""The largest network that will be built. A slip in a recipe or a damaged header is refused before it fills memory."""

from typing import Any

from redetail.errors import require

LIMITS = {
    "width": 2048, "reduced_width": 2048, "category_width": 2048, "heads": 2048, "depth": 256, "depths": 256,
    "window": 64, "entries": 8192, "group_size": 1 << 20, "kernel": 31, "ratio": 16, "channels": 64, "stem": 8,
}  # fmt: skip
MOST_WEIGHTS = 1e9


def check_sizes(config: object) -> None:
    for name, limit in LIMITS.items():
        value = getattr(config, name, 1)
        sizes = value if isinstance(value, tuple) else (value,)
        require(sizes and min(sizes) > 0, f"{name} must be above 0, not {value}")
        require((sum if name == "depths" else max)(sizes) <= limit, f"{name} must come to at most {limit}, not {value}")


def check_weights(blocks: list[Any], ratio: float, others: int = 0) -> None:
    count = others + sum(block.depth * (6 + 2 * ratio) * block.width**2 for block in blocks)
    require(count <= MOST_WEIGHTS, f"the network would have over {MOST_WEIGHTS:,.0f} weights; lower its width or depth")
