"""What must change in a picture's metadata when the picture is turned or resized."""

import struct
from dataclasses import replace

import pyvips

from redetail.imaging import calibration, exif, xmp
from redetail.imaging.picture import SCREEN_RESOLUTION, Metadata, Size
from redetail.imaging.vips import with_blobs

PHOTOSHOP = b"Photoshop 3.0\0"
_IPTC_RESOURCE = b"8BIM\x04\x04"


def from_blocks(block: bytes | None, packet: bytes | None) -> Metadata:
    """From EXIF and XMP, as a file holds them."""
    block = (block or b"").removeprefix(exif.PREFIX)
    block = block if block.startswith((b"II*\0", b"MM\0*")) else b""
    return Metadata(exif.resolution_in(exif.tags_in(block)), block, xmp.as_utf8(packet or b""))


def upright(metadata: Metadata) -> Metadata:
    """For the pixels once they are turned as its EXIF says."""
    orientation, (across, down) = exif.orientation_of(metadata.exif), metadata.resolution
    return replace(
        metadata,
        resolution=(down, across) if orientation > 4 else (across, down),
        xmp=xmp.upright(metadata.xmp, orientation),
        extended_xmp=xmp.upright(metadata.extended_xmp, orientation),
    )


def upright_size(width: int, height: int, metadata: Metadata) -> Size:
    return (height, width) if exif.orientation_of(metadata.exif) > 4 else (width, height)


def resized(metadata: Metadata, old: Size, new: Size, dpi: float | None) -> Metadata:
    resolution = (dpi / 25.4, dpi / 25.4) if dpi else metadata.resolution
    packets = [xmp.resized(packet, *new) for packet in (metadata.xmp, metadata.extended_xmp)]
    packet, extension = (xmp.with_density(packet, dpi) if dpi else packet for packet in packets)
    return replace(
        metadata,
        resolution=resolution,
        exif=metadata.exif and exif.updated(metadata.exif, new, resolution),
        xmp=packet,
        extended_xmp=extension,
        calibration=calibration.resized(metadata.calibration, old, new),
    )


def exif_with_resolution(metadata: Metadata) -> bytes:
    """For a format that has no other exact place for it."""
    if metadata.exif or metadata.resolution == SCREEN_RESOLUTION:
        return metadata.exif
    return exif.block_of(exif.resolution_tags(metadata.resolution))


def exif_text(metadata: Metadata, *names: str) -> list[str]:
    """Tags by libvips's names, such as "ifd0-Model". One that is missing is empty."""
    image = with_blobs(pyvips.Image.black(1, 1), exif=metadata.exif and exif.PREFIX + metadata.exif)
    keys = [f"exif-{name}" for name in names]
    return [str(_value(image, key)).split(" (")[0] if image.get_typeof(key) else "" for key in keys]


def _value(image: pyvips.Image, name: str) -> object:
    try:
        return image.get(name)
    except UnicodeDecodeError as error:  # a scanner's Latin-1
        return error.object


def captions_in(block: bytes) -> bytes:
    """IPTC's records, from a block that holds them bare, or among Photoshop's resources beside a thumbnail."""
    block, start = block.removeprefix(PHOTOSHOP), 0
    captions = b"" if block.startswith(b"8BIM") else block
    while not captions and block[start : start + 4] == b"8BIM" and start + 12 <= len(block):
        body = start + 6 + (block[start + 6] + 2) // 2 * 2 + 4
        length = int.from_bytes(block[body - 4 : body])
        if block.startswith(_IPTC_RESOURCE, start):
            captions = block[body : body + length]
        start = body + length + length % 2
    end = 0
    while captions[end : end + 1] == b"\x1c":  # past the last record there is only padding
        end += 5 + int.from_bytes(captions[end + 3 : end + 5])
    return captions[:end]


def as_resource(captions: bytes) -> bytes:
    return _IPTC_RESOURCE + struct.pack(">HI", 0, len(captions)) + captions + bytes(len(captions) % 2)
