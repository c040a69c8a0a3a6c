"""What a reference model found in its references, and how far it trusts them."""

import torch

from redetail.align.cells import STRIDE
from redetail.align.matches import Matches
from redetail.align.reference import Reference
from redetail.inspection.dictionary import LONGEST_SIDE, Drawings, coloured
from redetail.networks.base import Network
from redetail.networks.darts.blocks import DoubleAttention
from redetail.ops.pixels import Pixels, to_pixels, to_tensor


def draw_matches(
    network: Network, pixels: Pixels, photos: list[Pixels], scale: int
) -> tuple[dict[str, object], Drawings]:
    matches = Matches(to_tensor(pixels), [Reference(photo) for photo in photos], scale)
    confidence = matches.confidence_map()
    drawings = {"confidence": coloured(confidence[0], "magma")}

    # Red and green are where in its reference a match lies, and blue is which reference.
    sizes = torch.tensor([photo.shape[1::-1] for photo in photos])[matches.sources]
    places = torch.cat([matches.affines[..., 2] / sizes, (matches.sources[..., None] + 1) / len(photos)], 2).permute(
        2, 0, 1
    )
    places = places.repeat_interleave(STRIDE, 1).repeat_interleave(STRIDE, 2)[:, : pixels.shape[0], : pixels.shape[1]]
    drawings["matches"] = to_pixels(places * confidence.sqrt())

    middle = (
        slice(max(0, (size - LONGEST_SIDE) // 2), min(size, (size + LONGEST_SIDE) // 2)) for size in pixels.shape[:2]
    )
    drawings["warped-reference"] = to_pixels(matches.render(*middle)[0])
    gates = {
        f"gates of {name.removesuffix('.attention')}": [round(gate, 2) for gate in module.gate.sigmoid().tolist()]
        for name, module in network.named_modules()
        if isinstance(module, DoubleAttention)
    }
    return {"matched": round(matches.share, 3), **gates}, drawings
