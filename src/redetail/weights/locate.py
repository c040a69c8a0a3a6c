"""From a catalogue name, a path or an hf:// address to a file on this machine."""

import os
from pathlib import Path
from urllib.parse import urlsplit

from redetail.errors import UsageError, first_line, nearest_hint, require
from redetail.weights.catalogue import BUNDLED, Entry, catalogue


def locate(model: str | os.PathLike[str]) -> Path:
    name = os.fspath(model)
    if name.startswith("hf://"):
        return _from_hub(name)
    if entry := catalogue().get(name):
        return download(entry) if entry.url else BUNDLED / f"{name}.safetensors"
    path = Path(name).expanduser()
    hint = "check the path" if path.suffix or len(path.parts) > 1 else nearest_hint(name, catalogue())
    require(path.exists(), f"{name}: no such file, and no such model in `redetail models`; {hint}")
    return path


def cached_path(entry: Entry) -> Path:
    import pooch

    folder = os.environ.get("REDETAIL_CACHE") or pooch.os_cache("redetail")
    return Path(folder, entry.name + (Path(urlsplit(entry.url).path).suffix or ".pth"))


def download(entry: Entry) -> Path:
    import pooch

    path = cached_path(entry)
    if entry.on_drive:
        by_hand = f"Google Drive lets no program fetch it; download {entry.url} in a browser and save it as {path}"
        require(path.exists(), f"{entry.name}: {by_hand}")
        require(pooch.file_hash(str(path)) == entry.sha256, f"{path}: its SHA-256 is not the published one; {by_hand}")
        return path
    pooch.get_logger().setLevel("WARNING")
    try:
        pooch.retrieve(entry.url, entry.sha256, path.name, path.parent, progressbar=True)
    except OSError as error:
        cause = f"could not download it ({first_line(error)})"
        raise UsageError(f"{entry.name}: {cause}; try again, or save {entry.url} as {path}") from error
    except ValueError as error:
        raise UsageError(f"{entry.name}: the download's SHA-256 is not the published one, so it was dropped") from error
    return path


def _from_hub(address: str) -> Path:
    from huggingface_hub import hf_hub_download

    parts = address.removeprefix("hf://").split("/", 2)
    require(len(parts) == 3 and all(parts), f"{address}: write it as hf://owner/repo/file")
    try:
        return Path(hf_hub_download("/".join(parts[:2]), parts[2]))
    except Exception as error:  # the hub's errors share no base class
        raise UsageError(f"{address}: could not download it: {first_line(error)}") from error
