"""Names for files. Ours are ids; the user's are only ever text, never a path on this machine."""

import itertools
import re
import secrets
import unicodedata
from collections.abc import Collection
from pathlib import PurePosixPath
from typing import Annotated

from pathvalidate import sanitize_filename
from pydantic import Field

Id = Annotated[str, Field(pattern=r"^[0-9a-z]{8,64}$")]  # it names a folder

_LONGEST_STEM = 230  # bytes, which leaves room within 255 for a number and a suffix


def new_id() -> Id:
    return secrets.token_hex(16)


def shown_name(name: str) -> str:
    text = re.sub(
        r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]", "", name
    )  # controls, and bidi overrides
    return PurePosixPath(unicodedata.normalize("NFC", text).replace("\\", "/")).name[-255:] or "photo"


def saved_name(name: str, tags: str = "", taken: Collection[str] = ()) -> str:
    """One that every system accepts, and that is not among `taken`. `tags` follow the stem, and are never cut."""
    stem, suffix = PurePosixPath(name).stem, PurePosixPath(name).suffix
    stem = stem.encode()[: _LONGEST_STEM - len(tags.encode())].decode(errors="ignore")
    folded = {other.casefold() for other in taken}
    numbers = itertools.chain([""], (f" ({number})" for number in itertools.count(2)))
    names = (sanitize_filename(f"{stem}{tags}{number}{suffix}", "_", "universal") for number in numbers)
    return next(name for name in names if name.casefold() not in folded)
