"""A ZIP that is sent as it is made."""

import io
import itertools
import zipfile
from collections.abc import Iterator
from pathlib import Path

_CHUNK = 2**20


class _Pipe(io.BytesIO):
    def tell(self) -> int:
        raise OSError  # so that zipfile never goes back

    def drained(self) -> bytes:
        data = self.getvalue()
        self.truncate(0)
        self.seek(0)
        return data


def zipped(files: list[tuple[str, Path]]) -> Iterator[bytes]:
    """Files of one name are numbered."""
    pipe, taken = _Pipe(), set[str]()
    with zipfile.ZipFile(pipe, "w") as archive:
        for wanted, path in files:
            numbered = (f"{Path(wanted).stem} ({number}){Path(wanted).suffix}" for number in itertools.count(2))
            name = next(name for name in itertools.chain([wanted], numbered) if name.casefold() not in taken)
            taken.add(name.casefold())
            with path.open("rb") as source, archive.open(zipfile.ZipInfo.from_file(path, name), "w") as member:
                while chunk := source.read(_CHUNK):
                    member.write(chunk)
                    yield pipe.drained()
    yield pipe.drained()
