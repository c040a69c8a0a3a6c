"""CBZ: a ZIP archive of pages. It is never unpacked to disk, so a member's name is never a path."""

import re
import shutil
import tempfile
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO
from zipfile import ZIP_STORED, ZipFile, ZipInfo

from redetail.errors import InputError
from redetail.imaging.contents import Contents, Source, check_count, opened
from redetail.imaging.draft import Draft
from redetail.imaging.picture import Picture
from redetail.imaging.vips import cause_of

if TYPE_CHECKING:
    from redetail.imaging.formats import Format

MAX_UNPACKED, MAX_MEMBER = 4_000_000_000, 500_000_000  # bytes
_HIDDEN = re.compile(r"(^|/)(\.[^./][^/]*$|__MACOSX/)")
_ENCRYPTED, _UTF_8 = 1, 1 << 11


OpenPage = Callable[[bytes, str], tuple[Contents, str] | None]


def read(source: Source, open_page: OpenPage, suffixes: Container[str]) -> Contents:
    if isinstance(source, Path) and source.suffix.lower() not in (".cbz", ".cbr", ".zip", ""):
        raise InputError("this is a ZIP archive, and no picture; name it .cbz if it is a comic")
    sizes, members, notes = [], {}, []
    with opened(source) as file, ZipFile(file) as archive:
        _check(archive.infolist())
        for index, member in enumerate(archive.infolist()):
            name = member.filename
            if (
                (suffix := "." + name.rpartition(".")[2].lower()) in suffixes
                and suffix != ".cbz"
                and not _HIDDEN.search(name)
            ):
                with _naming(name):
                    page = open_page(archive.read(member), name)
                if page:
                    sizes.append(page[0].sizes[0])
                    members[index] = page[1]
                else:
                    notes.append(f"its member {name!r} is animated or of a format that is not written, and was copied")
    if not sizes:
        raise InputError("it holds no page that redetail can restore")

    def decode() -> Iterator[Picture]:
        with opened(source) as file, ZipFile(file) as archive:
            for index in members:
                member = archive.infolist()[index]
                with _naming(member.filename):
                    page = open_page(archive.read(member), member.filename)
                    assert page
                    picture = replace(next(page[0].decode()), lossy=page[0].lossy)
                yield picture.noting(*notes) if index == min(members) else picture

    return Contents(sizes, decode, "comic", archive=source, members=members)


class Pages:
    """Writes each page under its old name, and copies the members that lie between them."""

    def __init__(self, file: BinaryIO, contents: Contents, formats: Mapping[str, "Format"]) -> None:
        self._file, self._source, self._formats = file, contents.archive, formats
        self._places, self._done = iter(contents.members.items()), 0

    def add(self, draft: Draft) -> None:
        place, suffix = next(self._places)
        if draft.is_unchanged:  # it is copied with the next members
            return
        with self._copying(place) as (old, new), tempfile.TemporaryFile(dir=Path(self._file.name).parent) as page:
            save = self._formats[suffix].save
            assert save
            save(draft, page)
            entry = _like(old.infolist()[place])
            entry.compress_type, entry.file_size = ZIP_STORED, page.seek(0, 2)
            page.seek(0)
            with new.open(entry, "w") as target:
                shutil.copyfileobj(page, target)
        self._done = place + 1

    def finish(self) -> None:
        with self._copying(None) as (old, new):
            new.comment = re.sub(rb"^redetail stamp .*", b"", old.comment)

    @contextmanager
    def _copying(self, end: int | None) -> Iterator[tuple[ZipFile, ZipFile]]:
        """Both archives are whole and closed between pages, so nothing is left open when a run stops."""
        with opened(self._source) as file, ZipFile(file) as old, ZipFile(self._file, "a") as new:
            new.filelist[:] = map(_like, new.filelist)
            for member in old.infolist()[self._done : end]:
                with _naming(member.filename):
                    data = old.read(member)
                new.writestr(_like(member), data)
            yield old, new


def _check(members: list[ZipInfo]) -> None:
    """ZipFile never unpacks more than a member claims."""
    check_count(len(members))
    lengths = [member.file_size for member in members]
    if sum(lengths) > MAX_UNPACKED or max(lengths, default=0) > MAX_MEMBER:
        limit = f"{MAX_UNPACKED / 1e9:g} GB in all and {MAX_MEMBER / 1e6:g} MB a member"
        raise InputError(f"it would unpack to {sum(lengths):,} bytes, and the limit is {limit}; split it")
    if any(member.flag_bits & _ENCRYPTED for member in members):
        raise InputError("it is locked with a password; pack it again without one")


class _Verbatim(ZipInfo):
    """ZipFile would take a name in Shift JIS or any other code page for IBM's, and write that as UTF-8."""

    is_utf8 = False

    def _encodeFilenameFlags(self) -> tuple[bytes, int]:
        return self.orig_filename.encode("utf-8" if self.is_utf8 else "cp437"), self.flag_bits | _UTF_8 * self.is_utf8


def _like(member: ZipInfo) -> ZipInfo:
    entry = _Verbatim()
    for name in ZipInfo.__slots__:
        setattr(entry, name, getattr(member, name, None))
    entry.extra = b""  # which may repeat the old sizes
    entry.is_utf8 = bool(member.flag_bits & _UTF_8)
    return entry


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # decoders meet damage with errors of every kind
        cause = cause_of(error).removeprefix(f"{name}: ") or "it is damaged"
        raise InputError(f"its member {name!r} cannot be read ({cause})") from error
