"""A ZIP that is sent as it is made."""

import io
import zipfile
from collections.abc import Iterator

from redetail.web.uploads import Kept

_CHUNK = 2**20


class _Pipe(io.BytesIO):
    def tell(self) -> int:
        raise OSError  # so that zipfile never goes back

    def drained(self) -> bytes:
        data = self.getvalue()
        self.truncate(0)
        self.seek(0)
        return data


def zipped(files: list[Kept]) -> Iterator[bytes]:
    pipe = _Pipe()
    # Readers that stream, as Java's does, can find the end of an entry only if it is deflated.
    with zipfile.ZipFile(pipe, "w") as archive:
        for file in files:
            entry = zipfile.ZipInfo.from_file(file.path, file.name)
            entry.compress_type, entry._compresslevel = zipfile.ZIP_DEFLATED, 0  # type: ignore[attr-defined]
            with file.path.open("rb") as source, archive.open(entry, "w") as member:
                while chunk := source.read(_CHUNK):
                    member.write(chunk)
                    yield pipe.drained()
    yield pipe.drained()
