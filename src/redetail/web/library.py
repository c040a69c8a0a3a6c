"""The folder in which the list outlives the server. This is a stored format:

library.json                      `_Stored`
photos/PHOTO/upload.SUFFIX        a photo or a reference as it was added, beside its thumbnail.png
photos/PHOTO/RESULT/result.SUFFIX beside its map.png, if it was made with references
scratch/                          previews, and the HTTP API's jobs, which last only as long as their server
"""

import json
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import platformdirs
from pydantic import TypeAdapter

from redetail.errors import UsageError, require
from redetail.files import discard, exclusive, flush
from redetail.web.listing import Entry, File, Listing, Result
from redetail.web.masks import FOUND
from redetail.web.names import Id, new_id
from redetail.web.uploads import Folder, Kept

VERSION = 1
MOST_KILLS = 3  # a job that takes the server down, as by using all memory, must not do so at every start
_SPARE = 2**16  # bytes


@dataclass(frozen=True)
class _Stored:
    version: int
    files: list[File]
    photos: list[Entry]


_STORED = TypeAdapter(_Stored)


@contextmanager
def open_library(root: Path | None) -> Iterator["Library"]:
    root = root or platformdirs.user_data_path("redetail", appauthor=False) / "library"
    remedy = "give --library a new or empty folder"
    require(not root.is_file(), f"{root}: it is a file; {remedy}")
    root.mkdir(parents=True, exist_ok=True)
    # What the list does not name is deleted, so this must not be a folder of the user's own.
    names = {path.name for path in root.iterdir() if not path.name.startswith(".")} - {"lost+found"}
    require(not names or "library.json" in names, f"{root}: it holds other files and no library.json; {remedy}")
    in_use = UsageError(f"{root}: another redetail serve is using this library; stop it, or give --library DIR")
    with exclusive(root / ".lock", in_use), closing(Library(root)) as library:
        yield library


class Library:
    def __init__(self, root: Path) -> None:
        self.root, self._list, self._draft = root, root / "library.json", root / ".library.json.next"
        self._folders: dict[tuple[Id, Id], Folder] = {}
        self._written = b""
        self.listing = self._read() if self._list.exists() else Listing()
        root.chmod(0o700)
        if not self._list.exists():
            self.write(self.listing)
        self._check_against_disk()
        self._sweep()
        with suppress(OSError):  # a full disk must not keep the user from removing photos
            self.write(self.listing)

    def close(self) -> None:
        self._sweep()

    def scratch(self) -> Folder:
        return Folder(self.root / "scratch" / new_id()).released()

    def folder(self, photo: Id, result: Id = "") -> Folder:
        if (photo, result) not in self._folders:
            own = self.folder(photo).inner(result) if result else Folder(self.root / "photos" / photo)
            self._folders[photo, result] = own
        return self._folders[photo, result]

    def upload(self, file: File) -> Kept:
        return Kept.named(self.folder(file.id), "upload", file.name)

    def write(self, listing: Listing) -> None:
        """Raises `OSError` if it cannot, and the stored list is then as it was."""
        needed = {id for entry in listing.entries.values() for id in entry.file_ids}
        files = [file for file in listing.files.values() if file.id in needed]
        text = _STORED.dump_json(_Stored(VERSION, files, list(listing.entries.values())))
        if text == self._written:
            return
        try:
            self._draft.write_bytes(text)
            flush(self._draft)
            self._draft.replace(self._list)
            self._written = text
        finally:
            # The draft holds room for the next list, so that photos can be removed from a full disk.
            with suppress(OSError):
                self._draft.write_bytes(bytes(len(text) + _SPARE))

    def adopt(self, listing: Listing) -> None:
        """The files that it no longer names go, once no job or download uses them."""
        self.listing = listing
        needed = self._folders_of(listing.with_removed(), due=True)
        for key in [key for key, folder in self._folders.items() if folder not in needed]:
            self._folders.pop(key).released()

    @property
    def is_full(self) -> bool:
        return shutil.disk_usage(self.root).free < _SPARE

    def bytes_of(self, entries: list[Entry]) -> int:
        return sum(folder.bytes for folder in self._folders_of(entries))

    def _folders_of(self, entries: list[Entry], due: bool = False) -> set[Folder]:
        files = (self.listing.files[id] for entry in entries for id in entry.file_ids)
        return {self.folder(file.id) for file in files if file.size or due} | {
            self.folder(entry.id, result.id)
            for entry in entries
            for result in entry.results
            if result.facts or (due and result.is_due)
        }

    def _read(self) -> Listing:
        text, problem = self._list.read_bytes(), "it is damaged, or not redetail's; put back a copy of it"
        with suppress(ValueError, KeyError, TypeError):
            if json.loads(text)["version"] > VERSION:
                problem = "a later release wrote it; upgrade redetail"
            else:
                stored = _STORED.validate_json(text)
                files = {file.id: file for file in stored.files}
                if all(entry.file_ids <= files.keys() for entry in stored.photos):
                    return Listing(files, {entry.id: entry for entry in stored.photos})
        raise UsageError(f"{self._list}: {problem}, or give --library DIR")

    def _check_against_disk(self) -> None:
        listing = self.listing
        for file in list(listing.files.values()):
            if file.size and not self.upload(file).path.exists():
                listing.settle(replace(file, size=None, error=f"{file.name}: the library has lost it; add it again"))
        for entry, result in listing.results():
            if checked := self._checked(entry, result):
                listing.put(entry.id, checked)

    def _checked(self, entry: Entry, result: Result) -> Result | None:
        """What has become of it, if anything."""
        folder = self.folder(entry.id, result.id)
        if result.facts and not result.facts.kept_in(folder).path.exists():
            return replace(result, facts=None, error="The library has lost this result's file.")
        if result.is_due and folder.path.exists():  # a server that stops in good order leaves none
            error = f"The server died {MOST_KILLS} times while making this. It may lack the memory for it."
            return replace(result, kills=result.kills + 1, error=error if result.kills + 1 >= MOST_KILLS else None)
        return None

    def _sweep(self) -> None:
        """Deletes the scratch, what was removed, and what is half made."""
        folders = self._folders_of(list(self.listing.entries.values()))
        kept = {path for folder in folders for path in (folder.path, folder.path.parent)}
        for path in (self.root / "scratch", *self.root.glob("photos/*/"), *self.root.glob("photos/*/*/")):
            if path not in kept:
                shutil.rmtree(path, ignore_errors=True)
        for path in self.root.glob(f"photos/*/{FOUND}"):  # a later release may find other dust
            discard(path)
