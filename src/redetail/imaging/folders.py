"""Finds the images in a tree."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from redetail.imaging.formats import is_image_name
from redetail.imaging.stamp import read_stamp

ORIGINALS = "redetail-originals"  # the backup folder of a tree that is restored in place
_PASSED_OVER = {ORIGINALS, "@eaDir", "__MACOSX", "$RECYCLE.BIN", "System Volume Information"}


@dataclass
class Listing:
    images: list[Path] = field(default_factory=list)
    aids: list[Path] = field(default_factory=list)  # redetail's own sheets and maps
    others: list[Path] = field(default_factory=list)
    unentered: list[Path] = field(default_factory=list)  # hidden and system folders
    unreadable: list[OSError] = field(default_factory=list)


def list_images(root: Path) -> Listing:
    """In a fixed order. A link to a folder is followed, unless that is in the tree, above it, or seen already."""
    listing = Listing()
    real_root = real_path(root)
    visited = set()

    def should_enter(folder: Path) -> bool:
        real = real_path(folder)
        if folder.name.startswith(".") or folder.name in _PASSED_OVER:
            listing.unentered.append(folder)
            return False
        if real_root.is_relative_to(real):
            return False
        if real in visited or (real.is_relative_to(real_root) and real != real_root / folder.relative_to(root)):
            listing.others.append(folder)
            return False
        visited.add(real)
        return True

    for parent, folders, names in os.walk(root, onerror=listing.unreadable.append, followlinks=True):
        folders[:] = [name for name in sorted(folders) if should_enter(Path(parent, name))]
        for path in (Path(parent, name) for name in sorted(names)):
            if not is_image_name(path) or is_pipe(path):
                listing.others.append(path)
            else:
                (listing.aids if (stamp := read_stamp(path)) and stamp.aid else listing.images).append(path)
    return listing


def is_folder(path: Path) -> bool:
    """Unlike `Path.is_dir`, this does not fail inside a folder that may not be entered."""
    return os.path.isdir(path)  # noqa: PTH112


def real_path(path: Path) -> Path:
    """Unlike `Path.resolve`, this does not fail on links that go in a circle."""
    return Path(os.path.realpath(path))


def is_pipe(path: Path) -> bool:
    try:
        return path.is_fifo()
    except OSError:  # reading it will fail too, and say why
        return False
