"""Finds the images in a tree."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from redetail.imaging.formats import is_image_name

_SYSTEM_FOLDERS = {"@eaDir", "__MACOSX", "$RECYCLE.BIN", "System Volume Information"}


@dataclass
class Listing:
    images: list[Path] = field(default_factory=list)
    others: list[Path] = field(default_factory=list)
    unreadable: list[OSError] = field(default_factory=list)


def list_images(root: Path, leaving_out: Path | None = None) -> Listing:
    """In a fixed order. Links to folders are followed, except into the tree itself or in a circle."""
    listing = Listing()
    real_root = root.resolve()
    visited = {leaving_out.resolve()} if leaving_out else set()

    def is_new(folder: Path) -> bool:
        real = folder.resolve()
        within = folder.is_symlink() and (real.is_relative_to(real_root) or real_root.is_relative_to(real))
        if within or real in visited or folder.name.startswith(".") or folder.name in _SYSTEM_FOLDERS:
            return False
        visited.add(real)
        return True

    for parent, folders, names in os.walk(root, onerror=listing.unreadable.append, followlinks=True):
        folders[:] = [name for name in sorted(folders) if is_new(Path(parent, name))]
        for path in (Path(parent, name) for name in sorted(names)):
            (listing.images if is_image_name(path) and not path.is_fifo() else listing.others).append(path)
    return listing
