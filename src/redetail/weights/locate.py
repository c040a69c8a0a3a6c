"""From a catalogue name, a path or an hf:// address to a file on this machine."""

import os
import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

from redetail.errors import UsageError, first_line, nearest_hint, require
from redetail.migrations.weights import SUCCESSORS
from redetail.weights.catalogue import BUNDLED, Entry, catalogue

# A revision follows the repository, as the hub writes it, or the whole address. A file's own name may hold an @.
_HUB_ADDRESS = re.compile(
    r"hf://(?P<repo>[^/@]+/[^/@]+)(?:@(?P<revision>refs/pr/\d+|[^/]+))?/(?P<file>.+?)"
    r"(?:(?:(?<=\.safetensors)|(?<=\.pth)|(?<=\.pt)|(?<=\.ckpt)|(?<=\.bin))@(?P<last_revision>.+))?"
)


def locate(model: str | os.PathLike[str]) -> Path:
    name = os.fspath(model)
    if name.startswith("hf://"):
        return _from_hub(name)
    if entry := catalogue().get(name):
        return download(entry) if entry.url else BUNDLED / f"{name}.safetensors"
    path = Path(name).expanduser()
    if name in SUCCESSORS and not path.exists():
        raise UsageError(f"{name} is no longer bundled; use its successor, {SUCCESSORS[name]}")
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

    parts = _HUB_ADDRESS.fullmatch(address)
    if not parts:
        raise UsageError(f"{address}: write it as hf://owner/repo/file, or hf://owner/repo@revision/file")
    revision = unquote(parts["revision"] or parts["last_revision"] or "") or None
    try:
        return Path(hf_hub_download(parts["repo"], parts["file"], revision=revision))
    except Exception as error:  # the hub's errors share no base class
        raise UsageError(f"{address}: {_hub_cause(error)}") from error


def _hub_cause(error: Exception) -> str:
    """The first line of the hub's own message is only an HTTP status."""
    from huggingface_hub import errors

    match error:
        case errors.GatedRepoError():
            return "the repository is gated; accept its terms on the hub, and set HF_TOKEN to your token"
        case errors.RepositoryNotFoundError():
            return "there is no such repository, or it is private; check the name, or set HF_TOKEN to your token"
        case errors.RevisionNotFoundError():
            return "the repository has no such revision; give a branch, a tag or a commit"
        case errors.LocalEntryNotFoundError():
            cause = first_line(error.__cause__ or error)
            return f"it is not in the cache, and the hub is offline or out of reach ({cause}); try again when connected"
        case errors.EntryNotFoundError():
            return "the repository has no such file; check the name"
    return f"could not download it: {first_line(error)}"
