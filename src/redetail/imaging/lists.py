"""Text files that list images, as people write them."""

import re
from pathlib import Path

from redetail.errors import UsageError, first_line, require
from redetail.files import read_text
from redetail.imaging.formats import BY_SUFFIX, OTHER_IMAGE_SUFFIXES

_SEPARATORS = ' \t\xa0,;"'
_SUFFIXES = "|".join(map(re.escape, [*BY_SUFFIX, *OTHER_IMAGE_SUFFIXES]))
_NAME = re.compile(rf"[^\t]*?({_SUFFIXES})(?=[{_SEPARATORS}]|$)", re.IGNORECASE)


def read_list(path: Path) -> list[list[str]]:
    """The names on each line, which are paths from the list's folder."""
    try:
        lines = read_text(path).replace("\\", "/").splitlines()
        rows = [row for line in lines if (row := _cells(line, path.parent))]
    except (OSError, ValueError) as error:
        raise UsageError(f"{path}: not a folder, nor a list of images: {first_line(error)}") from error
    require(rows, f"{path}: the list is empty")
    return rows


def _cells(line: str, folder: Path) -> list[str]:
    """A name ends with an image's suffix, so it may hold spaces, commas and `#` with no quoting."""
    names, rest = list[str](), line.strip(_SEPARATORS)
    while rest:
        found = _NAME.match(rest)
        if rest.startswith("#") and not (found and (folder / found[0]).is_file()):
            break
        if not found:
            return [*names, rest]  # reading it will say what is wrong
        names.append(found[0])
        rest = rest[found.end() :].lstrip(_SEPARATORS)
    return names
