"""EXIF blocks. libvips would lose the tags that it does not know and the long ones, and garble a maker note."""

from dataclasses import replace
from io import BytesIO

from PIL.ExifTags import IFD, Base

from redetail.imaging.directories import LONG, SHORT, Directory, Entry, Tiff, number
from redetail.imaging.picture import SCREEN_RESOLUTION, Size

PREFIX = b"Exif\0\0"
MAKER_NOTE_LOST = "its maker note cannot be moved without garbling it, and was left out"
# Those of a TIFF's own tags that describe the photo, and not how its pixels are stored.
ABOUT_THE_PHOTO = {
    Base.Make, Base.Model, Base.Software, Base.DateTime, Base.Artist, Base.Copyright, Base.ImageDescription,
    Base.DocumentName, Base.PageName, Base.PageNumber, Base.HostComputer, Base.Rating, Base.RatingPercent,
    Base.XPTitle, Base.XPComment, Base.XPAuthor, Base.XPKeywords, Base.XPSubject, IFD.Exif, IFD.GPSInfo,
}  # fmt: skip
DENSITY_TAGS = Base.XResolution, Base.YResolution, Base.ResolutionUnit

# Most maker notes count their offsets from the start of the EXIF block, so moving them garbles them.
_MOVABLE_NOTES = b"Apple iOS", b"Nikon\0\2", b"FUJIFILM"
_MILLIMETRES = {2: 25.4, 3: 10.0}  # in each unit of resolution
_THUMBNAILS = (Base.JpegIFOffset, Base.JpegIFByteCount), (Base.StripOffsets, Base.StripByteCounts)
_STALE = {Base.ImageWidth, Base.ImageLength, Base.SubIFDs, *_THUMBNAILS[0], *_THUMBNAILS[1]}


def tags_in(block: bytes) -> Directory:
    tiff = Tiff.of(BytesIO(block))
    return tiff.directory(tiff.first())


def block_of(tags: Directory, like: bytes = b"II") -> bytes:
    """In the byte order of `like`, which a user's comment in UTF-16 follows."""
    file = BytesIO(like[:2].ljust(8, b"\0"))
    Tiff.of(file).finish([tags])
    return file.getvalue()


def orientation_of(block: bytes) -> int:
    orientation = number(tags_in(block), Base.Orientation)
    return int(orientation) if orientation in range(1, 9) else 1


def resolution_in(tags: Directory) -> tuple[float, float]:
    across, down, unit = (
        number(tags, Base.XResolution),
        number(tags, Base.YResolution),
        number(tags, Base.ResolutionUnit, 2),
    )
    if unit not in _MILLIMETRES or not (across > 0 and down > 0):
        return SCREEN_RESOLUTION
    return across / _MILLIMETRES[int(unit)], down / _MILLIMETRES[int(unit)]


def resolution_tags(resolution: tuple[float, float]) -> Directory:
    values = *(Entry.rational(density * 25.4) for density in resolution), Entry.of(SHORT, [2])
    return dict(zip(DENSITY_TAGS, values, strict=True))


def is_adobe_rgb(block: bytes) -> bool:
    """Cameras name it here, and embed no profile."""
    inner = tags_in(block).get(IFD.Exif, {})
    space, index = number(inner, Base.ColorSpace), bytes(inner.get(IFD.Interop, {}).get(1, b""))
    return space == 2 or (space != 1 and index.startswith(b"R03"))


def maker_note(tags: Directory) -> bytes:
    return bytes(tags.get(IFD.Exif, {}).get(Base.MakerNote, b""))


def is_pinned(note: bytes) -> bool:
    return bool(note) and not note.startswith(_MOVABLE_NOTES)


def without_maker_note(tags: Directory) -> Directory:
    return tags | {IFD.Exif: {tag: entry for tag, entry in tags[IFD.Exif].items() if tag != Base.MakerNote}}


def updated(block: bytes, size: Size, resolution: tuple[float, float]) -> bytes:
    """Upright, of this size and resolution, and with no thumbnail."""
    tags = {tag: entry for tag, entry in tags_in(block).items() if tag not in _STALE}
    tags |= {Base.Orientation: Entry.of(SHORT, [1])} | resolution_tags(resolution)
    if inner := tags.get(IFD.Exif, {}):
        inner |= {Base.ExifImageWidth: Entry.of(LONG, size[:1]), Base.ExifImageHeight: Entry.of(LONG, size[1:])}
    if not is_pinned(maker_note(tags)):
        return block_of(tags, block or b"II")
    inner[Base.MakerNote] = note = replace(inner[Base.MakerNote], pinned=True)
    file = BytesIO(_without_thumbnail(block, note.offset + note.numbers.nbytes))
    Tiff.of(file).finish([tags])
    return file.getvalue()


def fitted(block: bytes, room: int) -> tuple[bytes, list[str]]:
    """Without its longest values, as far as needed, and a note on each."""
    tags, notes = tags_in(block), []
    if len(block) > room and is_pinned(maker_note(tags)):
        block, notes = block_of(tags := without_maker_note(tags), block), [MAKER_NOTE_LOST]
    directories = tags, *(inner for inner in tags.values() if isinstance(inner, dict))
    entries = [(inner, tag) for inner in directories for tag in inner if isinstance(inner[tag], Entry)]
    excess = len(block) - room
    for inner, tag in sorted(entries, key=lambda place: -place[0][place[1]].numbers.nbytes):
        if excess > 0:
            excess -= max(inner.pop(tag).numbers.nbytes, 12)
            notes.append(f"its EXIF {name_of(tag)} is too long for this format, and was left out")
    return block_of(tags, block) if len(block) > room else block, notes


def name_of(tag: int) -> str:
    return next((known.name for known in Base if known == tag), f"tag {tag:#06x}")


def _without_thumbnail(block: bytes, note_end: int) -> bytes:
    """All else stays where it is, since a maker note may point outside itself."""
    tiff = Tiff.of(BytesIO(block))
    second = tiff.directory(tiff.after(tiff.first()))
    for tags in _THUMBNAILS:
        start, length = (int(number(second, tag)) for tag in tags)
        if start >= note_end:
            block = block[:start]
        elif 8 <= start <= start + length <= len(block):
            block = block[:start] + bytes(length) + block[start + length :]
    return block
